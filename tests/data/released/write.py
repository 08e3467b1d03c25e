"""Wrote this folder, with commit dca212f installed: `python write.py` in an empty folder. It is never run again."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import otel_handoff as oh
from otel_handoff._labels.label import Label
from otel_handoff._labels.store import LabelFile
from otel_handoff.shift import Desk, ShiftError

ORDER = {"type": "object", "required": ["customer"]}


@oh.agent
def research(subject: str) -> dict:
    return {"topic": subject, "fact": "is the tallest mountain above sea level"}


@oh.agent
def writer(subject: str, fact: str) -> str:
    return f"{subject} {fact}."


@oh.agent
def quote(found: dict) -> str:
    return f"We found that {found}."


@oh.agent(returns=int)
def count(found: dict) -> int:
    return "seven"


@oh.tool
def fetch(errors: list) -> None:
    if errors:
        raise errors.pop()


@oh.tool(side_effect=True)
def charge(order: str, errors: list) -> None:
    if errors:
        raise errors.pop()


def write_traces():
    oh.instrument(directory="traces")
    with oh.run("healthy", session="chat-1"):
        writer("Everest", research("Everest")["fact"])
    for workflow, error in (("error", KeyError("Everest")), ("timeout", TimeoutError())):
        with suppress(Exception), oh.run(workflow):
            research("Everest")
            fetch([error])
    with oh.run("bad-input"):
        writer("Everest", research("Everest"))
    with oh.run("bad-output"):
        count(research("Everest"))
    with oh.run("garbled"):
        quote(research("Everest"))
    with oh.run("handoff-contract"):
        with oh.step("triage"):
            oh.record_handoff("billing", {"order": 17}, accepts=ORDER)
        with oh.step("billing"):
            pass
    with oh.run("retry"):
        research("Everest")
        with suppress(ConnectionError):
            fetch([ConnectionError()])
        fetch([])
    with oh.run("new-key"):
        for key, errors in (("k1", [TimeoutError()]), ("k2", [])):
            with suppress(TimeoutError), oh.attempt("charge-17", idempotency_key=key):
                charge("17", errors)
    with oh.run("duplicate"):
        for _ in range(2):
            with oh.attempt("charge-18"):
                charge("18", [])
    for workflow, result in (("outcome-failed", "failed"), ("outcome-passed", "passed")):
        with oh.run(workflow):
            writer("Everest", research("Everest")["fact"])
            oh.record_outcome("grounded", result, state="writer")
    with oh.run("late-outcome") as late:
        writer("Everest", research("Everest")["fact"])
    oh.record_outcome("grounded", "failed", state="writer", failure_mode="factual error", run_id=late.run_id)
    oh.uninstrument()


def write_labels():
    """Through the class that `label` and `judge` save with."""
    ids = {run.workflow: run.run_id for run in oh.analyze("traces")}
    file = LabelFile(Path("labels.csv"), print)
    wrong = {"last_success": "research", "first_failure": "writer", "failure_mode": "factual error"}
    file.save(Label(trace=ids["healthy"], **wrong, reason='=1+1, "naïve"', blind=True))
    file.save(Label(trace=ids["bad-output"], result="ok"))
    judge = {"source": "judge", "model": "scripted", "prompt_version": "1", "prompt_hash": "0a1b2c3d"}
    file.save(Label(trace=ids["error"], last_success="(start)", first_failure="research", **judge))


def send(to):
    return {"id": 81}


def write_desk():
    def time_out(to):
        raise TimeoutError

    time_out.__name__ = "send"
    desk = Desk("calendar", "sqlite:///desk.db")
    with desk.take_over("day") as shift:
        shift.fact("thursday", "14:00 is booked", evidence="event 81")
        shift.commitment("budget", "send the figures by Friday")
        shift.prefer("no mornings", confidence=0.9, observed=12)
        shift.quarantine("lunch", "the note on it is unclear")
        shift.once("done", send, "ana", subject="thursday")
        shift.once("done-by-lambda", lambda to: send(to), "bo")
        with suppress(TimeoutError):
            shift.once("unknown", time_out, "cy")
        with suppress(TimeoutError):
            shift.once("failed", time_out, "di", not_done=TimeoutError)
        with suppress(ShiftError):
            shift.once("held", send, "ed", subject="lunch")
    with desk.take_over("night", probation=1) as shift:
        for key, to in (("draft", "flo"), ("approved", "gus"), ("rejected", "hal")):
            with suppress(ShiftError):
                shift.once(key, send, to)
        with suppress(ShiftError):
            shift.once("approved-lambda", lambda to: send(to), "ivy")
    desk.approve("approved", by="kim")
    desk.approve("approved-lambda", by="kim")
    desk.reject("rejected", "wrong guest", by="kim")


def record(name, *arguments):
    command = [Path(sys.executable).with_name("otel-handoff"), *arguments, "--json"]
    Path(name).write_text(json.dumps(json.loads(subprocess.check_output(command)), indent=1) + "\n")


if __name__ == "__main__":
    write_traces()
    write_labels()
    write_desk()
    record("verdicts.json", "search", "traces")
    record("labelled-verdicts.json", "search", "traces", "--labels", "labels.csv")
    record("desk.json", "shift", "show")
