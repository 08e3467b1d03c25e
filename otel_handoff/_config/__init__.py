"""otel-handoff.toml and the environment."""

from otel_handoff._config.environment import ENVIRONMENT, digest_key
from otel_handoff._config.loading import ConfigSource, config_or_defaults, load_config
from otel_handoff._config.schema import Config, split_pair

__all__ = ["ENVIRONMENT", "Config", "ConfigSource", "config_or_defaults", "digest_key", "load_config", "split_pair"]
