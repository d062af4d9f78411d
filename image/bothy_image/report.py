"""Tells someone with no way in yet where the box is, or why it is nowhere."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

from bothy_system.slots import Slots

from . import card, sensors

RUN = Path("/run/bothy")
ONE_WIRE = Path("/sys/bus/w1/devices")
# A link that comes and goes must not wear out the card.
CARD_WRITES_MAX = 20
# Drivers load, links come up and addresses arrive well after bothy has started.
NETWORK_WAIT_SECONDS = 30
WIFI_FAULTS = {
    "reason=WRONG_KEY": "the password is wrong",
    "CTRL-EVENT-EAP-TLS-CERT-ERROR": "the network's certificate was not accepted; check ca_cert and the clock",
    "CTRL-EVENT-EAP-FAILURE": "the network refused the identity or the password",
    "Failed to read or parse configuration": "wpa_supplicant.conf has a mistake",
    "CTRL-EVENT-ASSOC-REJECT": "the access point refused the box",
}


def output(*command: str) -> str:
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False
    ).stdout.strip()


def log_of(unit: str) -> str:
    return output("journalctl", "--quiet", "--boot", "--output=cat", "--lines=40", f"--unit={unit}")


def why_bothy_failed(unit: str) -> str:
    """Its own last word, else systemd's."""
    log = log_of(unit)
    causes = re.findall(r"(?m)^bothy: (.*)", log) or re.findall(r"(?m)(?:Failed with|process exited).*", log)
    return str(causes[-1]) if causes else "it left no message"


def wifi_fault(log: str) -> str:
    faults = (fault for sign, fault in WIFI_FAULTS.items() if sign in log)
    return next(faults, "the network was not found; check its name, its range and wifi_country")


def is_connected(link: dict[str, Any]) -> bool:
    # Some USB adapters never say that they are up.
    return link["operstate"] in ("UP", "UNKNOWN") and "LOWER_UP" in link["flags"]


def describe(link: dict[str, Any], is_wifi_set: bool) -> tuple[str, list[str]]:
    """How the link is doing, and its addresses as a URL has them."""
    found = [entry["local"] for entry in link["addr_info"] if not entry["local"].startswith("fe80:")]
    if is_connected(link):
        is_alone = all(address.startswith("169.254.") for address in found)
        state = "connected, but no DHCP server has given it an address" if is_alone else "connected"
    elif not link["ifname"].startswith("wl"):
        state = "no cable, or nothing at its other end"
    else:
        state = wifi_fault(log_of("bothy-wifi")) if is_wifi_set else "not set up"
    return state, [f"[{address}]" if ":" in address else address for address in found]


def adapters() -> list[dict[str, Any]]:
    return [link for link in json.loads(output("ip", "-json", "address")) if link["link_type"] == "ether"]


def wait_for_network(is_wifi_set: bool) -> None:
    """So that a boot's first report does not blame what has only not started yet."""
    deadline = time.monotonic() + NETWORK_WAIT_SECONDS
    while time.monotonic() < deadline:
        for link in adapters():
            has_address = any(at["family"] == "inet" and at["scope"] == "global" for at in link["addr_info"])
            if is_connected(link) and has_address and link["ifname"].startswith("wl") == is_wifi_set:
                return
        time.sleep(1)


def network_rows(is_wifi_set: bool) -> list[tuple[str, str]]:
    rows = []
    for link in adapters():
        state, addresses = describe(link, is_wifi_set)
        kind = "Wi-Fi" if link["ifname"].startswith("wl") else "Cable"
        rows += [
            (kind, f"{state} (MAC {link['address']})"),
            *(("Address", f"https://{at}") for at in addresses),
        ]
    if is_wifi_set and all(label != "Wi-Fi" for label, _ in rows):
        rows.append(("Wi-Fi", "no Wi-Fi chip was found"))
    return rows or [("Network", "no network adapter was found")]


def service_rows() -> list[tuple[str, str]]:
    if not os.path.ismount("/var/lib/bothy"):
        cause = " ".join((RUN / "data.log").read_text().splitlines()[-2:])
        return [("Problem", f"the data partition cannot be mounted: {cause}")]
    state = dict(
        line.split("=", 1)
        for line in output("systemctl", "show", "-pActiveState,Result,StatusText", "bothy").splitlines()
    )
    if state["ActiveState"] in ("activating", "deactivating") and state["Result"] == "success":
        return [("Note", "bothy is restarting")]
    if state["ActiveState"] != "active":
        return [("Problem", f"bothy is not running: {why_bothy_failed('bothy')}")]
    root = re.search(r"SHA-256: +(\S+)", output("bothy", "ca"))
    rows = [("Note", state["StatusText"]), ("Root SHA-256", root[1] if root else "")]
    return [*rows, ("Setup code", output("bothy", "user", "setup-code"))]


def sensor_rows() -> list[tuple[str, str]]:
    found = sensors.FOUND.read_text().splitlines() if sensors.FOUND.exists() else []
    probes = sorted(str(path) for path in ONE_WIRE.glob("*/w1_slave"))
    if not probes and any(ONE_WIRE.glob("w1_bus_master*")):
        probes = ["no thermometer has answered yet"]
    return [*(("Sensor", line) for line in found), *(("1-Wire", line) for line in probes)]


def compose(slots: Slots, is_wifi_set: bool) -> str:
    rows = [("Open", f"https://{socket.gethostname()}.local"), *network_rows(is_wifi_set)]
    rows += [*service_rows(), *sensor_rows()]
    update = slots.status()["update"]
    if update and update["state"] == "rolled_back":
        rows.append(("Update", f"{update['version']} was not kept: {update['cause']}"))
    if (RUN / "mistakes").exists():
        rows += [("bothy.txt", mistake) for mistake in (RUN / "mistakes").read_text().splitlines()]
    lines = [f"{label:>12}: {text}" for label, text in rows if text]
    lines = ["".join(character if character.isprintable() else " " for character in line) for line in lines]
    return "\n".join([f"bothy {slots.version}, slot {slots.running}", "", *lines, ""])


def show(text: str) -> None:
    is_screen_console = Path("/sys/class/tty/console/active").read_text().split()[-1:] in (["tty0"], ["tty1"])
    for terminal in ["/dev/console"] if is_screen_console else ["/dev/console", "/dev/tty1"]:
        try:
            with open(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "w") as screen:
                screen.write(f"\n{text}\n")
        except OSError as cause:
            print(f"{terminal}: {cause}")


def main() -> None:
    slots, shown, writes = Slots.of_this_box(), RUN / "report", RUN / "report-writes"
    assert slots, "only the image runs this"
    is_wifi_set = (RUN / "wifi/wpa_supplicant.conf").exists()
    if not shown.exists():
        wait_for_network(is_wifi_set)
    text = compose(slots, is_wifi_set)
    if shown.exists() and shown.read_text() == text:
        return
    # It holds the setup code.
    os.umask(0o077)
    shown.write_text(text)
    count = int(writes.read_text()) if writes.exists() else 0
    try:
        if count < CARD_WRITES_MAX:
            writes.write_text(str(count + 1))
            with card.mounted() as folder:
                card.overwrite(folder / "bothy-status.txt", card.for_notepad(text))
    finally:
        show(text)


if __name__ == "__main__":
    main()
