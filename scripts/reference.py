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


def glossary(entries: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {term}: {' '.join(meaning.split())}" for term, meaning in entries)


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
    yield code(*(f"limits.{name}" for name in schema.Limits.__struct_fields__)), "", "See [Limits](limits.md)."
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
    every_rule = ", ".join(RULES)
    return [
        (code(flags), meaning.replace(every_rule, "the [finding rules](#finding-rules)"))
        for flags, meaning in filter(None, records)
    ]


def command_line() -> Iterator[str]:
    """An option that several commands have is described once."""
    by_name = {context.command_path.removeprefix("otel-handoff "): context for context in commands()}
    own = {name: options(context) for name, context in by_name.items()}
    takers: dict[tuple[str, str], list[str]] = {}
    for name, rows in own.items():
        for row in rows:
            takers.setdefault(row, []).append(name)
    readers = next(names for (flags, _), names in takers.items() if flags.startswith("`--where"))

    def which(names: list[str]) -> str:
        is_for_readers = set(readers) <= set(names)
        others = [name for name in names if not (is_for_readers and name in readers)]
        return ", ".join(["readers"] * is_for_readers + others)

    yield f"Shared options. The *readers* are {code(*readers)}."
    yield table(["option", "of", "meaning"], ((row[0], which(n), row[1]) for row, n in takers.items() if len(n) > 1))
    for name, context in by_name.items():
        usage = " ".join([name, *context.command.collect_usage_pieces(context)]).replace(" [OPTIONS]", "")
        yield f"### `{usage}`"
        yield " ".join(inspect.cleandoc(context.command.help or "").split("\n\n")[0].split())
        if rows := [row for row in own[name] if len(takers[row]) == 1]:
            yield glossary(rows)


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
        glossary(functions()),
        "## Metrics",
        "All are cumulative counters, but for the two gauges of a desk. In Prometheus, a label's dots are underscores.",
        table(["name", "in Prometheus", "labels", "counts"], metrics),
        "## Attributes",
        f"Findings are `{names.FINDING_EVENT}` events, and outcomes are `{names.OUTCOME_EVENT}` events. "
        f"A run that is not `ok`, or has findings, gets a `{names.VERDICT_SPAN}` span.",
        glossary((code(name), meaning) for name, meaning in names.ATTRIBUTES.items()),
        "## Finding rules",
        "`[rules]` in the config changes a level. Only the findings marked here fail `check` unasked.",
        table(
            ["rule", "level", "gates", "meaning"],
            ((code(name), rule.level, "yes" * rule.gates, rule.meaning) for name, rule in RULES.items()),
        ),
        "## Reasons for a loss",
        glossary((code(name), meaning) for name, meaning in names.LOST_REASONS.items()),
        "## Config",
        "`otel-handoff.toml` in the working folder. All of it is optional. The order of the states is the matrix's.",
        table(["key", "default", "meaning"], config_keys()),
        "## Environment",
        "The standard `OTEL_*` variables apply too.",
        glossary(variables()),
        "## Command line",
        table(["exit code", "meaning"], EXIT_CODES.items()),
        *command_line(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
