"""Reads the operator's files as the repository has them, and packs the installed package for Compose to build from."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

SHIPPED = (
    "docker-compose.yml",
    "Dockerfile",
    ".dockerignore",
    "collector-config",
    "docs/runbooks.md",
    "docs/stack.md",
)
"""Paths from the repository's root. pyproject.toml copies each into the wheel, under `_IN_WHEEL`."""

_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = "_stack/files"

Files = dict[str, str]
"""Texts by their path in the folder."""


def shipped_files() -> Files:
    # An editable install has no copy: it runs from the repository.
    root = _PACKAGE / _IN_WHEEL if (_PACKAGE / _IN_WHEEL).is_dir() else _PACKAGE.parent
    paths = [path for name in SHIPPED for path in _files_at(root / name)]
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def installed_wheel() -> tuple[str, bytes]:
    """The name and bytes of a wheel of the running package. The Dockerfile installs it where there is no clone."""
    installed = metadata.distribution("otel-handoff")
    stem = f"otel_handoff-{installed.version}"
    entries = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in _files_at(_PACKAGE)}
    entries |= {f"{_PACKAGE.name}/{_IN_WHEEL}/{name}": text.encode() for name, text in shipped_files().items()}
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        entries[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in entries.items()]
    entries[record] = "".join([*lines, f"{record},,\n"]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, data in entries.items():
            # With no date of its own, an entry is the same at every run.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = (each for each in sorted(path.rglob("*")) if each.is_file())
    return [each for each in inside if each.suffix != ".pyc" and not each.name.startswith(".")]


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
