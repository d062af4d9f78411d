# What this box can do. The model and its key are set in the console's settings.
# Check the names of ports and pins under Devices, upload your scripts, then list them here.

# commands:
#   - name: read_balance
#     description: Read the balance, in grams
#     run: [scripts/balance.py, /dev/ttyUSB0]
#     tags: [ai:read_only]
#
#   - name: valve_open
#     description: Open a valve for some seconds
#     run: [scripts/valve.py, open, "{seconds}"]
#     parameters:
#       seconds: {type: integer, required: true, minimum: 1, maximum: 60}
#     tags: [ai:confirm]                   # a person approves each run
#     timeout: 70s
#     cleanup: [scripts/valve.py, close]   # after a stop, a timeout or a power cut
