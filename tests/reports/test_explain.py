"""`explain`, `--where` and `compare --by`: what failed, for whom, and since when."""

import json
import random
from contextlib import suppress

import pytest
from click.testing import CliRunner

import otel_handoff as oh
from otel_handoff._cli import main
from otel_handoff._live.convert import from_sdk
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._reports import cell_samples
from otel_handoff._reports.cell_samples import CellSamples, masked
from otel_handoff._reports.explanation import explain
from tests.engine.traces import agent, model, outcome_event, span, tool
from tests.live.rig import make_rig, no_providers  # noqa: F401
from tests.reports import planted
from tests.reports.test_page import data_of

DEPLOY = 120


def request(number, *children, version="1.0", **options):
    spans = span("POST /chat", number * 10, number * 10 + 9, *children, **options)
    for each in spans:
        each.trace_id, each.resource = f"{number + 1:032x}", {"service.name": "desk", "service.version": version}
    return spans


def outage():
    """From the deploy on, one tenant's model calls are refused."""
    chance = random.Random(1)
    for number in range(200):
        at, new, tenant = number * 10, number >= DEPLOY, chance.choice(["acme", "globex", "initech"])
        error = (
            f"RateLimitError: 429 for request req_{number}x of ana{number}@example.com"
            if new and tenant == "acme"
            else None
        )
        call = model(at + 4, at + 5, error=error, tags={"gen_ai.request.model": "large" if new else "small"})
        triage = agent(
            "triage", at + 1, at + 2, tags={"metadata": json.dumps({"tenant": tenant, "user": f"u{number}"})}
        )
        attributes = {"http.response.status_code": 500 if error else 200, "vip": number % 2 == 0}
        billing = agent("billing", at + 3, at + 6, call, error=error)
        yield from request(number, triage, billing, version="2.0" if new else "1.0", error=error, attributes=attributes)


@pytest.fixture
def cli(tmp_path):
    def call(spans, command, *arguments, code=0):
        (tmp_path / "traces.jsonl").write_bytes(encode_line(list(spans)))
        done = CliRunner().invoke(main, [command, str(tmp_path / "traces.jsonl"), *arguments], env={"COLUMNS": "120"})
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return call


def test_it_names_the_error_the_tenant_and_the_deploy(cli):
    found = cli(outage(), "explain", "--json")
    assert (found["from"], found["to"]) == ("triage", "billing")
    (error,) = found["errors"]
    assert (error["error_type"], error["origin"], error["runs"]) == ("RateLimitError", "model", found["failures"])
    assert error["message"] == "<n> for request <id> of <email>"
    assert found["onset"] == min(each.start for each in outage() if each.status == "error")
    assert [tuple(change.values()) for change in found["changed"]] == [
        ("gen_ai.request.model", "small", "large"),
        ("service.version", "1.0", "2.0"),
    ]
    shared = [(each["attribute"], each["value"]) for each in found["common"]]
    assert shared == [("tenant", "acme"), ("gen_ai.request.model", "large"), ("service.version", "2.0")]
    assert found["suspects"] == []

    text = cli(outage(), "explain", "--pair", "triage -> billing")
    assert len(text.splitlines()) <= 24
    assert "tenant = acme: 100% of failing runs" in text and "RateLimitError in a model call" in text


def test_where_and_by_take_any_attribute(cli):
    def results(*conditions):
        runs = cli(outage(), "search", "--json", *(f"--where={each}" for each in conditions))["runs"]
        return len(runs), {run["result"] for run in runs}

    assert results("tenant=acme", "model=large")[1] == results("http.response.status_code=5*")[1] == {"failed"}
    assert results("metadata.tenant=globex", "metadata.tenant=initech")[1] == {"ok"}
    assert (results("vip=True")[0], results("service.version=2.0")[0]) == (100, 200 - DEPLOY)
    assert "Values of tenant include: acme, globex, initech" in cli(outage(), "search", "--where", "tenant=acne")
    assert "No run has tennant" in cli(outage(), "search", "--where", "tennant=acme")
    assert "KEY=VALUE" in cli(outage(), "matrix", "--where", "tenant", code=2)
    compared = cli(outage(), "compare", "--by", "model", "--json")
    assert (compared["before"], compared["after"]) == ("model small", "model large")
    cli(outage(), "compare", "--by", "tenant", "--before", "globex", "--after", "acme", "--fail-on-worse", code=1)


def test_a_cell_with_no_pattern_says_so(cli):
    spans = [
        each
        for n in range(60)
        for each in request(n, agent("a", n * 10, n * 10 + 1, error="KeyError" if n % 6 == 0 else None))
    ]
    assert "Nothing stands out." in cli(spans, "explain")
    assert "Did you mean '(start) -> a'" in cli(spans, "explain", "--pair", "(start) -> b", code=2)
    assert cli(spans[2:12], "explain", "--json")["from"] is None


def test_failed_outcomes_with_no_step_get_suspects_and_no_pair(cli):
    def chat(n):
        tools = [tool("book" if n % 5 == 0 else "look", n * 10 + 2, n * 10 + 3)]
        label = "fail" if n % 5 == 0 or n % 7 == 0 else "pass"
        return request(n, agent("desk", n * 10 + 1, n * 10 + 8, *tools), events=[outcome_event(label, n * 10 + 9)])

    found = cli([each for n in range(100) for each in chat(n)], "explain", "--json")
    assert (found["from"], found["to"], found["base_rate"]) == ("(unknown)", "(unknown)", 0.32)
    assert found["suspects"][0] | {"p": 0} == {"from": None, "to": "book", "runs": 20, "failed": 20, "p": 0}


@pytest.mark.parametrize(
    ("result", "trait"), [([], ("empty result", "search")), (["x" * 5000], ("input size", "over 4 kB at write"))]
)
def test_an_empty_or_a_large_result_is_seen_without_content(make_rig, cli, result, trait):  # noqa: F811
    rig = make_rig(strip=True)

    @oh.agent
    def write(found):
        return 1 / (found != result)

    for n in range(60):
        with suppress(ZeroDivisionError), oh.run("w"):
            write(oh.tool("search")(lambda n: result if n % 4 == 0 else ["a hit"])(n))
    common = cli(map(from_sdk, rig.spans), "explain", "--json")["common"]
    assert trait in [(each["attribute"], each["value"]) for each in common]


def test_noise_gives_a_claim_at_most_one_time_in_twenty():
    assert planted.false_claims(100) <= 0.05


@pytest.mark.parametrize("cause", planted.CAUSES)
def test_a_planted_cause_comes_first_nine_times_in_ten(cause):
    assert planted.named_first(cause, 60) >= 0.9


def test_memory_is_bounded_and_counts_stay_exact(monkeypatch):
    monkeypatch.setattr(cell_samples, "SAMPLE", 100)
    samples = CellSamples()
    for n in range(3000):
        attributes = {"user.id": str(n), "tenant": "acme" if n % 10 < 2 else "other"}
        samples.add(planted.run_of(n, attributes, [], n >= 1000 and n % 10 == 0))
    assert max(len(s.rows) for cell in samples.cells.values() for s in (cell.failing, cell.passing)) == 100
    found = explain(samples, planted.PAIR)
    assert (found.failures, found.passed, found.sampled, found.common[0][:2]) == (200, 2800, True, ("tenant", "acme"))
    assert (found.onset.rate_before, round(found.onset.rate_after, 1)) == (0, 0.1)


def test_ids_and_numbers_are_masked():
    said = "order B-4 of 12.50 at 10.0.0.1:80 failed, trace 6f1c2a90-aaaa-4bbb-8ccc-0123456789ab\n(try 3)"
    assert masked(said) == "order <id> of <n> at <n> failed, trace <id> (try <n>)"


def swallowed():
    """Every run returns, but one tenant's lookups raise."""
    for n in range(80):
        tenant = "acme" if n % 4 == 0 else "globex"
        lookup = tool("lookup", n * 10 + 2, n * 10 + 3, error=f"KeyError: order {n}" if tenant == "acme" else None)
        yield from request(n, agent("desk", n * 10 + 1, n * 10 + 8, lookup, tags={"tenant": tenant}))


@pytest.mark.parametrize("options", [(), ("--pair", "desk -> lookup"), ("--caught",)])
def test_where_no_run_failed_the_caught_faults_are_explained(cli, options):
    text = cli(swallowed(), "explain", *options)
    assert "desk -> lookup: 20 of 80 runs had a caught fault here (25%)" in text
    assert "20 runs: KeyError in a tool: order <n>" in text
    assert "tenant = acme: 100% of faulty runs, 0% of faultless" in text
    found = cli(swallowed(), "explain", "--json", *options)
    assert (found["failures"], found["caught"]) == ((20, True) if "--caught" in options else (0, False))


def explained(page, pair):
    (cell,) = (cell for cell in data_of(page)["cells"] if (cell["from"], cell["to"]) == pair)
    return [text for _, lines in cell["explained"] for text, _ in lines]


def test_the_page_says_what_explain_says_and_gives_messages_only_with_content(cli):
    printed = [
        line.strip().partition(" (such as")[0] for line in cli(outage(), "explain").splitlines() if line[:1] == " "
    ]
    assert explained(cli(outage(), "matrix", "--html", "-", "--content"), planted.PAIR) == printed
    page = cli(outage(), "matrix", "--html", "-")
    assert explained(page, planted.PAIR) == [printed[0].rpartition(": ")[0], *printed[1:]]
    assert "for request" not in page and "example.com" not in page


def test_the_page_explains_folded_cells_and_caught_faults(cli):
    for options, pair in (((), ("desk", "lookup")), (("--agents-only",), ("desk", "desk"))):
        lines = explained(cli(swallowed(), "matrix", "--html", "-", *options), pair)
        assert (lines[0], lines[-1][:13]) == ("20 runs: KeyError in a tool", "tenant = acme")


def test_a_page_names_the_filters_that_chose_its_runs(cli):
    page = cli(outage(), "matrix", "--html", "-", "--where=tenant=acme", "--where=tenant=globex", "--where=model=large")
    assert "Only some runs are counted: tenant = acme or globex, model = large." in page


def test_what_the_config_calls_content_is_never_named_as_a_cause(cli, tmp_path):
    config = tmp_path / "own.toml"
    config.write_text('[spans.workers]\nkind = "agent"\nname = "acme.name"\ninput = "tenant"\n')
    assert "acme" in cli(swallowed(), "matrix", "--html", "-")
    assert "acme" not in cli(swallowed(), "matrix", "--html", "-", "--config", str(config))


def test_search_and_the_matrix_name_the_error_until_a_label_moves_the_failure(cli, tmp_path):
    def found(*options):
        return cli(outage(), "search", "--json", *options)["runs"]

    runs = found("--origin", "model", "--error-type", "ratelimit*")
    assert runs == found("--result", "failed") and found("--origin", "tool") == []
    assert "(error, RateLimitError from the model)" in cli(outage(), "search", "--result", "failed")
    assert "Did you mean 'RateLimitError'" in cli(outage(), "search", "--error-type", "RateLimitEror")

    labels = tmp_path / "labels.csv"
    labels.write_text(f"run_id,last_success,first_failure\n{runs[0]['run_id']},(start),triage\n")
    (moved,) = found("--to", "triage", "--labels", str(labels))
    assert (moved["error_type"], moved["origin"]) == (None, None)
    cells = cli(outage(), "matrix", "--json", "--labels", str(labels))["cells"]
    assert [cell["errors"] for cell in cells] == [
        [{"error_type": "RateLimitError", "origin": "model", "runs": len(runs) - 1}],
        [],
    ]
