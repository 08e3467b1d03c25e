"""An app whose names are awkward in queries and links, and which has all that the demo lacks: a desk, loops, losses."""

import sys
from contextlib import suppress

import otel_handoff as oh
from otel_handoff.shift import Desk, ShiftError

WORKFLOW = 'it\'s "odd" (a|b) \\ .*'
OTHER_WORKFLOW = "plain"
# (last success, first failure): failed runs. Each pair also works twice.
CELLS = {
    ('say "hi"', "R&D/C++ (50%) #1"): 3,
    ("back\\slash", 'say "hi"'): 2,
    ("0", "größe <b>?a=$1"): 1,
    ('say "hi"', "0"): 4,
}
IN_NO_STEP = 2
RUNS = sum(failures + 2 for failures in CELLS.values()) + IN_NO_STEP + 3
JOB = "acme/odd (v2)"
COMMAND = ("service.namespace=acme,service.name=odd (v2)", __file__, "desk.db")


def hand_over(workflow, first, second, fails):
    with suppress(RuntimeError), oh.run(workflow):
        with oh.step(first):
            pass
        with oh.step(second):
            if fails:
                raise RuntimeError


@oh.tool
def poll(ticket: str) -> str:
    return "pending"


def main(database):
    oh.instrument()
    for (first, second), failures in CELLS.items():
        for fails in [True] * failures + [False] * 2:
            hand_over(WORKFLOW, first, second, fails)
    for _ in range(IN_NO_STEP):
        with suppress(RuntimeError), oh.run(WORKFLOW):
            raise RuntimeError

    with oh.run(OTHER_WORKFLOW):
        for _ in range(30):
            poll("T-1")
        oh.record_outcome("grounded", "no such result")

    with oh.run(OTHER_WORKFLOW), suppress(RuntimeError), oh.step("lookup"):
        raise RuntimeError

    desk = Desk("calendar", url=f"sqlite:///{database}")
    with oh.run(OTHER_WORKFLOW), desk.take_over("night") as shift:
        shift.quarantine("lunch", "the note on it is unclear")
        with suppress(ShiftError):
            shift.once("invite-7", lambda: None, subject="lunch")
    oh.flush()


if __name__ == "__main__":
    main(sys.argv[1])
