"""The runs on the page with their labels, kept in step with the label file."""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._errors import UserError
from otel_handoff._labels import evidence
from otel_handoff._labels.apply import match_labels, standing
from otel_handoff._labels.label import Label, describe
from otel_handoff._labels.page import detail
from otel_handoff._labels.page.selection import Item
from otel_handoff._labels.step_order import (
    Spot,
    is_backwards,
    is_backwards_inside,
    spot_cell,
    state_extents,
    step_extents,
)
from otel_handoff._labels.store import LabelFile, one_line, stamped
from otel_handoff._labels.vocabulary import fold, usual_spellings
from otel_handoff._names import START, WORKFLOW_STATE

_MAX_MODES = 50


class Reply(Struct, forbid_unknown_fields=True):
    """What the page sends. `unlabelled` takes an answer back, and `undo` this sitting's last change to the run."""

    result: Literal["failed", "ok", "unlabelled", "undo"]
    last_success: str = ""
    first_failure: str = ""
    failure_mode: str = ""
    reason: str = ""
    last_step: int | None = None
    last_part: int = 0
    first_step: int | None = None
    first_part: int = 0
    revision: str | None = None
    """Of the run's label, as its sender last saw it. Without one, it is the last that anybody was sent."""


class _Change(NamedTuple):
    before: list[Label]
    after: list[Label]


class Conflict(UserError):
    """The run's label has changed since the sender saw it."""

    def __init__(self, message: str, summary: dict[str, Any]) -> None:
        super().__init__(message)
        self.summary = summary


class Worklist:
    """Answers the page's requests, from any thread. Runs go by their index in the list.

    Each request takes the lock and first matches the file's rows to the runs again, if the file has changed.
    """

    def __init__(
        self, items: list[Item], config: Config, file: LabelFile, *, blind: bool, rivals: Sequence[Run] = ()
    ) -> None:
        """`rivals` are runs that are not on the page, but that the id of a row may fit."""
        self._items, self._config, self._file, self._blind, self._rivals = items, config, file, blind, rivals
        self._lock = threading.Lock()
        self._questions = [detail.question_of(item.run) for item in items]
        self._foreign = [[x for x in item.labels if not x.place.startswith(f"{file.path}, ")] for item in items]
        """Each run's labels in the other files, which are read only once."""
        self._rows: list[list[Label]] = [[] for _ in items]
        """Each run's rows by people in the label file."""
        self._changes: dict[int, list[_Change]] = defaultdict(list)
        """Those of this sitting."""
        self._lost: dict[int, list[Label]] = {}
        """Rows that another program has taken out of the file, as a spreadsheet does that saves an older copy."""
        self._matched = -1
        self._problem = ""
        self._sync()
        self._sent = {index: self._revision(index) for index in range(len(items))}
        """The revision of each run's label that was last sent to a browser."""

    def __len__(self) -> int:
        return len(self._items)

    def close(self) -> tuple[int, list[Label]]:
        """How many runs have a label, and the answers of this sitting that the file has lost."""
        with self._lock:
            self._sync()
            lost = [label for index, rows in self._lost.items() if self._changes[index] for label in rows]
            return sum(self._answer(index) is not None for index in range(len(self))), lost

    def overview(self, known: str = "") -> dict[str, Any]:
        """Only the `version`, if that is the `known` one."""
        with self._lock:
            self._sync()
            version = _digest((self._matched, self._problem, len(self._lost)))
            if version == known:
                return {"version": version}
            return {
                "version": version,
                "blind": self._blind,
                "file": str(self._file.path),
                "problem": self._problem,
                "lost": sorted(self._lost),
                "modes": list(self._modes().values())[:_MAX_MODES],
                "runs": [self._summary(index) for index in range(len(self))],
            }

    def detail(self, index: int, full: bool = False) -> dict[str, Any]:
        item, blind = self._items[index], self._blind
        with self._lock:
            self._sync()
            summary, states = self._summary(index), self._states(index)
            suggestion = None if blind else detail.suggestion_detail(item.run, item.by("judge"))
        given = filter(None, (summary["answer"], suggestion))
        marked = [each[side] for each in given for side in ("last_step", "first_step") if each[side] is not None]
        return {
            **summary,
            **detail.run_detail(item.run, self._config, states, marked, blind=blind, full=full),
            "session": detail.session_detail(item.run, item.turn, blind),
            "suggestion": suggestion,
            "notes": [] if blind else detail.notes_on(item.run),
        }

    def earlier_turn(self, index: int, number: int, full: bool) -> dict[str, Any] | None:
        run = dict(self._items[index].turn.numbered()).get(number)
        return detail.run_detail(run, self._config, blind=True, full=full) if run else None

    def answer(self, index: int, reply: Reply) -> dict[str, Any]:
        """Saves the reply, and gives the run's new summary. Raises UserError or OSError."""
        with self._lock:
            self._sync()
            self._refuse_unseen(index, reply.revision)
            rows, changes = self._rows[index], self._changes[index]
            if reply.result == "undo":
                if not changes or _said(changes[-1].after) != _said(rows):
                    raise UserError("The last change to this run was not made here, so it cannot be undone.")
                self._write(index, changes[-1].before)
                changes.pop()
            elif reply.result != "unlabelled" or self._answer(index):
                self._refuse_foreign(index)
                self._write(index, [] if reply.result == "unlabelled" else [stamped(self._label(index, reply))])
                changes.append(_Change(rows, self._rows[index]))
            return self._summary(index)

    def settle_lost(self, restore: bool) -> None:
        """Puts the lost answers back, or forgets them. Raises UserError or OSError."""
        with self._lock:
            self._sync()
            for index, rows in list(self._lost.items()) if restore else ():
                self._write(index, rows)
            self._lost.clear()

    def _write(self, index: int, rows: list[Label]) -> None:
        self._file.exchange(self._rows[index], rows, self._matched)
        self._rows[index] = rows
        self._lost.pop(index, None)
        self._sync()

    def _sync(self) -> None:
        try:
            self._file.refresh()
            self._problem = ""
        except UserError as error:
            self._problem = str(error)
        if self._matched == self._file.version:
            return
        self._matched = self._file.version
        runs = [*(item.run for item in self._items), *self._rivals]
        own = {id(run): labels for run, labels in match_labels(runs, self._file.labels, strict=False)}
        for index, item in enumerate(self._items):
            item.labels = [*self._foreign[index], *own[id(item.run)]]
            was = self._lost.pop(index, self._rows[index])
            self._rows[index] = [label for label in own[id(item.run)] if label.source == "human"]
            now, older = _said(self._rows[index]), [[], *(_said(each.before) for each in self._changes[index])]
            if _said(was) and now != _said(was) and now in older:
                self._lost[index] = was

    def _answers(self, index: int) -> list[Label]:
        """People's. A blind sample neither shows nor counts one that was made with a suggestion in view."""
        answers = (x for x in (*self._foreign[index], *self._rows[index]) if x.source == "human")
        return [x for x in answers if x.result != "unlabelled" and not (self._blind and x.saw_suggestion)]

    def _answer(self, index: int) -> Label | None:
        return standing(self._answers(index))

    def _revision(self, index: int) -> str:
        return _digest(_said(self._answers(index)))

    def _refuse_unseen(self, index: int, revision: str | None) -> None:
        if self._problem:
            raise UserError(self._problem)
        if (revision or self._sent[index]) != self._revision(index):
            answer = self._answer(index)
            now = f"now says {describe(answer.pair)}" if answer else "now has no label for it"
            raise Conflict(f"This run was changed elsewhere: {self._file.path} {now}.", self._summary(index))

    def _refuse_foreign(self, index: int) -> None:
        for label in self._answers(index):
            if label in self._foreign[index]:
                raise UserError(f"This run's label is in {label.place}. To change it, give that file as --out.")

    def _label(self, index: int, reply: Reply) -> Label:
        run = self._items[index].run
        label = Label(trace=run.run_id, result="ok", reason=one_line(reply.reason, evidence.MAX_REASON_CHARS))
        if reply.result == "failed":
            last, first = self._checked_spots(index, reply)
            mode = one_line(reply.failure_mode, evidence.MAX_MODE_CHARS)
            label = replace(
                label,
                result="failed",
                last_success=reply.last_success,
                first_failure=reply.first_failure,
                failure_mode=self._modes(but=index).get(fold(mode), mode),
                last_span=spot_cell(run, last),
                first_span=spot_cell(run, first),
            )
        blind, suggested_by = self._in_view(index, label)
        return replace(label, blind=blind, suggested_by=suggested_by)

    def _checked_spots(self, index: int, reply: Reply) -> tuple[Spot, Spot]:
        run, pair = self._items[index].run, (reply.last_success, reply.first_failure)
        last_choices, first_choices = evidence.choices(self._states(index))
        if reply.last_success not in last_choices or reply.first_failure not in first_choices:
            raise UserError("Both states must be among this run's.")
        picked = (reply.last_step, reply.last_part), (reply.first_step, reply.first_part)
        last, first = (Spot() if step is None else Spot(step, max(part, 0)) for step, part in picked)
        of_steps, of_states = step_extents(run), state_extents(run)
        extents = []
        for spot, state in zip((last, first), pair, strict=True):
            if spot != Spot() and not (0 <= spot.step < len(run.steps) and run.steps[spot.step].state == state):
                raise UserError(f"Step {spot.step + 1} of this run is not {state}.")
            extents.append(of_states.get(state) if spot.step == NO_STEP else of_steps[spot.step])
        if is_backwards(*extents) or is_backwards_inside(run, last, first):
            raise UserError(f"{pair[0]} ran after {pair[1]}, so it cannot be the last success before it.")
        return last, first

    def _in_view(self, index: int, label: Label) -> tuple[bool, str]:
        """Whether an answer is blind, and whose suggestion its author saw. Saving a pair again changes neither."""
        item, earlier = self._items[index], self._answer(index)
        if earlier and (earlier.pair == label.pair or earlier.suggested_by == "judge" or self._blind):
            return earlier.blind, earlier.suggested_by or ("" if earlier.saw_suggestion else "nobody")
        if self._blind:
            return True, "nobody"
        return False, "judge" if item.by("judge") else "nobody" if evidence.waits(item.run) else "derived"

    def _states(self, index: int) -> list[str]:
        """The run's states, and any other that a label in view names, so that it can be kept."""
        item = self._items[index]
        labels = (self._answer(index), None if self._blind else item.by("judge"))
        named = (state for label in labels if label for state in label.pair or ())
        extra = (state for state in named if state not in (START, WORKFLOW_STATE))
        return list(dict.fromkeys([*evidence.real_states(item.run), *extra]))

    def _modes(self, but: int | None = None) -> dict[str, str]:
        """People's failure modes by their folded form, the commonest first."""
        modes = Counter(label.failure_mode for label in self._file.labels if label.source == "human")
        modes -= Counter(label.failure_mode for label in (() if but is None else self._rows[but]))
        return {key: mode for key, mode in usual_spellings(modes).items() if mode}

    def _summary(self, index: int) -> dict[str, Any]:
        item, answer = self._items[index], self._answer(index)
        run = item.run
        pairs = dict.fromkeys(describe(label.pair) for label in self._answers(index))
        self._sent[index] = self._revision(index)
        return {
            "id": run.run_id,
            "short_id": item.short_id or run.run_id,
            "workflow": run.workflow,
            "question": self._questions[index],
            "session_id": run.session,
            "status": "" if self._blind else item.status,
            "answer": answer and detail.label_detail(run, answer),
            "disagreeing": list(pairs) if len(pairs) > 1 else [],
            "revision": self._sent[index],
        }


def _said(labels: Sequence[Label]) -> list[tuple[object, ...]]:
    """What these rows answer, however their file is laid out."""
    answers = (label for label in labels if label.result != "unlabelled")
    return [(describe(x.pair).casefold(), x.failure_mode, x.reason, x.last_span, x.first_span) for x in answers]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
