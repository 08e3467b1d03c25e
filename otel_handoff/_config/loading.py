"""Finds the config and loads it."""

import os
import re
from collections.abc import Mapping
from typing import Any, Final

from msgspec.structs import replace

from otel_handoff._config.environment import ALLOW_LIST, CONFIG, is_switched_off, overrides
from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError
from otel_handoff._guard import guarded, ignoring

DEFAULT_FILE: Final = "otel-handoff.toml"

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None


def load_config(source: ConfigSource = None) -> Config:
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
    config = replace(Config() if source == {} else _load(source, named_by), **overrides())
    return replace(config, strip_content=True) if config.allow_list else config


def config_or_defaults(source: ConfigSource) -> tuple[Config, str]:
    """The config, and what was wrong with it if the defaults had to stand in. No mistake switches an allow-list off."""
    try:
        return load_config(source), ""
    except guarded() as error:
        problem = f"the config is ignored and the defaults apply: {error}"
    config = Config()
    with ignoring():  # The mistake may be in the environment.
        config = load_config({})
    if not is_switched_off(ALLOW_LIST) or _asks_for_allow_list(source):
        config = replace(config, allow_list=True, strip_content=True)
    return config, problem


def _asks_for_allow_list(source: Any) -> bool:
    """Of a config that does not load, so by its words alone."""
    with ignoring():
        if isinstance(source, Mapping):
            written = repr(source)
        else:
            with open(os.path.expanduser(source or os.environ.get(CONFIG, "").strip() or DEFAULT_FILE), "rb") as file:
                written = file.read(2**20).replace(b"\0", b"").decode("latin-1")
        return bool(re.search(r"(?i)allow[_ -]?list\W*(?:true|yes|on|1)", written))
    return False


def _load(source: Any, named_by: str) -> Config:
    # Imported here, so that an app with no config does not pay for them.
    from pathlib import Path

    from otel_handoff._config.building import build
    from otel_handoff._config.config_files import read_toml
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
