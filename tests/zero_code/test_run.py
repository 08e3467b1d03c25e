"""`otel-handoff run`, on apps that need no framework."""

import os
import signal
import socket
import sys
import urllib.request
import venv

import pytest
from click.testing import CliRunner

import otel_handoff as oh
from otel_handoff._cli import main
from tests.zero_code.helpers import APP, MARKER, OWN_PROVIDER, PATH, call, exported, recorded, start, written

RUN = ("otel-handoff", "run", "--")
FAILURE = ("research", "writer")


def test_the_app_keeps_its_streams_arguments_and_exit_code_and_the_matrix_is_of_this_run(tmp_path):
    (tmp_path / "app.py").write_text(APP + "import sys; main(); print(sys.argv[1:], input()); sys.exit(7)")
    first = call(tmp_path, *RUN, "python", "app.py", "--content", "-h", given="typed\n")
    assert (first.returncode, first.stdout) == (7, "['--content', '-h'] typed\n")
    second = call(tmp_path, "otel-handoff", "run", "python", "-m", "app", "--help", given="\n")
    assert (second.returncode, second.stdout) == (7, "['--help'] \n")
    assert "1 run" in second.stderr
    assert "research" in second.stderr
    assert "Warning" not in second.stderr
    assert recorded(tmp_path) == [FAILURE] * 2
    assert MARKER not in written(tmp_path)


def test_child_processes_are_traced_wherever_they_work_and_however_they_end(tmp_path):
    (tmp_path / "otel-handoff.toml").write_text('[states.scribe]\nmatch = ["writer"]')
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "app.py").write_text(f"""{APP}
import os, subprocess, sys
main()
if not sys.argv[1:]:
    subprocess.run([sys.executable, os.path.abspath(__file__), "child"], cwd="elsewhere", check=True)
    if os.fork() == 0:
        main()
        os._exit(0)
    os.wait()
""")
    done = call(tmp_path, *RUN, "sh", "-c", "python app.py")
    assert "3 runs" in done.stderr
    assert written(tmp_path).count('"scribe"') >= 6


@pytest.mark.parametrize("content", [False, True])
def test_the_apps_own_exporter_works_and_gets_no_content(tmp_path, content):
    (tmp_path / "app.py").write_text(APP + OWN_PROVIDER + "oh.instrument(); main()")
    done = call(tmp_path, "otel-handoff", "run", *["--content"] * content, "--", "python", "app.py")
    (run,) = oh.analyze([exported(done.stdout, tmp_path)], config={})
    assert (run.last_success, run.first_failure) == FAILURE
    assert done.stdout.count('"name": "handoff.verdict"') == 1
    assert MARKER not in done.stdout
    assert recorded(tmp_path) == [FAILURE]
    assert (MARKER in written(tmp_path)) == content


def test_content_for_the_files_stays_out_of_the_exporter_that_the_package_builds(tmp_path):
    (tmp_path / "app.py").write_text(APP + "main()")
    done = call(tmp_path, *RUN[:2], "--content", "python", "app.py", OTEL_TRACES_EXPORTER="console")
    assert '"name": "handoff.verdict"' in done.stdout
    assert MARKER not in done.stdout
    assert MARKER in written(tmp_path)


def test_an_existing_sitecustomize_still_runs_and_is_the_one_that_the_app_sees(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('theirs'); ANSWER = 42")
    (tmp_path / "app.py").write_text(APP + "import sitecustomize; main(); print(sitecustomize.ANSWER)")
    done = call(tmp_path, *RUN, "python", "app.py", PYTHONPATH=str(tmp_path / "site"))
    assert done.stdout == "theirs\ntheirs\n42\n"  # The command is a Python process too.
    assert recorded(tmp_path) == [FAILURE]


def test_it_works_around_opentelemetry_instrument(tmp_path):
    (tmp_path / "app.py").write_text(APP + "main()")
    assert call(tmp_path, *RUN, "opentelemetry-instrument", "python", "app.py").returncode == 0
    assert recorded(tmp_path) == [FAILURE]


def test_a_server_is_traced_until_it_is_told_to_stop(tmp_path):
    (tmp_path / "app.py").write_text(f"""{APP}
async def app(scope, receive, send):
    main()
    await send({{"type": "http.response.start", "status": 200}})
    await send({{"type": "http.response.body"}})
""")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = start(tmp_path, *RUN, "uvicorn", "app:app", "--lifespan=off", f"--fd={fd}", pass_fds=[fd])
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60).close()
        finally:
            process.terminate()
            _, said = process.communicate(timeout=60)
    assert "Finished server process" in said
    assert "1 run" in said
    assert recorded(tmp_path) == [FAILURE]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_app_and_the_command_alike_and_loses_no_trace(tmp_path, number):
    (tmp_path / "app.py").write_text(APP + "import time; main(); print(flush=True)\nwhile True: time.sleep(0.05)")
    process = start(tmp_path, *RUN, "python", "app.py", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.stdout.readline()
    process.send_signal(number)
    _, said = process.communicate(timeout=60)
    assert process.returncode == -number
    assert "1 run" in said
    assert recorded(tmp_path) == [FAILURE]


def test_a_signal_to_the_whole_group_as_from_a_terminal_arrives_once(tmp_path):
    code = """
import signal
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGUSR1:
    print(got.name, flush=True)
"""
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = start(tmp_path, *RUN, "python", "-S", "-c", code, start_new_session=True, preexec_fn=restore)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGUSR1)  # It is passed on after any second SIGINT.
    rest, said = process.communicate(timeout=60)
    assert (process.returncode, rest) == (0, "")
    assert "No Python process was traced" in said


def test_a_python_without_the_package_runs_on_and_is_named(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    done = call(tmp_path, *RUN, "bare/bin/python", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "bare/bin/python cannot import otel_handoff" in done.stderr


@pytest.mark.parametrize(
    ("code", "variables", "advice"),
    [("pass", {}, "@otel_handoff.agent"), (APP + "main()", {"OTEL_SDK_DISABLED": "true"}, "OTEL_SDK_DISABLED")],
    ids=["no agent", "no SDK"],
)
def test_it_says_why_it_saw_nothing(tmp_path, code, variables, advice):
    done = call(tmp_path, *RUN, "python", "-c", code, **variables)
    assert done.returncode == 0
    assert "No agent span was seen" in done.stderr
    assert advice in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["app.py"], 127, "Try: otel-handoff run -- python app.py"),
        (["./app.py"], 126, "Permission denied"),
        (["python app.py --fast"], 127, "without quotation marks"),
    ],
)
def test_a_command_that_cannot_start(tmp_path, arguments, code, message):
    (tmp_path / "app.py").touch()
    done = call(tmp_path, *RUN, *arguments)
    assert done.returncode == code
    assert message in done.stderr


@pytest.mark.parametrize(
    ("name", "code", "message"), [("absent", 127, "command not found"), ("unrunnable", 126, "Permission denied")]
)
def test_a_closed_folder_on_the_path_does_not_hide_why(tmp_path, name, code, message):
    (tmp_path / "closed").mkdir(mode=0)
    (tmp_path / "unrunnable").touch()
    (tmp_path / "absent").mkdir()  # Refused like a closed folder, and for root too.
    done = call(tmp_path, *RUN, name, PATH=os.pathsep.join([str(tmp_path / "closed"), str(tmp_path), PATH]))
    (tmp_path / "closed").rmdir()
    assert done.returncode == code
    assert message in done.stderr


@pytest.mark.parametrize(
    "arguments", [[], ["--config", "missing.toml", "--", sys.executable, "-c", "open('ran', 'w')"]]
)
def test_a_mistake_is_refused_before_the_app_starts(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["run", *arguments]).exit_code == 2
    assert not list(tmp_path.iterdir())
