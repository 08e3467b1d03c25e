"""The `otel-handoff` command.

A subcommand is a line in `COMMANDS` and the `command` of its `NAME_command.py`, which is imported only when it is used.
One that reads traces takes `arguments.reading`, and gets a `source.Input` that streams runs with labels and filters
applied. It prints through `output`, and raises `UserError` for a mistake, which becomes one line and an exit code here.
"""

import atexit
import contextlib
import difflib
import gc
import importlib
import io
import os
import sys
from typing import Any, NoReturn

import click

from otel_handoff._errors import UserError

INTERRUPTED = 130
PIPE_CLOSED = 141
"""What a shell reports after SIGINT and SIGPIPE. Neither may look like a gate's 0 or 1."""

COMMANDS = {
    "Get traces": {
        "demo": "Run a support agent with seeded faults, and show its matrix.",
        "run": "Run your own program with its agents traced.",
        "pull": "Fetch traces from Jaeger, Tempo, Phoenix, MLflow, Langfuse or LangSmith.",
        "serve": "Receive OTLP from any language, and tag, count and forward it.",
    },
    "Find where it breaks": {
        "matrix": "Show the Transition Failure Matrix and its hotspots.",
        "explain": "Say what failed in a cell, since when, and for whom.",
        "search": "List runs by pair, state, result, cause or finding.",
        "show": "Show one run as a tree, with its fault marked.",
        "sessions": "List sessions, or show one as a timeline.",
    },
    "Keep it fixed": {
        "check": "Fail a CI job on a failed run or a finding.",
        "compare": "Tell which transitions got better or worse.",
        "infer": "Learn contracts and transitions from healthy runs.",
        "stack": "Write the Compose file, dashboards, alerts and runbooks.",
    },
    "Label failures": {
        "label": "Label failed runs in a browser.",
        "judge": "Have a model label failed runs.",
        "calibrate": "Measure how well two sets of labels agree.",
    },
    "Swap instances": {
        "shift": "Inspect a desk, and decide what waits for a person.",
    },
}


EXTRAS = {
    "aiohttp": "serve",
    "prometheus_client": "serve",
    "httpx": "judge",
    "sqlalchemy": "shift",
    "psycopg": "postgres",
}
"""The extra that brings each optional module. A command imports those late, so that its help needs none."""


class Commands(click.Group):
    """Loads commands lazily, and turns every mistake that a user can make into one line and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name in names:
            command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}_command").command
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        near = difflib.get_close_matches(cmd_name.lower(), names, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise click.UsageError(f"No such command {cmd_name!r}.{hint}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> None:
        # Caught here because click itself would answer both with exit code 1.
        try:
            try:
                super().invoke(ctx)
            finally:
                if sys.stdout is not None:
                    sys.stdout.flush()
        except BrokenPipeError:
            _abandon_stdout()
            sys.exit(PIPE_CLOSED)
        except KeyboardInterrupt:
            raise click.Abort from None

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        atexit.register(gc.freeze)  # The collections at exit would add a fifth to a quick command's time.
        try:
            sys.exit(super().main(*args, **{**kwargs, "standalone_mode": False}) or 0)
        except UserError as error:
            _fail(str(error), error.exit_code)
        except click.UsageError as error:
            _fail_usage(error)
        except click.ClickException as error:
            _fail(
                error.format_message(), UserError.exit_code if isinstance(error, click.FileError) else error.exit_code
            )
        except click.Abort:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except ModuleNotFoundError as error:
            if error.name not in EXTRAS:
                raise
            extra = EXTRAS[error.name]
            remedy = f'In your clone of otel-handoff, run: pip install ".[{extra}]"'
            _fail(f"This needs {error.name}, which comes with the {extra!r} extra. {remedy}", UserError.exit_code)
        except OSError as error:
            try:
                sys.stdout.flush()
            except OSError:
                _abandon_stdout()
            reason = error.strerror or str(error)
            _fail(f"{error.filename}: {reason}" if error.filename else reason, UserError.exit_code)


def _fail_usage(error: click.UsageError) -> NoReturn:
    if type(error).__name__ == "NoArgsIsHelpError":  # By name, since click 8.1 lacks it.
        error.show()
        sys.exit(error.exit_code)
    message = " ".join(error.format_message().split())
    if error.ctx is not None:
        stop = "" if message.endswith((".", "?", "?)")) else "."
        message += f"{stop} See '{error.ctx.command_path} --help'."
    _fail(message, error.exit_code)


def _fail(message: str, exit_code: int) -> NoReturn:
    from otel_handoff._reports.plain import plain

    with contextlib.suppress(OSError):
        click.echo(f"Error: {plain(message)}", err=True)
    sys.exit(exit_code)


def _abandon_stdout() -> None:
    """Keeps the interpreter from trying the failed write again, noisily, as it exits."""
    with contextlib.suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    "otel-handoff",
    cls=Commands,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 fine, 1 a gate failed, 2 bad usage or config, 3 unreadable input, 4 unknown format.",
)
@click.version_option(None, "-V", "--version", package_name="otel-handoff", message="otel-handoff %(version)s")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Shows where a multi-agent system breaks, from its OpenTelemetry spans.

    Start with `otel-handoff demo`. Commands that read traces take files, folders or - for standard input. By default
    they read .otel-handoff/, where `demo` and `run` write.
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())
