from tests.cli.helpers import cli, cli_json, refusal


def test_list(scenes):
    listed = cli_json("sessions", scenes / "mixed")
    assert [session["session"] for session in listed["sessions"]] == ["c-4", "c-42"]
    assert listed["runs_without_session"] == 2
    busy = listed["sessions"][1]
    assert (busy["runs"]["total"], busy["runs"]["failed"], busy["retries"], busy["side_effects"]) == (3, 1, 1, 4)
    row = cli("sessions", scenes / "mixed").stdout.splitlines()[-1].split()
    assert row[2:] == ["3", "1", "2", "1", "4", "c-42"]
    assert len(cli_json("sessions", scenes / "mixed", "--limit", 1)["sessions"]) == 1


def test_timeline(scenes):
    first, second, third = cli_json("sessions", "c-42", scenes / "mixed")["timeline"]
    assert [(e["from"], e["state"]) for e in first["events"] if e["kind"] == "handoff"] == [
        ("(start)", "research"),
        ("research", "writer"),
    ]
    assert [e["kind"] for e in second["events"]] == ["handoff", "call", "side_effect", "fault", "retry", "side_effect"]
    assert [e["kind"] for e in third["events"]][-2:] == ["side_effect", "finding"]

    shown = cli("sessions", scenes / "mixed", "c-42").stdout
    assert shown.startswith("Session c-42: 3 runs, 1 failed, 2 findings")
    for words in ("research -> writer (bad_input)", "attempt 2 of invite-7, key k7", "duplicate_effect at send_invite"):
        assert words in shown


def test_a_whole_id_beats_a_longer_one(scenes):
    assert len(cli_json("sessions", "c-4", scenes / "mixed")["timeline"]) == 1
    assert cli_json("sessions", "--session", "c-4", scenes / "retried")["session"] == "c-42"
    assert "fits 2 sessions: c-4, c-42" in refusal("sessions", "c-", scenes / "mixed")
    assert "no session" in refusal("sessions", "d-1", scenes / "mixed")


def test_runs_with_no_session_are_not_joined(scenes):
    result = cli("sessions", scenes / "one_in_ten")
    assert result.stdout == ""
    assert "No session in 10 runs" in result.stderr
