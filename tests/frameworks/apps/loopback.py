"""Imported first by an app that loads third parties' SDKs: it can then connect only to the test's own servers."""

import os
import sys
from urllib.parse import urlsplit

PORTS = {urlsplit(os.environ["OPENAI_BASE_URL"]).port}
"""An app that starts a server adds its port."""


def _refuse_others(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"{arguments[0]} is not one of the test's servers")
    if event == "socket.connect" and arguments[1] not in {("127.0.0.1", port) for port in PORTS}:
        raise OSError(f"{arguments[1]} is not one of the test's servers")


sys.addaudithook(_refuse_others)
