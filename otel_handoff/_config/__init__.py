"""otel-handoff.toml and the environment."""

from otel_handoff._config.loading import load_config
from otel_handoff._config.schema import Config, split_pair

__all__ = ["Config", "load_config", "split_pair"]
