"""Switches a framework's tracing on when the app imports it, and gives way if the app does so itself."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, Literal

from opentelemetry import trace
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff._guard import guarded, ignoring
from otel_handoff._live.losses import reporting, warn_once
from otel_handoff._live.open_runs import open_span_of
from otel_handoff._live.sdk_internals import dependency_conflict, instrumentor_of, no_op_logger_provider
from otel_handoff._live.sdk_patches import mark_as_off, switch_off
from otel_handoff._live.tagger import calling_state
from otel_handoff._live.zero_code import langchain_tracers, span_gate, vendors
from otel_handoff._live.zero_code.built_in_tracing import GENAI_CONTENT, NotInstalledError
from otel_handoff._live.zero_code.framework_parents import is_inside_langchain
from otel_handoff._live.zero_code.frameworks import FRAMEWORKS, Framework
from otel_handoff._live.zero_code.gated_provider import GatedProvider, recording_provider
from otel_handoff._live.zero_code.import_watch import ImportWatch
from otel_handoff._live.zero_code.patching import replace, undoing_patches

DISABLED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"

Topic = Literal["problem", "no_spans", "no_content"]
"""A `problem` always matters to the user, and the others only if a run turns out that way."""
Tell = Callable[[Topic, str], None]

_BASE = "opentelemetry.instrumentation.instrumentor"
_DETACHED_MODEL_CALLS = ("langchain_core.language_models", "llama_index.llms")
"""The modules whose model calls have a span that is never the current one."""


def _log_problems(topic: Topic, text: str) -> None:
    if topic == "problem":
        warn_once(text)


class _Active:
    switch: "_Switch | None" = None


def switch_on(*, instrumentors: bool = True, tell: Tell = _log_problems) -> Callable[[], None]:
    """Returns what undoes it. A second call does nothing. Without `instrumentors`, someone else loads those."""
    if _Active.switch is not None:
        return lambda: None
    switch = _Active.switch = _Switch(instrumentors, tell)
    switch.start()
    return switch.stop


class _Switch:
    """Waits for each framework's import, switches its tracing on, and remembers how to switch it off."""

    def __init__(self, instrumentors: bool, tell: Tell) -> None:
        self._instrumentors = instrumentors
        self._tell = tell
        self._undo: dict[str, ExitStack] = {}
        """By name, the frameworks whose tracing is on for our sake."""
        self._taken: set[str] = set()
        """The frameworks that someone else has instrumented."""
        self._agent_packages: tuple[str, ...] = ()
        """Those of the agent frameworks in use, which speak for their own model calls."""
        self._missing: dict[str, str] = {}
        """By name, what to say of a framework that can make no spans, once the app is seen to call it."""
        self._unpatch = ExitStack()
        names = [
            name for each in FRAMEWORKS for name in (each.module, *each.packages, *map(_module, each.instrumentors))
        ]
        self._watch = ImportWatch((_BASE, vendors.LANGSMITH_SPANS, langchain_tracers.LANGFUSE_CALLBACK, *names))

    def start(self) -> None:
        self._watch.start(
            {
                _BASE: self._watch_instrumentors,
                vendors.LANGSMITH_SPANS: partial(vendors.wait_for_langsmith, self._unpatch),
                langchain_tracers.LANGFUSE_CALLBACK: partial(langchain_tracers.name_langfuses_errors, self._unpatch),
                **{each.module: partial(self._imported, each) for each in FRAMEWORKS},
            }
        )

    def stop(self) -> None:
        _Active.switch = None
        self._watch.stop()
        self._unpatch.close()
        span_gate.overlook_none()
        for name in list(self._undo):
            self._switch_off(name)

    def _switch_off(self, name: str) -> None:
        with reporting("switching a framework's tracing off"):
            self._undo.pop(name, ExitStack()).close()

    def _watch_instrumentors(self) -> None:
        base = sys.modules[_BASE].BaseInstrumentor
        original = base.instrument

        @wraps(original)
        def instrument(instrumentor: Any, *args: Any, **kwargs: Any) -> Any:
            if _Active.switch is self and not isinstance(kwargs.get("tracer_provider"), GatedProvider):
                self._give_way(type(instrumentor))
            return original(instrumentor, *args, **kwargs)

        replace(self._unpatch, base, "instrument", instrument)

    def _give_way(self, kind: type) -> None:
        """The app's own call decides the provider and the options, as it would without the package."""
        for framework in FRAMEWORKS:
            modules = tuple(f"{_module(path)}." for path in framework.instrumentors)
            if any(f"{each.__module__}.".startswith(modules) for each in kind.__mro__):
                self._taken.add(framework.name)
                self._missing.pop(framework.name, None)
                self._switch_off(framework.name)
                self._overlook_echoes(framework)

    def _overlook_echoes(self, framework: Framework) -> None:
        """The app's instrumentor for a provider's SDK repeats a framework's model calls, outside that framework's tree.

        One that failed would read as a run of its own.
        """

        def is_echo(span: ReadableSpan) -> bool:
            if span.parent:
                return _is_called_from(_DETACHED_MODEL_CALLS)
            return is_inside_langchain() or _is_called_from(self._agent_packages)

        for path in framework.instrumentors if framework.role == "models" else ():
            span_gate.overlook(recording_provider(), _module(path), is_echo)

    def _imported(self, framework: Framework) -> None:
        title, name = framework.title, framework.name
        if framework.role == "agents":
            self._agent_packages += framework.packages or (framework.module,)
        if name == "langchain":
            langchain_tracers.choose_one(self._unpatch, lambda: name in self._undo, partial(self._report_missing, name))
        if {"*", name} & {each.strip() for each in os.environ.get(DISABLED, "").split(",")}:
            self._tell("no_spans", f"{title}: {DISABLED} keeps its tracing from being switched on.")
            return
        try:
            self._switch_on(framework)
        except NotInstalledError:
            self._switch_off(name)
            self._lacks_package(framework)
        except guarded() as error:
            self._switch_off(name)
            why = f"{type(error).__name__}: {str(error)[:300]}"
            # Every framework imports some provider's SDK, which the app may never call itself.
            topic: Topic = "no_spans" if framework.role == "models" else "problem"
            self._tell(topic, f"{title}: its tracing could not be switched on ({why}).")
        else:
            if framework.no_spans:
                self._tell("no_spans", f"{title}: {framework.no_spans}.")
            if framework.no_content:
                self._tell("no_content", f"{title}: {framework.no_content}.")

    def _lacks_package(self, framework: Framework) -> None:
        """Many apps import LangChain beside a vendor that traces it, or a provider's SDK only through a framework."""
        self._missing[framework.name] = (
            f"{framework.title} is in use, but makes no spans for us: pip install {framework.install}"
        )
        if framework.role == "models":
            self._watch_first_call(framework)
        elif framework.name != "langchain":
            self._report_missing(framework.name)

    def _watch_first_call(self, sdk: Framework) -> None:
        """Names the missing instrumentor when the app calls the SDK itself, outside any traced run."""

        def watched(original: Any) -> Any:
            @wraps(original)
            def build_request(*args: Any, **kwargs: Any) -> Any:
                with ignoring():
                    if sdk.name in self._missing and not (self._is_traced(sdk) or _is_inside_a_run()):
                        self._report_missing(sdk.name)
                return original(*args, **kwargs)

            return build_request

        self._tell("no_spans", self._missing[sdk.name])
        client = getattr(sys.modules.get(f"{sdk.module}._base_client"), "BaseClient", None)
        if hasattr(client, "_build_request"):
            replace(self._unpatch, client, "_build_request", watched(vars(client)["_build_request"]))

    def _report_missing(self, name: str) -> None:
        if text := self._missing.pop(name, ""):
            self._tell("problem", text)

    def _switch_on(self, framework: Framework) -> None:
        paths = framework.instrumentors
        if framework.name in self._taken or any(map(_is_on, paths)):
            return self._overlook_echoes(framework)
        path = next(filter(_is_installed, paths), None)
        if not self._instrumentors and (path is not None or framework.built_in is None):
            return None
        undo = self._undo[framework.name] = ExitStack()
        provider = GatedProvider(partial(self._is_traced, framework))
        undo.callback(provider.mute)
        if framework.built_in is not None:
            try:
                return framework.built_in(provider, undo)
            except NotInstalledError:
                if path is None:
                    raise
        if path is None and framework.install:
            raise NotInstalledError
        if path is not None and framework.needs_instrumentor():
            _instrument(framework, path, provider, undo)
        return None

    def _is_traced(self, framework: Framework) -> bool:
        """Whether another tracer has the call that this thread is making to the framework."""
        if framework.mlflow and vendors.mlflow_autologs(framework.mlflow):
            return True
        if framework.role != "models":
            return False
        current = trace.get_current_span()
        if isinstance(current, ReadableSpan) and span_gate.is_model_call(current):
            return True
        wrappers = self._agent_packages + vendors.model_wrappers()
        return is_inside_langchain() or vendors.logfire_instruments(framework.module) or _is_called_from(wrappers)


def _is_inside_a_run() -> bool:
    around = open_span_of(trace.get_current_span())
    return around is not None and bool(calling_state(around))


def _is_called_from(packages: tuple[str, ...]) -> bool:
    prefixes = tuple(f"{package}." for package in packages)
    frame = inspect.currentframe()
    while frame is not None and not f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
        frame = frame.f_back
    return frame is not None


def _instrument(framework: Framework, path: str, provider: GatedProvider, undo: ExitStack) -> None:
    module = importlib.import_module(_module(path))
    instrumentor = getattr(module, path.partition(":")[2])()
    if (conflict := dependency_conflict(instrumentor)) is not None:
        raise RuntimeError(conflict)
    with framework.around(undo), undoing_patches(module, undo), ExitStack() as meanwhile:
        if GENAI_CONTENT not in os.environ:
            # Only while it reads its settings: any other instrumentation's spans would pass the gate.
            os.environ[GENAI_CONTENT] = "SPAN_ONLY"
            meanwhile.callback(os.environ.pop, GENAI_CONTENT)
        undo.callback(switch_off, instrumentor)
        instrumentor.instrument(
            tracer_provider=provider,
            meter_provider=NoOpMeterProvider(),
            logger_provider=no_op_logger_provider(),
            exclusive_processor=False,  # Or OpenInference takes the app's own trace processors away.
            skip_dep_check=True,
        )
    # Vendors' set-ups pass over an instrumentor that is on, and their exporters would then lack content.
    mark_as_off(instrumentor)


def _module(path: str) -> str:
    return path.partition(":")[0]


def _is_on(path: str) -> bool:
    kind = getattr(sys.modules.get(_module(path)), path.partition(":")[2], None)
    return bool(getattr(instrumentor_of(kind), "is_instrumented_by_opentelemetry", False))


def _is_installed(path: str) -> bool:
    try:
        spec = importlib.util.find_spec(_module(path))
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None
