"""`otel-handoff demo`"""

import contextlib
import csv
import logging
import math
import os
import random
import signal
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import click

import otel_handoff as oh
from otel_handoff._cli.arguments import Share
from otel_handoff._cli.output import note, progress_bar, stdout, warn
from otel_handoff._cli.source import DEFAULT_DIRECTORY, Input
from otel_handoff._config import load_config
from otel_handoff._demo import files
from otel_handoff._demo.driver import DemoTurn, Traffic, conversations
from otel_handoff._errors import UserError
from otel_handoff._reports.plain import counted

DEFAULT_RUNS = 300
DEFAULT_SEED = 1
DEFAULT_RATE = 5.0
RUNS_PER_FLUSH = 150
"""The SDK's queue holds 2,048 spans and drops the rest, and the demo makes spans faster than it sends them."""

_OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command("demo")
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help=f"How many runs. Default: {DEFAULT_RUNS}.")
@click.option(
    "--seed", type=int, metavar="N", help=f"Picks the traffic. Default: {DEFAULT_SEED}, or any with --forever."
)
@click.option(
    "--fault-rate", type=Share(), default="0.3", help="The share of runs with a fault; 0 for none. Default: 0.3."
)
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help=f"Where to write. Only an earlier demo's files are replaced. Default: {DEFAULT_DIRECTORY}/.",
)
@click.option("--html", type=_OUTPUT, help="Where to write the report. Default: report.html in DIR.")
@click.option("--truth", type=_OUTPUT, help="Write the true pair of every seeded failure there, as a label CSV.")
@click.option("--content", is_flag=True, help="Put payloads on the spans, for `label`, `judge` and `infer`.")
@click.option("--forever", is_flag=True, help="Send steady traffic until Ctrl-C or SIGTERM.")
@click.option(
    "--rate",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    help=f"Runs a second. Default: as fast as it can, or {DEFAULT_RATE:g} with --forever.",
)
@click.option("--shift", is_flag=True, help="Run the drill of swapping an instance, in place of the support agent.")
@click.pass_context
def command(
    ctx: click.Context,
    runs: int | None,
    seed: int | None,
    fault_rate: Fraction,
    directory: Path | None,
    html: Path | None,
    truth: Path | None,
    content: bool,
    forever: bool,
    rate: float | None,
    shift: bool,
) -> None:
    """Run a small support agent with seeded faults, and show the matrix that its traces give.

    It needs no key and no network. With OTEL_EXPORTER_OTLP_ENDPOINT set, traces and counters go there too, and
    --forever then writes files only if --directory is given.
    """
    if shift:
        _refuse(ctx, "--shift", [name for name in ctx.params if name != "shift"])
        from otel_handoff._cli.shift_command import run_drill

        run_drill()
        return
    if rate is not None and not math.isfinite(rate):
        raise UserError("--rate takes a number of runs a second.")
    if forever:
        _refuse(ctx, "--forever", ["runs", "html"])
    for path in filter(None, (html, truth)):
        path.parent.mkdir(parents=True, exist_ok=True)

    if forever:
        # Restarts must not play the same sessions again.
        seed, first = (random.getrandbits(32), random.randrange(10**9)) if seed is None else (seed, 1)
        talks = conversations(seed, float(fault_rate), None, first)
        _run_forever(talks, rate or DEFAULT_RATE, directory, content, truth)
        return
    runs, directory = runs or DEFAULT_RUNS, directory or DEFAULT_DIRECTORY
    talks = conversations(DEFAULT_SEED if seed is None else seed, float(fault_rate), runs)
    traces = _record(talks, runs, rate, directory, content, truth)
    _report(traces, runs, html or directory / "report.html")


def _refuse(ctx: click.Context, option: str, others: list[str]) -> None:
    for name in others:
        if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise UserError(f"--{name.replace('_', '-')} does not go with {option}.")


@contextlib.contextmanager
def _instrumented(directory: Path | None, content: bool) -> Iterator[None]:
    config = tomllib.loads(files.CONFIG.read_text(encoding="utf-8"))
    if content:
        config["capture_content"] = True
    load_config(config)  # `instrument` only logs a bad setting in the environment, and a command should stop at it.
    unnamed = not os.getenv("OTEL_SERVICE_NAME") and "service.name" not in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "")
    if unnamed:
        os.environ["OTEL_SERVICE_NAME"] = files.WORKFLOW
    try:
        oh.instrument(config=config, directory=directory)
        yield
    finally:
        oh.uninstrument()
        if unnamed:
            del os.environ["OTEL_SERVICE_NAME"]


@contextlib.contextmanager
def _truth_file(path: Path | None) -> Iterator[Callable[[DemoTurn], None]]:
    with open(path or os.devnull, "w", buffering=1, newline="", encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(("trace", "last_success_state", "first_failure_state", "failure_mode"))

        def write(turn: DemoTurn) -> None:
            if turn.fault and turn.fault.pair:
                rows.writerow((turn.trace_id, *turn.fault.pair, turn.fault.mode))

        yield write


def _record(
    talks: Iterator[list[DemoTurn]], runs: int, rate: float | None, directory: Path, content: bool, truth: Path | None
) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    delivered = True

    def after_run(turn: DemoTurn) -> None:
        nonlocal delivered
        done = traffic.done
        write_truth(turn)
        if progress:
            progress(done, runs)
        if delivered and (done % RUNS_PER_FLUSH == 0 or done == runs):  # A dead backend is waited for only once.
            delivered = oh.flush()
            if not delivered:
                warn("The OTLP endpoint did not take the demo's data in time. Check OTEL_EXPORTER_OTLP_ENDPOINT.")

    traffic = Traffic(talks, rate, after_run)
    logging.getLogger("opentelemetry.exporter").setLevel(logging.ERROR)  # It logs a paragraph for every retry.

    # Recorded apart, because a trace directory that reaches its cap drops its oldest files, whoever wrote them.
    with tempfile.TemporaryDirectory(prefix="otel-handoff-") as name:
        recording = Path(name)
        with _truth_file(truth) as write_truth, _instrumented(recording, content), progress_bar("Running") as progress:
            traffic.run()
        if not any(path.stat().st_size for path in recording.glob("*.jsonl")):
            raise UserError("The demo recorded no span. Is OTEL_SDK_DISABLED set, or OTEL_TRACES_SAMPLER off?")
        return files.replace_traces(recording, directory)


def _report(traces: Path, runs: int, html: Path) -> None:
    from otel_handoff._analysis.run_attributes import EVERY
    from otel_handoff._reports.html import Report
    from otel_handoff._reports.terminal import print_matrix

    source = Input([str(traces)], config=str(files.CONFIG))
    report = Report(source.config)
    for run in source.runs(attributes=(EVERY,), each=report.note_turn):
        report.add(run)
    if report.matrix.total != runs:
        warn(f"The traces hold {report.matrix.total:,} of the {runs:,} runs. Is OTEL_TRACES_SAMPLER set?")
    print_matrix(stdout(), report.matrix, source.read)
    html.write_text(report.render(source.read), encoding="utf-8")

    alone = files.holds_only_demo([str(traces.parent)])
    place = "" if alone and traces.parent == DEFAULT_DIRECTORY else f" {traces}"
    note("")
    note(f"Traces: {traces}")
    note(f"Report: {html}")
    note(f"Agent:  {files.CONFIG.with_name('agent.py')}")
    note(f"Next:   otel-handoff explain{place}")
    note(f"        otel-handoff search{place} --result failed")
    note(f"        otel-handoff show{place} [RUN_ID]")


def _run_forever(
    talks: Iterator[list[DemoTurn]], rate: float, directory: Path | None, content: bool, truth: Path | None
) -> None:
    exported = any(os.getenv(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", "TRACES_", "METRICS_"))
    stream = None
    if directory or not exported:
        stream = (directory or DEFAULT_DIRECTORY) / files.STREAM
        files.remove_traces(stream.parent)
        stream.mkdir(parents=True, exist_ok=True)
    with _truth_file(truth) as write_truth, _instrumented(stream, content), contextlib.ExitStack() as handlers:
        traffic = Traffic(talks, rate, write_truth)
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, lambda *_: traffic.stop()))
        targets = " and ".join(filter(None, ["the OTLP endpoint" if exported else "", f"{stream}/" if stream else ""]))
        note(f"Sending {rate:g} runs a second to {targets}. Ctrl-C stops it.")
        traffic.run()
    note(f"Stopped after {counted(traffic.done, 'run')}.")
