"""One request, on the socket that is standard input. src/appliance/system.rs is the other end."""

from __future__ import annotations

import json
import re
import socket
import struct
import subprocess
import time
from typing import IO

from . import Refusal, update
from .slots import Slots

REQUEST_BYTES_MAX = 64
SILENCE_SECONDS_MAX = 120
LOG_LINE_BYTES_MAX = 4096
OK = b"ok\n"


def check_caller(connection: socket.socket) -> None:
    """Tools run as bothy's user too, but only the server and root may ask."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    pid, uid, _ = struct.unpack("iII", credentials)
    show = ["systemctl", "show", "--property=MainPID", "--value", "bothy.service"]
    if uid != 0 and pid != int(subprocess.check_output(show)):
        raise Refusal("only the bothy service and root may ask for this")


def answer(request: IO[bytes], reply: IO[bytes], slots: Slots | None) -> None:
    line = request.readline(REQUEST_BYTES_MAX).decode(errors="replace").strip()
    if line == "update":
        if slots is None:
            raise Refusal("this box does not run bothy's image; install the newer package instead")
        installed = update.install(slots, request)
        print(f"Installed {installed['version']} into slot {slots.idle}")
        reply.write(OK + json.dumps(installed).encode())
        return
    # The caller ends its side once it is ready for the answer.
    request.read(1)
    if line == "status":
        reply.write(OK + json.dumps({"image": slots and slots.status()}).encode())
    elif line in ("reboot", "poweroff"):
        # First, since this program is among the first things that a shutdown stops.
        reply.write(OK)
        reply.flush()
        subprocess.run(
            ["systemctl", "--no-block", "start", "--job-mode=replace-irreversibly", f"{line}.target"],
            check=True,
        )
    elif logs := re.fullmatch(r"logs (bothy|all) (\d{1,4})", line):
        send_logs(logs[1], logs[2], reply)
    else:
        raise Refusal(f"there is no request {line!r}")


def send_logs(scope: str, count: str, reply: IO[bytes]) -> None:
    command = ["journalctl", "--quiet", "--all", "--output=json", f"--lines={count}"]
    units = ["--unit=bothy.service"] if scope == "bothy" else []
    with subprocess.Popen(command + units, stdout=subprocess.PIPE) as journal:
        reply.write(OK)
        for entry in journal.stdout or ():
            reply.write(log_line(json.loads(entry)).encode()[:LOG_LINE_BYTES_MAX] + b"\n")


def log_line(entry: dict[str, object]) -> str:
    """With bothy's own fields, which journalctl's short forms leave out."""
    seconds = int(str(entry["__REALTIME_TIMESTAMP"])) // 1_000_000
    source = entry.get("SYSLOG_IDENTIFIER", "")
    words = [
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
        f"{source}:",
        str(entry.get("MESSAGE", "")),
    ]
    if source == "bothy":
        own = sorted(key for key in entry if not re.match("_|SYSLOG_|CODE_|MESSAGE|PRIORITY|TARGET", key))
        words += [f"{key.lower()}={json.dumps(entry[key], ensure_ascii=False)}" for key in own]
    # Nobody's text may pose as another line.
    return "".join(character if character.isprintable() else " " for character in " ".join(words))


def main() -> None:
    connection = socket.socket(fileno=0)
    connection.settimeout(SILENCE_SECONDS_MAX)
    with connection.makefile("rb") as request, connection.makefile("wb") as reply:
        try:
            check_caller(connection)
            answer(request, reply, Slots.of_this_box())
        except (Refusal, OSError, subprocess.CalledProcessError) as cause:
            print(f"Refused: {cause}")
            reply.write(f"{cause}\n".encode())


if __name__ == "__main__":
    main()
