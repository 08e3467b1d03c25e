"""`otel-handoff matrix`."""

from pathlib import Path

import click

from otel_handoff._analysis.run_attributes import EVERY
from otel_handoff._cli.arguments import json_option, reading
from otel_handoff._cli.output import note, print_json, stdout, warn, write_to
from otel_handoff._cli.source import Input
from otel_handoff._cli.zoom_options import checking_inside, notices_for, viewing
from otel_handoff._errors import UserError
from otel_handoff._reports.grid import Measure
from otel_handoff._reports.matrix import HOTSPOTS_SHOWN, Matrix
from otel_handoff._reports.matrix_csv import matrix_csv
from otel_handoff._reports.zoom import View


@click.command()
@reading
@viewing
@click.option(
    "--top", type=click.IntRange(min=1), default=HOTSPOTS_SHOWN, metavar="N", help="Rows of each list. Default: 10."
)
@click.option("--faults", is_flag=True, help="Draw all faults, the caught ones too, in place of failed runs.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, one row for each cell.")
@click.option("--html", metavar="FILE", help="Write the report as one page that works offline.")
@click.option("--svg", metavar="FILE", help="Write the heat map alone, for slides.")
@click.option("--trace-url", metavar="URL", help="Link the page's runs to a backend: http://HOST/trace/{trace_id}.")
@click.option("--content", is_flag=True, help="Put payloads and errors' messages on the page.")
def command(
    source: Input,
    view: View,
    top: int,
    faults: bool,
    as_json: bool,
    as_csv: bool,
    html: str | None,
    svg: str | None,
    trace_url: str | None,
    content: bool,
) -> None:
    """Shows the Transition Failure Matrix, its hotspots, and the workstreams in fix order.

    Each failed run counts in one cell: the row of its last success, and the column of its first failure.
    With --labels and no traces, the matrix is made of the labels alone.
    """
    on_stdout = {"--json": as_json, "--csv": as_csv, "--html -": html == "-", "--svg -": svg == "-"}
    printing = [option for option, given in on_stdout.items() if given]
    if len(printing) > 1:
        raise UserError(f"{printing[0]} and {printing[1]} both print to standard output: choose one.")
    if html is None and (trace_url or content):
        raise UserError(f"{'--trace-url' if trace_url else '--content'} is for the page: add --html FILE.")
    for option, path in (("--html", html), ("--svg", svg)):
        if path not in (None, "-"):
            _check_target(option, Path(path))
    if html and svg and Path(html).resolve() == Path(svg).resolve():
        raise UserError(f"--html and --svg both name {html}.")

    report = None
    if html:
        from otel_handoff._reports.html import Report

        report = Report(source.config, view, trace_url=trace_url, content=content)
    matrix = report.matrix if report else Matrix(source.config, view)
    runs = source.runs(content, attributes=(EVERY,), each=report.note_turn) if report else source.runs()
    for run in checking_inside(runs, view, source):
        (report or matrix).add(run)
    warnings = notices_for(source, view)
    notices = [*warnings, *source.notices]
    measure: Measure = "faults" if faults else "failures"

    # Files come first, so that they are written even if a pipe's reader leaves early.
    if report and html:
        write_to(html, [report.render(source.read, notices, filters=source.filters, measure=measure).encode()])
    if svg:
        from otel_handoff._reports.html import heat_map_svg

        write_to(svg, [heat_map_svg(matrix, notices, measure).encode()])
    if as_json:
        print_json(matrix.to_json(source.read, notices))
    elif as_csv:
        write_to("-", [matrix_csv(matrix).encode()])
    elif not printing:
        from otel_handoff._reports.terminal import print_matrix

        print_matrix(stdout(), matrix, source.read, top, measure, source.filters)
    for notice in [*warnings, *matrix.notices()]:
        warn(notice)
    for path in (html, svg):
        if path not in (None, "-"):
            note(f"Wrote {path}")


def _check_target(option: str, path: Path) -> None:
    if str(path).startswith("--"):
        raise UserError(f"{option} needs the name of a file to write, and got {path}.")
    if path.is_dir():
        raise UserError(f"{option} needs the name of a file to write, and {path} is a folder.")
    if path.is_file() and path.suffix.lower() not in (".html", ".htm", ".svg"):
        # `matrix --html traces.jsonl` is an easy slip, and must not cost the traces.
        with path.open("rb") as file:
            if not file.read(16).startswith((b"<!doctype html", b"<svg")) and path.stat().st_size:
                raise UserError(f"{option} would overwrite {path}, which is no report. Name the file to write.")
