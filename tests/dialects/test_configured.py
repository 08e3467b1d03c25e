"""A team's own framework, read by the config's `[spans]` tables."""

import tomllib

import pytest

from otel_handoff._config import load_config
from tests.engine.traces import judged, span
from tests.live.rig import summary
from tests.live.test_replay import RecordedIds, replay

CONFIG = tomllib.loads("""
[spans.jobs]
kind = "workflow"
name = "acme.job"
session = "acme.ticket"

[spans.skills]
kind = "tool"
when = { "acme.type" = "skill*" }
name = "acme.name"
input = "acme.args"
output = "acme.result"
error = "acme.problem"

[spans.workers]
kind = "agent"
name = "acme.name"

[states.refund]
returns = { type = "object", required = ["amount"] }
""")


def job(result='{"amount": "SECRET"}', problem=None):
    skill = {"acme.type": "Skill/v2", "acme.name": "refund", "acme.args": '{"order": "SECRET"}', "acme.result": result}
    refund = span("call", 4, 5, attributes=skill | ({} if problem is None else {"acme.problem": problem}))
    triage = span("work", 1, 2, attributes={"acme.name": "triage"})
    billing = span("work", 3, 6, refund, attributes={"acme.name": "billing"})
    return span("job", 0, 9, triage, billing, attributes={"acme.job": "support", "acme.ticket": "T-1"})


def test_its_attributes_give_the_workflow_the_agents_and_the_tools():
    assert judged(job()).runs == []
    (run,) = judged(job(), CONFIG).runs
    assert (run.result, run.workflow, run.session) == ("ok", "support", "T-1")
    assert [(step.state, step.kind) for step in run.steps] == [
        ("triage", "agent"),
        ("billing", "agent"),
        ("refund", "tool"),
    ]


@pytest.mark.parametrize(("problem", "result"), [(False, "ok"), ("", "ok"), (True, "recovered"), ("no", "recovered")])
def test_an_error_may_be_an_attribute(problem, result):
    assert [run.result for run in judged(job(problem=problem), CONFIG).runs] == [result]


@pytest.mark.parametrize("allow_list", [False, True])
@pytest.mark.parametrize("fields", [{"result": '{"sum": "SECRET"}'}, {"problem": "SECRET"}], ids=["contract", "error"])
def test_live_its_payloads_are_checked_and_then_stripped(make_rig, fields, allow_list):
    config, spans, ids = CONFIG | {"allow_list": allow_list}, job(**fields), RecordedIds()
    (expected,) = judged(spans, config).runs
    rig = make_rig(service="app", strip=True, id_generator=ids, config=config)
    replay(spans, rig.provider, ids, late=True)
    rig.provider.shutdown()
    assert (expected.last_success, expected.first_failure) == ("billing", "refund")
    assert [summary(run) for run in (*rig.runs, *rig.from_file())] == [summary(expected)] * 2
    assert "SECRET" not in repr([dict(each.attributes) for each in rig.spans])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"kind": "agent"}, "spans.mine needs the key name or when"),
        ({"name": "acme.name"}, "spans.mine needs the key kind"),
        ({"kind": "worker", "name": "acme.name"}, 'spans.mine.kind must be one of "agent"'),
        ({"kind": "agent", "when": {"acme": {"type": "x"}}}, "spans.mine.when must be"),
    ],
)
def test_a_mistake_is_named(rule, message):
    with pytest.raises(ValueError, match=message):
        load_config({"spans": {"mine": rule}})
