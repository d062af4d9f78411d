# A lab that runs on any laptop. Everything is simulated: nothing here touches hardware.
identity: lab
description: A simulated freezer, and a tank with a probe and a valve
system_prompt: You look after a simulated freezer and tank. Read the probe before and after you change anything.
prompts: [How was the freezer in the last hour?, How warm is the tank?, Open the inlet for 5 seconds]

expose:
  agent:
    web:
      origins: ["http://localhost:5173"] # the pages in ../pages

harness:
  pii: {mode: off}

commands:
  - name: probe_read
    description: Read the tank's temperature (simulated)
    run: [./simulator, read]
    tags: [ai:read_only]

  - name: valve_open
    description: Open a valve for some seconds, then close it (simulated)
    run: [./simulator, open, "{valve}", "{seconds}"]
    parameters:
      valve: {required: true, enum: [inlet, drain]}
      seconds: {type: integer, default: 5, minimum: 1, maximum: 120}
    tags: [ai:confirm]
    lock: valves
    cleanup: [./simulator, close, "{valve}"]

  - name: freezer_read
    description: Read the freezer's temperature (simulated)
    run: [./simulator, freezer]
    tags: [ai:read_only]

  - name: freezer_door
    description: Open or close the freezer's door (simulated)
    run: [./simulator, door, "{position}"]
    parameters:
      position: {required: true, enum: [open, closed]}

# Open the door, and the alarm comes about half a minute later.
watches:
  - name: freezer
    label: Freezer (simulated)
    tool: freezer_read
    every: 2s
    unit: °C
    alarms:
      - {above: -70, for: 10s, clear: -72}

  - name: tank
    label: Tank (simulated)
    tool: probe_read
    every: 5s
    unit: °C
