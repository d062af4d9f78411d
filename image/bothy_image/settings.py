"""Reading bothy.txt. A message never quotes a value that could be a secret."""

import base64
import difflib
import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

FILE_BYTES_MAX = 64 * 1024
ZONES = Path("/usr/share/zoneinfo")
CHIPS = Path("/usr/share/bothy/sensor-chips")
# What is printed on the part, and what Linux calls it.
CHIP_FAMILIES = {"sht3[015]": "sht3x", "sht4[015]": "sht4x", "sts3[015]": "sts3x"}
LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
LINE = re.compile(r"\s*([A-Za-z1][\w -]*?)\s*[=:]\s*(.*?)\s*")
QUOTED = re.compile(r"[\"“”„](.*)[\"“”]|['‘’](.*)['‘’]")


def words(text: str) -> list[str]:
    return text.lower().replace(",", " ").replace(";", " ").split()


def hostname(text: str) -> str:
    name = text.lower().removesuffix(".local")
    if not re.fullmatch(LABEL, name) or name.isdigit() or name == "localhost":
        raise ValueError(f"must be one word of letters, digits and -, such as pump-2, not {text}")
    return name


def hosts(text: str) -> str:
    found = [word.removesuffix(".") for word in words(text)]
    for word in found:
        is_name = re.fullmatch(rf"({LABEL}\.)*{LABEL}", word) and not word.rpartition(".")[2].isdigit()
        if not is_name or len(word) > 253:
            try:
                addresses(word)
            except ValueError:
                raise ValueError(
                    f"must be host names or addresses, with no https:// or port, not {word}"
                ) from None
    return " ".join(found)


def addresses(text: str) -> str:
    try:
        return " ".join(str(ipaddress.ip_address(word.partition("%")[0])) for word in words(text))
    except ValueError:
        raise ValueError(f"must be an address such as 192.168.1.1, not {text}") from None


def gateway(text: str) -> str:
    if len(words(text)) != 1:
        raise ValueError(f"must be one address such as 192.168.1.1, not {text}")
    return addresses(text)


def address(text: str) -> str:
    try:
        if "/" in text and "%" not in text:
            return str(ipaddress.ip_interface(text.replace(" ", "")))
    except ValueError:
        pass
    raise ValueError(f"must be an address and its network's size, such as 192.168.1.50/24, not {text}")


def proxy(text: str) -> str:
    scheme = re.match(r"(\w+)://", text)
    if re.search(r"(?i)/.*\.(pac|dat)$", text):
        raise ValueError(
            "must be the proxy itself, not a script. Its host and port follow PROXY in that file"
        )
    if scheme and scheme[1].lower() != "http":
        raise ValueError("must start with http://, for https:// sites too")
    login, _, place = text[scheme.end() if scheme else 0 :].rpartition("@")
    parts = re.fullmatch(rf"(({LABEL}\.)*{LABEL}|\[[0-9a-f:]+\]):(?P<port>[0-9]{{1,5}})/?", place.lower())
    if not parts or not 0 < int(parts["port"]) < 65536:
        raise ValueError("must be a host and a port, such as proxy.example.edu:3128")
    escaped = ":".join(quote(unquote(part), safe="") for part in login.split(":", 1))
    return f"http://{escaped}{'@' if login else ''}{parts[1]}:{parts['port']}"


def no_proxy(text: str) -> str:
    try:
        return " ".join(
            str(ipaddress.ip_network(word, strict=False)) if "/" in word else hosts(word.lstrip("*."))
            for word in words(text)
        )
    except ValueError:
        raise ValueError(f"must be hosts, domains or networks, such as example.edu, not {text}") from None


def wifi_name(text: str) -> str:
    if len(text.encode()) > 32:
        raise ValueError("is longer than the 32 bytes that a network's name can have")
    return text


def wifi_password(text: str) -> str:
    if not 8 <= len(text.encode()) <= 63 and not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError("must have 8 to 63 characters")
    return text


def country(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2}", text):
        raise ValueError(f"must be two letters, such as GB or US, not {text}")
    return {"UK": "GB"}.get(text.upper(), text.upper())


def timezone(text: str) -> str:
    lines = (line.split() for line in (ZONES / "tzdata.zi").read_text().splitlines())
    names = [line[1 if line[0] == "Z" else 2] for line in lines if line and line[0] in ("Z", "L")]
    known = {name.lower(): name for name in names if (ZONES / name).exists()}
    wanted = text.lower().replace(" ", "_")
    if wanted not in known:
        near = [known[name] for name in difflib.get_close_matches(wanted, known, 1)]
        raise ValueError(f"must be a zone such as {(near or ['Europe/London'])[0]}, not {text}")
    return known[wanted]


def ssh_key(text: str) -> str:
    kind, key, *_ = [*text.split(), "", ""]
    try:
        parts = base64.b64decode(key, validate=True)
    except ValueError:
        parts = b""
    is_of_kind, end = parts[4:].startswith(kind.encode()), 0
    while end < len(parts):
        end += 4 + int.from_bytes(parts[end : end + 4])
    if not is_of_kind or end != len(parts):
        raise ValueError("must be the whole line from a .pub file, which starts like ssh-ed25519 AAAA")
    return f"{kind} {key}"


def sensor(text: str) -> str:
    parts = re.fullmatch(r"([\w-]+)(?:\s+at\s+|[\s,@:]+)0x([0-9a-f]{1,2})", text.lower())
    # A bare 76 is 0x76 to i2cdetect, and 0x4c to a datasheet that counts in tens.
    if not parts:
        raise ValueError(f"must be a chip and its address with 0x, such as bme280 0x76, not {text}")
    chip = next((name for sign, name in CHIP_FAMILIES.items() if re.fullmatch(sign, parts[1])), parts[1])
    known = {name.lower(): name for name in CHIPS.read_text().split()}
    if chip.startswith("ds18"):
        raise ValueError(f"is for chips on I2C. A {chip} needs only one_wire = yes")
    if chip not in known:
        near = "".join(f" (the nearest is {name})" for name in difflib.get_close_matches(chip, known, 1, 0.8))
        raise ValueError(f"names {chip}, for which this image has no I2C driver{near}")
    if not 0x08 <= int(parts[2], 16) <= 0x77:
        raise ValueError(f"must have a 7-bit address, from 0x08 to 0x77, not 0x{parts[2]}")
    return f"{known[chip]} 0x{parts[2]:0>2}"


def serial_pins(text: str) -> str:
    if text.lower() not in ("device", "console"):
        raise ValueError(f"must be device or console, not {text}")
    return "device" if text.lower() == "device" else ""


def yes_or_no(text: str) -> str:
    if text.lower() in ("yes", "true", "on", "1"):
        return "yes"
    if text.lower() in ("no", "false", "off", "0"):
        return ""
    raise ValueError(f"must be yes or no, not {text}")


CHECKS: dict[str, Callable[[str], str]] = {
    "hostname": hostname,
    "names": hosts,
    "password": str,
    "setup_code": str,
    "wifi_name": wifi_name,
    "wifi_password": wifi_password,
    "wifi_country": country,
    "address": address,
    "gateway": gateway,
    "dns": addresses,
    "proxy": proxy,
    "no_proxy": no_proxy,
    "ntp": hosts,
    "timezone": timezone,
    "one_wire": yes_or_no,
    "spi": yes_or_no,
    "i2c": yes_or_no,
    "sensor": sensor,
    "serial_pins": serial_pins,
    "ssh_key": ssh_key,
    "keep_logs": yes_or_no,
    "reset_config": yes_or_no,
}
# Any text will do for these, so nothing else would catch what pasting brought along.
EXACT = ("password", "setup_code", "wifi_name", "wifi_password", "proxy")
# Each line adds one, and a bad line costs only its own.
REPEATED = ("ssh_key", "sensor")
SPELLINGS = {key.replace("_", ""): key for key in CHECKS} | {"1wire": "one_wire"}


@dataclass
class Settings:
    lines: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    line_of: dict[str, int] = field(default_factory=dict)
    mistakes: list[str] = field(default_factory=list)
    unknown: set[str] = field(default_factory=set)
    """Keys whose wish could not be read. They stay as they were."""

    def refuse(self, key: str, cause: object) -> None:
        self.mistakes.append(f"Line {self.line_of[key]}: {key} {cause}.")
        if key not in REPEATED:
            self.values.pop(key, None)
        self.unknown.add(key)

    def without(self, keys: set[str]) -> bytes:
        """The file at its old length, with spaces for these keys' secrets."""
        lines = list(self.lines)
        for key in keys:
            at = self.line_of[key] - 1
            parts = re.fullmatch(r"([^=:]*[=:])([^\r\n]*)(\s*)", lines[at])
            assert parts, "the line was read"
            name, value, end = parts.groups()
            kept = re.sub(r"^([^:]*(://[^:]*)?):.*@", r"\1@", value) if key == "proxy" else ""
            lines[at] = name + kept + " " * (len(value.encode()) - len(kept.encode())) + end
        return "".join(lines).encode()


def unreadable(cause: str) -> Settings:
    return Settings(mistakes=[f"{cause} The earlier settings stay in use."], unknown=set(CHECKS))


def parse(content: bytes) -> Settings:
    if len(content) > FILE_BYTES_MAX:
        return unreadable(f"bothy.txt is larger than {FILE_BYTES_MAX // 1024} KiB.")
    if content.startswith(b"{\\rtf"):
        return unreadable("bothy.txt is rich text. In TextEdit, choose Format, Make Plain Text.")
    try:
        lines = [line.decode() for line in content.splitlines(keepends=True)]
    except UnicodeDecodeError:
        return unreadable("bothy.txt is not UTF-8 text. Save it again with the encoding UTF-8.")
    settings = Settings(lines)
    for number, line in enumerate(lines, 1):
        line = line.removeprefix("\ufeff").strip()
        if line and not line.startswith("#"):
            read_line(settings, number, line)
    if "wifi_password" in settings.values and "wifi_name" not in settings.line_of:
        settings.refuse("wifi_password", "needs wifi_name too")
    if "gateway" in settings.values and "address" not in settings.line_of:
        settings.refuse("gateway", "needs address too")
    return settings


def read_line(settings: Settings, number: int, line: str) -> None:
    parts = LINE.fullmatch(line)
    if not parts or re.search(r"[\x00-\x08\x0a-\x1f]", line):
        settings.mistakes.append(f"Line {number}: this is not of the form name = value.")
        return
    spelling, value = re.sub(r"[ _-]", "", parts[1].lower()), parts[2]
    key = SPELLINGS.get(spelling)
    if key is None:
        near = [SPELLINGS[name] for name in difflib.get_close_matches(spelling, SPELLINGS, 1)]
        hint = f" Did you mean {near[0]}?" if near else ""
        settings.mistakes.append(f"Line {number}: there is no setting {parts[1]}.{hint}")
        settings.unknown.update(near)
        return
    if quoted := QUOTED.fullmatch(value):
        value = quoted[1] or quoted[2] or ""
    if not value:
        return
    earlier, settings.line_of[key] = settings.line_of.get(key), number
    try:
        if key in EXACT and not quoted and not value.isprintable():
            raise ValueError("has a tab, no-break space or hidden character. Retype it, or put it in quotes")
        value = CHECKS[key](value)
    except ValueError as cause:
        settings.refuse(key, cause)
        return
    if key == "sensor" and value.split()[1] in settings.values.get(key, "").split():
        settings.refuse(key, f"has the address {value.split()[1]}, which an earlier one has too")
    elif key in REPEATED:
        settings.values[key] = f"{settings.values.get(key, '')}\n{value}".strip()
    elif earlier:
        settings.refuse(key, f"is already on line {earlier}; keep one")
    else:
        settings.values[key] = value
