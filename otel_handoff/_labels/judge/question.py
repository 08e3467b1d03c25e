"""One run as a question for a model, and the check of its answer."""

import json
import re
from bisect import bisect_right
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from otel_handoff._conversation import as_text
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._labels.columns import FIRST, LAST
from otel_handoff._labels.evidence import MAX_MODE_CHARS, MAX_REASON_CHARS, choices, real_states
from otel_handoff._labels.label import Label
from otel_handoff._labels.step_order import Extent, is_backwards, state_extents
from otel_handoff._labels.store import one_line
from otel_handoff._labels.vocabulary import Vocabulary
from otel_handoff._names import UNKNOWN
from otel_handoff._reports.earlier_turns import Turn
from otel_handoff._reports.payload_text import clip
from otel_handoff._reports.run_story import StoryEntry
from otel_handoff._reports.run_view import Omission, RunView, StepPart, shortened, telling_order, view_of

DEFAULT_BUDGET = 12_000
MIN_BUDGET = 1000
_MIN_PAYLOAD_CHARS = 80
_MIN_LINE_CHARS = 25
_MAX_CHECKS = 5
MAX_EARLIER_TURNS = 5
_MAX_EARLIER_MESSAGES = 20
_MAX_REPLY_CHARS = 20_000


class InvalidAnswer(Exception):
    """Its message goes back to the model."""


class Question(Struct, frozen=True):
    """The text that a model is sent about one run, and all that is needed to check its answer without that run."""

    run_id: str
    text: str
    last_choices: list[str]
    first_choices: list[str]
    known_failed: bool
    """Otherwise the judge may also find nothing wrong."""
    extents: dict[str, Extent]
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
        if is_backwards(self.extents.get(last), self.extents.get(first)):
            raise InvalidAnswer(f"{_quote(last)} ran after {_quote(first)}, so it cannot be the success before it")
        return Label(
            trace=self.run_id,
            last_success=last,
            first_failure=first,
            failure_mode=one_line(mode, MAX_MODE_CHARS),
            reason=reason,
        )


def ask_about(run: Run, budget: int = DEFAULT_BUDGET, turn: Turn | None = None) -> Question:
    """The question for a run, whose quotation takes at most `budget` characters. It never holds the derived pair."""
    turn = turn or Turn()
    whole = view_of(run)
    view = _fit(run, turn, whole if whole.earlier else replace(whole, earlier=_chat_before(turn)), budget)
    quoted = _render(run, turn, view)
    shown = {run.steps[part.step].state for part in view.shown if part.step != NO_STEP}
    hidden = {step.state for step in run.steps} - shown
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
    return Question(
        run.run_id, text, last_choices, first_choices, failed, state_extents(run), whole.has_content, view.is_cut
    )


def _chat_before(turn: Turn) -> tuple[StoryEntry, ...]:
    """For a run whose own prompts do not hold the earlier turns."""
    views = (view_of(run) for _, run in turn.numbered(MAX_EARLIER_TURNS))
    said = (
        entry for view in views for entry in (StoryEntry("user", view.request), StoryEntry("assistant", view.answer))
    )
    return tuple(entry for entry in said if entry.text)


def _fit(run: Run, turn: Turn, view: RunView, budget: int) -> RunView:
    """Shortens the longest texts first, and leaves out parts only if that is not enough."""
    order = telling_order(view, run)[: budget // _MIN_LINE_CHARS]
    earlier = min(_MAX_EARLIER_MESSAGES, budget // 600)  # Cut to the least, they take a quarter of the budget.

    def cut(parts: int, chars: int) -> RunView:
        return shortened(view, chars, order[:parts], earlier=earlier)

    def size(parts: int, chars: int) -> int:
        return len(_render(run, turn, cut(parts, chars)))

    if size(len(order), budget) <= budget:
        return cut(len(order), budget)
    parts = bisect_right(range(1, len(order) + 1), budget, key=lambda n: size(n, _MIN_PAYLOAD_CHARS))
    spare = bisect_right(range(_MIN_PAYLOAD_CHARS + 1, budget), budget, key=lambda n: size(parts, n))
    return cut(parts, _MIN_PAYLOAD_CHARS + spare)


def _said(entries: tuple[StoryEntry, ...]) -> list[dict[str, str]]:
    told = (entry for entry in entries if not entry.repeats)
    return [{entry.role: entry.text, **({"name": clip(entry.name, 80)} if entry.name else {})} for entry in told]


def _line(run: Run, part: StepPart | Omission) -> dict[str, Any]:
    if isinstance(part, Omission):
        counts = {"steps_left_out": part.steps, "messages_left_out": part.messages}
        return {key: count for key, count in counts.items() if count}
    line: dict[str, Any] = {"in_no_step": True}
    if part.step != NO_STEP:
        step = run.steps[part.step]
        line = {"step_goes_on" if part.number else "step": part.step + 1, "state": step.state}
        if step.scope != NO_STEP and not part.number:
            line["inside_step"] = step.scope + 1
        if step.ending != "well" and not part.number:
            line["ended"] = f"{step.ending}: {clip(step.error_type, 80)}" if step.error_type else step.ending
    return line | ({"said": said} if (said := _said(part.entries)) else {})


def _render(run: Run, turn: Turn, view: RunView) -> str:
    top = {
        "turn_of_session": turn.number if turn.total > 1 else None,
        "earlier_in_the_chat": _said(view.earlier),
        "request": view.request,
        "final_answer": view.answer,
    }
    lines: list[dict[str, Any]] = [{key: value} for key, value in top.items() if value]
    lines += (_line(run, part) for part in view.parts)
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
