"""PyVISA-sim's power supply of psu.yaml, on the TCP port that is given. It prints each command."""

import json
import socketserver
import sys
from pathlib import Path

from pyvisa_sim.parser import get_devices

devices = get_devices(Path(__file__).with_name("psu.yaml"), bundled=False)
supply = devices[devices.list_resources()[0]]


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            print(json.dumps(line.decode().strip()), flush=True)
            supply.write(line)
            self.wfile.write(b"".join(iter(lambda: supply.read()[0], b"")))


with socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
    print("ready", flush=True)
    server.serve_forever()
