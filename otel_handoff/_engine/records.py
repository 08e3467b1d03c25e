"""What the engine takes: one small record per span, and the rules from the config."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from otel_handoff._rules import RULES, Level
from otel_handoff._structs import plain_writes

Role = Literal["step", "model", "turn", "container", "run", "handoff", "note", "other"]
"""A `note` is a span that only carries an outcome, a finding or a verdict. `other` only holds the tree together."""

StepKind = Literal["agent", "tool", "step"]
Ending = Literal["well", "error", "timeout", "paused", "cancelled", "open"]
Basis = Literal["declared", "order", "ambiguous"]
Side = Literal["input", "output"]
CheckResult = Literal["passed", "violated", "unchecked"]
OnViolation = Literal["fault", "warn", "raise"]
OutcomeResult = Literal["passed", "failed", "unknown", "skipped"]

EMPTY = -1
"""In place of a payload's size: it is null, or an empty text, list or object."""

FAILED: frozenset[Ending] = frozenset({"error", "timeout"})

BY_START, BY_END = attrgetter("start"), attrgetter("end")
"""Sort keys for records and steps."""


class Violation(Struct, frozen=True, array_like=True, gc=False):
    """A broken contract. It holds rules and types, never values."""

    side: Side
    path: str
    detail: str
    on_violation: OnViolation = "fault"
    sender: str = ""
    """Set for a handoff's contract, which holds only if this state turns out to be the predecessor."""
    state: str = ""
    """Set on a model call, whose payload counts only if it turns out to stand in for this state's."""


class GarbleSign(Struct, frozen=True, array_like=True, gc=False):
    """A sign of garbling. The engine decides whether it is a fault, and whose."""

    side: Side
    key: str
    """Equal for two sightings of one thing, and safe to export: `object`, `promise`, `repr:1f3a9c0e`, `dict`."""
    object: int = 0
    """For a dict's or a model's repr: its fingerprint. It counts only if the run has passed that object around."""


class Sign(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What a check saw in a span's content. It is exported as a tag, so it must hold nothing of that content."""

    rule: str
    kind: str = ""
    """In the check's own words, such as `output` or `length`."""
    values: tuple[str, ...] = ()
    """Keyed digests, and names of states or tools."""
    fails: bool = False
    """Where the rule is a fault, the span ends in an error, as if it had raised. `values` then digest its message."""
    needs_error: bool = False
    """It can only matter after an error, so a live run that has had none leaves it out."""

    @property
    def first(self) -> str:
        """Its first value. A sign that was read from a file may lack the values that its check gives it."""
        return self.values[0] if self.values else ""

    @property
    def number(self) -> int:
        """Its last value as a whole number, or zero."""
        return int(last) if self.values and (last := self.values[-1]).isdecimal() and len(last) < 10 else 0


class Attempt(Struct, frozen=True, array_like=True, gc=False):
    """Which try at which operation a step is, as its author declared."""

    operation_id: str = ""
    attempt_id: str = ""
    number: int = 0
    retry_of: str = ""
    fallback_of: str = ""
    idempotency_key: str = ""


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """Somebody's word on whether a run or a step behaved rightly."""

    name: str
    result: OutcomeResult
    time: int
    state: str = ""
    """Empty for an outcome that names no state; on a step's own span it is then about that step."""
    failure_mode: str = ""
    run_id: str = ""
    """Set on a late outcome: the closed run that it is about."""
    session: str = ""
    """Set in place of that where only the conversation is known."""


class Finding(Struct, frozen=True, gc=False):
    """A broken rule, as a run reports it."""

    rule: str
    state: str
    path: str | None = None
    detail: str = ""
    span_ids: tuple[str, ...] = ()


class Line(Struct, frozen=True, array_like=True, gc=False):
    """A message's text, a call of a tool with its arguments as the text, or a tool's result."""

    role: Literal["system", "user", "assistant", "call", "tool"]
    text: str
    name: str = ""
    """The agent that spoke, or the tool."""
    is_error: bool = False
    has_more: bool = False
    """It also holds what is not text, such as an image."""
    call_id: str = ""
    """Of a tool's result."""


class Words(Struct, omit_defaults=True, gc=False):
    """What a span holds for a reader, beyond a step's payloads."""

    start: int
    end: int
    given: tuple[Line, ...] = ()
    """A model call's prompt."""
    gave: tuple[Line, ...] = ()
    """A model call's reply, or all the messages of an agent whose calls have no spans."""
    input: Any = None
    output: Any = None
    """A container's or a root's payloads; on a step, one that was too large to check or was cut short."""
    task_id: str = ""
    tasks: dict[str, str] = {}
    """The text of each task that the span describes, by its id."""
    error: str = ""
    """Its error's whole message."""
    error_type: str = ""
    notes: tuple[str, ...] = ()
    """Sentences on what is missing from it."""

    # Set by the engine
    role: Role = "other"
    step: int = -1
    """The index of the step that the span is, or lies in; -1 for none."""
    repeated: int = 0
    """`given` goes on from so many lines of the prompt and reply of the step's previous call."""


@plain_writes
class Record(Struct, omit_defaults=True, gc=False):
    """A span, reduced to what a verdict needs. It survives a round trip through `msgspec.msgpack`."""

    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    role: Role = "other"
    name: str = ""
    """A step's state, a container's or a run's workflow, or a handoff's target (empty if unknown)."""
    alias: str = ""
    """The name that its author gave it, where the config has changed that."""
    kind: StepKind = "step"
    ending: Ending = "well"
    service: str = ""
    version: str = ""
    entry: bool = False
    """The span has a remote parent, or is a server or consumer span: a run may begin here."""

    # Errors
    error_type: str = ""
    error_text: str = ""
    """The start of the message. It is only compared with other errors', and never leaves the engine."""
    error_digests: tuple[str, ...] = ()
    """Keyed digests of the message, then of those of the errors that caused it."""
    error_without_status: bool = False
    """A model's error that only an envelope shows: no status, so perhaps nothing noticed it."""
    no_result: bool = False

    # Place in the run
    after: str = ""
    """The predecessor's state, if it is already settled. On a handoff, the sender."""
    after_span_id: str = ""
    basis: Basis = "declared"
    """The evidence for `after`."""
    within: str = ""
    """The state around it, for live tags where the spans above say nothing until they end."""
    links: tuple[str, ...] = ()
    """Spans that led to this step. The step around one of them is its predecessor."""
    senders: tuple[str, ...] = ()
    """States that the framework names as this step's predecessors."""
    hands_to: tuple[str, ...] = ()
    """States that this step names as its successors."""
    edges: tuple[tuple[str, str], ...] = ()
    """A container's graph."""
    target_required: bool = False
    """On a handoff: it is a fault if the target never begins."""
    batch: str = ""
    """Steps of one scope that share a batch are parallel, whatever their times. A turn's batch goes for its steps."""
    task: str = ""
    """Within a batch, only steps that share a task can be retries of one another."""
    requests: bool | None = None
    """On a model call: whether it asked for tools. On a tool: True if a model call surely asked for it."""
    closed_early: bool = False
    """It is a stream whose reader stopped. That is no fault, and explains work that was left undone."""
    left_tools: bool = False
    """A model call was offered tools and asked for none: the last turn of a tool loop, and maybe its only one."""
    workflow: str = ""
    """As a tag gives it. A run's or a container's name goes first."""
    run_id: str = ""
    session: str = ""
    resumed: bool = False
    counted: bool = False
    joins: tuple[str, ...] = ()
    """Other traces that belong to the same run."""
    lingers: bool = False
    """More of this run may begin after all its spans have ended, so live it closes only after the grace period."""

    # Attempts
    attempt: Attempt | None = None
    side_effect: bool = False
    digest: str = ""
    """`KEY_ID:HMAC` of the arguments; empty where they are absent."""

    # Payloads
    has_input: bool = False
    has_output: bool = False
    checked: bool = False
    """At least one check ran to its end, and no contract had to be left unchecked."""
    violations: tuple[Violation, ...] = ()
    marks: tuple[GarbleSign, ...] = ()
    signs: tuple[Sign, ...] = ()
    objects: tuple[int, ...] = ()
    """Fingerprints of the objects in its payloads."""
    input_size: int = 0
    output_size: int = 0
    """The length of its text, rounded down to a power of two from 4,096 up; else 0, or `EMPTY`."""
    input: Any = None
    output: Any = None
    """Payloads, only where a command asked to keep them."""

    outcomes: tuple[Outcome, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Findings that the span's author reported and that the engine cannot work out, such as a desk's."""
    attributes: tuple[tuple[str, str], ...] = ()
    """Keys and values, only those that a command asked for."""
    message: str = ""
    """Its error's message, only where a command asked for content."""
    words: Words | None = None
    """Only then, too."""
    tokens: int = 0
    dialect: str = ""
    """Empty for the package's own spans."""
    derived: bool = False
    """A step with no span of its own: a dialect has made it from a model's messages."""
    evidence: dict[str, Any] | None = None
    """Names and flags that the dialect read from content, for its repair of the tree. They outlast stripping."""
    hints: dict[str, Any] | None = None
    """Private to the dialect, for its repair of the tree."""

    @property
    def given_name(self) -> str:
        """The name that its author gave it, whatever the config has made of that."""
        return self.alias or self.name

    def hint(self, key: str, value: Any = True) -> None:
        """Leaves a note for the repair of the tree. Copies of a record share their dicts, so it makes a new one."""
        self.hints = {**(self.hints or {}), key: value}

    def hinted(self, key: str) -> Any:
        return self.hints.get(key) if self.hints else None

    def keep(self, key: str, value: Any = True) -> None:
        """Like `hint`, for what only the content shows. It is exported as a tag, so it may be only a name or a flag."""
        self.evidence = {**(self.evidence or {}), key: value}

    def kept(self, key: str) -> Any:
        return self.evidence.get(key) if self.evidence else None

    def fail(self, error_type: str) -> None:
        """Marks an error that no status shows, unless it has not ended well anyway."""
        if self.ending == "well":
            self.ending, self.error_type = "error", error_type

    def end_like(self, other: "Record") -> None:
        """Takes the end of another record, with its error if it had one."""
        self.end, self.ending, self.error_type = other.end, other.ending, other.error_type
        self.error_text, self.error_digests, self.message = other.error_text, other.error_digests, other.message

    def encloses(self, inner: "Record") -> bool:
        return self.start <= inner.start and inner.end <= self.end


class StateRules(Struct, frozen=True):
    """What the config says about one state."""

    side_effect: bool = False
    max_attempts: int | None = None
    next: frozenset[str] | None = None
    requires: tuple[str, ...] = ()
    levels: Mapping[str, Level] = {}


class Rules(Struct, frozen=True):
    """The part of the config that can change a verdict."""

    states: Mapping[str, StateRules] = {}
    max_run_seconds: float = 3600
    loop_repeats: int = 5
    loop_limit: int | None = None
    levels: Mapping[str, Level] = {}

    def level(self, rule: str, state: str, usual: Level | None = None) -> Level:
        """The state's setting, else the overall one, else `usual`, else the catalogue's."""
        own = self.states.get(state)
        return (own and own.levels.get(rule)) or self.levels.get(rule) or usual or RULES[rule].level

    @property
    def shortest_loop(self) -> int:
        return self.loop_repeats if self.loop_limit is None else min(self.loop_repeats, self.loop_limit)
