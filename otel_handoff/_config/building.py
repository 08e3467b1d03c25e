"""Builds a `Config` from plain data, one key at a time, so that a mistake is named in the file's own terms."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import msgspec
import msgspec.inspect

from otel_handoff._config.config_files import json_from, read_json
from otel_handoff._config.schema import Config, ControlFlow, Handoff, Limits, Loops, Section, State
from otel_handoff._payloads import compile_contract
from otel_handoff._rules import RULES, Level

S = TypeVar("S", bound=Section)
Keys = tuple[str, ...]

_PLACES = {
    Config: "at the top, before any [table]",
    State: "under [states.NAME]",
    ControlFlow: "under [control_flow]",
    Loops: "under [loops]",
    Limits: "under [limits]",
    Handoff: 'under [handoffs."FROM -> TO"]',
}


def build(data: Any, folder: Path) -> Config:
    """Schema files are looked for from `folder`. Raises ValueError."""
    return _section(Config, data, (), folder)


def key_path(*keys: str) -> str:
    """As it is written in TOML."""
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else quoted(key) for key in keys)


def quoted(text: str) -> str:
    """As a TOML string that is safe in a terminal too."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character.isprintable():
        return "\\" + character if character in '"\\' else character
    code = 0xFFFD if "\ud800" <= character <= "\udfff" else ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def nearest(name: str, known: Iterable[str], cutoff: float = 0) -> str | None:
    by_folded = {_folded(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(_folded(name), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name[:100].casefold())


def _section(kind: type[S], data: Any, at: Keys, folder: Path) -> S:
    hints = kind.__annotations__
    values = {}
    for key, value in _table(data, at).items():
        if key not in hints:
            raise ValueError(_unknown_key(kind, at, key, value))
        if key in ("accepts", "returns") and value is not None:
            values[key] = _schema(value, (*at, key), folder)
        elif key == "fails_when" and value is not None:
            values[key] = _failure(value, (*at, key))
        elif key == "rules":
            values[key] = _levels(value, (*at, key), folder)
        else:
            values[key] = _value(hints[key], value, (*at, key), folder)
        if key == "keep_attributes" and (joined := [name for name in values[key] if "," in name]):
            raise ValueError(f'{key} holds {quoted(joined[0][:40])} as one name; write several as ["a", "b"]')
    try:
        return kind(**values)
    except TypeError:
        raise ValueError(f"{key_path(*at)} needs the key {kind.__struct_fields__[0]}") from None


def _failure(data: Any, at: Keys) -> Any:
    forms = tuple(data) if isinstance(data, list | tuple) else (data,)
    for form in forms:
        if not form or not isinstance(form, str | Mapping):
            example = 'a pattern such as "^FAILED", a table such as { status = "declined" }, or a list of those'
            raise ValueError(f"{key_path(*at)} must be {example}, not {_described(form)}")
        try:
            re.compile(form if isinstance(form, str) else "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{key_path(*at)} is not a regular expression: {error}") from None
    return forms


def _levels(data: Any, at: Keys, folder: Path) -> dict[str, Level]:
    for rule, level in _table(data, at).items():
        if isinstance(level, Mapping):
            raise ValueError(f"{key_path(*at, rule[:100])}: one state's levels belong under [states.NAME.rules]")
        if rule not in RULES and (home := _home_of(rule)):
            raise ValueError(f"{key_path(*at, rule)} is no rule; it belongs {home}")
        if rule not in RULES:
            raise ValueError(
                f"unknown rule {key_path(*at, rule[:100])}; the nearest known one is {nearest(rule, RULES)}"
            )
    return {rule: _value(Level, level, (*at, rule), folder) for rule, level in data.items()}


def _table(data: Any, at: Keys) -> Mapping[str, Any]:
    if not isinstance(data, Mapping):
        example = key_path(*at, "NAME") if at in (("states",), ("spans",)) else key_path(*at)
        raise ValueError(f"{key_path(*at)} must be a table, as in [{example}], not {_described(data)}")
    for key in data:
        if not isinstance(key, str) or not key.strip():
            raise ValueError(f"{key_path(*at) or 'the config'} has a name that is empty, or is not text")
    return data


def _home_of(key: str) -> str | None:
    return next((place for section, place in _PLACES.items() if key in section.__struct_fields__), None)


def _unknown_key(kind: type[Section], at: Keys, key: str, value: Any) -> str:
    message = f"unknown key {key_path(*at, key[:100])}"
    if home := _home_of(key):
        return f"{message}; it belongs {home}"
    message += f"; the nearest known one is {nearest(key, kind.__struct_fields__)}"
    if kind is State and isinstance(value, Mapping):
        message += f". If {at[1]}.{key} is a state's name, put it in quotes"
    return message


def _value(hint: Any, value: Any, at: Keys, folder: Path) -> Any:
    if isinstance(hint, type) and issubclass(hint, Section):
        return _section(hint, value, at, folder)
    if get_origin(hint) is dict:
        return {key: _value(get_args(hint)[1], item, (*at, key), folder) for key, item in _table(value, at).items()}
    wanted = _wanted(msgspec.inspect.type_info(hint))
    if wanted == _NAMES and isinstance(value, str):
        value = [value]
    try:
        converted = msgspec.convert(value, hint)
    except (msgspec.ValidationError, UnicodeError, OverflowError):
        raise ValueError(f"{key_path(*at)} must be {wanted}, not {_described(value)}") from None
    if isinstance(converted, tuple):
        converted = tuple(dict.fromkeys(name.strip() for name in converted))
        if "" in converted:
            raise ValueError(f"{key_path(*at)} holds an empty name")
    return converted


_NAMES = "a list of names in quotes"


def _wanted(info: msgspec.inspect.Type) -> str:
    match info:
        case msgspec.inspect.Metadata():
            return _wanted(info.type)
        case msgspec.inspect.UnionType():
            return _wanted(info.types[0])
        case msgspec.inspect.LiteralType():
            return "one of " + ", ".join(f'"{choice}"' for choice in info.values)
        case msgspec.inspect.BoolType():
            return "true or false"
        case msgspec.inspect.IntType() | msgspec.inspect.FloatType():
            number = "a whole number" if isinstance(info, msgspec.inspect.IntType) else "a number"
            lowest = f"above {info.gt:g}" if info.gt is not None else f"from {info.ge:g}"
            return f"{number} {lowest} up" + ("" if info.le is None else f" to {info.le:,.0f}")
        case msgspec.inspect.VarTupleType():
            return _NAMES
    return "text in quotes"


def _described(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value[:40])}"
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 10**30):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return "a list" if all(isinstance(item, str) for item in value) else "a list of other values"
    return "a table" if isinstance(value, Mapping) else f"this {type(value).__name__}"


def _schema(value: Any, at: Keys, folder: Path) -> dict[str, Any]:
    where = key_path(*at)
    try:
        if isinstance(value, str):
            if "://" in value:
                raise ValueError("a schema is never fetched; save it as a file and give its path")
            if value.lstrip().startswith("{"):  # TOML's own tables cannot hold null.
                value = json_from(value)
            else:
                path = folder / Path(value.replace("\\", "/")).expanduser()
                where += f": schema file {quoted(str(path)[:300])}"
                value = read_json(path)
        if not isinstance(value, Mapping):
            raise ValueError(f"expected a JSON Schema or the path of a file that holds one, not {_described(value)}")
        compile_contract(value)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{where}: {error}") from None
    return dict(value)
