"""The tracer provider that a framework is given when the package switches its tracing on."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import TracerProvider

from otel_handoff import _names as names
from otel_handoff._guard import guarded
from otel_handoff._live import providers
from otel_handoff._live.losses import failed
from otel_handoff._live.zero_code.framework_parents import beneath_framework
from otel_handoff._live.zero_code.span_gate import close_gate


def recording_provider() -> TracerProvider | None:
    """The SDK provider to which a new span goes."""
    provider = providers.sdk_provider(trace.get_tracer_provider())
    if provider is None or providers.phones_home(provider):
        return providers.stand_ins[-1] if providers.stand_ins else None
    return provider


def nobody_else_listens() -> bool:
    """True if the global provider, which a framework's built-in tracing uses, has only the package's processors."""
    current = trace.get_tracer_provider()
    provider = recording_provider() if providers.is_unset(current) else current
    return isinstance(provider, TracerProvider) and all(map(providers.is_ours, providers.processors_of(provider)))


class GatedProvider(trace.TracerProvider):
    """Makes marked spans on the global provider, whenever that is set.

    It makes no span while `is_traced` says that another tracer has the call.
    """

    def __init__(self, is_traced: Callable[[], bool] = lambda: False) -> None:
        self.is_traced = is_traced
        self.muted = False

    def mute(self) -> None:
        """Some instrumentors leave wrappers behind when they are switched off, which would double the app's spans."""
        self.muted = True

    def get_tracer(
        self,
        instrumenting_module_name: str,
        instrumenting_library_version: str | None = None,
        schema_url: str | None = None,
        attributes: Any = None,
        **_: Any,
    ) -> trace.Tracer:
        marked = {**(attributes or {}), names.SWITCHED_ON: True}
        return _GatedTracer(self, instrumenting_module_name, instrumenting_library_version, schema_url, marked)


class _MutedTracer(trace.NoOpTracer):
    """Its spans stand for their parents. Older versions of the API's own would cut the trace."""

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> trace.Span:
        return trace.NonRecordingSpan(trace.get_current_span(context).get_span_context())

    def start_as_current_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return trace.use_span(self.start_span(name, context))


_MUTED = _MutedTracer()


class _GatedTracer(trace.Tracer):
    """Passes each call to the tracer of whichever provider is the global one by then."""

    def __init__(self, provider: GatedProvider, *scope: Any) -> None:
        self._provider = provider
        self._scope = scope
        self._bound: tuple[object, object, trace.Tracer] = (None, None, _MUTED)

    def _current(self) -> trace.Tracer:
        if self._provider.muted:
            return _MUTED
        now, stand_in = trace.get_tracer_provider(), providers.stand_ins[-1] if providers.stand_ins else None
        bound = self._bound
        # A vendor's wrapper may swap the provider inside it.
        now = getattr(now, "provider", now)
        if bound[0] is not now or bound[1] is not stand_in:
            tracer: trace.Tracer = _MUTED
            if (provider := recording_provider()) is not None and close_gate(provider):
                tracer = provider.get_tracer(*self._scope)
            bound = self._bound = (now, stand_in, tracer)
        return bound[2]

    def _for_call(self) -> trace.Tracer:
        try:
            return _MUTED if self._provider.is_traced() else self._current()
        except guarded() as error:
            failed("choosing a framework's tracer", error)
            return _MUTED

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return self._for_call().start_span(name, _placed(context), *args, **kwargs)

    def start_as_current_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return self._for_call().start_as_current_span(name, _placed(context), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._current(), name)


def _placed(given: Context | None) -> Context | None:
    """One framework may run inside another whose spans are never current."""
    current = get_current()
    return inside if given is None and (inside := beneath_framework(current)) is not current else given
