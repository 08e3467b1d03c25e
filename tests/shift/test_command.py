import json
import re
import shlex
import sys

import pytest
from click.testing import CliRunner

from otel_handoff._cli import main
from otel_handoff.shift import Desk
from tests.shift.helpers import SAMPLE_NAMES, load_sample, states


@pytest.fixture
def sample(sqlite_url, tmp_path, monkeypatch):
    load_sample(sqlite_url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OTEL_HANDOFF_SHIFT_URL", raising=False)
    return Desk("calendar", sqlite_url)


def shift(line, code=0, **options):
    result = CliRunner().invoke(main, ["shift", *shlex.split(line, comments=True)], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.output


def test_the_commands_that_show_suggests_clear_the_desk(sample):
    shown = shift("show")
    assert "night vanished without handing over" in shown and "Waiting for a person: 4" in shown
    assert 'send(to="ana")' in shown and "no mornings (confidence 0.9, observed 12 times)" in shown
    for suggested in re.findall(r"otel-handoff shift (.*)", shown):
        shift(suggested)
    assert "Waiting for a person: nothing" in shift("show calendar")


def test_decisions_reach_the_holder(sample, outbox):
    assert "until its subject, lunch, is resolved" in shift("approve calendar held --by kim")
    shift("reject calendar draft failed --reason 'wrong guest'")
    shift("""resolve calendar unknown --done --result '{"id": 7}'""")
    shift("resolve calendar running --not-done")
    shift("resolve calendar lunch --answer 'it is on'")
    shift("end-probation calendar")
    assert [states(sample)[key] for key in ("draft", "failed")] == ["rejected"] * 2
    with sample.take_over("later") as holder:
        assert "lunch (the note on it is unclear): it is on" in str(holder.note)
        results = [
            holder.once(key, outbox.named(SAMPLE_NAMES.get(key, "send")), "ana")
            for key in ("unknown", "running", "held")
        ]
    assert results == [{"id": 7}, {"id": 1}, {"id": 2}]


def test_json(sample):
    (desk,) = json.loads(shift("show --json --about lunch"))["desks"]
    assert (desk["desk"], desk["holder"], desk["token"], desk["note"]["facts"]) == ("calendar", None, 2, [])
    assert [(each["key"], each["arguments"]) for each in desk["note"]["pending"]] == [("held", {"to": "ana"})]


def test_the_url_may_be_given_in_several_ways(desk, url):
    with desk.take_over("day"):
        for shown in (
            shift(f"show --url {url}"),
            shift(f"--url {url} show"),
            shift("show", env={"OTEL_HANDOFF_SHIFT_URL": url}),
        ):
            assert "Held by day (token 1)" in shown


def test_an_agents_text_cannot_act_on_the_terminal(sample):
    with sample.take_over("[red]x") as holder:
        holder.quarantine("it's $(odd)", "[bold]\x1b[2Jgone\nnext")
    shown = shift("show")
    assert r"[bold]\x1b[2Jgone\nnext" in shown and "[red]x" in shown and "\x1b" not in shown
    shift(re.findall(r"otel-handoff shift (.*odd.*)", shown)[0])


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("show calender", 2, "The desks in this database: 'calendar'"),
        ("approve calendar drafts", 2, "Did you mean 'draft'?"),
        ("approve calendar done", 2, "is done, so it cannot be approved"),
        ("resolve calendar lunhc", 2, "Did you mean 'lunch'?"),
        ("resolve calendar unknown", 2, "Say whether it happened"),
        ("resolve calendar unknown --done --not-done", 2, "either"),
        ("resolve calendar unknown --done --result sent", 2, "must be JSON"),
        ("resolve calendar unknown --result 1", 2, "goes with --done"),
        ("show --url nonsense", 2, "cannot be read"),
        ("show --url missing.db", 3, "unable to open"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(sample, line, code, message):
    before = states(sample)
    (said,) = shift(line, code).splitlines()
    assert message in said and states(sample) == before


def test_without_sqlalchemy_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    monkeypatch.delitem(sys.modules, "otel_handoff.shift")  # Without SQLAlchemy it could not have been imported.
    assert 'pip install ".[shift]"' in shift("show", 2)


def test_the_drill():
    result = CliRunner().invoke(main, ["demo", "--shift"], catch_exceptions=False)
    assert result.exit_code == 0 and "scripted" in result.output
    counts = {
        title: (int(a), int(b)) for title, a, b in re.findall(r"^ +([A-Za-z ]+?) +(\d+) +(\d+) *$", result.output, re.M)
    }
    assert counts == {
        "Duplicate invites": (1, 0),
        "Broken preferences": (6, 0),
        "Acts on unclear items": (1, 0),
        "Meetings never booked": (0, 0),
    }
