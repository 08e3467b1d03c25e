"""Every key of otel-handoff.toml, with its default and its meaning."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from otel_handoff._engine.records import OnViolation, Rules, StateRules
from otel_handoff._rules import Level

Schema = dict[str, Any] | str
"""A JSON Schema, or the path of a file that holds one. Loading replaces a path with the schema."""

SpanRole = Literal["agent", "tool", "step", "model", "workflow", "handoff"]
Wanted = str | int | bool

_YEAR = 365 * 24 * 3600
FailsWhen = str | dict[str, Any] | tuple[Any, ...]
"""A regular expression for a text, the fields of an object, or several of either."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class State(Section, frozen=True):
    description: Annotated[str, Meta(description="What the state does, for the judge and the labelling page.")] = ""
    match: Annotated[tuple[str, ...], Meta(description="Names or glob patterns that count as this state.")] = ()
    ignore: Annotated[bool, Meta(description="Treat its spans as no state at all.")] = False
    accepts: Annotated[Schema | None, Meta(description="JSON Schema of its input, or a schema file's path.")] = None
    returns: Annotated[Schema | None, Meta(description="JSON Schema of its output, or a schema file's path.")] = None
    on_violation: Annotated[OnViolation, Meta(description="What a broken contract means.")] = "fault"
    side_effect: Annotated[bool, Meta(description="It changes the outside world, so a repeat matters.")] = False
    max_attempts: Annotated[int, Meta(ge=1, description="The most attempts that one operation may take.")] | None = None
    next: Annotated[tuple[str, ...] | None, Meta(description="The only states that may follow it.")] = None
    requires: Annotated[tuple[str, ...], Meta(description="States that must have ended well before it.")] = ()
    fails_when: Annotated[
        FailsWhen | None,
        Meta(description="What its failure looks like: a pattern, a table of fields, or a list of those."),
    ] = None
    rules: dict[str, Level] = {}
    """Each rule's level for this state, over the overall one."""


class Handoff(Section, frozen=True):
    accepts: Annotated[Schema, Meta(description="JSON Schema of what the second state is handed by the first.")]
    on_violation: Annotated[OnViolation, Meta(description="What a broken contract means.")] = "fault"


class SpanRule(Section, frozen=True):
    kind: Annotated[SpanRole, Meta(description="What the spans that fit are.")]
    name: Annotated[str, Meta(description="The attribute that names it. Only spans that have it fit.")] = ""
    when: Annotated[dict[str, Wanted], Meta(description="Attributes that a span must have, each with a glob.")] = {}
    input: Annotated[str, Meta(description="The attribute that holds its input. It is stripped as content.")] = ""
    output: Annotated[str, Meta(description="The attribute that holds its output. It is stripped as content.")] = ""
    error: Annotated[str, Meta(description="An attribute that is set, and not false, where it failed.")] = ""
    after: Annotated[str, Meta(description="The attribute that names its predecessor.")] = ""
    session: Annotated[str, Meta(description="The attribute that holds its session's id.")] = ""


class ControlFlow(Section, frozen=True):
    pause: Annotated[tuple[str, ...], Meta(description="Exception classes that pause a run.")] = ()
    jump: Annotated[tuple[str, ...], Meta(description="Exception classes that only pass control on.")] = ()


class Loops(Section, frozen=True):
    repeats: Annotated[int, Meta(ge=2, description="Rounds of a cycle with equal arguments that make a loop.")] = 5
    limit: Annotated[int, Meta(ge=2, description="Rounds that make a loop whatever the arguments.")] | None = None


class Limits(Section, frozen=True):
    grace_seconds: Annotated[
        float, Meta(ge=0, le=_YEAR, description="How long a run waits for spans after its root.")
    ] = 30
    max_run_seconds: Annotated[float, Meta(gt=0, le=_YEAR, description="A run that is still open then is closed.")] = (
        3600
    )
    max_open_runs: Annotated[int, Meta(ge=1, description="Runs that one process tracks at a time.")] = 10_000
    max_run_spans: Annotated[int, Meta(ge=1, description="Spans kept of one live run; more are counted.")] = 20_000
    max_label_values: Annotated[int, Meta(ge=1, description="Distinct state names, and workflows, in counters.")] = 200
    max_payload_bytes: Annotated[int, Meta(ge=1, description="Larger payloads are unchecked.")] = 262_144
    tail_buffer_bytes: Annotated[int, Meta(ge=0, description="Memory for unsampled spans of open runs.")] = 16_777_216
    max_directory_bytes: Annotated[int, Meta(ge=1, description="Size of a trace directory; old files go.")] = 2**30


class Config(Section, frozen=True):
    states: dict[str, State] = {}
    """In the order of the matrix."""
    handoffs: dict[str, Handoff] = {}
    """Keyed by `from -> to`; loading spells each so."""
    workstreams: dict[str, tuple[str, ...]] = {}
    """Each a list of `from -> to`."""
    rules: dict[str, Level] = {}
    """Each rule's level, where it is not the catalogue's."""
    spans: dict[str, SpanRule] = {}
    """How a team's own framework writes its spans. The first rule that fits a span reads it."""
    control_flow: ControlFlow = field(default_factory=ControlFlow)
    loops: Loops = field(default_factory=Loops)
    limits: Limits = field(default_factory=Limits)
    counters: Annotated[bool, Meta(description="Count runs in the app. Turn it off to leave that to `serve`.")] = True
    capture_content: Annotated[bool, Meta(description="Write decorated steps' payloads on their spans.")] = False
    strip_content: Annotated[bool, Meta(description="Strip content in exporters that the package builds.")] = True
    allow_list: Annotated[bool, Meta(description="Strip every attribute that is not known to be harmless.")] = False
    keep_attributes: Annotated[
        tuple[str, ...], Meta(description="Attributes or metadata entries that survive stripping; `*` is a wildcard.")
    ] = ()
    prometheus: Annotated[bool, Meta(description="Put the counters on prometheus_client's `/metrics`.")] = False
    propagate: Annotated[bool, Meta(description="Send and accept the calling state across processes.")] = False

    def for_engine(self) -> Rules:
        return Rules(
            states={
                name: StateRules(
                    side_effect=state.side_effect,
                    max_attempts=state.max_attempts,
                    next=None if state.next is None else frozenset(state.next),
                    requires=state.requires,
                    levels=state.rules,
                )
                for name, state in self.states.items()
            },
            max_run_seconds=self.limits.max_run_seconds,
            loop_repeats=self.loops.repeats,
            loop_limit=self.loops.limit,
            levels=self.rules,
        )


def split_pair(text: str) -> tuple[str, str]:
    """The two states of `from -> to`."""
    source, arrow, target = text.replace("→", "->").replace("-->", "->").partition("->")
    if not (arrow and source.strip() and target.strip()) or "->" in target:
        raise ValueError(f"{text[:100]!r} is not a pair: write it as 'from -> to'")
    return source.strip(), target.strip()
