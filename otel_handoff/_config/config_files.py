"""Reads a config or schema file as editors and shells really save it. Each function raises ValueError."""

import codecs
import json
import re
import tomllib
from pathlib import Path
from typing import Any, Final

from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._payloads.values import MAX_DEPTH

MAX_FILE_BYTES: Final = 1_048_576

_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
_TOO_DEEP: Final = f"it is nested deeper than {MAX_DEPTH} levels"
_HINTS: Final = (
    (r"^\s*```", "take out the Markdown fence"),
    (r"[“”‘’]", "use straight quotation marks"),
    (r"""^\s*\[\w+\.[^"'\]]*[^\w."'\]-]""", 'put a name with a space or a slash in quotes: [states."a/b"]'),
    (r"=\s*(?:True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r'"[^"]*\\[^"\\]', "put text that holds a backslash in 'single quotes'"),
    (r'"\s*:|^\s*\w+:', "TOML has = where JSON and YAML have a colon"),
    (r"^\s*\w[^=\"']*\s\w[^=\"']*=", "put a name with a space in quotes"),
    (r"=\s*\{[^}]*$", "a table in braces must stand on one line"),
    (r"=\s*\[?\s*(?!true|false)[A-Za-z]", "put text in quotes"),
)


def read_toml(path: Path) -> dict[str, Any]:
    # Text pasted from a web page is often indented with no-break spaces.
    text = re.sub("(?m)^[ \t\xa0]++", lambda indent: indent[0].replace("\xa0", " "), _read_text(path))
    if _LONG_KEY.search(text):  # The parser takes quadratic time and memory on these.
        raise ValueError(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"not valid TOML: {str(error)[:300]}{_hint(text, str(error))}") from None


def read_json(path: Path) -> Any:
    return json_from(_read_text(path))


def json_from(text: str) -> Any:
    if (value := parse_json(text, MAX_FILE_BYTES)) is not ABSENT:
        return value
    try:
        if text.count("[") + text.count("{") < 10_000:
            json.loads(text)  # For its message, which has the line.
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    raise ValueError(f"not valid JSON, or {_TOO_DEEP}")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise ValueError("no such file") from None
    except OSError as error:
        raise ValueError("it is a folder" if path.is_dir() else f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    encoding = json.detect_encoding(data)  # By the byte-order mark, else by where the zero bytes lie.
    try:
        text = codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {encoding.upper()} text; save the file as UTF-8") from None
    return re.sub(r"\r+\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")


def _hint(text: str, message: str) -> str:
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1 if place else -1][:500]
    if message.startswith("Cannot"):  # A name that is declared twice.
        return ""
    if "\xa0" in line:
        return "; the line holds a no-break space"
    return next((f"; {hint}" for pattern, hint in _HINTS if re.search(pattern, line)), "")
