"""`otel-handoff check`"""

import codecs
import sys
from fractions import Fraction
from pathlib import Path
from typing import get_args

import click

from otel_handoff._cli.arguments import Share, choices, json_option, reading
from otel_handoff._cli.output import print_json, stdout, warn, write_to
from otel_handoff._cli.source import Input
from otel_handoff._config import split_pair
from otel_handoff._engine.records import OutcomeResult
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._reports.cells import Pair
from otel_handoff._reports.gate_output import gate_json, gate_junit, print_gate
from otel_handoff._reports.gate_rules import DEFAULT_RULES, FAILED_RUN, INCOMPLETE_RUN, RULES, Gate, Policy
from otel_handoff._reports.plain import counted

GATE_FAILED = 1


def _parse_rates(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[Pair | None, Fraction]:
    rates: dict[Pair | None, Fraction] = {}
    for value in values:
        place, _, number = value.rpartition("=")
        if not place and ("->" in value or "→" in value):
            raise click.BadParameter(f"{value!r} has no rate: write 'FROM -> TO=5%'")
        try:
            pair = split_pair(place) if place else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        rate = Share().convert(number, param, ctx)
        if rates.setdefault(pair, rate) != rate:
            raise click.BadParameter(f"{place.strip() or 'the overall rate'} is given two limits")
    return rates


@click.command("check")
@choices("--rule", "named_rules", of=RULES, metavar="RULE", help="Check only these rules: {}.")
@choices("--ignore-rule", "ignored", of=RULES, metavar="RULE", help="Do not check these rules.")
@click.option("--no-findings", is_flag=True, help="Ignore every finding: check only failed_run and incomplete_run.")
@click.option(
    "--max-failure-rate",
    "max_rates",
    metavar="[FROM->TO=]RATE",
    multiple=True,
    callback=_parse_rates,
    help="Allow failed runs up to this share (5% or 0.05) of all runs, or of one transition. May be repeated.",
)
@choices(
    "--fail-on-observation",
    "--fail-on-outcome",
    "observations",
    of=get_args(OutcomeResult),
    metavar="STATUS",
    help="Also fail on any outcome with this status: {}.",
)
@choices(
    "--fail-on-result",
    "results",
    of=("recovered", "paused", "cancelled"),
    metavar="RESULT",
    help="Also fail on any run with this result: {}.",
)
@click.option(
    "--preset",
    type=click.Choice(["behavioral-session"], case_sensitive=False),
    help="Judge by completion and outcomes alone, so that an expected tool error passes. "
    "Implies --fail-on-observation failed.",
)
@json_option
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True),
    help="Also write JUnit XML to this file; - prints it in place of the text.",
)
@reading
def command(
    source: Input,
    named_rules: frozenset[str],
    ignored: frozenset[str],
    no_findings: bool,
    max_rates: dict[Pair | None, Fraction],
    observations: frozenset[str],
    results: frozenset[str],
    preset: str | None,
    as_json: bool,
    junit: str | None,
) -> None:
    """Exit with 1 if a run in PATHS failed, never ended or has a finding that gates, and say where.

    Input with no run in it does not pass, and damaged input exits with 3. Options that take a rule, a status or a
    result may be repeated, or take a list with commas.

    \b
    otel-handoff check traces/ --junit report.xml
    otel-handoff check --max-failure-rate 5% --max-failure-rate 'research -> writer=1%'
    """
    run_rules = frozenset((FAILED_RUN, INCOMPLETE_RUN))
    rules = (run_rules | named_rules if preset else named_rules or DEFAULT_RULES) - ignored
    if no_findings:
        rules &= run_rules
    if clash := sorted(named_rules - rules):
        raise UserError(f"The rule {clash[0]} is both asked for and ignored.")
    if not (rules or max_rates or observations or results or preset):
        raise UserError("Every rule is ignored, so there is nothing to check.")
    if junit == "-" and as_json:
        raise UserError("--json and --junit - both want standard output. Give --junit a file.")
    if junit and junit != "-":
        _refuse_to_overwrite(Path(junit))

    policy = Policy(rules, named_rules, observations, results, max_rates, behavioral=bool(preset))
    gate = Gate(policy, keep_passing=bool(junit))
    try:
        for run in source.runs():
            gate.add(run)
    except UserError as error:
        if junit:  # Or CI would show the report of an earlier, passing job.
            gate.damage.append(str(error))
            write_to(junit, gate_junit(gate))
        raise
    if source.read.skipped:
        skipped = counted(source.read.skipped, "piece")
        gate.damage.append(f"{skipped} of the input could not be read, and may hide a failure.")
    if source.read.skipped or gate.results:
        gate.damage += source.read.problems
    if (preset or observations) and gate.results and not gate.outcomes:
        warn("No run has an outcome, so behaviour was not checked. Record some with record_outcome().")

    if junit:
        write_to(junit, gate_junit(gate))
    if as_json:
        print_json(gate_json(gate, source.read))
    elif junit != "-":
        print_gate(stdout(), gate)
    if not gate.passed:
        sys.exit(UnreadableInput.exit_code if gate.damage else GATE_FAILED)


def _refuse_to_overwrite(path: Path) -> None:
    """`check --junit traces.jsonl` reads like a flag and a path, and must not cost the traces."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()
        if start and not start.startswith((b"<?xml", b"<testsuite")):
            raise UserError(f"--junit takes the file to write, and {path} holds something other than XML.")
