"""Writing a signed update into the idle slot.

An update is the line MAGIC, a line of JSON with the slot's version, length and SHA-256, that
line's minisign signature (four lines), and the slot's bytes. image/sign makes it.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from . import Refusal, files
from .slots import Slots

MAGIC = b"bothy update 1\n"
SIGNATURE_LINES = 4
LINE_BYTES_MAX = 1024
CHUNK_BYTES = 1 << 20
# So that the page cache of a 512 MB board does not fill with bytes that wait for a slow card.
SYNC_EVERY_BYTES = 16 * CHUNK_BYTES


def install(slots: Slots, update: IO[bytes]) -> dict[str, Any]:
    if slots.is_on_trial:
        raise Refusal("the last update is still being tried; the other slot is its way back")
    manifest = _verified_manifest(update, slots.public_key)
    with open(slots.devices / slots.idle, "r+b") as slot:
        try:
            fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal("another update is being installed") from None
        if manifest["bytes"] > slot.seek(0, os.SEEK_END):
            raise Refusal("the update is larger than this card's slots; flash the new image")
        slots.try_next(None)
        slots.keep_running()
        files.save(slots.record, {})
        _write(slot, update, manifest)
    record = {"version": manifest["version"], "slot": slots.idle, "boot_id": slots.boot_id}
    files.save(slots.record, record)
    slots.try_next(slots.idle)
    return {"version": manifest["version"]}


def _verified_manifest(update: IO[bytes], public_key: Path) -> dict[str, Any]:
    magic = update.readline(LINE_BYTES_MAX)
    if magic != MAGIC:
        if magic.startswith(b"bothy update "):
            raise Refusal("this update has a newer format; install an earlier one first")
        raise Refusal("this is not a bothy update; its name ends in .update")
    manifest = update.readline(LINE_BYTES_MAX)
    signature = b"".join(update.readline(LINE_BYTES_MAX) for _ in range(SIGNATURE_LINES))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "manifest").write_bytes(manifest)
        Path(folder, "manifest.minisig").write_bytes(signature)
        verify = ["minisign", "-V", "-p", str(public_key), "-m", f"{folder}/manifest"]
        if subprocess.run(verify, capture_output=True, check=False).returncode != 0:
            raise Refusal("the update is not signed with the key that this box's image was built with")
    return dict(json.loads(manifest))


def _write(slot: IO[bytes], update: IO[bytes], manifest: dict[str, Any]) -> None:
    """The first chunk goes last. Without it the slot holds no file system, and cannot boot."""
    first = _read(update, min(CHUNK_BYTES, manifest["bytes"]))
    _write_start(slot, bytes(len(first)))
    sent = hashlib.sha256(first)
    while slot.tell() < manifest["bytes"]:
        chunk = _read(update, min(CHUNK_BYTES, manifest["bytes"] - slot.tell()))
        sent.update(chunk)
        slot.write(chunk)
        if slot.tell() % SYNC_EVERY_BYTES == 0:
            _sync(slot)
    if sent.hexdigest() != manifest["sha256"] or update.read(1):
        raise Refusal("the update is damaged: it is not what was signed")
    _sync(slot)

    stored = hashlib.sha256(first)
    for offset in range(len(first), manifest["bytes"], CHUNK_BYTES):
        stored.update(os.pread(slot.fileno(), min(CHUNK_BYTES, manifest["bytes"] - offset), offset))
    if stored.hexdigest() != manifest["sha256"]:
        raise Refusal("the card did not store the update correctly; it may be wearing out")
    _write_start(slot, first)


def _read(update: IO[bytes], count: int) -> bytes:
    chunk = update.read(count)
    if len(chunk) < count:
        raise Refusal("the update is cut off")
    return chunk


def _write_start(slot: IO[bytes], content: bytes) -> None:
    slot.seek(0)
    slot.write(content)
    _sync(slot)


def _sync(slot: IO[bytes]) -> None:
    """Also forgets the cached copy, so that a read asks the card."""
    slot.flush()
    os.fsync(slot.fileno())
    os.posix_fadvise(slot.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
