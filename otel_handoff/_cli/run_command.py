"""`otel-handoff run`."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import click

from otel_handoff._cli.arguments import config_option
from otel_handoff._cli.child_process import exit_like, run_child
from otel_handoff._cli.output import note, stderr, warn
from otel_handoff._cli.source import DEFAULT_DIRECTORY, Input
from otel_handoff._config import Config, environment, load_config
from otel_handoff._config.loading import DEFAULT_FILE
from otel_handoff._errors import UserError
from otel_handoff._live.zero_code import run_recorder
from otel_handoff._reports.plain import plain

NOT_EXECUTABLE = 126
NOT_FOUND = 127

Notes = defaultdict[str, list[str]]
"""What the command's processes had to say, by topic."""


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND [ARGS]...", nargs=-1, type=click.UNPROCESSED)
@config_option
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_DIRECTORY,
    metavar="FOLDER",
    help=f"Where the traces go. Default: {DEFAULT_DIRECTORY}.",
)
@click.option("--content", is_flag=True, help="Keep prompts, arguments, results and error messages in the files.")
def command(program: tuple[str, ...], config: str | None, directory: Path, content: bool) -> None:
    """Runs your own program with its agents traced, and shows the matrix of that run when it exits.

    It needs no backend and no change to the code: otel-handoff run -- python app.py

    The program keeps its input, output, signals and exit code. The matrix goes to standard error.
    """
    if not program:
        raise click.UsageError("Name the program to run: otel-handoff run -- python app.py")
    settings = load_config(config)
    directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK | os.X_OK):
        raise UserError(f"{directory} cannot be written to. Name another folder with --directory.")
    earlier = set(directory.iterdir())
    with tempfile.TemporaryDirectory(prefix="otel-handoff-") as scratch:
        path = Path(scratch, "notes")
        path.touch()
        request = {"directory": str(directory.absolute()), "content": content, "notes": str(path)}
        status = _run(program, _environment(request, config))
        notes = _read_notes(path)
    try:
        _report(_files_of(directory, earlier, notes), directory, settings, notes)
    except KeyboardInterrupt:
        note("The matrix was interrupted. The traces are kept.")
    except (UserError, OSError) as error:
        with suppress(OSError):
            warn(f"The matrix could not be shown: {error}")
    exit_like(status)


def _environment(request: dict[str, object], config: str | None) -> dict[str, str]:
    path = os.pathsep.join(filter(None, (run_recorder.SITE, os.environ.get("PYTHONPATH"))))
    variables = {**os.environ, "PYTHONPATH": path, run_recorder.REQUEST: json.dumps(request)}
    named = config or os.environ.get(environment.CONFIG, "").strip()
    if named or os.path.exists(DEFAULT_FILE):  # The program may change its folder.
        variables[environment.CONFIG] = os.path.abspath(os.path.expanduser(named or DEFAULT_FILE))
    return variables


def _run(program: tuple[str, ...], variables: dict[str, str]) -> int:
    try:
        return run_child(program, variables)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError) or _absent_from_path(program[0])
        message = f"{program[0]}: {'command not found' if missing else error.strerror}."
        if program[0].endswith(".py"):
            message += f" Try: otel-handoff run -- python {shlex.join(program)}"
        elif " " in program[0]:
            message += " Give the command without quotation marks around it."
        click.echo(f"Error: {plain(message)}", err=True)
        sys.exit(NOT_FOUND if missing else NOT_EXECUTABLE)


def _absent_from_path(name: str) -> bool:
    """The system answers "permission denied" for an unknown command too, if a folder on PATH is closed to the user."""
    return not os.path.dirname(name) and shutil.which(name, os.F_OK) is None


def _read_notes(path: Path) -> Notes:
    notes: Notes = defaultdict(list)
    with suppress(OSError):
        for line in dict.fromkeys(path.read_bytes().splitlines()):
            with suppress(ValueError):
                topic, text = json.loads(line)
                notes[topic].append(text)
    return notes


def _files_of(directory: Path, earlier: set[Path], notes: Notes) -> list[str]:
    """Another command may be writing to the same folder, but a file's name holds the id of its process."""
    writers = set(notes["writer"])
    new = (path for path in directory.glob("traces-*-*-*.jsonl") if path not in earlier)
    return sorted(str(path) for path in new if path.name.split("-")[2] in writers)


def _report(files: list[str], directory: Path, config: Config, notes: Notes) -> None:
    from otel_handoff._reports.matrix import Matrix
    from otel_handoff._reports.terminal import print_matrix

    source, matrix = Input(files, config=config), Matrix(config)
    runs = steps = checked = 0
    for run in source.runs() if files else ():
        matrix.add(run)
        runs += 1
        steps += sum(not step.derived for step in run.steps)
        checked += sum(step.payload != "unchecked" for step in run.steps)
    if runs:
        stderr().print()
        print_matrix(stderr(), matrix, source.read)
    for notice in [*matrix.notices(), *notes["problem"]]:
        warn(notice)
    if not runs:
        _explain_no_runs(notes)
        return
    for text in notes["no_package"]:
        note(f"Not traced: {text}.")
    if steps and not checked:
        warn("No step had content to check, so a bad handoff that raises nothing would go unseen.")
        for advice in notes["no_content"] or ["Switch on content capture in your instrumentation."]:
            note(advice)
    where = "" if directory == DEFAULT_DIRECTORY else f" {shlex.quote(str(directory))}"
    note(f"The traces are in {directory}/. For all that it holds: otel-handoff matrix{where} --html report.html")


def _explain_no_runs(notes: Notes) -> None:
    for text in notes["no_package"]:
        warn(f"{text}. Install it there: run that Python with -m pip install and the path of your clone.")
    if not notes["started"]:
        if not notes["no_package"]:
            warn(
                "No Python process was traced. The command must start Python with its PYTHONPATH, which -I, -E, -S, "
                "sudo and containers drop. For other languages, see 'otel-handoff serve'."
            )
        return
    warn("No agent span was seen, so there is no matrix.")
    for advice in notes["no_spans"]:
        if advice not in notes["problem"]:
            note(advice)
    if not (notes["problem"] or notes["no_spans"]):
        note(
            "Either no agent ran, or it uses no framework whose tracing can be switched on (docs/frameworks.md). "
            "Mark your own agents and tools with @otel_handoff.agent and @otel_handoff.tool."
        )
