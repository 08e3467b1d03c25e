"""Every environment variable that sets something in the config's place. An empty one counts as unset."""

import os
from typing import Final, NamedTuple

from otel_handoff._errors import UserError


class Variable(NamedTuple):
    meaning: str
    key: str = ""
    """The config key that it overrides."""


CONFIG: Final = "OTEL_HANDOFF_CONFIG"
ALLOW_LIST: Final = "OTEL_HANDOFF_ALLOW_LIST"
DIGEST_KEY: Final = "OTEL_HANDOFF_DIGEST_KEY"

ENVIRONMENT: Final = {
    CONFIG: Variable("The config file, in place of `otel-handoff.toml` in the working folder."),
    DIGEST_KEY: Variable(
        "The secret under which arguments are digested. Give every process the same one to compare arguments across "
        "processes and restarts; without it, each process makes its own."
    ),
    "OTEL_HANDOFF_COUNTERS": Variable("`false` leaves the counting of runs to `serve`.", "counters"),
    "OTEL_HANDOFF_CAPTURE_CONTENT": Variable(
        "`true` writes decorated steps' payloads on their spans.", "capture_content"
    ),
    "OTEL_HANDOFF_STRIP_CONTENT": Variable(
        "`false` lets content through the exporters that the package builds.", "strip_content"
    ),
    ALLOW_LIST: Variable("`true` strips every attribute that is not known to be harmless.", "allow_list"),
    "OTEL_HANDOFF_PROMETHEUS": Variable("`true` puts the counters on prometheus_client's `/metrics`.", "prometheus"),
    "OTEL_HANDOFF_PROPAGATE": Variable("`true` sends and accepts the calling state across processes.", "propagate"),
}

_SWITCHES: Final = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)


def digest_key() -> bytes | None:
    return os.fsencode(os.environ.get(DIGEST_KEY, "").strip()) or None


def is_switched_off(name: str) -> bool:
    return not _SWITCHES.get(_text_of(name).lower() or "false", True)


def _text_of(name: str) -> str:
    # An env file keeps the quotation marks that a shell would have taken off.
    return os.environ.get(name, "").strip().strip("\"'")


def overrides() -> dict[str, bool]:
    """By config key."""
    found = {}
    for name, variable in ENVIRONMENT.items():
        if variable.key and (text := _text_of(name)):
            if text.lower() not in _SWITCHES:
                raise UserError(f"{name} must be true or false, not {text[:40]!r}")
            found[variable.key] = _SWITCHES[text.lower()]
    return found
