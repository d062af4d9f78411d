"""Gives each I2C chip that bothy.txt names to its driver. It runs before every report, so a chip that
is plugged in late is found within a minute."""

import subprocess
from contextlib import suppress
from pathlib import Path

from bothy_system import files

WANTED = Path("/run/bothy/sensors")
FOUND = Path("/run/bothy/sensors-found")
# Linux numbers its sensors in the order that it finds them. These links keep their names.
LINKS = Path("/run/sensors")
I2C = Path("/sys/bus/i2c")
# The controller behind GPIO 2 and 3, on the Pi 5 and on the rest.
CONTROLLERS = ("i2c@40074000", "i2c@7e804000")


def header_bus() -> Path | None:
    buses = I2C.glob("devices/i2c-*")
    return next((bus for bus in buses if (bus / "of_node").resolve().name in CONTROLLERS), None)


def attach(bus: Path, chip: str, address: str) -> Path | None:
    """The folder of its readings, if its driver took it."""
    device = I2C / f"devices/{bus.name.removeprefix('i2c-')}-{int(address, 16):04x}"
    if not device.exists():
        # Loaded first, so that the driver has had its try when the write returns.
        subprocess.run(["modprobe", f"i2c:{chip}"], check=False)
        (bus / "new_device").write_text(f"{chip} {address}")
    elif not (device / "driver").exists():
        (I2C / "drivers_probe").write_text(device.name)
    return next(iter([*device.glob("iio:device*"), *device.glob("hwmon/hwmon*")]), None)


def answers(readings: Path) -> bool:
    """Some drivers take a chip unseen, and none notices one that is unplugged."""
    for path in [*readings.glob("*_input"), *readings.glob("*_raw")]:
        with suppress(OSError):
            path.read_bytes()
            return True
    return False


def set_up(bus: Path | None, chip: str, address: str) -> str:
    """Returns what to report."""
    try:
        readings = attach(bus, chip, address) if bus else None
    except OSError as error:
        return f"{chip} at {address} could not be set up: {error.strerror}"
    link = LINKS / f"{chip}-{address}"
    if readings and link.resolve() != readings.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(readings)
    if readings and answers(readings):
        return f"{link}/"
    cause = "does not answer; check its wiring and its address" if bus else "has no I2C bus to be on"
    return f"{chip} at {address} {cause}"


def main() -> None:
    LINKS.mkdir(exist_ok=True)
    bus = header_bus()
    lines = [set_up(bus, *line.split()) for line in WANTED.read_text().splitlines()]
    files.replace(FOUND, "".join(f"{line}\n" for line in lines).encode())


if __name__ == "__main__":
    main()
