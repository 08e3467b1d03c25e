import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config | None = None) -> Config:
    """The config from `source`, else OTEL_HANDOFF_CONFIG, else otel-handoff.toml if there is one. Raises UserError."""
    if isinstance(source, Config):
        return source
    source = source if source is not None else os.environ.get("OTEL_HANDOFF_CONFIG")
    if source is None and not Path("otel-handoff.toml").exists():
        return Config()
    try:
        data = source if isinstance(source, Mapping) else tomllib.loads(Path(source or "otel-handoff.toml").read_text())
        return msgspec.convert(data, Config)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise UserError(f"{source}: {error}") from None
