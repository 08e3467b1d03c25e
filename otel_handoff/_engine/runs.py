"""What the engine gives: runs, each with its verdict and all that the verdict rests on."""

from typing import Any, Literal

from msgspec import Struct

from otel_handoff._engine.records import (
    Attempt,
    Basis,
    CheckResult,
    Ending,
    Finding,
    Outcome,
    OutcomeResult,
    Side,
    StepKind,
    Words,
)

Result = Literal["ok", "recovered", "failed", "paused", "cancelled", "incomplete"]
Cause = Literal["error", "timeout", "bad_input", "bad_output", "outcome"]
Resolution = Literal["healed", "absorbed", "unresolved"]
Origin = Literal["model", "tool", "agent", "workflow"]
Source = Literal["derived", "judge", "human"]

RESULTS: tuple[Result, ...] = ("ok", "recovered", "failed", "paused", "cancelled", "incomplete")
CAUSES: tuple[Cause, ...] = ("error", "timeout", "bad_input", "bad_output", "outcome")

NO_STEP = -1
"""In place of an index into `Run.steps`."""


class Step(Struct, array_like=True, gc=False):
    """One execution of a state."""

    state: str
    kind: StepKind
    span_id: str
    scope: int
    """The index of the enclosing step, which is always lower than this one's; or `NO_STEP`."""
    start: int
    end: int
    ending: Ending
    predecessor: str
    basis: Basis
    payload: CheckResult = "unchecked"
    error_type: str = ""
    side_effect: bool = False
    digest: str = ""
    attempt: Attempt | None = None
    attempt_kind: Literal["", "retry", "fallback"] = ""
    """With no `attempt`, a retry is an inferred one."""
    tokens: int = 0
    input: Any = None
    output: Any = None
    """Payloads, only where a command asked to keep them."""
    derived: bool = False
    """It has no span of its own, and is known from a model's messages."""
    message: str = ""
    """Its error's message, only where a command asked for content."""
    input_size: int = 0
    output_size: int = 0
    """As on a record."""
    borrowed: tuple[Side, ...] = ()
    """The kept payloads that are a model call's, since the step's own span has none."""


class Transition(Struct, array_like=True, gc=False):
    """A step and its predecessor: one more in the denominator of their cell."""

    source: str
    target: str
    source_step: int = NO_STEP
    target_step: int = NO_STEP
    count: int = 1


class Fault(Struct, array_like=True, gc=False):
    """Something that went wrong, on the pair `source -> target`."""

    source: str
    target: str
    cause: Cause
    resolution: Resolution
    time: int
    source_step: int = NO_STEP
    target_step: int = NO_STEP
    error_type: str = ""
    """The exception's class, the provider's status, or the rule that fired; failing those, the cause."""
    origin: Origin = "workflow"
    rule: str = ""
    """The rule that it breaks, if any."""
    span_id: str = ""
    """The span that shows it: the step's, or its model call's."""
    basis: Basis | None = None
    what: str = ""
    """What went wrong, as a clause."""
    reason: str = ""
    """Why `source` is the last success, as a clause."""
    failure_mode: str = ""
    message: str = ""
    """The error's message, only where a command asked for content."""


class Run(Struct, kw_only=True, gc=False):
    """One run and its verdict. The fields down to `findings` are those of `otel-handoff search --json`."""

    run_id: str
    trace_id: str
    workflow: str
    session: str | None = None
    result: Result
    execution: Literal["ok", "error"] = "ok"
    behavior: OutcomeResult | None = None
    last_success: str | None = None
    first_failure: str | None = None
    cause: Cause | None = None
    error_type: str | None = None
    origin: Origin | None = None
    basis: Basis | None = None
    source: Source = "derived"
    failure_mode: str | None = None
    why: str = ""
    findings: list[Finding] = []

    service: str = ""
    version: str = ""
    start: int = 0
    end: int = 0
    tokens: int = 0
    span_id: str = ""
    """The run's top span."""
    ending: Ending = "well"
    """How that span ended; `open` if it never did, or is missing."""
    unfinished: tuple[Result, str] | None = None
    """If it is paused, cancelled or incomplete: that result and its reason, which stand unless it also failed."""
    attributes: dict[str, dict[str, int]] = {}
    """Those that a command asked for: each key's values, and when a span first had each."""
    resumed: bool = False
    counted: bool = False
    """A processor in the app has counted this run, or a part of it."""
    steps: list[Step] = []
    """In order of their start."""
    transitions: list[Transition] = []
    faults: list[Fault] = []
    """In order of time."""
    fault: Fault | None = None
    """The one that gave the derived pair."""
    outcomes: list[Outcome] = []
    """Each with its state filled in, `(unknown)` if it names none."""
    gaps: tuple[str, ...] = ()
    """Keys of `_rules.GAPS`: what its spans lack, so that some checks could not run."""
    words: list[Words] = []
    """Only where a command asked for content. `_reports.run_view` makes them readable."""
    labelled_steps: tuple[int, int] = (NO_STEP, NO_STEP)
    """The steps of the last success and the first failure, where a label names them."""

    def to_dict(self) -> dict[str, Any]:
        """The run as `otel-handoff search --json` prints it."""
        fields = self.__struct_fields__
        summary = {name: getattr(self, name) for name in fields[: fields.index("findings")]}
        summary["findings"] = [
            {"rule": f.rule, "state": f.state, "path": f.path, "detail": f.detail, "span_ids": list(f.span_ids)}
            for f in self.findings
        ]
        return summary | {"service": self.service, "version": self.version, "start": self.start, "end": self.end}
