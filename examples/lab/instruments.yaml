# Two instruments with no glue code. Start ./instruments.py first: it simulates both.
identity: bench
description: A simulated power supply and chiller
prompts: [How warm is the chiller?, Run the chiller's pump for 20 seconds, Set the supply to 5 V]

harness:
  pii: {mode: off}

instruments:
  - name: psu
    description: A simulated power supply
    protocol: scpi
    tcp: 127.0.0.1:5025
    points:
      voltage: {read: "MEAS:VOLT?", unit: V}
      setpoint: {read: "VOLT?", write: "VOLT {value}", unit: V, minimum: 0, maximum: 12, safe: 0}

  - name: chiller
    description: A simulated chiller, which cools while its pump runs
    protocol: modbus
    tcp: 127.0.0.1:5020
    points:
      temperature: {register: input, address: 0, type: int16, scale: 0.1, unit: °C}
      setpoint: {register: holding, address: 1, type: int16, scale: 0.1, unit: °C, writable: true, minimum: -20, maximum: 40}
      pump: {register: coil, address: 0, writable: true, safe: 0, max_on: 5m}

watches:
  - {name: chiller, label: Chiller (simulated), point: chiller.temperature, every: 1s, unit: °C}
  - {name: supply, label: Supply (simulated), point: psu.voltage, every: 2s, unit: V}
