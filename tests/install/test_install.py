"""Installs the committed tree as a user would, outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from otel_handoff._stack.shipped_files import SHIPPED
from otel_handoff._stack.stack_folder import LEDGER

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]
UV = str(Path(sys.executable).with_name("uv"))


def call(*command, cwd, check=True):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    call("git", "clone", "--quiet", ROOT, folder, cwd=folder)
    call(UV, "build", "--quiet", "--python", sys.executable, cwd=folder)
    return folder


def installed(source, folder):
    call(UV, "venv", "--quiet", "--python", sys.executable, "env", cwd=folder)
    call(UV, "pip", "install", "--quiet", "--python", "env", source, cwd=folder)
    return folder / "env" / "bin"


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_each_form_installs_and_runs_the_demo(form, clone, tmp_path):
    source = f"git+{clone.as_uri()}" if form == "git" else next((clone / "dist").glob(form))
    programs = installed(source, tmp_path)
    assert "Hotspots" in call(programs / "otel-handoff", "demo", "--runs", "60", cwd=tmp_path).stdout
    assert "<svg" in (tmp_path / ".otel-handoff" / "report.html").read_text()
    assert list(programs.parent.glob("lib/*/site-packages/otel_handoff/py.typed"))


def test_a_missing_extra_names_the_command_that_installs_it(clone, tmp_path):
    programs = installed(next((clone / "dist").glob("*.whl")), tmp_path)
    for extra, arguments in {
        "serve": ["serve", "--port", "0"],
        "judge": ["judge", "--endpoint", "http://127.0.0.1:9/v1", "--model", "m"],
        "shift": ["demo", "--shift"],
    }.items():
        done = call(programs / "otel-handoff", *arguments, cwd=tmp_path, check=False)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert "pip install" in done.stderr
        assert f"[{extra}]" in done.stderr


def test_make_demo_sets_itself_up(clone):
    assert "Hotspots" in call("make", "demo", f"PYTHON={sys.executable}", cwd=clone).stdout


def written_stack(programs, folder):
    """The texts that `otel-handoff stack` writes, and its wheel."""
    call(programs / "otel-handoff", "stack", "ops", cwd=folder)
    [wheel] = folder.glob("ops/*.whl")
    paths = [path for path in folder.glob("ops/**/*") if path.is_file() and path.name not in (wheel.name, LEDGER)]
    return {path.relative_to(folder / "ops").as_posix(): path.read_bytes() for path in paths}, wheel


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "editable"])
def test_each_form_writes_the_repositorys_stack_and_a_wheel_to_build_its_image_from(form, clone, tmp_path):
    tracked = call("git", "ls-files", *SHIPPED, cwd=clone).stdout.split()
    expected = {name: (clone / name).read_bytes() for name in tracked}
    source = f"--editable={clone}" if form == "editable" else next((clone / "dist").glob(form))
    texts, wheel = written_stack(installed(source, tmp_path), tmp_path)
    assert texts == expected

    # What the Dockerfile does with it.
    image = tmp_path / "image"
    image.mkdir()
    programs = installed(f"{wheel}[serve]", image)
    assert "Hotspots" in call(programs / "otel-handoff", "demo", "--runs", "60", cwd=image).stdout
    assert written_stack(programs, image)[0] == expected
