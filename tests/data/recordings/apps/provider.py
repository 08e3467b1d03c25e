"""The scripted provider, for apps that use a real model client. Run them with the project's root on PYTHONPATH."""

import os
from contextlib import ExitStack

import tests.frameworks.apps.loopback  # noqa: F401
from tests.frameworks.servers import OVERLOADED, call, serving, variables

__all__ = ["OVERLOADED", "URL", "call", "script"]

_running = ExitStack()
_server = _running.enter_context(serving([]))
os.environ.update(variables(_server.url))
URL = f"{_server.url}/v1"


def script(*replies):
    """The replies to the next model calls, in order. An error at the end stays for good."""
    _server.replies[:] = [*replies, *[replies[-1]] * 50 * (replies[-1] == OVERLOADED)]
