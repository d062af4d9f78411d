"""The boot partition. FAT does not survive a power cut well, so it is mounted briefly, and
written in place where that will do."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DEVICE = "/run/bothy/disks/boot"
FOLDER = Path("/run/bothy/card")


@contextmanager
def mounted() -> Iterator[Path]:
    FOLDER.mkdir(exist_ok=True)
    subprocess.run(["fsck.fat", "-a", DEVICE], stdout=subprocess.DEVNULL, check=False)
    subprocess.run(["mount", "-t", "vfat", "-o", "noatime,noexec,umask=077,utf8", DEVICE, FOLDER], check=True)
    try:
        yield FOLDER
    finally:
        subprocess.run(["umount", FOLDER], check=True)


def overwrite(path: Path, content: bytes) -> None:
    """Over the old bytes, so that none stay in a freed cluster. Spaces make up the length."""
    old = path.read_bytes() if path.exists() else b""
    content = content.ljust(len(old))
    if content != old:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def for_notepad(text: str) -> bytes:
    return text.replace("\n", "\r\n").encode()
