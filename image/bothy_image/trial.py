"""The first boot of an update. The new bothy must start and answer on the real state, but all that
it writes goes to a layer that is then thrown away. So it can migrate nothing until it is kept."""

import shutil
import subprocess
import sys
from pathlib import Path

from bothy_system import files
from bothy_system.slots import Slots

from .report import why_bothy_failed

STATE = "/var/lib/bothy"
LAYER = Path("/data/system/trial")
CANDIDATE = "bothy-candidate.service"


def does_start() -> bool:
    shutil.rmtree(LAYER, ignore_errors=True)
    for name in ("changes", "work"):
        (LAYER / name).mkdir(parents=True, mode=0o700)
    shutil.chown(LAYER / "changes", "bothy", "bothy")
    layers = f"lowerdir=/data/bothy,upperdir={LAYER}/changes,workdir={LAYER}/work,redirect_dir=on"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "trial", STATE], check=True)
    started = subprocess.run(["systemctl", "start", CANDIDATE], check=False).returncode == 0
    subprocess.run(["systemctl", "stop", CANDIDATE], check=True)
    subprocess.run(["umount", STATE], check=True)
    shutil.rmtree(LAYER)
    return started


def main() -> None:
    slots = Slots.of_this_box()
    assert slots, "only the image runs this"
    if does_start():
        slots.keep_running()
        print(f"Keeping {slots.version}")
        return
    cause = why_bothy_failed(CANDIDATE)
    files.save(slots.record, files.load(slots.record) | {"cause": cause})
    sys.exit(f"Not keeping {slots.version}: {cause}")


if __name__ == "__main__":
    main()
