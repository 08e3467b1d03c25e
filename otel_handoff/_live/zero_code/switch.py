"""Switches a framework's tracing on when the app imports it, and gives way if the app does so itself."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any, Literal

from opentelemetry.metrics import NoOpMeterProvider

from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed, warn_once
from otel_handoff._live.sdk_internals import dependency_conflict, instrumentor_of, no_op_logger_provider
from otel_handoff._live.sdk_patches import mark_as_off, switch_off
from otel_handoff._live.zero_code.frameworks import FRAMEWORKS, GENAI_CONTENT, Framework
from otel_handoff._live.zero_code.gate import GatedProvider
from otel_handoff._live.zero_code.imports import ImportWatch

DISABLED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"

Topic = Literal["problem", "no_spans", "no_content"]
"""A `problem` always matters to the user, and the others only if a run turns out that way."""
Tell = Callable[[Topic, str], None]

_BASE = "opentelemetry.instrumentation.instrumentor"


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
    def __init__(self, instrumentors: bool, tell: Tell) -> None:
        self._instrumentors = instrumentors
        self._tell = tell
        self._undo: dict[str, ExitStack] = {}
        self._taken: set[str] = set()
        """The frameworks that someone else has instrumented."""
        self._unpatch = ExitStack()
        names = [
            name for each in FRAMEWORKS for name in (each.module, *each.packages, *map(_module, each.instrumentors))
        ]
        self._watch = ImportWatch((_BASE, *names))

    def start(self) -> None:
        callbacks: dict[str, Callable[[], None]] = {_BASE: self._watch_instrumentors} if self._instrumentors else {}
        self._watch.start(callbacks | {each.module: partial(self._imported, each) for each in FRAMEWORKS})

    def stop(self) -> None:
        _Active.switch = None
        self._watch.stop()
        self._unpatch.close()
        for name in list(self._undo):
            self._switch_off(name)

    def _switch_off(self, name: str) -> None:
        try:
            self._undo.pop(name, ExitStack()).close()
        except guarded() as error:
            failed("switching a framework's tracing off", error)

    def _watch_instrumentors(self) -> None:
        base = sys.modules[_BASE].BaseInstrumentor
        original = base.instrument

        @wraps(original)
        def instrument(instrumentor: Any, *args: Any, **kwargs: Any) -> Any:
            if _Active.switch is self and not isinstance(kwargs.get("tracer_provider"), GatedProvider):
                self._give_way(type(instrumentor))
            return original(instrumentor, *args, **kwargs)

        def unpatch() -> None:
            if base.instrument is instrument:
                base.instrument = original

        base.instrument = instrument
        self._unpatch.callback(unpatch)

    def _give_way(self, kind: type) -> None:
        """The app's own call decides the provider and the options, as it would without the package."""
        for framework in FRAMEWORKS:
            modules = tuple(map(_module, framework.instrumentors))
            if any(each.__module__.startswith(modules) for each in kind.__mro__):
                self._taken.add(framework.name)
                self._switch_off(framework.name)

    def _imported(self, framework: Framework) -> None:
        disabled = {name.strip() for name in os.environ.get(DISABLED, "").split(",")}
        if disabled & {"*", framework.name}:
            self._tell("no_spans", f"{framework.title}: {DISABLED} keeps its tracing from being switched on.")
            return
        undo = self._undo[framework.name] = ExitStack()
        try:
            if framework.built_in is not None:
                framework.built_in(undo)
            elif not self._instrument(framework, undo) and framework.install:
                self._tell(
                    "problem",
                    f"{framework.title} is in use, but makes no spans without an instrumentor: "
                    f"pip install {framework.install}",
                )
                return
        except guarded() as error:
            self._switch_off(framework.name)
            why = f"{type(error).__name__}: {str(error)[:300]}"
            self._tell("problem", f"{framework.title}: its tracing could not be switched on ({why}).")
            return
        if framework.no_spans:
            self._tell("no_spans", f"{framework.title}: {framework.no_spans}.")
        if framework.no_content:
            self._tell("no_content", f"{framework.title}: {framework.no_content}.")

    def _instrument(self, framework: Framework, undo: ExitStack) -> bool:
        """False if it needs an instrumentor, and none is installed."""
        paths = framework.instrumentors
        if not (paths and self._instrumentors) or framework.name in self._taken or any(map(_is_on, paths)):
            return True
        path = next(filter(_is_installed, paths), None)
        if path is None or not framework.needs_instrumentor():
            return path is not None
        module = importlib.import_module(_module(path))
        instrumentor = getattr(module, path.partition(":")[2])()
        if (conflict := dependency_conflict(instrumentor)) is not None:
            raise RuntimeError(conflict)
        unset = GENAI_CONTENT not in os.environ
        with framework.around(undo), _undoing_patches(module, undo), ExitStack() as meanwhile:
            if unset:  # Only while it reads its settings: any other instrumentation's spans would pass the gate.
                os.environ[GENAI_CONTENT] = "SPAN_ONLY"
                meanwhile.callback(os.environ.pop, GENAI_CONTENT)
            provider = GatedProvider()
            undo.callback(provider.mute)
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
        return True


@contextmanager
def _undoing_patches(module: Any, undo: ExitStack) -> Iterator[None]:
    """OpenLLMetry's `uninstrument` misses its patches on methods, which would then shut the app's own out."""
    wrap = getattr(module, "wrap_function_wrapper", None)
    if wrap is None:
        yield
        return

    def restore(owner: object, name: str, original: object, patch: object) -> None:
        if vars(owner).get(name) is patch:
            setattr(owner, name, original)

    def recording(*args: Any, **kwargs: Any) -> Any:
        patch = wrap(*args, **kwargs)
        target = args[0] if args else kwargs.get("module") or kwargs["target"]  # wrapt 2 renamed it.
        owner, name, _ = sys.modules["wrapt"].resolve_path(target, args[1] if args[1:] else kwargs["name"])
        undo.callback(restore, owner, name, patch.__wrapped__, patch)
        return patch

    module.wrap_function_wrapper = recording
    try:
        yield
    finally:
        module.wrap_function_wrapper = wrap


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
