"""Finds the config and loads it."""

import os
from collections.abc import Mapping
from typing import Any, Final

from msgspec.structs import replace

from otel_handoff._config.environment import CONFIG, overrides
from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError

DEFAULT_FILE: Final = "otel-handoff.toml"


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config | None = None) -> Config:
    """The config from `source`, else OTEL_HANDOFF_CONFIG, else otel-handoff.toml if there is one. Raises UserError.

    The environment overrides a file or a mapping. Pairs come back spelt `from -> to`, and schema files read.
    """
    if isinstance(source, Config):
        return source
    named_by = ""
    if source is None:
        if source := os.environ.get(CONFIG, "").strip():
            named_by = f" (from {CONFIG})"
        else:
            source = DEFAULT_FILE if os.path.lexists(DEFAULT_FILE) else {}
    return replace(Config() if source == {} else _load(source, named_by), **overrides())


def _load(source: Any, named_by: str) -> Config:
    # Imported here, so that an app with no config does not pay for them.
    from pathlib import Path

    from otel_handoff._config.building import build
    from otel_handoff._config.files import read_toml
    from otel_handoff._config.references import resolve

    if not isinstance(source, Mapping | str | os.PathLike):
        raise UserError(f"config must be a path or a mapping, not {type(source).__name__}")
    origin = "config" if isinstance(source, Mapping) else os.fsdecode(source) + named_by
    try:
        if isinstance(source, Mapping):
            return resolve(build(source, Path()), origin)
        path = Path(os.path.expanduser(os.fsdecode(source)))
        return resolve(build(read_toml(path), path.parent), origin)
    except ValueError as error:
        raise UserError(" ".join(f"{origin}: {error}".splitlines())) from None
