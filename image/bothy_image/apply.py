"""At each boot: takes in what is on the card, then sets the system up from what is remembered."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bothy_system import files
from bothy_system.slots import Slots

from . import card, settings, system
from .header import Header
from .settings import Settings

# Acted on once, then wiped from the card.
ORDERS = ("password", "setup_code", "reset_config")
# Windows hides extensions, so people add a second one.
SETTINGS_NAMES = ("bothy.txt.txt", "bothy.txt")
SUPPLICANT_NAMES = ("wpa_supplicant.conf", "wpa_supplicant.conf.txt")
CERTIFICATE_KINDS = (".pem", ".crt", ".cer", ".der")


@dataclass
class Box:
    root: Path
    bothy: list[str]
    """How to run bothy on the service's state."""

    @property
    def memory(self) -> Path:
        return self.root / "data/system/settings.json"

    @property
    def config(self) -> Path:
        return self.root / "var/lib/bothy/agent.yaml"


def read_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(settings.FILE_BYTES_MAX + 1)


def take_in(box: Box, folder: Path) -> list[str]:
    """Remembers the card's settings, then wipes its secrets. Returns its mistakes."""
    source = next((folder / name for name in SETTINGS_NAMES if (folder / name).exists()), None)
    given = settings.parse(read_start(source)) if source else Settings(unknown=set(settings.CHECKS))
    if source and source.name != "bothy.txt" and (folder / "bothy.txt").exists():
        given.mistakes.append(f"{source.name} is in use, and bothy.txt is not. Delete one of them.")
    old = files.load(box.memory)
    new = {key: old[key] for key in given.unknown if key in old}
    new |= {key: value for key, value in given.values.items() if key not in (*ORDERS, "wifi_password")}
    used = remember_wifi_key(given, old, new) | remember_proxy_password(old, new)
    supplicant = remember_supplicant(folder, given, old, new)
    files.save(box.memory, new)
    used |= {key for key in ORDERS if given.values.get(key) and obey(box, given, key)}

    if source and used:
        card.overwrite(source, given.without(used))
    if supplicant:
        card.overwrite(supplicant, b"")
        supplicant.unlink()
    errors = folder / "bothy-errors.txt"
    if given.mistakes:
        heading = "These lines of bothy.txt were left out at the last boot. The rest is in use."
        card.overwrite(errors, card.for_notepad("\n".join([heading, "", *given.mistakes, ""])))
    else:
        errors.unlink(missing_ok=True)
    return given.mistakes


def remember_wifi_key(given: Settings, old: dict[str, str], new: dict[str, str]) -> set[str]:
    """The key is kept in place of the password. It fits only the name that it was made with."""
    name, password = new.get("wifi_name"), given.values.get("wifi_password")
    if name and password and "wifi_name" in given.values:
        derived = hashlib.pbkdf2_hmac("sha1", password.encode(), name.encode(), 4096, 32).hex()
        new["wifi_key"] = password if len(password) == 64 else derived
        return {"wifi_password"}
    if "wifi_key" in old and name == old.get("wifi_name"):
        new["wifi_key"] = old["wifi_key"]
    elif "wifi_password" in given.unknown:
        # Or the box would join an open network of that name.
        new.pop("wifi_name", None)
    return set()


def remember_proxy_password(old: dict[str, str], new: dict[str, str]) -> set[str]:
    """It is only ever sent to the proxy that it was given for."""
    if parts := re.fullmatch(r"(http://[^:]*):(.*)(@.*)", new.get("proxy", "")):
        new["proxy"], new["proxy_password"] = parts[1] + parts[3], parts[2]
        return {"proxy"}
    if "proxy_password" in old and new.get("proxy") == old.get("proxy"):
        new["proxy_password"] = old["proxy_password"]
    return set()


def remember_supplicant(
    folder: Path, given: Settings, old: dict[str, str], new: dict[str, str]
) -> Path | None:
    """Returns the file, if it can now be wiped. A wifi_name takes the place of an earlier one."""
    if "supplicant" in old and "wifi_name" not in given.values:
        new["supplicant"] = old["supplicant"]
    path = next((folder / name for name in SUPPLICANT_NAMES if (folder / name).exists()), None)
    if path is None:
        return None
    try:
        text = "\n".join(read_start(path).decode("utf-8-sig").splitlines()) + "\n"
    except UnicodeDecodeError:
        text = ""
    if "wifi_name" in given.values:
        given.mistakes.append(f"{path.name} is not in use, because wifi_name is set. Remove one of them.")
    elif "network={" not in text or len(text) > settings.FILE_BYTES_MAX:
        # All spaces: a power cut came between its wiping and its removal.
        if text.isspace():
            return path
        given.mistakes.append(f"{path.name} must be plain UTF-8 text with a network={{ block.")
    elif "=“" in text or "=”" in text:
        given.mistakes.append(f'{path.name} has curly quotes. Type them as ", with Smart Quotes off.')
    else:
        new["supplicant"] = text
        return path
    return None


def obey(box: Box, given: Settings, key: str) -> bool:
    if key == "reset_config":
        if box.config.exists():
            box.config.rename(box.config.with_name("agent.rejected.yaml"))
        os.sync()
        return True
    if key == "setup_code" and "password" in given.values:
        given.refuse(key, "has no use beside a password")
        return False
    value = given.values[key]
    words, variables = (
        (["passwd"], {"BOTHY_PASSWORD": value}) if key == "password" else (["setup-code", "--", value], {})
    )
    done = subprocess.run(
        [*box.bothy, "user", *words], env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        given.refuse(key, f"was refused: {done.stderr.strip().removeprefix('bothy: ')}")
    return done.returncode == 0


def seed_config(box: Box) -> None:
    if not box.config.exists():
        # Written outside bothy's folder, where nothing can have put a link in its way.
        draft = box.root / "data/system/agent.yaml"
        files.replace(draft, (box.root / "usr/share/bothy/agent.yaml").read_bytes())
        shutil.chown(draft, "bothy", "bothy")
        draft.rename(box.root / "data/bothy/agent.yaml")


def main() -> None:
    box, slots = Box(Path("/"), ["/usr/sbin/bothy"]), Slots.of_this_box()
    header, mistakes, must_restart = Header.under(box.root), [], False
    try:
        with card.mounted() as folder:
            # An update on trial changes nothing that the old version will need.
            if not (slots and slots.is_on_trial):
                mistakes = take_in(box, folder)
                must_restart = header.write_note(folder, files.load(box.memory))
            for path in folder.iterdir():
                if path.suffix.lower() in CERTIFICATE_KINDS and path.is_file():
                    files.replace(box.root / "run/bothy/wifi" / path.name, read_start(path))
        if must_restart:
            # A worn card can drop writes without a word, and would then restart for ever.
            with card.mounted() as folder:
                must_restart = header.is_noted(folder, files.load(box.memory))
    except (OSError, subprocess.CalledProcessError) as cause:
        mistakes, must_restart = [f"The card's settings could not be taken in: {cause}"], False
    remembered = files.load(box.memory)
    mistakes += [] if must_restart else header.faults(remembered)
    files.replace(box.root / "run/bothy/mistakes", "".join(f"{line}\n" for line in mistakes).encode())
    print(*mistakes, sep="\n")
    system.set_up(box.root, remembered)
    socket.sethostname(remembered.get("hostname", "bothy"))
    seed_config(box)
    if must_restart:
        print("Starting again, to set up the pins", flush=True)
        subprocess.run(
            ["systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "reboot.target"],
            check=True,
        )


if __name__ == "__main__":
    main()
