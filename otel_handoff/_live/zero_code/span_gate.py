"""Keeps what exists only because the package asked for it from the app's own span processors.

A framework that the package switches on gets a `GatedProvider`, whose spans carry a mark on their scope. The gate
stands before a provider's processors, and decides by that mark:

- the package's own processors get every span whole, but for a second tracer's echoes of a call;
- a vendor's get no marked span, so its bill stays as it was, and no verdict span unless the app has spans of ours too;
- the app's others get marked spans without their content, but no marked model call once another tracer has been seen
  to record model calls, since they would count its tokens twice.
"""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from otel_handoff import _names as names
from otel_handoff._dialects.content import is_content
from otel_handoff._guard import guarded
from otel_handoff._live import providers
from otel_handoff._live.convert import SpanCopy, scope_name
from otel_handoff._live.exporter import without_content
from otel_handoff._live.sdk_internals import attributes_of, plain, processors_in
from otel_handoff._live.sdk_patches import intercept, set_parent
from otel_handoff._live.zero_code.vendors import vendor_of

MAX_WITHHELD_SPANS = 50_000
"""How many withheld spans are remembered, so that the spans beneath them can be given another parent."""

_sdk_log = logging.getLogger("opentelemetry.sdk.trace")


class _Policy:
    """What holds for every gate in the process."""

    files: object = None
    """The one processor for whose sake decorated steps' payloads are captured, if the config did not ask for that."""
    echoes: ClassVar[dict[str, Callable[[Span], bool]]] = {}
    """By the prefix of a scope, which of its spans the package's own processors do not get."""


def capture_only_for(files: object) -> None:
    _Policy.files = files


def close_gate(provider: TracerProvider) -> bool:
    """False if the SDK does not allow it. It stays for the provider's life: a span behind it may end at any time."""
    return intercept(provider, _Gate)


def overlook(provider: TracerProvider | None, scope: str, is_echo: Callable[[Span], bool] = lambda _: True) -> None:
    """From now on, keep those spans of that scope from the package: another tracer tells it of the same calls."""
    _Policy.echoes = {**_Policy.echoes, scope: is_echo}
    if provider is not None:
        close_gate(provider)


def overlooks_any() -> bool:
    return bool(_Policy.echoes)


def overlook_none() -> None:
    _Policy.echoes = {}


def _is_echo(span: Span) -> bool:
    scope = f"{scope_name(span)}."
    return any(scope.startswith(f"{prefix}.") and is_echo(span) for prefix, is_echo in _Policy.echoes.items())


def _is_marked(span: ReadableSpan) -> bool:
    scope = span.instrumentation_scope
    return scope is not None and names.SWITCHED_ON in plain(scope.attributes)


def is_model_call(span: ReadableSpan) -> bool:
    attributes = attributes_of(span)
    if attributes.get("openinference.span.kind") == "LLM":
        return True
    return "gen_ai.request.model" in attributes and attributes.get("gen_ai.operation.name") != "invoke_agent"


class _View:
    """A trace as some processors are to see it: some spans are withheld, and their children move up."""

    def __init__(self) -> None:
        self._withheld: OrderedDict[int, trace.SpanContext | None] = OrderedDict()
        """By span id, the nearest span above it that is shown."""

    def withhold(self, span: ReadableSpan) -> None:
        self._withheld[span.context.span_id] = self.parent_of(span)
        if len(self._withheld) > MAX_WITHHELD_SPANS:
            self._withheld.popitem(last=False)

    def shows(self, span: ReadableSpan) -> bool:
        return span.context.span_id not in self._withheld

    def parent_of(self, span: ReadableSpan) -> trace.SpanContext | None:
        return span.parent and self._withheld.get(span.parent.span_id, span.parent)


class _Gate:
    """Takes the place of `on_start` and `on_end` on one provider's chain of processors."""

    def __init__(self, chain: Any) -> None:
        self._chain = chain
        self._for_vendors, self._for_the_app, self._for_us = _View(), _View(), _View()
        self._others_trace_models = self._app_is_decorated = False
        self._sorted: tuple[object, list[tuple[SpanProcessor, _View]]] = (None, [])

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        marked = _is_marked(span)
        for processor, view in self._views(span):
            try:
                if view is self._for_us:
                    if _Policy.echoes and _is_echo(span):
                        view.withhold(span)
                    else:
                        processor.on_start(span, parent_context=parent_context)
                elif self._withholds(view, span, marked):
                    view.withhold(span)
                elif view.shows(span):
                    with _as_shown(span, view.parent_of(span), hide_content=marked):
                        processor.on_start(span, parent_context=parent_context)
            except guarded():  # As the SDK does.
                _sdk_log.exception("Exception while calling SpanProcessor.on_start.")

    def on_end(self, span: ReadableSpan) -> None:
        files, marked = _Policy.files, _is_marked(span)
        if not (marked or self._others_trace_models):
            self._others_trace_models = is_model_call(span)
        private = marked or (files is not None and scope_name(span) == names.SCOPE)
        stripped = None
        for processor, view in self._views(span):
            try:
                ours, shown = view is self._for_us, span
                if not view.shows(span) or (not ours and self._withholds(view, span, marked)):
                    continue
                if (files is not None and processor is not files) if ours else private:
                    shown = stripped = stripped or without_content(span)
                if (parent := view.parent_of(span)) is not span.parent:
                    shown = SpanCopy(shown, parent=parent)
                processor.on_end(shown)
            except guarded():  # As the SDK does.
                _sdk_log.exception("Exception while calling SpanProcessor.on_end.")

    def _withholds(self, view: _View, span: ReadableSpan, marked: bool) -> bool:
        if view is not self._for_vendors:
            return marked and self._others_trace_models and is_model_call(span)
        if scope_name(span) != names.SCOPE:
            return marked
        self._app_is_decorated |= span.name != names.VERDICT_SPAN
        return not self._app_is_decorated

    def _views(self, span: ReadableSpan) -> list[tuple[SpanProcessor, _View]]:
        """Each processor with what it may see."""
        processors = processors_in(self._chain)
        if self._sorted[0] is not processors:
            self._sorted = processors, [(each, self._view_for(each, span)) for each in processors]
        return self._sorted[1]

    def _view_for(self, processor: SpanProcessor, span: ReadableSpan) -> _View:
        if providers.is_ours(processor):
            return self._for_us
        return self._for_vendors if vendor_of(processor, span.resource) else self._for_the_app


@contextmanager
def _as_shown(span: Span, parent: trace.SpanContext | None, *, hide_content: bool) -> Iterator[None]:
    """Changes an open span for a moment. Some processors export it as it starts, or file it under its parent."""
    attributes, real_parent = attributes_of(span), span.parent  # `intercept` has seen that it is the span's own dict.
    hidden = {key: attributes.pop(key) for key in list(attributes) if is_content(key)} if hide_content else {}
    set_parent(span, parent)
    try:
        yield
    finally:
        set_parent(span, real_parent)
        attributes.update(hidden)
