"""`otel-handoff stack`, as far as it needs no server."""

import re
import tomllib

import pytest

from otel_handoff._stack.shipped_files import SHIPPED
from otel_handoff._stack.stack_folder import LEDGER
from otel_handoff._stack.variants import ALERTS, THRESHOLDS
from tests.cli.helpers import cli, refusal
from tests.stack.files import ROOT


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_the_repositorys_files(tmp_path):
    cli("stack", tmp_path / "new/ops")
    written = contents(tmp_path / "new/ops")
    [wheel] = [name for name in written if name.endswith(".whl")]
    assert {f"collector-config/{name}" for name in contents(ROOT / "collector-config")} < set(written)
    assert [name for name in written.keys() - {wheel, LEDGER} if written[name] != (ROOT / name).read_bytes()] == []


def test_the_wheel_and_the_image_get_every_shipped_path():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["hatch"]["build"]
    assert build["targets"]["wheel"]["force-include"] == {name: f"otel_handoff/_stack/files/{name}" for name in SHIPPED}
    assert {f"!{name}" for name in SHIPPED} <= set((ROOT / ".dockerignore").read_text().split())


def test_the_written_pages_link_only_to_what_is_written(tmp_path):
    cli("stack", tmp_path)
    links = [link for page in tmp_path.glob("docs/*") for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))]
    assert links and [link for link in links if not (tmp_path / "docs" / link).exists()] == []


def test_a_second_run_changes_nothing(tmp_path):
    cli("stack", tmp_path, "--kubernetes")
    before = contents(tmp_path)
    assert cli("stack", tmp_path, "--kubernetes").stdout.startswith("Wrote 0 files")
    assert contents(tmp_path) == before


def test_other_options_replace_and_remove_what_was_not_edited(tmp_path):
    cli("stack", tmp_path / "a", "--kubernetes", "--traces", "TEMPO", "--no-suffixes")
    rules = tmp_path / "a" / ALERTS
    rules.write_bytes(rules.read_bytes().replace(b"\n", b"\r\n"))  # as Git may check it out
    assert "Removed kubernetes/alerts.yaml" in cli("stack", tmp_path / "a").stderr
    cli("stack", tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_edited_files_are_kept_and_named_until_forced(tmp_path):
    cli("stack", tmp_path)
    for name in (ALERTS, THRESHOLDS):
        (tmp_path / name).write_text("mine")
    said = " ".join(cli("stack", tmp_path, "--no-suffixes").stderr.split())
    assert f"Kept {THRESHOLDS} as you edited it" in said and f"Kept your {ALERTS}, which lacks" in said
    assert (tmp_path / ALERTS).read_text() == (tmp_path / THRESHOLDS).read_text() == "mine"
    cli("stack", tmp_path, "--force")
    assert (tmp_path / ALERTS).read_bytes() == (ROOT / ALERTS).read_bytes()


@pytest.mark.parametrize(("name", "complaint"), [("Dockerfile", "a Dockerfile of its own"), (LEDGER, "is damaged")])
def test_a_folder_that_is_not_known_to_be_ours_is_left_alone(name, complaint, tmp_path):
    (tmp_path / name).write_text("mine")
    assert complaint in refusal("stack", tmp_path)
    assert contents(tmp_path) == {name: b"mine"}
    cli("stack", tmp_path, "--force")
    assert (tmp_path / name).read_text() != "mine"


@pytest.mark.parametrize(
    "options",
    [
        ["--runbooks-url", "wiki.example/runbooks"],
        ["--runbooks-url", "https://wiki.example/a b"],
        ["--runbooks-url", "https://wiki.example/#top"],
        ["--runbooks-url", "https://wiki.example/{{x}}"],
        ["--traces-url", "https://user:secret@jaeger.example"],
        ["--traces-url", "https://grafana.example/?orgId=1"],
        ["--traces-url", ""],
        ["--traces", "zipkin"],
        ["--tempo-uid", "t"],
        ["--tempo-uid", 'a"b', "--traces", "tempo"],
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(options, tmp_path):
    assert options[0] in refusal("stack", tmp_path / "ops", *options)
    assert contents(tmp_path) == {}


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "ops").touch()
    assert "is a file" in refusal("stack", tmp_path / "ops")
    assert "ops" in refusal("stack", tmp_path / "ops/inside")
