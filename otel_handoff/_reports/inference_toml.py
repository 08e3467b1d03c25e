"""Writes what was learnt as a config file: the config in use, with the keys that it lacks filled in."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Final

import tomlkit
from msgspec import NODEFAULT, structs
from tomlkit.items import DottedKey, Item, SingleKey, Table

from otel_handoff._config import Config
from otel_handoff._config.building import key_path, quoted
from otel_handoff._config.environment import overrides
from otel_handoff._config.schema import Section, State
from otel_handoff._reports.inference import Inference, Learnt, Observed
from otel_handoff._reports.plain import counted

FEW_RUNS: Final = 20
"""Under this, a field that is missing one time in seven may well have been there every time."""

_Placed = tuple[tuple[str, ...], Table]
"""A table, after the keys that lead to it."""


def to_toml(inference: Inference, config: Config, order: list[str]) -> str:
    """`order` is that of the states, which becomes the order of the matrix."""
    names = dict.fromkeys([*config.states, *(name for name in order if name in inference.states), *inference.states])
    # A switch that only the environment set must not become a lasting one.
    switches = {key: value for key, value in _changed(config).items() if type(value) is bool and key not in overrides()}
    tables = [table for name in names for table in _state(name, config, inference.states.get(name))]
    tables += [(("handoffs", pair), _table(_changed(handoff))) for pair, handoff in config.handoffs.items()]
    for key in ("control_flow", "loops", "limits"):
        if values := _changed(getattr(config, key)):
            tables.append(((key,), _table(values)))
    if config.workstreams:
        tables.append((("workstreams",), _table(config.workstreams)))
    blocks = ["\n".join(_header(inference)) + "\n", tomlkit.dumps(switches), *(_written(*table) for table in tables)]
    return "\n".join(filter(None, blocks))


def _header(inference: Inference) -> list[str]:
    lines = [
        f"# Learnt by `otel-handoff infer` from {counted(inference.healthy, 'healthy run')}. Review it before use:"
    ]
    if inference.payloads:
        lines.append("# - A field is required if every run had it. Take the optional ones out of `required`.")
        lines.append('# - A broken schema fails the run. Set on_violation = "warn" on a state to try its schemas out.')
    lines.append("# - `next` lists the states that were seen to follow. Add the rare paths that these runs missed.")
    if not inference.payloads:
        lines.append("# The traces hold no content, so there are no schemas.")
    return lines


def _state(name: str, config: Config, observed: Observed | None) -> Iterator[_Placed]:
    given = _changed(config.states.get(name, State()))
    table = _table(given)
    if observed is not None and "next" not in given:
        table["next"] = _item(sorted(observed.next))
        _remark(table["next"], f"from {counted(observed.visits.runs, 'run')}")
    yield ("states", name), table
    if observed is None:
        return
    accepts = {} if "accepts" in given else observed.accepts()
    if "" in accepts:
        yield ("states", name, "accepts"), _schema(accepts.pop(""))
    if "returns" not in given and (returns := observed.returns()):
        yield ("states", name, "returns"), _schema(returns)
    for sender, learnt in accepts.items():
        if (pair := f"{sender} -> {name}") not in config.handoffs:
            yield ("handoffs", pair, "accepts"), _schema(learnt)


def _schema(learnt: Learnt) -> Table:
    table = _table(learnt.schema)
    doubt = ", too few to tell required from optional" if learnt.runs < FEW_RUNS else ""
    _remark(table, f"from {counted(learnt.runs, 'run')}{doubt}")
    return table


def _remark(item: Item, text: str) -> None:
    item.comment(text).trivia.comment_ws = "  "


def _changed(section: Section) -> dict[str, Any]:
    """The keys that are not at their default. A schema is written as JSON text, since TOML has no null."""
    return {
        field.name: json.dumps(value, default=str) if field.name in ("accepts", "returns") else value
        for field, value in zip(structs.fields(section), structs.astuple(section), strict=True)
        if value != (field.default if field.default_factory is NODEFAULT else field.default_factory())
    }


def _written(path: tuple[str, ...], table: Table) -> str:
    """The table under its heading. Each is written apart, so that a handoff stands beside its state."""
    for name in reversed(path):
        table = tomlkit.table(is_super_table=True).append(_key(name), table)
    return tomlkit.dumps(table).lstrip()


def _table(values: Mapping[str, Any]) -> Table:
    table = tomlkit.table(is_super_table=False)
    for path, value in _facts(values):
        table.append(DottedKey(map(_key, path)) if path[1:] else _key(path[0]), _item(value))
    return table


def _facts(values: Mapping[str, Any], at: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value with its path of keys. With one line for each, a review can strike any of them out."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _facts(value, (*at, key))
        else:
            yield (*at, key), value


def _key(name: str) -> SingleKey:
    return SingleKey(name, original=key_path(name))


def _item(value: Any) -> Item:
    """Text is quoted as in the config's messages, since tomlkit lets through what a terminal would act on."""
    if isinstance(value, list | tuple):
        return tomlkit.item([*map(_item, value)])
    if isinstance(value, str):
        is_json = '"' in value and "'" not in value and value.isprintable()
        return tomlkit.string(value, literal=True) if is_json else tomlkit.value(quoted(value))
    return tomlkit.inline_table() if value == {} else tomlkit.item(value)
