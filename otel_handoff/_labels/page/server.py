"""Serves the page on loopback, to the one browser that was given its address."""

import hmac
import json
import re
import secrets
import socketserver
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qs

import msgspec

from otel_handoff._errors import UserError
from otel_handoff._labels.page.worklist import Conflict, Reply, Worklist

MAX_REQUEST_BYTES = 65_536

_T = TypeVar("_T")

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/view.js": ("view.js", "text/javascript"),
    "/story.js": ("story.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Any port, so that the page also works through an SSH tunnel.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class LabelServer(socketserver.ThreadingTCPServer):
    """Listens on 127.0.0.1. The page's own files are open, and its API needs the token in `url`."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There it would let another program take the port over.
    request_queue_size = 32

    def __init__(self, worklist: Worklist, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.worklist = worklist
        self.token = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        # A fragment is never sent in a request, a referrer or a log.
        return f"http://127.0.0.1:{self.server_address[1]}/#{self.token}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A closed tab is no news.
            super().handle_error(request, client_address)


class _LostAnswers(msgspec.Struct):
    restore: bool


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The label file cannot be written: {error.strerror}."
        raise _Refused(HTTPStatus.INTERNAL_SERVER_ERROR, message) from None


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        try:
            self._check_site()
            if self.command == "GET" and (file := _FILES.get(self.path.partition("?")[0])):
                self._send(HTTPStatus.OK, file[1], Path(__file__).with_name(file[0]).read_bytes())
                return
            self._check_token()
            status, document = HTTPStatus.OK, self._api()
        except _Refused as refused:
            status, document = refused.status, {"error": str(refused)}
        except Conflict as conflict:
            status, document = HTTPStatus.CONFLICT, {"error": str(conflict), "run": conflict.summary}
        except UserError as error:
            status, document = HTTPStatus.CONFLICT, {"error": str(error)}
        self._send(status, "application/json", json.dumps(document).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _check_site(self) -> None:
        """Another site shows in Origin, and one that points its own name at this machine shows in Host."""
        host = self.headers.get("Host", "")
        if not _LOOPBACK_HOST.fullmatch(host) or self.headers.get("Origin") not in (None, f"http://{host}"):
            raise _Refused(HTTPStatus.FORBIDDEN, "This page answers only itself, on this machine.")

    def _check_token(self) -> None:
        if not hmac.compare_digest(self.headers.get("X-Token", "").encode(), self.server.token.encode()):
            raise _Refused(HTTPStatus.FORBIDDEN, "Open the whole address that 'otel-handoff label' printed last.")

    def _api(self) -> dict[str, Any]:
        worklist = self.server.worklist
        path, _, query = self.path.partition("?")
        options = parse_qs(query)
        if (self.command, path) == ("GET", "/api/runs"):
            return worklist.overview(options.get("known", [""])[0])
        if (self.command, path) == ("POST", "/api/runs/lost"):
            restore = self._body(_LostAnswers).restore
            with _writing():
                worklist.settle_lost(restore)
            return worklist.overview()
        route = re.fullmatch(r"/api/runs/(\d{1,9})(?:/turns/(\d{1,9}))?", path)
        if not route or (index := int(route[1])) >= len(worklist):
            raise _Refused(HTTPStatus.NOT_FOUND, "There is no such run.")
        if route[2]:
            if (turn := worklist.earlier_turn(index, int(route[2]), "full" in options)) is None:
                raise _Refused(HTTPStatus.NOT_FOUND, "There is no such turn.")
            return turn
        if self.command == "GET":
            return worklist.detail(index, "full" in options)
        reply = self._body(Reply)
        with _writing():
            return worklist.answer(index, reply)

    def _body(self, kind: type[_T]) -> _T:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise _Refused(HTTPStatus.LENGTH_REQUIRED, "The request has no length.")
        if int(length) > MAX_REQUEST_BYTES:
            raise _Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The answer is too long.")
        try:
            return msgspec.json.decode(self.rfile.read(int(length)), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _Refused(HTTPStatus.BAD_REQUEST, f"That is no answer: {error}") from None

    def _send(self, status: HTTPStatus, media_type: str, body: bytes) -> None:
        self.send_response(status)
        headers = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(body)), **_HEADERS}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
