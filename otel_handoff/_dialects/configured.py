"""A team's own framework, as the config's `[spans]` tables describe it."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from otel_handoff._config.schema import SpanRule
from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_handoff, as_step, content_of, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._span import Attributes, Span

_NO_ERROR = frozenset({"", "false", "0", "none", "null"})


def dialect_of(rules: Iterable[SpanRule]) -> Dialect:
    """Reads each span by the first rule that fits it."""
    rules = tuple(rules)

    def rule_for(span: Span) -> SpanRule | None:
        return next((rule for rule in rules if _fits(rule, span.attributes)), None)

    def identify(span: Span, record: Record) -> None:
        if (rule := rule_for(span)) is not None:
            _identify(rule, span, record)

    def content(span: Span, record: Record, limit: int) -> Content:
        rule = rule_for(span)
        if rule is None or not (rule.input or rule.output):
            return openinference.content(span, record, limit)
        taken, given = (value_at(span.attributes, limit, key) for key in (rule.input, rule.output))
        return content_of(taken, given)

    return Dialect(
        name="configured",
        markers=tuple(f"{key}=" for rule in rules for key in (rule.name, *rule.when) if key),
        claims=lambda span: rule_for(span) is not None,
        identify=identify,
        content=content,
    )


def _fits(rule: SpanRule, attributes: Attributes) -> bool:
    if rule.name and rule.name not in attributes:
        return False
    return all(
        key in attributes and fnmatchcase(text(attributes, key).casefold(), str(wanted).casefold())
        for key, wanted in rule.when.items()
    )


def _identify(rule: SpanRule, span: Span, record: Record) -> None:
    attributes = span.attributes
    name = text(attributes, rule.name) or span.name
    match rule.kind:
        case "workflow":
            as_container(record, name)
        case "handoff":
            as_handoff(record, name, target_required=False)
        case "model":
            record.role = "model"
        case kind:
            as_step(record, kind, name)
    record.after = text(attributes, rule.after)
    record.session = text(attributes, rule.session) or record.session
    if (error := text(attributes, rule.error)).casefold() not in _NO_ERROR and record.ending == "well":
        record.fail("")
        record.error_text = error
