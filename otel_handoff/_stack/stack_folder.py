"""Writes files into a folder that may hold an earlier run's, and spares those that the user has changed since."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from otel_handoff._errors import UserError

LEDGER = ".otel-handoff-stack.json"
"""The digest of each file as it was last written. A file that no longer has it is the user's."""


class FolderChanges(NamedTuple):
    written: list[str]
    removed: list[str]
    """Unedited files of an earlier run that this one does not have, such as the last version's wheel."""
    edited: list[str]
    """The user's files, where we have nothing newer than what they began from."""
    held_back: list[str]
    """The user's files that stand in the way of a change."""


def write_folder(folder: Path, files: dict[str, bytes], *, force: bool = False) -> FolderChanges:
    ledger = _read_ledger(folder / LEDGER, force)
    if not ledger and not force and (foreign := [name for name in files if _differs(folder / name, files[name])]):
        # This is some project's folder. Our files would break its build, and its files ours.
        raise UserError(f"{folder} has a {foreign[0]} of its own. Name a new folder, or overwrite it with --force.")
    done = FolderChanges([], [], [], [])
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, data in files.items():
            path, wanted = folder / name, _digest(data)
            found = _digest(path.read_bytes()) if path.exists() else None
            if found not in (None, wanted, ledger.get(name)) and not force:
                (done.edited if ledger.get(name) == wanted else done.held_back).append(name)
                continue
            if found != wanted:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                done.written.append(name)
            ledger[name] = wanted
        for name in sorted(ledger.keys() - files.keys()):
            path, last = folder / name, ledger.pop(name)
            ours = path.is_file() and path.resolve().is_relative_to(folder.resolve())
            if ours and _digest(path.read_bytes()) == last:
                path.unlink()
                done.removed.append(name)
    finally:
        (folder / LEDGER).write_text(json.dumps(ledger, indent=2, sort_keys=True) + "\n", encoding="utf-8")
    return done


def _read_ledger(path: Path, force: bool) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, str])
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeDecodeError):
        if force:
            return {}
        raise UserError(f"{path} is damaged. Name a new folder, or overwrite this one with --force.") from None


def _differs(path: Path, data: bytes) -> bool:
    return path.exists() and _digest(path.read_bytes()) != _digest(data)


def _digest(data: bytes) -> str:
    """Git may change a file's line endings, which is no edit."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
