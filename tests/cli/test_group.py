import importlib.metadata
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from otel_handoff._cli import COMMANDS
from tests.cli.helpers import PROGRAM, cli, environment, process, refusal, span, write_spans

NAMES = [name for section in COMMANDS.values() for name in section]
READERS = ["matrix", "search", "show", "sessions", "check"]


def test_version():
    assert cli("--version").stdout == f"otel-handoff {importlib.metadata.version('otel-handoff')}\n"


@pytest.mark.parametrize("name", NAMES)
def test_every_listed_command_has_help(name):
    assert f"  {name} " in cli().stdout
    assert cli(name, "--help").stdout.startswith(f"Usage: otel-handoff {name}")


def test_help_imports_no_command_and_no_heavy_library():
    imported = process("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}, text=True).stderr
    assert "otel_handoff._cli" in imported
    for name in ("otel_handoff._cli.", " rich", "jinja2", "grpc", "aiohttp", "sqlalchemy"):
        assert name not in imported


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["serch"], "Did you mean 'search'?"),
        (["--nope"], "--nope"),
        (["search", "--reslt", "failed"], "otel-handoff search --help"),
        (["search", "--result", "faild"], "Did you mean 'failed'?"),
        (["search", "--limit", "-1"], "--limit"),
        (["search", "--pair", "a"], "'from -> to'"),
        (["search", "--since", "lunch"], "'lunch' is no time"),
        (["search", "--since", "1h", "--until", "2h"], "earlier"),
        (["search", ".", "--config", "missing.toml"], "missing.toml"),
    ],
)
def test_bad_usage_is_one_line(args, words):
    assert words in refusal(*args)


@pytest.mark.parametrize("command", READERS)
def test_bad_input_is_named_with_its_exit_code(command):
    Path("empty.jsonl").touch()
    Path("foreign.jsonl").write_text('{"shopping": ["eggs"]}\n')
    assert "missing.jsonl" in refusal(command, "missing.jsonl", code=3)
    assert "empty.jsonl" in refusal(command, "empty.jsonl", code=3)
    assert "foreign.jsonl" in refusal(command, "foreign.jsonl", code=4)
    assert "otel-handoff demo" in refusal(command, code=3)


def test_a_name_in_an_error_cannot_drive_the_terminal():
    assert "\\x1b[2J\\n" in refusal("search", "\x1b[2J\n.jsonl", code=3)


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("aiohttp", "serve", ["serve", "--port", "0"]),
        ("prometheus_client", "serve", ["serve", "--port", "0"]),
        ("httpx", "judge", ["judge", "--endpoint", "http://127.0.0.1:9/v1", "--model", "m"]),
        ("sqlalchemy", "shift", ["shift", "show"]),
        ("sqlalchemy", "shift", ["demo", "--shift"]),
    ],
)
def test_a_missing_extra_names_its_install_command(module, extra, arguments):
    program = f"""
import sys
class Without:
    def find_spec(name, *_):
        if name == {module!r}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Without)
from otel_handoff._cli import main
main()
"""
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert f"This needs {module}," in done.stderr
    assert f'pip install ".[{extra}]"' in done.stderr


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_is_quiet_and_looks_like_no_verdict(scenes, options):
    reader, writer = os.pipe()
    os.close(reader)
    done = process("check", scenes / "mixed", *options, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line(scenes):
    with open("/dev/full", "w") as full:
        done = process("search", scenes / "mixed", stdout=full, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: No space left on device\n")


def test_ctrl_c_shows_no_traceback():
    with subprocess.Popen(
        [*PROGRAM, "search", "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
    ) as running:
        running.stdin.write(b"\n" * 2**20)  # More than a pipe holds, so the command has begun to read.
        running.stdin.flush()
        running.send_signal(signal.SIGINT)
        _, said = running.communicate(timeout=60)
    assert (running.returncode, said) == (130, b"Interrupted.\n")


def test_an_ascii_terminal_gets_an_ascii_tree(scenes):
    done = process("show", scenes / "hostile", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert "`- x [bold red]x[/]" in done.stdout.decode("ascii")


def test_progress_shows_only_on_a_terminal():
    traces = write_spans(Path("t.jsonl"), span("writer", 1))
    program = "import otel_handoff._cli as c, otel_handoff._cli.output as o; o.PROGRESS_DELAY_SECONDS = -1; c.main()"
    command = [sys.executable, "-c", program, "search", traces, "--json"]
    env = environment(TERM="xterm")
    piped = subprocess.run(command, capture_output=True, env=env, check=True)
    screen, terminal = pty.openpty()
    shown = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=env, check=True)
    os.set_blocking(screen, False)
    assert b"Reading" in os.read(screen, 2**16)
    assert (piped.stderr, piped.stdout) == (b"", shown.stdout)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("args", [["search"], ["show"], ["sessions"], ["sessions", "[bold"], ["check"]])
def test_names_stay_text(scenes, args):
    shown = cli(*args, scenes / "hostile", code=int(args == ["check"])).stdout
    assert "[bold red]x[/] \\x1b[2J\\x07" in shown
    assert "\\u202e日本語 :smile:" in shown
    assert not set(shown) & set("\x1b\x07\u202e")
