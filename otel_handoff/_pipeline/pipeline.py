"""Reduces spans to records, and judges a trace's records."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._checks import checks
from otel_handoff._config import Config, environment
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import GENERIC, Content, Dialect, Translator, text
from otel_handoff._dialects.endings import Endings
from otel_handoff._dialects.registry import Chooser, by_scope, dialects, translated, translators
from otel_handoff._dialects.span_links import apart, note_link
from otel_handoff._dialects.tags import is_tagged, read_events, read_tags
from otel_handoff._dialects.tool_loops import note_tool_calls
from otel_handoff._dialects.translation import VENDOR
from otel_handoff._dialects.twins import drop_twins, settle_model_twins
from otel_handoff._engine.partition import distinct
from otel_handoff._engine.problems import Rulebook
from otel_handoff._engine.records import FAILED, Outcome, Record
from otel_handoff._engine.verdict import Judged, judge_trace
from otel_handoff._payloads import Digester
from otel_handoff._pipeline.inspection import Inspector
from otel_handoff._pipeline.states import States
from otel_handoff._span import Attributes, Link, Span

_NO_CONTENT = Content()


class Pipeline:
    """Holds a config, and all that is compiled from it. It keeps nothing of any run, so threads may share one."""

    def __init__(self, config: Config, *, keep_content: bool = False, digest_key: bytes | None = None) -> None:
        self.config = config
        self.rules = config.for_engine()
        step_checks = tuple(check.step for check in checks() if check.step)
        run_checks = tuple((check.run, check.needs_signs) for check in checks() if check.run)
        self.rulebook = Rulebook(self.rules, step_checks, run_checks)
        self._amendments = [check.records for check in checks() if check.records]
        self.digester = Digester(digest_key or environment.digest_key())
        self._states = States(config)
        self._endings = Endings(config.control_flow.pause, config.control_flow.jump)
        self._chooser = Chooser(config)
        self._session_keys = (names.SESSION_ID, *(key for each in dialects().values() for key in each.session_keys))
        self._any_session_key = frozenset(self._session_keys)
        self.inspector = Inspector(config, self.rules, self.digester, keep_content=keep_content)
        self._side_effects = frozenset(name for name, state in config.states.items() if state.side_effect)
        self._vendors_keys = frozenset(vendor.key for vendor in translators())
        self._limit = config.limits.max_payload_bytes
        self.state = self._states.resolve
        self.ending_of = self._endings.of_type

    def relevant(self, attributes: Attributes) -> bool:
        """False if a span of a scope that no dialect reads is surely no more than a part of the tree."""
        return not (self._chooser.is_inert(attributes) and self._vendors_keys.isdisjoint(attributes))

    def carried_on(self, scope: str, links: Iterable[Link]) -> tuple[str, ...]:
        """The traces whose run a span carries on."""
        dialect = by_scope(scope)
        return tuple(link.trace_id for link in links) if dialect is not None and dialect.carries_on else ()

    def outline(self, span: Span, within: str = "") -> Record:
        """A record of what an open span says without its content. `within` is a state that a span below it is in."""
        record, dialect = self._identify(*translated(span))
        self._rename(record)
        if record.role == "other":  # It may get its attributes only as it ends, and have just its name so far.
            name = span.name.removeprefix(dialect.name_prefix if dialect else "")
            if within and self.state(name) == within:
                record.role, record.name, record.alias, record.kind = "step", within, name, "agent"
            elif record.dialect and not record.parent_id and not record.lingers:
                record.workflow = name
        return record

    def reduce(self, span: Span) -> Record:
        """A record of all that a verdict needs from a span. Its content has been checked, and is not in it."""
        span, vendor = translated(span)
        record, dialect = self._identify(span, vendor)
        content, arguments = _NO_CONTENT, None
        if dialect and dialect.content and record.role != "other" and (record.role != "turn" or dialect.reads_turns):
            content = dialect.content(span, record, self._limit)
            if record.role == "model" and dialect.name in GENERIC:  # It may be all that a plain tool loop shows.
                arguments = note_tool_calls(content.conversation or Conversation(span, self._limit), record)
        if is_tagged(span.attributes):
            read_tags(span, record)
        if span.events:
            read_events(span, record)
        if record.role == "other" and not record.outcomes and record.ending == "well":
            return record
        if record.role == "step" or not self._states.is_plain:
            self._rename(record)
        if record.role != "other":  # A turn's payloads are its framework's own business.
            self.inspector.inspect(span, record, _NO_CONTENT if record.role == "turn" else content)
        if arguments:
            record.keep("argument_digests", [self.digester.of(each, self._limit) for each in arguments])
        if record.error_text and record.ending in FAILED and not record.error_digests:
            record.error_digests = (self.digester.of_text(record.error_text),)
        return record

    def judge(
        self, records: Iterable[Record], late: Mapping[str, Sequence[Outcome]] | None = None, whole: bool = True
    ) -> Judged:
        """The runs in one trace, or in several that are joined. `whole` is false where earlier turns are not seen."""
        traces = apart(distinct(records))
        if len(traces) == 1:
            return self._judge(traces[0], late or {}, whole)
        parts = [self._judge(part, late or {}, whole) for part in traces]
        return Judged([run for part in parts for run in part.runs], sum(part.orphans for part in parts))

    def _judge(self, ordered: list[Record], late: Mapping[str, Sequence[Outcome]], whole: bool) -> Judged:
        drop_twins(ordered)
        settle_model_twins(ordered)
        count = len(ordered)
        self._chooser.repair(ordered, self._rename)
        if len(ordered) > count:
            ordered = distinct(ordered)
        for amend in self._amendments:
            amend(ordered, self.rules)
        return judge_trace(ordered, self.rulebook, late, whole=whole)

    def _identify(self, span: Span, vendor: Translator | None) -> tuple[Record, Dialect | None]:
        attributes, resource = span.attributes, span.resource
        end = span.end if span.end > span.start else span.start
        record = Record(span.trace_id, span.span_id, span.parent_id, span.start, end)
        service, version = resource.get("service.name", ""), resource.get("service.version", "")
        record.service, record.version = str(service)[:200], str(version)[:200]
        record.entry = span.remote_parent or span.kind in ("server", "consumer")
        if not span.end:
            record.ending = "open"
        elif span.status == "error" or span.events or "error.type" in attributes:
            self._endings.read(span, record)
        if not attributes.keys().isdisjoint(self._any_session_key):
            record.session = text(attributes, *self._session_keys)
        dialect = self._chooser.choose(span)
        if dialect is not None:
            record.dialect = dialect.name
            dialect.identify(span, record)
            if span.links and dialect.carries_on:
                record.joins = tuple(link.trace_id for link in span.links if link.trace_id != span.trace_id)
            elif span.links and dialect.name in GENERIC:
                note_link(span, record)
        if vendor is not None:
            record.lingers |= vendor.late
            record.hint(VENDOR, vendor.name)
        return record, dialect

    def _rename(self, record: Record) -> None:
        if record.role == "step" and not record.name.strip():
            record.name = names.UNKNOWN
        if not self._states.is_plain:
            rename = self._states.rename
            if record.role in ("step", "handoff") and record.name:
                state = self._states.resolve(record.name)
                if state is None:
                    record.role = "other"
                elif state != record.name:
                    record.name, record.alias = state, record.name
            record.after, record.within = (name and rename(name) for name in (record.after, record.within))
            record.senders, record.hands_to = tuple(map(rename, record.senders)), tuple(map(rename, record.hands_to))
            record.edges = tuple((rename(source), rename(target)) for source, target in record.edges)
            record.outcomes = tuple(structs.replace(o, state=o.state and rename(o.state)) for o in record.outcomes)
        if record.role == "step" and record.name in self._side_effects:
            record.side_effect = True
