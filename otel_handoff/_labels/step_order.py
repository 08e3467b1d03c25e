"""Which steps a label means, and whether they ran in an order that makes it possible."""

import re
from typing import NamedTuple

from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._reports.run_view import view_of

_Moment = tuple[int, int]
"""A time, and a step's index to tell equal times apart."""


class Extent(NamedTuple):
    """From when to when a step ran, or all the steps of a state."""

    start: _Moment
    end: _Moment


class Spot(NamedTuple):
    """A step, and which of its parts in the run's view."""

    step: int = NO_STEP
    part: int = 0


def step_extents(run: Run) -> list[Extent]:
    ends = [(run.end if step.ending == "open" else step.end, index) for index, step in enumerate(run.steps)]
    for index, step in reversed(list(enumerate(run.steps))):
        if step.scope != NO_STEP:
            ends[step.scope] = max(ends[step.scope], ends[index])
    return [Extent((step.start, index), ends[index]) for index, step in enumerate(run.steps)]


def state_extents(run: Run) -> dict[str, Extent]:
    found: dict[str, Extent] = {}
    for step, extent in zip(run.steps, step_extents(run), strict=True):
        start, end = found.get(step.state, extent)
        found[step.state] = Extent(min(start, extent.start), max(end, extent.end))
    return found


def is_backwards(last_success: Extent | None, first_failure: Extent | None) -> bool:
    """Whether the success began after the failure had ended. A step inside the failed one, or beside it, did not."""
    return bool(last_success and first_failure and last_success.start > first_failure.end)


def is_backwards_inside(run: Run, last_success: Spot, first_failure: Spot) -> bool:
    """The same where the failure is one part of a step, and the success lies in that step."""
    if NO_STEP in (last_success.step, first_failure.step):
        return False
    around = last_success.step
    while around > first_failure.step:
        around = run.steps[around].scope
    # A step's opening part also stands for the step as a whole, which can fail after any step inside it.
    if around != first_failure.step or not (first_failure.part or last_success.step == first_failure.step):
        return False
    order = [Spot(part.step, part.number) for part in view_of(run).shown]
    return {last_success, first_failure} <= {*order} and order.index(last_success) > order.index(first_failure)


def spot_cell(run: Run, spot: Spot) -> str:
    """As a label file holds it. The word keeps a spreadsheet from taking the id for a number."""
    if spot.step == NO_STEP:
        return ""
    return f"span {run.steps[spot.step].span_id}" + (f" part {spot.part + 1}" if spot.part else "")


def find_spot(run: Run, cell: str, state: str) -> Spot:
    """No step if the cell names none of this state, as after the state has been corrected in a spreadsheet."""
    if named := re.fullmatch(r"span (.+?)(?: part ([1-9]\d{0,8}))?", cell):
        for index, step in enumerate(run.steps):
            if (step.span_id, step.state) == (named[1], state):
                return Spot(index, int(named[2] or 1) - 1)
    return Spot()
