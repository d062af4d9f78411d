"""Files that survive a power cut."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from . import Refusal

FORMAT = 1


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Afterwards `path` holds the old bytes or the new ones."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.rename(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def load(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged: whatever is kept this way can be given again."""
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    if stored.pop("format") > FORMAT:
        raise Refusal(f"{path} was written by a newer bothy")
    return dict(stored)


def save(path: Path, value: dict[str, Any]) -> None:
    if value != load(path):
        replace(path, json.dumps({"format": FORMAT, **value}).encode())
