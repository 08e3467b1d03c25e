"""An exporter wrapper that keeps content inside the process."""

from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_handoff import _names as names
from otel_handoff._config import Config, config_or_defaults
from otel_handoff._dialects.content import StripPolicy, strip_attributes, strip_content
from otel_handoff._guard import guarded
from otel_handoff._live.convert import SpanCopy, from_sdk
from otel_handoff._live.losses import lose

_NAMELESS = "(content dropped)"


class _Configured:
    policy = StripPolicy()
    """From the newest processor's config. It outlives that processor, since exporters drain after it has stopped."""


def strip_as_in(config: Config) -> None:
    _Configured.policy = StripPolicy.of(config)


class HandoffSpanExporter(SpanExporter):
    """Removes prompts, arguments, results and error messages, then passes the spans on to `exporter`.

    The processor has checked them by then. If stripping a span fails, all that might be content is dropped.

    Args:
        allow_list: Also remove every attribute that is not known to be harmless. The config can ask for that too.
        keep_attributes: Names or glob patterns of attributes that stay, besides those in the config.
    """

    def __init__(
        self, exporter: SpanExporter, *, allow_list: bool = False, keep_attributes: Iterable[str] = ()
    ) -> None:
        self._exporter = exporter
        self._allow_list = allow_list or config_or_defaults(None)[0].allow_list
        self._keep = (keep_attributes,) if isinstance(keep_attributes, str) else tuple(keep_attributes)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        configured = _Configured.policy
        policy = StripPolicy(self._allow_list or configured.allow_list, self._keep + configured.keep, configured.drop)
        return self._exporter.export([without_content(span, policy) for span in spans])

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._exporter.shutdown()


def without_content(span: ReadableSpan, policy: StripPolicy | None = None) -> ReadableSpan:
    """A stripped copy, by default as the config has it."""
    policy = policy or _Configured.policy
    try:
        stripped = strip_content(from_sdk(span), policy)
        return SpanCopy(
            span,
            name=stripped.name,
            attributes=stripped.attributes,
            events=[Event(event.name, event.attributes, event.time) for event in stripped.events],
            links=[trace.Link(to.context, strip_attributes(to.attributes or {}, policy)) for to in span.links],
            status=trace.Status(span.status.status_code),
            **_allowed_origin(span, policy),
        )
    except guarded() as error:
        lose("content_dropped", f"{type(error).__name__} while stripping a span; only its tags were exported.")
        service = {key: value for key, value in span.resource.attributes.items() if key == "service.name"}
        return SpanCopy(
            span,
            name=_NAMELESS,
            attributes={key: value for key, value in (span.attributes or {}).items() if key in names.ATTRIBUTES},
            events=(),
            links=[trace.Link(link.context) for link in span.links],
            status=trace.Status(span.status.status_code),
            **({"resource": Resource(service), "instrumentation_scope": None} if policy.allow_list else {}),
        )


class _Last:
    """A process nearly always has one resource. Encoders group spans by it, and it is slow to build."""

    resource: tuple[Resource | None, StripPolicy | None, Resource | None] = (None, None, None)


def _allowed_origin(span: ReadableSpan, policy: StripPolicy) -> dict[str, Any]:
    """The span's resource and scope as an allow-list leaves them."""
    if not policy.allow_list:
        return {}
    whole, under, resource = _Last.resource
    if whole is not span.resource or under != policy:
        resource = Resource(strip_attributes(span.resource.attributes, policy), span.resource.schema_url)
        _Last.resource = span.resource, policy, resource
    scope = span.instrumentation_scope
    if scope is not None and scope.attributes:
        attributes = strip_attributes(scope.attributes, policy)
        scope = InstrumentationScope(scope.name, scope.version, scope.schema_url, attributes)
    return {"resource": resource, "instrumentation_scope": scope}
