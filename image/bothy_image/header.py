"""The buses on the Pi's 40 pins. Each takes a device-tree overlay, which image/boot/boot.cmd applies
before Linux starts. So a change is noted on the card, and takes one more boot."""

from dataclasses import dataclass
from pathlib import Path

from . import card

NOTE = "overlays.txt"
# By processor, the chip that the pins belong to. Its name starts those in image/overlays.
CHIPS = {"brcm,bcm2837": "bcm2835", "brcm,bcm2711": "bcm2835", "brcm,bcm2712": "rp1"}
OVERLAYS = {"one_wire": "one-wire", "spi": "spi", "i2c": "i2c", "sensor": "i2c", "serial_pins": "serial"}
ALREADY_ON = ("bcm2835-i2c",)
KERNEL_OPTIONS = {
    "bcm2835-serial": "console=tty1",
    # The pins are across a PCIe link, which wakes too slowly for 1-Wire's timing.
    "rp1-one-wire": "pcie_aspm.policy=performance",
}


@dataclass(frozen=True)
class Header:
    chip: str | None
    """None on a machine that is no Pi."""
    applied: list[str] | None
    """The overlays of this boot. None on a card whose boot script knows of none."""

    @staticmethod
    def under(root: Path) -> "Header":
        compatible = root / "sys/firmware/devicetree/base/compatible"
        models = compatible.read_text().split("\0") if compatible.exists() else []
        options = dict(word.partition("=")[::2] for word in (root / "proc/cmdline").read_text().split())
        applied = options["bothy.overlays"].split(",") if "bothy.overlays" in options else None
        return Header(next((CHIPS[model] for model in models if model in CHIPS), None), applied)

    def wanted(self, settings: dict[str, str]) -> dict[str, str]:
        """Each setting that takes an overlay, and its name."""
        names = {key: f"{self.chip}-{name}" for key, name in OVERLAYS.items() if settings.get(key)}
        return {key: name for key, name in names.items() if name not in ALREADY_ON}

    def note(self, settings: dict[str, str]) -> bytes:
        names = sorted(set(self.wanted(settings).values()))
        if not names or self.chip is None or self.applied is None:
            return b""
        return card.for_notepad(
            "# The box writes this from bothy.txt. If it no longer starts, undo the change there and delete this.\n"
            f"overlays={' '.join(names)}\n"
            f"overlay_options={' '.join(KERNEL_OPTIONS[name] for name in names if name in KERNEL_OPTIONS)}\n"
        )

    def is_noted(self, folder: Path, settings: dict[str, str]) -> bool:
        path = folder / NOTE
        return (path.read_bytes().rstrip(b" ") if path.exists() else b"") == self.note(settings)

    def write_note(self, folder: Path, settings: dict[str, str]) -> bool:
        """Returns whether it changed."""
        if self.is_noted(folder, settings):
            return False
        if note := self.note(settings):
            card.overwrite(folder / NOTE, note)
        else:
            (folder / NOTE).unlink()
        return True

    def faults(self, settings: dict[str, str]) -> list[str]:
        """A sentence for each setting that this boot does not have."""
        if self.chip is None:
            cause = "this machine is not a Raspberry Pi"
        elif self.applied is None:
            cause = "it needs a card written with this version, since an update leaves the boot files alone"
        else:
            cause = "its overlay could not be applied at this boot"
        missing = (key for key, name in self.wanted(settings).items() if name not in (self.applied or []))
        return [f"{key} is not in use: {cause}." for key in missing]
