"""Errors that the app caught and did not fix."""

import re
from collections.abc import Iterator
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._engine.blame import payload_of
from otel_handoff._engine.error_paths import Error
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign

MAX_ANSWER = 400
"""A longer answer is no error's text."""

_AS_PRINTED = re.compile(r"""[\w.]{0,80}(?:[Ee]rror|ERROR|Exception)(?:: +(.+)|\(['"](.+)['"]\))""", re.DOTALL)


def short_answer(value: Any, given: Any, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """Digests of an answer, and of what is left of it without `SomeError: `, to be held against errors' messages."""
    if type(value) is not str or len(value) > MAX_ANSWER or record.kind == "tool" or record.role != "step":
        return ()
    printed = _AS_PRINTED.fullmatch(value)
    texts = [value, printed[1] or printed[2]] if printed else [value] if " " in value else []
    digests = tuple(map(tools.digester.of_text, texts))
    return (Sign("error_as_answer", "", digests, needs_error=True),) if digests else ()


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    caught = [error for error in evidence.errors if error.resolution == "absorbed" and not _is_excused(error)]
    if not caught:
        return
    calls = [call for node in (tree.root, *tree.steps) for call in node.calls]
    last_good_call = max((call.end for call in calls if call.ending == "well"), default=-1)
    last_begun = max([call.start for call in calls] + [node.start for node in tree.steps], default=-1)
    answers = {
        digest: node
        for node in tree.steps
        for sign in payload_of(node, "output").signs
        if sign.rule == "error_as_answer" and node.ending == "well"
        for digest in sign.values
    }
    expected = any(outcome.result == "passed" and step is None for outcome, step in evidence.outcomes)

    for error in caught:
        answer = answers.get(error.record.error_digests[0]) if error.record.error_digests else None
        if error.record.role == "model" and last_good_call < error.time:
            yield _problem("model_failed", error, "a model call failed, and no later one worked")
        elif answer is not None and answer.end >= error.time:
            yield _problem("error_as_answer", error, f"its error became the whole answer of {answer.state}")
        elif expected or (last_begun >= error.stopped and last_begun > error.record.start):
            continue
        elif error.path()[-1].resolution == "absorbed" and (calls or not _went_to_a_model(error)):
            yield _problem("swallowed_error", error, "its error was caught, and no work came after it")


def _is_excused(error: Error) -> bool:
    return any(each.node.excused for each in error.path())


def _went_to_a_model(error: Error) -> bool:
    """A framework's agent hands a tool's error to its model. Where model calls have no spans, that work is unseen."""
    scope = error.path()[-1].node.scope
    return scope is not None and scope.record.kind == "agent" and bool(scope.record.dialect)


def _problem(rule: str, error: Error, detail: str) -> Problem:
    return Problem(rule, error.node, detail, "error", span_ids=(error.record.span_id,), error=error)


CHECK = Check(
    rules=("model_failed", "error_as_answer", "swallowed_error"),
    output=short_answer,
    run=lambda evidence: of_run(evidence) if evidence.errors and evidence.run.unfinished is None else (),
)
