"""Calls back once the app has imported a module, so that no framework is imported for the package's sake."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from otel_handoff._live.losses import reporting


class ImportWatch:
    """A finder on `sys.meta_path` that notes when the `packages` have been imported.

    A callback waits until its thread is importing none of them, so it may import their modules itself.
    """

    def __init__(self, packages: tuple[str, ...]) -> None:
        self._packages = tuple(f"{name}." for name in packages)
        self._waiting: dict[str, Callable[[], None]] = {}
        self._thread = threading.local()

    def start(self, callbacks: dict[str, Callable[[], None]]) -> None:
        self._waiting = callbacks
        sys.meta_path.insert(0, self)
        self.importing(lambda: None)

    def stop(self) -> None:
        self._waiting = {}
        # A new list, since another thread's import may be walking this one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def importing(self, work: Callable[[], None]) -> None:
        if getattr(self._thread, "busy", False):
            return work()
        self._thread.busy = True
        try:
            work()
            while due := [name for name in list(self._waiting) if name in sys.modules]:
                self._call(due[0])
        finally:
            self._thread.busy = False
        return None

    def _call(self, name: str) -> None:
        with reporting(f"switching on the tracing of {name}"):
            if (callback := self._waiting.pop(name, None)) is not None:
                callback()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (self._waiting and f"{name}.".startswith(self._packages)) or getattr(self._thread, "busy", False):
            return None
        self._thread.busy = True  # Another hook may ask every finder in turn, as this one does.
        try:
            finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._thread.busy = False
        if spec is not None and spec.loader is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Watched(self, spec, spec.loader)
        return spec


class _Watched(Loader):
    """Stands in for a loader until the module runs, which sees only the real one."""

    def __init__(self, watch: ImportWatch, spec: ModuleSpec, loader: Loader) -> None:
        self._watch, self._spec, self._loader = watch, spec, loader

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:
            self._spec.loader = module.__loader__ = self._loader
        self._watch.importing(lambda: self._loader.exec_module(module))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
