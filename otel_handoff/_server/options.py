"""How the receiver is to run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from otel_handoff._config import Config
from otel_handoff._engine.runs import Run
from otel_handoff._server.limits import DEFAULT_OPEN_MIB, DEFAULT_OPEN_RUNS, DEFAULT_REQUEST_MIB

CALLER_GRACES = 10
"""The default wait for a remote caller's spans, in grace periods."""


class Labels(Protocol):
    """The files of `--labels`."""

    version: int

    def reread(self) -> str: ...
    def apply(self, runs: Iterable[Run]) -> Iterator[Run]: ...


@dataclass(frozen=True, kw_only=True)
class Options:
    config: Config
    grace: float
    caller_grace: float
    host: str = "127.0.0.1"
    port: int = 4318
    grpc_port: int | None = None
    open_bytes: int = DEFAULT_OPEN_MIB * 2**20
    request_bytes: int = DEFAULT_REQUEST_MIB * 2**20
    directory: str | None = None
    forward: str | None = None
    forward_headers: dict[str, str] = field(default_factory=dict, repr=False)
    token: str | None = field(default=None, repr=False)
    allow_unauthenticated: bool = False
    allowed_hosts: tuple[str, ...] = ()
    trace_url: str | None = None
    labels: Labels | None = None
    follow_sessions: bool = False
    split_sessions: bool = False

    @cached_property
    def open_runs(self) -> int:
        """The config's limit if it changes that. Its default is for one app, whose runs wait out no grace period."""
        given = self.config.limits.max_open_runs
        return DEFAULT_OPEN_RUNS if given == Config().limits.max_open_runs else given
