"""`otel-handoff label`."""

import contextlib
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from otel_handoff._cli.arguments import reading
from otel_handoff._cli.output import note, warn
from otel_handoff._cli.source import Input
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._labels.apply import match_labels
from otel_handoff._labels.evidence import SELECTIONS, Selection
from otel_handoff._labels.label_reader import read_labels
from otel_handoff._labels.page.selection import Surroundings, blind_sample, most_urgent
from otel_handoff._labels.page.server import LabelServer
from otel_handoff._labels.page.worklist import Worklist
from otel_handoff._labels.store import LabelFile
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.run_view import view_of

DEFAULT_LIMIT = 500
DEFAULT_SAMPLE = 50

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def out_option(default: str) -> Decorator:
    return click.option(
        "--out",
        type=click.Path(dir_okay=False, path_type=Path),
        default=default,
        show_default=True,
        help="The label file to add to: .csv, .json or .jsonl.",
    )


def derived_runs(source: Input, each: Callable[[Run], object]) -> Iterator[Run]:
    """The runs with their content, and with the verdicts that the spans give, whatever the labels say."""
    bare = Input(
        source.given_paths, config=source.config, follow_sessions=source.follow_sessions, filters=source.filters
    )
    return bare.runs(keep_content=True, each=each)


@click.command("label")
@reading
@out_option("labels.csv")
@click.option(
    "--select",
    type=click.Choice(SELECTIONS),
    help="Failed runs whose spans do not say where; every failed run; or every run. "
    "Default: all. With --blind: the runs that a judge has labelled in --labels, else all.",
)
@click.option("--blind", is_flag=True, help="Draw a random sample, and hide every verdict and suggestion.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed draws the same sample.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"The most runs to show. Default: {DEFAULT_LIMIT}, or {DEFAULT_SAMPLE} with --blind.",
)
@click.option("--port", type=click.IntRange(0, 65_535), default=0, metavar="N", help="Default: any free port.")
@click.option("--no-open", is_flag=True, help="Only print the address; do not open a browser.")
def command(
    source: Input,
    out: Path,
    select: Selection | None,
    blind: bool,
    seed: int,
    limit: int | None,
    port: int,
    no_open: bool,
) -> None:
    """Say where runs broke, in a page on this machine.

    The page shows one run at a time, with the derived pair filled in, or the judge's from --labels. Each answer is
    saved at once. Use the answers with `matrix --labels`.
    """
    file = LabelFile(out, warn)
    others = [path for path in source.label_paths if Path(path).resolve() != out.resolve()]
    given = read_labels(others, source.config)
    labels = [*given, *file.labels]
    surroundings = Surroundings()
    runs = match_labels(
        derived_runs(source, surroundings.add), labels, None if source.filters.given() else warn, strict=False
    )
    if blind:
        judged_only = select is None and any(label.source == "judge" for label in labels)
        items, total = blind_sample(runs, select or "all", judged_only, limit or DEFAULT_SAMPLE, seed)
    else:
        items, total = most_urgent(runs, select or "all", limit or DEFAULT_LIMIT)
    if not items:
        raise UserError("There is no run to label." + (" Try --select all." if select in ("waiting", "failed") else ""))
    if not any(view_of(item.run).has_content for item in items):
        warn("These traces hold no content, so the page shows only names and errors. Is content captured?")

    worklist = Worklist(items, source.config, file, blind=blind, rivals=surroundings.describe(items))
    try:
        server = LabelServer(worklist, port)
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
    share = f"{len(items):,} of {total:,} runs" if total > len(items) else counted(total, "run")
    with server, contextlib.suppress(KeyboardInterrupt):
        note(f"{'A blind sample of' if blind else 'Showing'} {share}. Answers go to {out}. Stop with Ctrl-C.")
        click.echo(server.url)
        if not no_open and _has_screen():
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()
    answered, lost = worklist.close()
    if lost:
        spare = out.with_suffix(f".lost{out.suffix}")
        LabelFile(spare, warn).exchange(lost, lost)
        warn(f"Another program took {counted(len(lost), 'answer')} of this sitting out of {out}. See {spare}.")
    click.echo(plain(f"{answered:,} of {counted(len(items), 'run')} labelled; see {out}."))


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser on top of this command."""
    desktop = sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return desktop and sys.stdout.isatty()
