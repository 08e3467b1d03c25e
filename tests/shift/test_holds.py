import pytest

from otel_handoff.shift import Desk, KeyConflict, NeedsApproval, NotFound, Quarantined, Rejected
from tests.shift.helpers import sql, states


@pytest.fixture
def drafted(used_desk, outbox):
    with used_desk.take_over("night", probation=3600) as shift:
        with pytest.raises(NeedsApproval):
            shift.once("k", outbox.send, "ana", subject="lunch")
        yield shift


def test_a_quarantine_binds_every_shift_until_it_is_resolved(desk, outbox, heard):
    with desk.take_over("day") as day:
        day.quarantine("lunch", "which Sam?")
        since = desk.status().note.quarantined[0].since
        day.quarantine("lunch", "which Sam?")
        day.forget("lunch")
        with pytest.raises(Quarantined):
            day.once("k", outbox.send, "sam", subject="Lunch ", irreversible=False)
        day.once("other", outbox.send, "bo", subject="dinner")
    with desk.take_over("night") as night:
        assert night.note.quarantined[0].since == since
        with pytest.raises(Quarantined) as raised:
            night.once("k", outbox.send, "sam")
        assert raised.value.subject == "lunch"
        desk.resolve("LUNCH", "Sam Lee", by="kim")
        (answered,) = night.current_note().resolved
        assert (answered.answer, answered.decided_by) == ("Sam Lee", "kim")
        night.once("k", outbox.send, "sam lee", subject="lunch")
    assert outbox.sent == ["bo", "sam lee"]
    assert [(each.kind, each.key, each.reason) for each in heard] == [
        ("quarantined", key, "which Sam?") for key in (None, "k", "k")
    ]


def test_a_held_action_keeps_the_arguments_that_a_person_sees(desk, outbox):
    with desk.take_over("day") as day:
        day.quarantine("lunch", "unclear")
        for guest in ("ana", "everyone"):
            with pytest.raises(Quarantined):
                day.once("k", outbox.send, guest, subject="lunch")
        desk.approve("k")
        desk.resolve("lunch")
        with pytest.raises(KeyConflict):
            day.once("k", outbox.send, "everyone", subject="lunch")


def test_a_finished_action_is_not_held(used_desk, outbox):
    with used_desk.take_over("day") as day:
        day.once("k", outbox.send, subject="lunch")
        day.quarantine("lunch", "unclear")
    with used_desk.take_over("night", probation=3600) as night:
        assert night.once("k", outbox.send, subject="lunch") == {"id": 1}


def test_the_first_holder_is_on_no_probation(desk, outbox):
    with desk.take_over("day", probation=3600) as day:
        day.once("k", outbox.send)
    assert (outbox.sent, desk.status().probation_until) == (["ana"], None)


def test_an_approved_draft_runs_exactly_once(drafted, desk, outbox, heard):
    with pytest.raises(NeedsApproval):
        drafted.once("k", outbox.send, "ana", subject="lunch", irreversible=False)
    assert [(each.kind, each.key, each.subject) for each in heard] == [("draft", "k", "lunch")]
    desk.approve("k")
    desk.approve("k")
    assert outbox.sent == []
    assert drafted.once("k", outbox.send, "ana") == drafted.once("k", outbox.send, "ana") == {"id": 1}
    with pytest.raises(NotFound, match="is done"):
        desk.approve("k")
    assert outbox.sent == ["ana"]


def test_an_approval_covers_only_the_arguments_that_were_shown(drafted, desk, outbox):
    with pytest.raises(KeyConflict):
        drafted.once("k", outbox.send, "everyone")
    desk.approve("k")
    with pytest.raises(KeyConflict):
        drafted.once("k", outbox.send, "everyone")
    assert outbox.sent == []


def test_a_rejected_draft_never_runs(drafted, desk, outbox):
    desk.approve("k")
    desk.reject("k", "wrong guest")
    desk.end_probation()
    with pytest.raises(Rejected):
        drafted.once("k", outbox.send, "ana")
    with pytest.raises(NotFound, match="was rejected"):
        desk.approve("k")
    assert "was rejected: wrong guest" in str(drafted.current_note())
    assert outbox.sent == []


def test_reversible_actions_are_not_drafted(drafted, outbox):
    assert drafted.once("hold", outbox.send, irreversible=False) == {"id": 1}


def test_a_draft_outlasts_the_window(drafted, url, outbox):
    sql(url, "UPDATE handoff_shift_desks SET probation_until = probation_until - 3600")
    drafted.once("later", outbox.send, "bo")
    with pytest.raises(NeedsApproval):
        drafted.once("k", outbox.send, "ana")


def test_a_swap_does_not_shorten_the_window(used_desk, outbox):
    with used_desk.take_over("night", probation=3600):
        until = used_desk.status().probation_until
    for probation in (0, 60):
        with used_desk.take_over("next", probation=probation) as shift, pytest.raises(NeedsApproval):
            shift.once(f"k{probation}", outbox.send)
        assert used_desk.status().probation_until == until


def test_an_approval_does_not_lift_a_quarantine(drafted, desk, outbox):
    drafted.quarantine("lunch", "unclear")
    desk.approve("k")
    with pytest.raises(Quarantined):
        drafted.once("k", outbox.send, "ana", subject="lunch")
    desk.resolve("lunch")
    assert drafted.once("k", outbox.send, "ana", subject="lunch") == {"id": 1}


def test_a_resend_after_a_check_is_still_on_probation(desk, outbox):
    with desk.take_over("day") as day, pytest.raises(TimeoutError):
        day.once("k", outbox.timing_out())
    with desk.take_over("night", probation=3600) as night, pytest.raises(NeedsApproval):
        night.once("k", outbox.send, exists=lambda: False)
    assert states(desk) == {"k": "draft"}


def test_a_failing_callback_changes_nothing(url, outbox, caplog):
    with Desk("calendar", url, on_escalation=lambda _: 1 / 0).take_over("day") as shift:
        shift.quarantine("lunch", "unclear")
        with pytest.raises(Quarantined):
            shift.once("k", outbox.send, subject="lunch")
    assert "on_escalation callback" in caplog.text


def test_a_callback_may_use_the_desk(url, used_desk, outbox):
    async def approve(escalation):
        used_desk.approve(escalation.key)

    with Desk("calendar", url, on_escalation=approve).take_over("night", probation=60) as shift:
        with pytest.raises(NeedsApproval):
            shift.once("k", outbox.send)
        assert shift.once("k", outbox.send) == {"id": 1}


def test_every_call_in_one_shift_on_a_fresh_desk(tmp_path, monkeypatch, outbox):
    monkeypatch.chdir(tmp_path)
    send_invite = outbox.send

    desk = Desk("calendar", url="sqlite:///desk.db")
    with pytest.raises(Quarantined), desk.take_over("night", lease=30, probation=3600) as shift:
        assert "first shift" in str(shift.note)
        shift.fact("thursday", "14:00 is booked")
        shift.prefer("no mornings", confidence=0.9, observed=12)
        shift.quarantine("lunch", "the note on it is unclear")
        shift.once("invite-7", send_invite, subject="lunch", irreversible=True)
    desk.approve("invite-7")

    desk.resolve("lunch")
    with desk.take_over("day", probation=3600) as shift:
        shift.once("invite-7", send_invite, subject="lunch")
    assert outbox.sent == ["ana"]
