import gzip
import json
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter

import msgspec
import pytest

from otel_handoff._analysis import Analysis, analysis, analyze, buckets, workers
from otel_handoff._config import load_config
from otel_handoff._engine.records import Record
from otel_handoff._errors import UnreadableInput
from otel_handoff._pipeline import Pipeline
from otel_handoff._readers import file_blocks, reading
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Event, Span
from tests.readers.helpers import CORPUS, EPOCH, MS, failed_run, otlp_lines, read_paths, samples

CONFIG = load_config({"states": {"send": {"side_effect": True}}})


def turn(number, session):
    """A run that sends one invitation, under an operation id that its session shares."""
    root, tool = failed_run(1000 + number)[:2]
    root.attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk", "session.id": session}
    tool.attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "send", "operationId": session}
    for span in (root, tool):
        span.status, span.events, span.status_message = "ok", (), ""
        span.start += number * 1000 * MS
        span.end += number * 1000 * MS
    return [root, tool]


def late_outcome(number, run_id):
    attributes = {
        "gen_ai.evaluation.name": "grounded",
        "gen_ai.evaluation.score.label": "failed",
        "handoff.outcome.run_id": run_id,
    }
    time = EPOCH + 10**12
    events = [Event("gen_ai.evaluation.result", time, attributes)]
    own = {"handoff.kind": "outcome"}
    return Span(f"{number + 1:032x}", "1" * 16, "", "outcome", time, time, own, {}, "otel_handoff", events=events)


@pytest.fixture(scope="module")
def spans():
    """Recordings of every framework, some with traces tied by links, beside sessions and late outcomes."""
    turns = [turn(number, f"session-{number % 10}") for number in range(20)]
    late = [late_outcome(number, turns[number][0].trace_id) for number in range(5)]
    return read_paths(CORPUS)[0] + [span for each in turns for span in each] + late


@pytest.fixture(scope="module")
def plain_file(spans, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "traces.jsonl"
    path.write_bytes(otlp_lines(spans))
    return path


@pytest.fixture(scope="module")
def expected(plain_file):
    return outcome_of([plain_file])


def outcome_of(paths):
    found = Analysis(paths, CONFIG, follow_sessions=True)
    return sorted(found, key=lambda run: run.run_id), found.read


@pytest.fixture
def as_if_large(monkeypatch):
    """Small blocks, a spill and two workers. Gives the workers that get started."""
    for module in (file_blocks, analysis):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(reading, "CHUNK_BYTES", 2**16)
    monkeypatch.setattr(reading, "SNIFF_BYTES", 2**16)
    monkeypatch.setattr(analysis, "PARALLEL_BYTES", 1)
    monkeypatch.setattr(buckets, "MEMORY_BYTES", 2**12)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def test_linked_traces_late_outcomes_and_sessions_are_joined_across_buckets(spans, expected):
    runs, read = expected
    assert (read.spans, read.traces, read.skipped) == (len(spans), len({span.trace_id for span in spans}), 0)
    pipeline = Pipeline(CONFIG)
    groups = {span.trace_id: {span.trace_id} for span in spans}
    for record in map(pipeline.reduce, spans):
        joined = set().union(*(groups.get(each, ()) for each in (record.trace_id, *record.joins)))
        groups.update(dict.fromkeys(joined, joined))
    assert max(map(len, groups.values())) > 2
    runs_in_group = Counter(min(groups[run.trace_id]) for run in runs if len(groups[run.trace_id]) > 1)
    assert set(runs_in_group.values()) == {1}

    by_id = {run.run_id: run for run in runs}
    turns = [by_id[turn(number, "")[0].trace_id] for number in range(20)]
    assert [run.behavior for run in turns] == ["failed"] * 5 + [None] * 15
    assert [[finding.rule for finding in run.findings] for run in turns] == [[]] * 10 + [["duplicate_effect"]] * 10


def test_one_bucket_gives_the_same_as_many(plain_file, expected, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKETS", 1)
    assert outcome_of([plain_file]) == expected


def test_workers_and_a_spill_change_nothing(plain_file, expected, as_if_large, monkeypatch):
    def not_here(*_):
        raise AssertionError("a task was not done by a worker")

    monkeypatch.setattr("otel_handoff._analysis.stages.decode", not_here)
    monkeypatch.setattr("otel_handoff._analysis.stages.Stages._judge", not_here)
    assert any(step.digest for run in expected[0] for step in run.steps)  # so the key is shared, too
    assert outcome_of([plain_file]) == expected
    assert [process.poll() is not None for process in as_if_large] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
def test_the_command_forks_its_workers_and_leaves_none_behind(plain_file):
    code = """
import os, sys
from otel_handoff._analysis import analysis, workers
from otel_handoff._cli import main
analysis.FORKING_BYTES, workers.cores, forks = 1, lambda: int(sys.argv[2]), []
os.register_at_fork(before=lambda: forks.append(1))
try:
    main(["search", "--json", sys.argv[1]])
finally:
    print(len(forks), open(f"/proc/self/task/{os.getpid()}/children").read(), file=sys.stderr)
"""
    alone, forked = (subprocess.run([sys.executable, "-c", code, plain_file, n], capture_output=True) for n in "12")
    assert (forked.returncode, forked.stdout, forked.stderr.splitlines()[-1].split()) == (0, alone.stdout, [b"2"])


def test_spans_may_be_shuffled_repeated_and_spread_over_files(spans, expected, tmp_path):
    mixed = spans + spans[::3] + spans[-5:]
    random.Random(1).shuffle(mixed)
    for index in range(4):
        (tmp_path / f"{index}").write_bytes(encode_line(mixed[index::4]))
    assert outcome_of([tmp_path])[0] == expected[0]


def test_work_goes_on_when_workers_are_killed(plain_file, expected, as_if_large):
    def kill(done, total):
        for process in as_if_large:
            process.kill()

    found = Analysis([plain_file], CONFIG, follow_sessions=True, progress=kill)
    assert sorted(found, key=lambda run: run.run_id) == expected[0]


def test_a_reader_that_stops_early_leaves_nothing_behind(plain_file, as_if_large):
    threads = threading.active_count()
    runs = iter(Analysis([plain_file], CONFIG))
    next(runs)
    runs.close()
    assert [process.poll() is not None for process in as_if_large] == [True, True]
    assert threading.active_count() <= threads


@pytest.mark.parametrize("method", ["reduce", "judge"])
def test_a_bug_on_one_trace_costs_only_that_trace(method, monkeypatch, tmp_path):
    odd = failed_run(2)[0]
    real = getattr(Pipeline, method)

    def buggy(self, given, **options):
        if (given if method == "reduce" else given[0]).trace_id == odd.trace_id:
            raise KeyError("a payload")
        return real(self, given, **options)

    monkeypatch.setattr(Pipeline, method, buggy)
    (tmp_path / "traces").write_bytes(encode_line([*failed_run(1), odd]))
    runs, read = outcome_of([tmp_path])
    assert (len(runs), read.skipped) == (1, 1)
    assert f"trace {odd.trace_id}: skipped for a bug in otel-handoff (KeyError at " in read.problems[0]
    assert "payload" not in read.problems[0]


def test_progress_goes_on_while_runs_are_judged(plain_file):
    seen = []
    runs = iter(Analysis([plain_file], CONFIG, progress=lambda done, total: seen.append(done / total)))
    next(runs)
    assert 0.5 < seen[-1] < 1
    list(runs)
    assert (seen[-1], seen) == (1, sorted(seen))


def test_no_room_for_the_spill_is_one_line(plain_file, monkeypatch, tmp_path):
    monkeypatch.setattr(buckets, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(UnreadableInput, match="set TMPDIR"):
        analyze(plain_file)


def test_a_script_with_no_main_guard_and_with_threads_runs_once(tmp_path):
    (tmp_path / "traces.gz").write_bytes(gzip.compress(otlp_lines(failed_run())))
    (tmp_path / "script.py").write_text(
        """if True:
        from concurrent.futures import ThreadPoolExecutor
        import otel_handoff
        from otel_handoff._analysis import analysis, stages, workers

        open("starts", "a").write("x")
        analysis.PARALLEL_BYTES, workers.cores, stages.decode = 1, lambda: 2, None  # only a worker can decode
        print(*[runs[0].first_failure for runs in ThreadPoolExecutor().map(otel_handoff.analyze, ["traces.gz"] * 2)])
        """
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr, (tmp_path / "starts").read_text()) == ("lookup lookup\n", "", "x")


@pytest.mark.parametrize("name", samples())
def test_every_format_gives_the_same_verdict(name, tmp_path):
    (tmp_path / "input").write_bytes(samples()[name])
    [run] = analyze(tmp_path / "input")
    assert (run.result, run.last_success, run.first_failure, run.cause) == ("failed", "writer", "lookup", "timeout")
    assert ([step.state for step in run.steps], run.session) == (["research", "writer", "lookup"], "c-42")


def test_analyze_sorts_by_start_and_warns_of_damage(tmp_path):
    path = tmp_path / "traces"
    path.write_bytes(otlp_lines(turn(3, "a") + turn(1, "b") + turn(2, "c")) + b'{"resourceSp')
    with pytest.warns(UserWarning, match="traces, line 7: cut off"):
        runs = analyze([str(path)], config={"states": {"front": {"match": ["desk"]}}})
    assert [(run.session, run.steps[0].state) for run in runs] == [("b", "front"), ("c", "front"), ("a", "front")]


def test_content_is_kept_only_when_asked_for_and_whatever_it_holds(tmp_path):
    spans = failed_run()
    spans[1].attributes |= {"input.value": json.dumps({"big": 2**80, "word": "secret"})}
    (tmp_path / "traces").write_bytes(encode_line(spans))
    [kept] = Analysis([tmp_path], CONFIG, keep_content=True)
    assert "secret" in str(kept.steps[0].input)
    assert b"secret" not in msgspec.json.encode(list(Analysis([tmp_path], CONFIG)))


def test_a_record_that_messagepack_cannot_hold_is_packed_all_the_same():
    packer = buckets.Packer(Record)
    records = [Record("t", "s", "", 0, 1, input=value) for value in (1, 10**30, "\ud800")]
    assert [packer.unpack_one(packer.pack_one(record)) for record in records] == records
    assert list(packer.unpack(b"".join(packer.pack([record]) for record in records))) == records
