# A lab that runs on any laptop. The probe and the valve are simulated: nothing here touches hardware.
identity: lab
description: A simulated tank, with a probe and a valve
system_prompt: You look after a simulated tank. Read the probe before and after you change anything.
prompts: [How warm is the tank?, Open the inlet for 5 seconds]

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
