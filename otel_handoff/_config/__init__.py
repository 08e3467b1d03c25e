"""otel-handoff.toml and the environment, as one frozen `Config`.

`schema` declares every key. `loading` finds the config and takes it through the rest: `config_files` reads the TOML,
`building` checks each key and reads the schema files, and `references` checks the states that one part names for
another. Last, the variables of `environment` override the switches.
"""

from otel_handoff._config.environment import ENVIRONMENT, digest_key
from otel_handoff._config.loading import ConfigSource, config_or_defaults, load_config
from otel_handoff._config.schema import Config, split_pair

__all__ = ["ENVIRONMENT", "Config", "ConfigSource", "config_or_defaults", "digest_key", "load_config", "split_pair"]
