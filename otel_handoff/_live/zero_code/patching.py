"""Changes to other libraries that can be undone."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def replace(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    """Sets an attribute until `undo` runs. If someone else has replaced it by then, theirs stays."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    undo.callback(_restore, owner, name, original, value)


def _restore(owner: object, name: str, original: object, patch: object) -> None:
    if vars(owner).get(name) is patch:
        setattr(owner, name, original)


@contextmanager
def undoing_patches(module: Any, undo: ExitStack) -> Iterator[None]:
    """OpenLLMetry's `uninstrument` misses its patches on methods, which would then shut the app's own out."""
    wrap = getattr(module, "wrap_function_wrapper", None)
    if wrap is None:
        yield
        return

    def recording(*args: Any, **kwargs: Any) -> Any:
        patch = wrap(*args, **kwargs)
        target = args[0] if args else kwargs.get("module") or kwargs["target"]  # wrapt 2 renamed it.
        owner, name, _ = sys.modules["wrapt"].resolve_path(target, args[1] if args[1:] else kwargs["name"])
        undo.callback(_restore, owner, name, patch.__wrapped__, patch)
        return patch

    module.wrap_function_wrapper = recording
    try:
        yield
    finally:
        module.wrap_function_wrapper = wrap
