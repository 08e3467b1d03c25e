"""A text file in whichever encoding a spreadsheet or an editor has left it."""

import json
from pathlib import Path

from otel_handoff._errors import UnknownFormat, UnreadableInput

MAX_FILE_BYTES = 64 * 2**20

_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
}


def read_text(path: Path, what: str) -> str:
    text = _decode(path, _read_bytes(path, what)).rstrip("\x1a")
    if not text.strip():
        raise UnreadableInput(f"{path}: the {what} is empty")
    return text


def _read_bytes(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableInput(f"{path}: cannot read the {what}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableInput(f"{path}: a {what} may be at most {MAX_FILE_BYTES // 2**20} MiB; split it")
    return data


def _decode(path: Path, data: bytes) -> str:
    for magic, what in _NOT_TEXT.items():
        if data.startswith(magic):
            raise UnknownFormat(f"{path}: this file is {what}")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if not encoding.startswith("utf-8"):
            raise UnreadableInput(f"{path}: not valid {encoding.upper()} text; save it as UTF-8") from None
        text = "".join(map(_decode_line, data.splitlines(keepends=True)))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UnknownFormat(f"{path}, line {line}: a NUL byte; this is not a text file, or it is damaged")
    return text.lstrip("\ufeff")


def _decode_line(line: bytes) -> str:
    """A line as UTF-8 or Windows-1252. One file may hold both, when a Windows program has added rows to it."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")
