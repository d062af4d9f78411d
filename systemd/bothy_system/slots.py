"""The card's two system slots, and the two sectors that tell image/boot/boot.cmd which to start."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import files

SECTOR_BYTES = 512
# Before the first partition, and far enough apart that a torn write cannot reach both.
KEPT_OFFSET = 1 << 20
TRY_OFFSET = 2 << 20


@dataclass(frozen=True)
class Slots:
    devices: Path
    """Holds `disk`, `a` and `b`."""
    running: str
    is_trial: bool
    version: str
    boot_id: str
    record: Path
    public_key: Path

    @staticmethod
    def of_this_box() -> Slots | None:
        """None unless it runs bothy's image."""
        words = Path("/proc/cmdline").read_text().split()
        slot = next((word[-1] for word in words if word.startswith("bothy.slot=")), None)
        if slot is None:
            return None
        return Slots(
            devices=Path("/run/bothy/disks"),
            running=slot,
            is_trial="bothy.trial" in words,
            version=Path("/usr/share/bothy/version").read_text().strip(),
            boot_id=Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            record=Path("/data/system/update.json"),
            public_key=Path("/usr/share/bothy/update.pub"),
        )

    @property
    def idle(self) -> str:
        return "b" if self.running == "a" else "a"

    @property
    def kept(self) -> str:
        with open(self.devices / "disk", "rb") as disk:
            return "b" if os.pread(disk.fileno(), 7, KEPT_OFFSET) == b"kept=b\n" else "a"

    @property
    def is_on_trial(self) -> bool:
        return self.is_trial and self.kept != self.running

    def keep_running(self) -> None:
        if self.kept != self.running:
            self._write(KEPT_OFFSET, f"kept={self.running}\n")

    def try_next(self, slot: str | None) -> None:
        self._write(TRY_OFFSET, f"try={slot}\n" if slot else "")

    def _write(self, offset: int, text: str) -> None:
        with open(self.devices / "disk", "r+b", buffering=0) as disk:
            os.pwrite(disk.fileno(), text.encode().ljust(SECTOR_BYTES, b"\0"), offset)
            os.fsync(disk.fileno())

    def status(self) -> dict[str, Any]:
        return {"version": self.version, "slot": self.running, "update": self._latest_update()}

    def _latest_update(self) -> dict[str, Any] | None:
        """Worked out from what is running, since a failed boot may have written nothing."""
        record = files.load(self.record)
        if not record:
            return None
        cause = None
        if record["slot"] == self.running:
            state = "trying" if self.is_on_trial else "kept"
        elif record["boot_id"] == self.boot_id:
            state = "waiting"
        else:
            state, cause = "rolled_back", record.get("cause", "it did not start, or lost power")
        return {"version": record["version"], "state": state, "cause": cause}
