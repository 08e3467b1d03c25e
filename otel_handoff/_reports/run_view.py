"""One run as it reads: the request and the answer, then the steps as one conversation.

The labelling page, the judge and `show --content` all show this view. `view_of(run)` makes it from a run that was
read with its content; without content it has the steps alone. `shortened(view, ...)` cuts it down and marks each cut.

A step is told in `StepPart`s, around the steps inside it, so that a model's call, the tool's step and the model's next
reply stand in the order in which they happened. `run_story` finds what each step has to say.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._reports.payload_text import clip
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_story import Said, Story, StoryEntry

MAX_ENTRIES_IN_PART = 12


class StepPart(Struct, frozen=True):
    """A stretch of one step in which none of its inner steps began."""

    step: int
    """An index into `Run.steps`, or `NO_STEP` for what the run said outside its steps."""
    number: int = 0
    """Among the step's parts. The one that opens the step is 0, and each step has that one."""
    depth: int = 0
    entries: tuple[StoryEntry, ...] = ()

    @property
    def opens_step(self) -> bool:
        return self.step != NO_STEP and not self.number


class Omission(Struct, frozen=True):
    """Stands where `shortened` has left parts out."""

    steps: int
    messages: int

    def __str__(self) -> str:
        counts = ((self.steps, "step"), (self.messages, "message"))
        return " and ".join(counted(count, noun) for count, noun in counts if count) + " left out"


class RunView(Struct, frozen=True):
    """What a reader is shown of one run. Only a view that was `shortened` has an `Omission` among its parts."""

    request: str = ""
    """What the user asked in this turn; empty if it was not recorded."""
    answer: str = ""
    """Empty if it was not recorded, or the run broke off before it."""
    answered_by: str = ""
    """The state whose words these are, where the run itself records no output."""
    earlier: tuple[StoryEntry, ...] = ()
    """The chat before the request, as a model was given it."""
    parts: tuple[StepPart | Omission, ...] = ()
    is_cut: bool = False

    @property
    def shown(self) -> list[StepPart]:
        """The parts, without the marks of those left out."""
        return [part for part in self.parts if isinstance(part, StepPart)]

    @property
    def has_content(self) -> bool:
        """More than errors' messages, which a trace may hold with content off."""
        said = (entry for part in self.shown for entry in part.entries)
        return bool(self.request or self.answer) or any(entry.role not in ("error", "note") for entry in said)


def view_of(run: Run) -> RunView:
    story = Story(run)
    return RunView(story.request, *story.answer(), tuple(story.earlier), tuple(_parts(run, story.said)))


def _parts(run: Run, said: dict[int, list[Said]]) -> list[StepPart]:
    inner = defaultdict(list)
    for index, step in enumerate(run.steps):
        inner[step.scope].append(index)
    parts = []
    # A stack, not recursion: agents that call themselves nest deeper than Python does.
    pending: list[StepPart | tuple[int, int]] = [(NO_STEP, -1)]
    while pending:
        item = pending.pop()
        if isinstance(item, StepPart):
            parts.append(item)
        else:
            pending += reversed(_in_order(run, *item, inner[item[0]], said.get(item[0], [])))
    return parts


def _in_order(run: Run, index: int, depth: int, inner: list[int], said: list[Said]) -> list[StepPart | tuple[int, int]]:
    """One step's parts, and between them each of its inner steps with its depth."""
    stretches: list[list[StoryEntry] | int] = [[]]
    waiting = inner[::-1]
    for time, entry in said:
        while waiting and run.steps[waiting[-1]].start < time:
            stretches.append(waiting.pop())
        open_one = stretches[-1]
        if isinstance(open_one, int) or _is_complete(open_one, entry):
            stretches.append([entry])
        else:
            open_one.append(entry)
    stretches += reversed(waiting)
    found: list[StepPart | tuple[int, int]] = []
    number = 0
    for stretch in stretches:
        if isinstance(stretch, int):
            found.append((stretch, depth + 1))
        elif stretch or index != NO_STEP:
            found.append(StepPart(index, number, max(depth, 0), tuple(stretch)))
            number += 1
    return found


def _is_complete(entries: list[StoryEntry], following: StoryEntry) -> bool:
    """Each exchange of a chat is a part of its own, so that a label can point at one."""
    is_new_exchange = following.role == "user" and bool(entries) and entries[-1].role == "assistant"
    return is_new_exchange or len(entries) >= MAX_ENTRIES_IN_PART


def telling_order(view: RunView, run: Run, keep: Sequence[int] = ()) -> list[int]:
    """Each part's position in a view that is not yet `shortened`, in the order in which they are worth keeping.

    The steps in `keep` come first.
    """
    firsts: dict[tuple[str, bool], int] = {}
    broken = set()
    for position, part in enumerate(view.shown):
        ended_badly = part.opens_step and run.steps[part.step].ending != "well"
        if ended_badly or any(entry.role == "error" for entry in part.entries):
            broken.add(position)
        firsts.setdefault((run.steps[part.step].state if part.step != NO_STEP else "", position in broken), position)
    total = len(view.parts)
    telling = {0, total - 1, *firsts.values()}
    kept = {n for n, part in enumerate(view.shown) if part.step in keep and not part.number}
    return sorted(range(total), key=lambda n: (n not in kept, n not in telling, n not in broken, min(n, total - 1 - n)))


def shortened(
    view: RunView,
    chars: int,
    positions: Sequence[int] | None = None,
    *,
    earlier: int | None = None,
    system_chars: int | None = None,
) -> RunView:
    """A whole view with no text over about `chars`, only the parts at `positions`, and so many `earlier` messages."""

    def cut(entries: Sequence[StoryEntry]) -> tuple[StoryEntry, ...]:
        limits = {"system": system_chars or chars}
        return tuple(replace(entry, text=clip(entry.text, limits.get(entry.role, chars))) for entry in entries)

    whole = view.shown
    kept = range(len(whole)) if positions is None else set(positions)
    parts: list[StepPart | Omission] = []
    for is_kept, places in groupby(range(len(whole)), kept.__contains__):
        group = [whole[place] for place in places]
        if is_kept:
            parts += [replace(part, entries=cut(part.entries)) for part in group]
        else:
            messages = sum(len(part.entries) for part in group if not part.opens_step)
            parts.append(Omission(sum(part.opens_step for part in group), messages))
    older = 0 if earlier is None else max(len(view.earlier) - earlier, 0)
    short = replace(
        view,
        request=clip(view.request, chars),
        answer=clip(view.answer, chars),
        earlier=(*([StoryEntry("note", f"{Omission(0, older)}.")] if older else ()), *cut(view.earlier[older:])),
        parts=tuple(parts),
    )
    return replace(short, is_cut=view.is_cut or short != view)
