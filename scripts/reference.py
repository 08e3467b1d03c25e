"""Writes docs/reference.md from the catalogue, the config's schema and the CLI. Run it with `make docs`."""

import inspect
import json
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

import otel_handoff
from otel_handoff import _names as names
from otel_handoff._cli import COMMANDS, main
from otel_handoff._cli.judge_command import KEY_VARIABLE
from otel_handoff._cli.shift_command import URL_VARIABLE
from otel_handoff._config import ENVIRONMENT, Config, schema
from otel_handoff._rules import RULES

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"

SECTIONS = {
    "": Config,
    'states."NAME".': schema.State,
    'handoffs."FROM -> TO".': schema.Handoff,
    "spans.NAME.": schema.SpanRule,
    "control_flow.": schema.ControlFlow,
    "loops.": schema.Loops,
    "limits.": schema.Limits,
}
EXIT_CODES = {
    0: "Fine.",
    1: "A gate failed.",
    2: "Bad usage, config or labels.",
    3: "Input that is missing, empty, damaged or past a limit.",
    4: "Input in an unknown format.",
    130: "Interrupted.",
    141: "The reader of standard output went away.",
}


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells) + " |"

    header = list(header)
    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def code(*words: object) -> str:
    return ", ".join(f"`{word}`" for word in words)


def description(annotation: Any) -> str:
    if isinstance(annotation, msgspec.Meta):
        return annotation.description or ""
    return next(filter(None, map(description, typing.get_args(annotation))), "")


def config_keys() -> Iterator[tuple[str, str, str]]:
    for prefix, section in SECTIONS.items():
        for field in msgspec.structs.fields(section):
            if meaning := description(field.type):
                unset = field.default in (None, "", (), msgspec.NODEFAULT)
                yield code(prefix + field.name), "" if unset else code(json.dumps(field.default)), meaning
    yield code("rules.RULE"), "", "A rule's level: `fault`, `warn` or `off`."
    yield code('states."NAME".rules.RULE'), "", "The same, for one state."
    yield code('workstreams."NAME"'), "", "The cells that one piece of work would fix, each as `from -> to`."


def commands() -> Iterator[click.Context]:
    top = click.Context(main, info_name="otel-handoff")
    for name in (name for section in COMMANDS.values() for name in section):
        command = main.get_command(top, name)
        context = click.Context(command, info_name=name, parent=top)
        for inner_name, inner in getattr(command, "commands", {}).items():
            yield click.Context(inner, info_name=inner_name, parent=context)
        if not isinstance(command, click.Group):
            yield context


def options(context: click.Context) -> list[tuple[str, str]]:
    records = (param.get_help_record(context) for param in context.command.params if isinstance(param, click.Option))
    return [(code(flags), meaning) for flags, meaning in filter(None, records)]


def command_line() -> Iterator[str]:
    contexts = list(commands())
    by_name = {context.info_name: options(context) for context in contexts}
    shared = [row for row in by_name["matrix"] if all(row in by_name[name] for name in ("search", "check", "infer"))]
    yield "Commands marked *reads traces* share these options:"
    yield table(["option", "meaning"], shared)
    for context in contexts:
        rows = options(context)
        reads = all(row in rows for row in shared)
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        summary = " ".join(inspect.cleandoc(context.command.help or "").split("\n\n")[0].split())
        yield f"### {context.command_path.removeprefix('otel-handoff ')}"
        yield f"`{usage}`{' (*reads traces*)' if reads else ''}: {summary}"
        if own := [row for row in rows if not (reads and row in shared)]:
            yield table(["option", "meaning"], own)


def variables() -> Iterator[tuple[str, str]]:
    found = {name: variable.meaning for name, variable in ENVIRONMENT.items()}
    for context in commands():
        for param in context.command.params:
            if isinstance(param.envvar, str):
                found.setdefault(param.envvar, f"`{context.command_path.split()[1]} {param.opts[-1]}`.")
    found[KEY_VARIABLE] = "The key that `judge` sends to its endpoint."
    found[URL_VARIABLE] = "`shift --url`."
    return ((code(name), meaning) for name, meaning in found.items())


def functions() -> Iterator[tuple[str, str]]:
    for name in otel_handoff.__all__:
        yield code(name), (inspect.getdoc(getattr(otel_handoff, name)) or "").split("\n\n")[0]


def render() -> str:
    metrics = [
        (code(m.name), code(m.prometheus_name), code(*m.labels), m.meaning) for m in (*names.COUNTERS, *names.GAUGES)
    ]
    parts = [
        "# Reference",
        "Generated by `make docs`. Every name here is public: a later release may add to them, and removes none.",
        "## Python",
        "The names in `otel_handoff`. [Instrumenting](instrumenting.md) shows them in use, and "
        "[Shift change](shift.md) covers `otel_handoff.shift`.",
        table(["name", "what it is"], functions()),
        "## Metrics",
        "All are cumulative counters, but for the two gauges of a desk. In Prometheus, a label's dots are underscores.",
        table(["name", "in Prometheus", "labels", "counts"], metrics),
        "## Attributes",
        f"Findings are `{names.FINDING_EVENT}` events, and outcomes are `{names.OUTCOME_EVENT}` events. "
        f"A run that is not `ok`, or has findings, gets a `{names.VERDICT_SPAN}` span.",
        table(["name", "meaning"], ((code(name), meaning) for name, meaning in names.ATTRIBUTES.items())),
        "## Finding rules",
        "`[rules]` in the config changes a level. Only the findings marked here fail `check` unasked.",
        table(
            ["rule", "level", "gates", "meaning"],
            ((code(name), rule.level, "yes" * rule.gates, rule.meaning) for name, rule in RULES.items()),
        ),
        "## Reasons for a loss",
        table(["reason", "meaning"], ((code(name), meaning) for name, meaning in names.LOST_REASONS.items())),
        "## Config",
        "`otel-handoff.toml` in the working folder. All of it is optional. The order of the states is the matrix's.",
        table(["key", "default", "meaning"], config_keys()),
        "## Environment",
        "The standard `OTEL_*` variables apply too.",
        table(["variable", "meaning"], variables()),
        "## Command line",
        table(["exit code", "meaning"], EXIT_CODES.items()),
        *command_line(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
