"""Writes what was learnt as a config file: the config in use, with the keys that it lacks filled in."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Final

from otel_handoff._config import Config
from otel_handoff._config.building import key_path, quoted
from otel_handoff._config.environment import overrides
from otel_handoff._config.schema import Section, State
from otel_handoff._reports.inference import Inference, Learnt, Observed
from otel_handoff._reports.plain import counted

FEW_RUNS: Final = 20
"""Under this, a field that is missing one time in seven may well have been there every time."""


def to_toml(inference: Inference, config: Config, order: list[str]) -> str:
    """`order` is that of the states, which becomes the order of the matrix."""
    names = dict.fromkeys([*config.states, *(name for name in order if name in inference.states), *inference.states])
    # A switch that only the environment set must not become a lasting one.
    switches = {key: value for key, value in _changed(config).items() if type(value) is bool and key not in overrides()}
    blocks = [_header(inference), list(_assignments(switches))]
    for name in names:
        blocks += _state(name, config, inference.states.get(name))
    blocks += [_table(("handoffs", pair), _changed(handoff)) for pair, handoff in config.handoffs.items()]
    for key in ("control_flow", "loops", "limits"):
        if values := _changed(getattr(config, key)):
            blocks.append(_table((key,), values))
    if config.workstreams:
        blocks.append(_table(("workstreams",), config.workstreams))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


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


def _state(name: str, config: Config, observed: Observed | None) -> Iterator[list[str]]:
    given = _changed(config.states.get(name, State()))
    table = _table(("states", name), given)
    if observed is None:
        yield table
        return
    if "next" not in given:
        following = _value(sorted(observed.next))
        table.append(f"next = {following}  # from {counted(observed.visits.runs, 'run')}")
    yield table
    accepts = {} if "accepts" in given else observed.accepts()
    if "" in accepts:
        yield _schema(("states", name, "accepts"), accepts.pop(""))
    if "returns" not in given and (returns := observed.returns()):
        yield _schema(("states", name, "returns"), returns)
    for sender, learnt in accepts.items():
        if (pair := f"{sender} -> {name}") not in config.handoffs:
            yield _schema(("handoffs", pair, "accepts"), learnt)


def _schema(keys: tuple[str, ...], learnt: Learnt) -> list[str]:
    header, *lines = _table(keys, learnt.schema)
    doubt = ", too few to tell required from optional" if learnt.runs < FEW_RUNS else ""
    return [f"{header}  # from {counted(learnt.runs, 'run')}{doubt}", *lines]


def _changed(section: Section) -> dict[str, Any]:
    """The keys that are not at their default. A schema is written as JSON text, since TOML has no null."""
    defaults = dict(zip(reversed(section.__struct_fields__), reversed(section.__struct_defaults__), strict=False))
    values = {key: getattr(section, key) for key in section.__struct_fields__}
    return {
        key: json.dumps(value, default=str) if key in ("accepts", "returns") else value
        for key, value in values.items()
        if key not in defaults or value != defaults[key]
    }


def _table(keys: tuple[str, ...], values: Mapping[str, Any]) -> list[str]:
    return [f"[{key_path(*keys)}]", *_assignments(values)]


def _assignments(values: Mapping[str, Any], at: tuple[str, ...] = ()) -> Iterator[str]:
    """One line for each fact, so that a review can strike any of them out."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _assignments(value, (*at, key))
        else:
            yield f"{key_path(*at, key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return f"'{value}'" if '"' in value and "'" not in value and value.isprintable() else quoted(value)
    return json.dumps(value)
