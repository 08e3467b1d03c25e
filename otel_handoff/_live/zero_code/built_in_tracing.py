"""Switches on the tracing that a framework brings itself.

Each function is given the provider for the framework's spans, and puts what undoes its work on `undo`. It leaves
alone what the app has set up.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.metrics import NoOpMeterProvider

from otel_handoff._live.losses import reporting
from otel_handoff._live.zero_code.gated_provider import GatedProvider, nobody_else_listens
from otel_handoff._live.zero_code.patching import replace

GENAI_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class NotInstalledError(Exception):
    """The framework needs another package, or a newer version, to make spans."""


def pydantic_ai(provider: GatedProvider, undo: ExitStack) -> None:
    agent = sys.modules["pydantic_ai.agent"].Agent
    if agent._instrument_default is not False:
        return
    settings = sys.modules["pydantic_ai.models.instrumented"].InstrumentationSettings(
        tracer_provider=provider, meter_provider=NoOpMeterProvider(), include_binary_content=False
    )
    agent.instrument_all(settings)
    undo.callback(lambda: agent._instrument_default is settings and agent.instrument_all(False))


def google_adk(_: GatedProvider, undo: ExitStack) -> None:
    """Its spans go to the global provider with or without the package, so they get content only if nobody else listens.

    The environment variable would also switch content on in every other instrumentation and child process.
    """
    module: Any = sys.modules["google.adk.telemetry.context"]
    configured = getattr(module, "_read_content_capturing_mode", None)
    if configured is None:
        return

    def mode() -> Any:
        unasked = GENAI_CONTENT not in os.environ and nobody_else_listens()
        return module.ContentCapturingMode.SPAN_ONLY if unasked else configured()

    replace(undo, module, "_read_content_capturing_mode", mode)


def haystack(provider: GatedProvider, undo: ExitStack) -> None:
    """Content is switched on for our tracer's spans alone: Haystack's own switch would hold for the app's next one."""
    tracing: Any = sys.modules["haystack.tracing"]
    if tracing.is_tracing_enabled():
        return
    base: Any = getattr(tracing, "OpenTelemetryTracer", None)  # Before Haystack 3.
    base = base or _required("haystack_integrations.tracing.opentelemetry").OpenTelemetryTracer

    class Tracer(base):  # type: ignore[misc]
        @contextmanager
        def trace(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
            with super().trace(*args, **kwargs) as span:
                if "HAYSTACK_CONTENT_TRACING_ENABLED" not in os.environ:
                    span.set_content_tag = span.set_tag
                yield span

    tracer = Tracer(provider.get_tracer("haystack"))
    tracing.enable_tracing(tracer)
    undo.callback(lambda: tracing.tracer.actual_tracer is tracer and tracing.disable_tracing())


def semantic_kernel(provider: GatedProvider, undo: ExitStack) -> None:
    """Its functions always make spans. Its agents and model calls do so by a setting that it reads at import."""
    for part in ("agent_diagnostics", "model_diagnostics"):
        module: Any = importlib.import_module(f"semantic_kernel.utils.telemetry.{part}.decorators")
        settings = module.MODEL_DIAGNOSTICS_SETTINGS
        if not (settings.enable_otel_diagnostics or settings.enable_otel_diagnostics_sensitive):
            settings = settings.model_copy(update={"enable_otel_diagnostics": True})
            replace(undo, module, "tracer", provider.get_tracer(module.__name__))
            replace(undo, module, "MODEL_DIAGNOSTICS_SETTINGS", settings)


def a2a(provider: GatedProvider, undo: ExitStack) -> None:
    """Its plugin names each agent by its card, and passes the trace on. Its older spans do neither."""
    plugins, base = _required("a2a.plugins"), _required("a2a.plugins.otel").OpenTelemetryPlugin
    older: Any = importlib.import_module("a2a.utils.telemetry")
    before = plugins.get_global()
    others = getattr(before, "plugins", None)
    if others is None or any(isinstance(plugin, base) for plugin in others):
        return

    class Plugin(base):  # type: ignore[misc,valid-type]
        async def before_handler_run(self, request: Any) -> None:
            token = context.attach(_callers_context(request))
            try:
                await super().before_handler_run(request)
            finally:
                context.detach(token)

    enabled, plugin = older.otel_enabled, Plugin(provider)
    older.otel_enabled = enabled  # The plugin switches the older spans off, but the app's backend may rely on them.
    manager = plugins.sequential(plugin, *others)
    plugins.set_global(manager)
    undo.callback(lambda: plugins.get_global() is manager and plugins.set_global(before))


def _callers_context(request: Any) -> context.Context:
    """The plugin reads a request's headers only where no span is current, and one of the older spans always is."""
    from opentelemetry import propagate

    current = context.get_current()
    with reporting("reading an A2A caller's trace"):
        sent = propagate.extract(request.context.state.get("headers") or {}, current)
        theirs, ours = (trace.get_current_span(each).get_span_context() for each in (sent, current))
        return current if theirs.trace_id == ours.trace_id else sent
    return current


def _required(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise NotInstalledError from error
