"""What each step of a run has to say, with every message told once.

Instrumentations repeat themselves: each model call has the whole chat so far, and each graph node has it again in its
input and its output. `Story` goes through the run in order of time, and counts the messages that it has told. From a
list of messages it then tells only those beyond that count, so a user who says "yes" twice is still heard twice.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from otel_handoff._conversation import as_text
from otel_handoff._dialects.endings import MAX_ERROR_TEXT
from otel_handoff._engine.records import FAILED, Line, Words
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._reports.payload_text import gist, outline, split_messages

Role = Literal["task", "input", "system", "user", "assistant", "call", "tool", "output", "error", "note"]
"""`call` is a model's request for a tool, `tool` what the model was told of it, and `note` a remark of ours."""

_REQUEST_KEYS = ("question", "query", "request", "user_input", "user_message", "prompt", "task", "message", "input")
_ANSWER_KEYS = ("final_answer", "answer", "response", "reply", "final_output", "output", "result")
_PRINTED_RESULT = re.compile(r"\w{0,40}(?:Event|Result|Output)\(\w{1,64}=")
"""A framework's object around the answer."""
_MAX_REQUEST_DATA = 1000
"""Characters. An input with more, and with no text that stands out, is taken for a framework's state."""
_UNREAD = "[and a part that is not text]"


class StoryEntry(Struct, frozen=True, omit_defaults=True):
    role: Role
    text: str
    name: str = ""
    """The tool of a `call` or of a `tool`, the type of an `error`, or the agent that spoke."""
    repeats: bool = False
    """It is a tool's input, and the call before it says the same."""


class Said(NamedTuple):
    time: int
    entry: StoryEntry


class Story:
    """Tells a whole run as it is constructed. Read the result from `request`, `earlier`, `said` and `answer()`."""

    def __init__(self, run: Run) -> None:
        self.said: dict[int, list[Said]] = defaultdict(list)
        """By step, in order."""
        self.earlier: list[StoryEntry] = []
        self._run = run
        self._gist = lru_cache(maxsize=None)(gist)
        self._told: Counter[object] = Counter()
        self._told_in: dict[int, set[str]] = defaultdict(set)
        """The gist of each text that a step has said."""
        self._arguments: set[str] = set()
        self._results: Counter[str] = Counter()
        """What tools' steps gave, until a message tells a model of it."""
        self._answers: list[tuple[int, int, str]] = []
        self._last_call: dict[int, tuple[Line, ...]] = {}
        self._errors: dict[int, set[str]] = defaultdict(set)
        """The messages that each step has told, or a step inside it."""

        self._tasks = {key: task for words in run.words for key, task in words.tasks.items()}
        self._long_errors = {w.error[:MAX_ERROR_TEXT]: w.error for w in run.words if len(w.error) >= MAX_ERROR_TEXT}
        self._calls: dict[int, list[Words]] = defaultdict(list)
        self._own: dict[int, list[Words]] = defaultdict(list)
        for words in run.words:
            if words.role == "model":
                self._calls[words.step].append(words)
            elif words.role == "step" or words.step == NO_STEP:
                self._own[words.step].append(words)
        self._inner: dict[int, list[int]] = defaultdict(list)
        for index, step in enumerate(run.steps):
            self._inner[step.scope].append(index)

        self.request = self._find_request()
        for *_, tell in sorted(self._events(), key=lambda event: event[:3]):
            tell()

    def answer(self) -> tuple[str, str]:
        """The final answer, and the state that gave it unless the run itself records one."""
        run = self._run
        outputs = [words.output for words in self._own[NO_STEP] if words.output is not None and not words.error]
        found = next(filter(None, (_prose(each, "assistant", _ANSWER_KEYS) for each in outputs)), "")
        if found and not (self._answers and (found == self.request or _PRINTED_RESULT.match(found))):
            return found, ""
        if not self._answers or run.unfinished:
            return (outline(outputs[0]) if outputs else ""), ""
        time, index, text = max(reversed(self._answers), key=lambda answer: answer[0])
        if any(f.resolution == "unresolved" and f.cause in FAILED and f.time >= time for f in run.faults):
            return "", ""
        for _, inner, said in reversed(self._answers):
            if said == text and inner != NO_STEP and run.steps[inner].scope == index:
                index = inner  # The step around it only passed it on.
        return text, "" if index == NO_STEP else run.steps[index].state

    def _find_request(self) -> str:
        """From the run's own input, else from that of the first step or model call that has one."""
        run = self._run
        prompts = [(w.start, line.text) for w in run.words for line in w.given[::-1] if line.role == "user"]
        given = [(words.start, words.input) for words in self._own[NO_STEP] if words.input not in (None, {})]
        if not given:
            given = [(step.start, self._payload(n, "input")) for n, step in enumerate(run.steps) if step.kind != "tool"]
            given += [(w.start, self._tasks.get(w.task_id)) for w in run.words if w.role == "step" and w.task_id]
            given += prompts[:1]
        first = min((each for each in given if each[1] not in (None, {}, "")), key=lambda each: each[0], default=None)
        if first is None or (prose := _prose(first[1], "user", _REQUEST_KEYS)):
            return "" if first is None else prose
        # In a framework's own state, the request is what then went to a model as the user's words.
        whole = outline(first[1])
        return prompts[0][1] if prompts and (prompts[0][1] in whole or len(whole) > _MAX_REQUEST_DATA) else whole

    def _payload(self, index: int, side: str) -> Any:
        """A step's own. One that has none borrows its model call's, but the call tells that better."""
        step = self._run.steps[index]
        unread = (value for words in self._own[index] if (value := getattr(words, side)) is not None)
        return next(unread, None if side in step.borrowed else getattr(step, side))

    def _events(self) -> Iterator[tuple[int, int, int, Callable[[], None]]]:
        """At one time, what ends comes before what begins; inner steps end first, and outer steps begin first."""
        run = self._run
        for words in self._own[NO_STEP]:
            yield words.start, -1, 0, partial(self._tell_history, split_messages(words.input).lines)
        for index, step in enumerate(run.steps):
            last = max((words.end for words in self._calls[index]), default=0)
            end = run.end if step.ending == "open" else max(step.end, last)
            yield step.start, 1, index, partial(self._begin, index)
            yield end, 0 if end > step.start and end > last else 3, -index, partial(self._end, index, end)
        for calls in self._calls.values():
            for words in calls:
                yield words.start, 2, 0, partial(self._tell_call, words)
        yield run.end, 4, 0, partial(self._tell_errors, NO_STEP, run.end + 1)

    def _begin(self, index: int) -> None:
        step = self._run.steps[index]
        for words in self._own[index]:
            if task := self._tasks.get(words.task_id):
                self._say(index, step.start, StoryEntry("task", task))
        value = self._payload(index, "input")
        lines, rest = split_messages(value, of_tool=step.kind == "tool")
        calls = self._calls[index]
        in_prompt = [line for words in (*calls[:1], *self._own[index]) for line in (*words.given, *words.gave)]
        if lines and not (calls and calls[0].given):
            self._tell_given(index, step.start, lines, is_first=True)
        if rest is not None and not any(self._gist(line.text) == gist(rest) for line in in_prompt):
            repeats = step.kind == "tool" and gist(rest) in self._arguments
            self._say(index, step.start, StoryEntry("input", outline(rest), repeats=repeats))

    def _tell_call(self, words: Words) -> None:
        index, before = words.step, self._last_call.get(words.step)
        given = (before or ())[: words.repeated] + words.given
        self._last_call[index] = given + words.gave
        self._tell_given(index, words.start, given, is_first=before is None or bool(words.given))
        # Some frameworks run the tools inside the call that asked for them.
        asks = any(line.role == "call" for line in words.gave)
        time = words.start if asks else words.end
        for line in words.gave:
            self._told[self._key(line)] += 1
            self._tell_line(index, time, line)
            if line.role == "assistant" and line.text and not asks:
                self._answers.append((words.end, index, line.text))
        for note in words.notes:
            self._say(index, time, StoryEntry("note", note))
        if words.error:
            self._tell_error(index, words.end, words.error, words.error_type)

    def _tell_given(self, index: int, time: int, lines: Sequence[Line], *, is_first: bool) -> None:
        """What a step was handed last is told even if another step has told it, since it is what this one answers."""
        self._tell_history(lines)
        new = self._new(lines)
        for position in new:
            self._tell_line(index, time, lines[position])
        self._count(lines)
        if lines and is_first and len(lines) - 1 not in new and (last := lines[-1]).role in ("user", "assistant"):
            said = self.said[index]
            if last.text and not (said and said[-1].entry.text == last.text):
                self._say(index, time, StoryEntry("user" if last.role == "user" else "input", last.text, last.name))

    def _tell_history(self, lines: Sequence[Line]) -> None:
        """Moves the chat before this turn's request to `earlier`."""
        asked = [n for n, line in enumerate(lines) if line.role == "user"]
        same = [n for n in asked if self._gist(lines[n].text) == self._gist(self.request)]
        if not (same or (asked and not self._answers and not self._arguments)):
            return
        before = [line for line in lines[: (same or asked)[-1]] if line.role != "system"]
        if any(line.role == "assistant" for line in before):
            self.earlier += [_entry(before[n]) for n in self._new(before)]
            self._count(before)

    def _end(self, index: int, time: int) -> None:
        step = self._run.steps[index]
        value = self._payload(index, "output")
        lines, rest = split_messages(value, of_tool=step.kind == "tool")
        if step.kind == "tool" and lines:
            result = lines[0].text
            lines, value, rest = (), result, result if rest is None else value
        own = next((words.gave for words in self._own[index] if words.gave), ())
        self._tell_transcript(index, time, own or lines, is_own=bool(own) and not self._calls[index])
        is_error = step.ending in FAILED and step.message and as_text(str(rest)).startswith(step.message)
        if rest is not None and not (is_error or self._is_its_reply(index, rest)):
            self._say(index, time, StoryEntry("output", outline(rest)))
        if step.kind == "tool" and value is not None:
            self._results[gist(value)] += 1
        elif step.ending == "well" and value is not None:
            text = _prose(value, "assistant", _ANSWER_KEYS) or ("" if lines else outline(value))
            if text and not (_PRINTED_RESULT.match(text) and self._is_its_reply(index, text)):
                self._answers.append((time, index, text))
        self._tell_errors(index, time, outline(rest) if is_error else "")
        self._errors[step.scope] |= self._errors.pop(index, set())

    def _is_its_reply(self, index: int, output: Any) -> bool:
        replies = self._told_in[index]
        if isinstance(output, str) and _PRINTED_RESULT.match(output):
            return any(reply and repr(reply[:40])[1:-1] in output for reply in replies)
        return gist(output) in replies

    def _tell_transcript(self, index: int, end: int, lines: Sequence[Line], *, is_own: bool) -> None:
        """Messages with no times of their own: a tool's call goes before that tool's step, and the rest after it.

        `is_own` says that no other step's messages are among them, so that none is a repeat.
        """
        if not lines:
            return
        steps, said = self._run.steps, self.said[index]
        inner = defaultdict(list)
        for step in () if self._calls[index] else (steps[n] for n in reversed(self._inner[index])):
            inner[step.state].append(step)
        if not is_own:
            self._tell_history(lines)
        time = steps[index].start if inner and any(line.role == "call" for line in lines) else end
        time = max(time, said[-1].time) if said else time
        for position in range(len(lines)) if is_own else self._new(lines):
            self._tell_line(index, time, line := lines[position])
            if line.role == "call" and inner[line.name]:
                step = inner[line.name].pop()
                time = max(time, step.end, step.start + 1)
        self._count(lines)

    def _tell_errors(self, index: int, time: int, result: str = "") -> None:
        """`result` is an output that is the error."""
        own = self._own[index]
        for note in dict.fromkeys(note for words in own for note in words.notes):
            self._say(index, time, StoryEntry("note", note))
        if index == NO_STEP:
            for words in own:
                self._tell_error(index, time, words.error, words.error_type)
            messages = [(f.message, f.error_type) for f in self._run.faults if f.target_step == NO_STEP]
        else:
            step = self._run.steps[index]
            messages = [(step.message, step.error_type)] if step.ending in FAILED else []
        for start, error_type in messages:
            whole = next((words.error for words in own if start and words.error.startswith(start)), "")
            whole = whole or self._long_errors.get(start, "")
            marked = f"{start} [... the rest is left out]" if len(start) >= MAX_ERROR_TEXT else start
            if not any(told.startswith(start) for told in self._errors[index]):
                self._tell_error(index, time, result or whole or as_text(marked), error_type)

    def _tell_error(self, index: int, time: int, message: str, error_type: str) -> None:
        """An error is told where it began, and not again by each step that it passed through."""
        brief = _without_stack(message)
        if message and message != error_type and brief not in self._errors[index]:
            self._say(index, time, StoryEntry("error", brief, as_text(error_type)))
        self._errors[index] |= {message, brief}

    def _key(self, line: Line) -> object:
        return line.role, self._gist(line.text), line.name if line.role == "call" else line.call_id

    def _new(self, lines: Sequence[Line]) -> list[int]:
        counts: Counter[object] = Counter()
        new = []
        for position, key in enumerate(map(self._key, lines)):
            counts[key] += 1
            if counts[key] > self._told[key]:
                new.append(position)
        return new

    def _count(self, lines: Sequence[Line]) -> None:
        for key, count in Counter(map(self._key, lines)).items():
            self._told[key] = max(self._told[key], count)

    def _tell_line(self, index: int, time: int, line: Line) -> None:
        if line.role == "tool" and self._results[self._gist(line.text)]:
            self._results[self._gist(line.text)] -= 1
            return
        if line.role == "call":
            self._arguments.add(self._gist(line.text))
        self._say(index, time, _entry(line))

    def _say(self, index: int, time: int, entry: StoryEntry) -> None:
        self.said[index].append(Said(time, entry))
        if entry.role == "assistant":
            self._told_in[index].add(self._gist(entry.text))


def _without_stack(message: str) -> str:
    """Some instrumentations add the stack to an error's message. A message that is only a stack keeps it."""
    head, found, _ = message.partition("Traceback (most recent call last):")
    if not (found and head.rstrip().endswith(")")):
        return message
    return f"{head.rstrip()} [... its stack is left out]"


def _entry(line: Line) -> StoryEntry:
    text = f"{line.text}\n{_UNREAD}".strip() if line.has_more else line.text
    return StoryEntry(line.role, text, f"{line.name} (an error)".strip() if line.is_error else line.name)


def _prose(value: Any, role: str, keys: tuple[str, ...]) -> str:
    """The text that a payload is about: its last message of this role, or what stands under a likely key."""
    lines, rest = split_messages(value)
    if isinstance(rest, dict):
        named = (text for key in keys if isinstance(text := rest.get(key), str) and text)
        rest = next(named, next(iter(rest.values())) if len(rest) == 1 and not lines else None)
    said = (line.text for line in reversed(lines) if line.role == role and line.text)
    return next(said, as_text(rest) if isinstance(rest, str) else "")
