"""`otel-handoff explain`."""

import click
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from otel_handoff._analysis.run_attributes import EVERY
from otel_handoff._cli.arguments import json_option, reading, suggestion, typed_pair
from otel_handoff._cli.output import print_json, stdout
from otel_handoff._cli.source import Input
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._reports.cell_samples import CellSamples
from otel_handoff._reports.explanation import Explanation, explain, hottest
from otel_handoff._reports.explanation_text import headline, sections
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.terminal import print_trimmed


@click.command()
@reading
@click.option("--pair", metavar="'FROM -> TO'", help="The cell to explain. Default: the one with the most failures.")
@click.option("--caught", is_flag=True, help="Explain the healed and absorbed faults, in place of the failures.")
@json_option
def command(source: Input, pair: str | None, caught: bool, as_json: bool) -> None:
    """Says of one cell what failed, since when, and what its failing runs share.

    The failing runs are held against those that took the same transition and passed. What it finds is association.
    """
    wanted = None if pair is None else typed_pair(pair)
    if not source.has_traces:
        raise UserError("An explanation needs traces: labels alone do not say which runs went well.")
    samples = CellSamples()
    for run in source.runs(attributes=(EVERY,)):
        samples.add(run)
    if not samples.runs:
        raise UnreadableInput("Nothing to explain: there are no runs.")
    if wanted is not None and wanted not in samples.cells:
        known = (" -> ".join(each) for each, cell in samples.cells.items() if cell.failing.count)
        raise UserError(f"No run took {' -> '.join(wanted)}.{suggestion(' -> '.join(wanted), known)}")

    cell = wanted or hottest(samples, caught=caught)
    found = explain(samples, cell or ("", ""), caught=caught)
    if as_json:
        print_json(found.to_json() | ({} if cell else {"from": None, "to": None}))
        return
    console = stdout()
    other = None if caught else cell or hottest(samples, caught=True)
    if cell is not None:
        _print(console, found)
    elif other is not None:
        console.print(f"None of {counted(samples.runs, 'run')} failed, but some had a fault.")
    else:
        what = "had a caught fault" if caught else "failed"
        console.print(f"Nothing stands out: none of {counted(samples.runs, 'run')} {what}.")
    if other and (runs := samples.cells[other].caught.count):
        console.print()
        if found.failures:
            console.print(f"{counted(runs, 'other run')} had a fault here that was caught: --caught explains those.")
        else:  # Whoever was paged for swallowed errors must not read that all is well.
            _print(console, explain(samples, other, caught=True))


def _print(console: Console, found: Explanation) -> None:
    console.print(Text(plain(headline(found)), "bold"))
    for heading, lines in sections(found):
        console.print(Text(f"\n{heading}", "bold"))
        for line in lines:
            print_trimmed(console, Padding.indent(Text(plain(str(line))), 2))
