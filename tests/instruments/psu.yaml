# For PyVISA-sim. It stops at 10 V, below the 12 that the recipe allows.
spec: "1.1"
devices:
  psu:
    eom:
      TCPIP INSTR: {q: "\n", r: "\n"}
    error:
      error_queue:
        - {q: "SYST:ERR?", default: '+0,"No error"', command_error: '-222,"Data out of range"'}
    dialogues:
      - {q: "*IDN?", r: "Simulated,PSU,0,1.0"}
      - {q: "MEAS:VOLT?", r: "+4.99800000E+00"}
    properties:
      setpoint:
        default: 0.0
        getter: {q: "VOLT?", r: "{:+.2E}"}
        setter: {q: "VOLT {:s}"}
        specs: {min: 0, max: 10, type: float}
resources:
  TCPIP::localhost::INSTR: {device: psu}
