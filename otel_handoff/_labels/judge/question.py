"""One run as a question for a model, and the check of its answer."""

import json
import re
from bisect import bisect_right
from typing import Any

from msgspec import Struct

from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._labels.columns import FIRST, LAST
from otel_handoff._labels.evidence import (
    MAX_MODE_CHARS,
    MAX_REASON_CHARS,
    as_text,
    choices,
    clip,
    has_content,
    real_states,
    telling_steps,
)
from otel_handoff._labels.label import Label
from otel_handoff._labels.store import one_line
from otel_handoff._labels.vocabulary import Vocabulary
from otel_handoff._names import UNKNOWN

DEFAULT_BUDGET = 12_000
MIN_BUDGET = 1000
_MIN_PAYLOAD_CHARS = 80
_MIN_LINE_CHARS = 25
_MAX_CHECKS = 5
_MAX_REPLY_CHARS = 20_000


class InvalidAnswer(Exception):
    """Its message goes back to the model."""


class Question(Struct, frozen=True):
    run_id: str
    text: str
    last_choices: list[str]
    first_choices: list[str]
    known_failed: bool
    """Otherwise the judge may also find nothing wrong."""
    times: dict[str, tuple[int, int]]
    """Each state's earliest start and latest end."""
    has_content: bool
    shortened: bool

    def schema(self, lengths: bool = True) -> dict[str, Any]:
        # The reason comes first, so that the model has thought before it picks.
        properties = {
            "reason": {"type": "string", **({"maxLength": 300} if lengths else {})},
            **({} if self.known_failed else {"failed": {"type": "boolean"}}),
            FIRST: {"type": "string", "enum": self.first_choices},
            LAST: {"type": "string", "enum": self.last_choices},
            "failure_mode": {"type": "string", **({"maxLength": 60} if lengths else {})},
        }
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def read(self, reply: str) -> Label:
        """The label that a reply gives. Raises InvalidAnswer."""
        answer = _only_object(reply)
        mode, reason = (
            value if isinstance(value := answer.get(key), str) else "" for key in ("failure_mode", "reason")
        )
        reason = one_line(reason, MAX_REASON_CHARS)
        failed = answer.get("failed", True if self.known_failed else None)
        if not isinstance(failed, bool):
            raise InvalidAnswer("failed must be true or false")
        if not failed:
            if self.known_failed:
                raise InvalidAnswer("this run is known to have failed, so name a pair")
            return Label(trace=self.run_id, result="ok", reason=reason)
        last, first = _state(answer, LAST, self.last_choices), _state(answer, FIRST, self.first_choices)
        if last != first and last in self.times and first in self.times and self.times[last][0] > self.times[first][1]:
            raise InvalidAnswer(f"{_quote(last)} ran after {_quote(first)}, so it cannot be the success before it")
        return Label(
            trace=self.run_id,
            last_success=last,
            first_failure=first,
            failure_mode=one_line(mode, MAX_MODE_CHARS),
            reason=reason,
        )


def ask_about(run: Run, budget: int = DEFAULT_BUDGET) -> Question:
    """The question for a run, whose quoted steps take at most `budget` characters. It never holds the derived pair."""
    quoted, shown, shortened = _fit(run, budget)
    hidden = {step.state for step in run.steps} - {run.steps[index].state for index in shown}
    last_choices, first_choices = choices([state for state in real_states(run) if state not in hidden])
    failed = run.result == "failed"
    text = "\n".join(
        (
            f"<run>\n{quoted}\n</run>\n",
            "This run failed. Where?" if failed else "Did this run fail, and if so, where?",
            "Reply with one JSON object that has these keys:",
            "- reason: one short sentence on which step went wrong, and how",
            *(() if failed else ("- failed: true or false; with false, the other keys are ignored",)),
            f"- {FIRST}: one of {_quote(first_choices)}",
            f'- {LAST}: the last state that did well before that one, or "(start)"',
            "- failure_mode: two or three words",
        )
    )
    times: dict[str, tuple[int, int]] = {}
    for step in run.steps:
        if step.state not in hidden:
            start, end = times.get(step.state, (step.start, 0))
            times[step.state] = start, max(end, run.end if step.ending == "open" else step.end)
    return Question(run.run_id, text, last_choices, first_choices, failed, times, has_content(run), shortened)


def _fit(run: Run, budget: int) -> tuple[str, list[int], bool]:
    """Shorten the longest payloads first, and leave out steps only if that is not enough."""
    order = telling_steps(run)[: budget // _MIN_LINE_CHARS]
    payloads = {
        index: {
            side: (value, as_text(value))
            for side, value in (("input", run.steps[index].input), ("output", run.steps[index].output))
            if value is not None
        }
        for index in order
    }

    def render(steps: int, chars: int) -> str:
        return _render(run, {index: payloads[index] for index in sorted(order[:steps])}, chars)

    whole = render(len(order), budget)
    if len(whole) <= budget:
        longest = max((len(text) for sides in payloads.values() for _, text in sides.values()), default=0)
        return whole, order, len(order) < len(run.steps) or longest > budget
    steps = bisect_right(range(1, len(order) + 1), budget, key=lambda n: len(render(n, _MIN_PAYLOAD_CHARS)))
    spare = bisect_right(range(_MIN_PAYLOAD_CHARS + 1, budget), budget, key=lambda n: len(render(steps, n)))
    return render(steps, _MIN_PAYLOAD_CHARS + spare), order[:steps], True


def _render(run: Run, payloads: dict[int, dict[str, tuple[Any, str]]], chars: int) -> str:
    lines: list[dict[str, Any]] = []
    expected = 0
    for index, sides in payloads.items():
        if index > expected:
            lines.append({"steps_left_out": index - expected})
        expected = index + 1
        step = run.steps[index]
        line: dict[str, Any] = {"step": index + 1, "state": step.state}
        if step.scope != NO_STEP:
            line["inside_step"] = step.scope + 1
        line |= {side: value if len(text) <= chars else clip(text, chars) for side, (value, text) in sides.items()}
        if step.ending != "well":
            line["ended"] = f"{step.ending}: {clip(step.error_type, 80)}" if step.error_type else step.ending
        lines.append(line)
    if expected < len(run.steps):
        lines.append({"steps_left_out": len(run.steps) - expected})
    for outcome in [outcome for outcome in run.outcomes if outcome.result == "failed"][:_MAX_CHECKS]:
        about = {} if outcome.state in ("", UNKNOWN) else {"state": outcome.state}
        lines.append({"failed_check": clip(outcome.name, 80), **about})
    return "\n".join(map(_quote, lines))


def _quote(value: Any) -> str:
    """JSON in which no text can close the quotation or pose as a chat template's token."""
    text = as_text(value) if not isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return re.sub(r"<(?=[|｜/]|\w+>)", r"\\u003c", text)


def _only_object(reply: str) -> dict[str, Any]:
    """The answer, also where a model has thought aloud or put a code fence round it."""
    text = reply.rpartition("</think>")[2][-_MAX_REPLY_CHARS:]
    decoder = json.JSONDecoder(strict=False)
    answers, end = [], 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if found.keys() & {FIRST, LAST, "failed"}:
            answers.append(found)
    if not answers:
        raise InvalidAnswer(f"the reply holds no complete JSON object with {FIRST} and {LAST}")
    if any(answer != answers[0] for answer in answers):
        raise InvalidAnswer("the reply holds several answers; give exactly one pair")
    return dict(answers[0])


def _state(answer: dict[str, Any], key: str, allowed: list[str]) -> str:
    typed = answer.get(key)
    state = Vocabulary(allowed).find(typed) if isinstance(typed, str) else None
    if state is None or state not in allowed:
        raise InvalidAnswer(f"{key} must be one of {_quote(allowed)}")
    return state
