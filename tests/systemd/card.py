"""The privileged service's own code, on a card that is a folder of files."""

import contextlib
import socket
import sys
from pathlib import Path

from bothy_system import Refusal
from bothy_system.serve import answer
from bothy_system.slots import Slots

card = Path(sys.argv[1])
slots = Slots(card, "a", False, "1.0", "this boot", card / "update.json", card / "key.pub")
listener = socket.create_server(str(card / "socket"), family=socket.AF_UNIX)
print("listening")
while True:
    connection, _ = listener.accept()
    request, reply = connection.makefile("rb"), connection.makefile("wb")
    with contextlib.suppress(ConnectionError), connection, request, reply:
        try:
            answer(request, reply, slots)
        except Refusal as cause:
            reply.write(f"{cause}\n".encode())
