"""Turns checked settings into the files, under /run, that the system's services read."""

from pathlib import Path

from bothy_system import files


def set_up(root: Path, settings: dict[str, str]) -> None:
    def write(path: str, lines: list[str], mode: int = 0o644) -> None:
        files.replace(root / path, "".join(f"{line}\n" for line in lines).encode(), mode)

    def link(path: str, target: str) -> None:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).unlink(missing_ok=True)
        (root / path).symlink_to(target)

    names = f"BOTHY_NAMES={','.join(settings.get('names', '').split())}"
    write("run/bothy/environment", [names, *proxy(settings)], 0o600)
    link("run/bothy/localtime", f"/usr/share/zoneinfo/{settings.get('timezone', 'UTC')}")
    if wifi := supplicant(settings):
        write("run/bothy/wifi/wpa_supplicant.conf", wifi, 0o600)
    write(f"run/systemd/network/{'wifi' if wifi else 'wired'}.network.d/bothy.conf", network(settings))
    if "ntp" in settings:
        write("run/systemd/timesyncd.conf.d/ntp.conf", ["[Time]", f"NTP={settings['ntp']}"])
    if "ssh_key" in settings:
        write("run/bothy/ssh/authorized_keys", [settings["ssh_key"]], 0o600)
    if "sensor" in settings:
        write("run/bothy/sensors", [settings["sensor"]])
    if settings.get("keep_logs"):
        (root / "data/system/journal").mkdir(exist_ok=True)
        link("var/log/journal", "/data/system/journal")


def proxy(settings: dict[str, str]) -> list[str]:
    if "proxy" not in settings:
        return []
    url = settings["proxy"]
    if "proxy_password" in settings:
        url = url.replace("@", f":{settings['proxy_password']}@")
    direct = ["localhost", "127.0.0.1", "::1", *settings.get("no_proxy", "").split()]
    return [f"HTTPS_PROXY={url}", f"HTTP_PROXY={url}", f"NO_PROXY={','.join(direct)}"]


def network(settings: dict[str, str]) -> list[str]:
    lines = ["[Network]"]
    if "address" in settings:
        lines += ["DHCP=no", "LinkLocalAddressing=ipv6", f"Address={settings['address']}"]
        lines += [f"Gateway={gateway}" for gateway in settings.get("gateway", "").split()]
    return lines + [f"DNS={server}" for server in settings.get("dns", settings.get("gateway", "")).split()]


def supplicant(settings: dict[str, str]) -> list[str]:
    country = [f"country={settings['wifi_country']}"] if "wifi_country" in settings else []
    if "supplicant" in settings:
        return [*country, settings["supplicant"]]
    if "wifi_name" not in settings:
        return []
    # In hexadecimal, so that no name or password can be read as syntax.
    key = f"psk={settings['wifi_key']}" if "wifi_key" in settings else "key_mgmt=NONE"
    return [*country, "network={", f"ssid={settings['wifi_name'].encode().hex()}", "scan_ssid=1", key, "}"]
