"""HTTP to one backend: retries, `Retry-After`, and credentials that go to that host alone."""

import base64
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._readers.documents import decode
from otel_handoff._readers.file_blocks import Block
from otel_handoff._readers.read_limits import MAX_DOCUMENT_BYTES
from otel_handoff._span import Span

RETRIES = 5
BACKOFF_SECONDS = 0.25
TIMEOUT_SECONDS = 120
MAX_WAIT_SECONDS = 900
"""The longest `Retry-After` that is waited out."""

_T = TypeVar("_T")


class PullStopped(UnreadableInput):
    """No further request can do better: the backend is away, or refuses the credentials."""


class BadAnswer(UnreadableInput):
    """One request failed. `status` is 200 if the answer was not what that backend gives."""

    def __init__(self, message: str, status: int = 200, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


def variable(*names: str) -> str:
    """The first of these environment variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def basic(user: str, password: str) -> dict[str, str]:
    pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
    return {"Authorization": f"Basic {pair}"} if user or password else {}


def listed_headers(name: str) -> dict[str, str]:
    """The headers in a variable that holds `KEY=VALUE,KEY=VALUE`, as OTEL_EXPORTER_OTLP_HEADERS does."""
    pairs = [pair.partition("=") for pair in variable(name).split(",") if pair.strip()]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise UserError(f"{name} must be written as KEY=VALUE,KEY=VALUE.")
    return {unquote(key).strip(): unquote(value).strip() for key, _, value in pairs}


class BackendClient(requests.Session):
    """Asks one server. No message that it raises holds a credential, even if the server's answer repeats one."""

    def __init__(self, url: str, headers: Mapping[str, str], variables: str, waiting: Callable[[float], None]) -> None:
        """`variables` names those that hold the credentials. `waiting` hears of each wait that the server asks for."""
        super().__init__()
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
                raise ValueError
        except ValueError:
            raise UserError("The URL must be a server's address, such as http://localhost:16686.") from None
        self.url = _origin(parts.geturl()) + parts.path.rstrip("/")
        credentials = {**headers, **basic(unquote(parts.username or ""), unquote(parts.password or ""))}
        if not all(text.isascii() and text.isprintable() for pair in credentials.items() for text in pair):
            raise UserError(f"A credential holds a line break or is not ASCII. Check {variables}.")
        self._variables = variables
        self._secrets = sorted({part for value in credentials.values() for part in _secrets_in(value)}, key=len)

        def sign(request: Any) -> Any:
            request.headers.update(credentials)
            return request

        self.auth = sign if credentials else None
        self.headers.update({"Accept": "application/json", "User-Agent": "otel-handoff"})
        self.mount(f"{parts.scheme}://", HTTPAdapter(max_retries=_retries(waiting)))

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        target = super().get_redirect_target(resp)
        if target and (origin := _origin(urljoin(resp.url, target))) != _origin(self.url):
            raise PullStopped(self._hidden(f"{self.url} redirects to {origin}. If that is the backend, give its URL."))
        return target

    def ask(self, path: str, query: Mapping[str, Any] | None = None, post: Any = None) -> bytes:
        """The body of a good answer to a GET, or to a POST of `post` as JSON. Raises BadAnswer or PullStopped."""
        method, body = "GET" if post is None else "POST", bytearray()
        try:
            with self.request(method, self.url + path, query, json=post, timeout=TIMEOUT_SECONDS, stream=True) as reply:
                for chunk in reply.iter_content(2**20):
                    body += chunk
                    if len(body) > MAX_DOCUMENT_BYTES:
                        raise BadAnswer(f"{path} answered with more than {MAX_DOCUMENT_BYTES // 2**20} MiB")
        except (requests.RequestException, HTTPError) as error:
            raise PullStopped(self._hidden(f"No answer from {self.url}: {_first_cause(error)}.")) from None
        status = reply.status_code
        if status in (401, 403):
            raise PullStopped(f"{self.url} refused the credentials ({status}). Check {self._variables}.")
        if status == 429:
            raise PullStopped(f"{self.url} goes on limiting the rate of requests (429).")
        if status != 200:
            said = "" if body.lstrip().startswith(b"<") else self._hidden(body[:4096].decode(errors="replace"))
            message = f"{self.url}{path} answered {status}: {' '.join(said.split())[:200]}".rstrip(": ")
            raise BadAnswer(message, status, bytes(body))
        return bytes(body)

    def ask_for(self, shape: type[_T], path: str, query: Mapping[str, Any] | None = None, post: Any = None) -> _T:
        """The answer as `shape`."""
        try:
            return msgspec.json.decode(self.ask(path, query, post), type=shape, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise BadAnswer(f"{self.url}{path} did not answer as this backend does; is the URL right?") from None

    def _hidden(self, text: str) -> str:
        for secret in reversed(self._secrets):
            text = text.replace(secret, "***")
        return text


def spans_in(answer: bytes | list[msgspec.Raw]) -> list[Span]:
    """The spans in an answer or in some of its rows, as a file of it would give them. Raises BadAnswer."""
    spans, account = decode(Block(answer if isinstance(answer, bytes) else msgspec.json.encode(answer), "json"))
    if problems := account.damaged.first + account.foreign.first:
        raise BadAnswer(f"an answer could not be read ({problems[0][1]})")
    return spans + [span for parts in account.waiting.values() for span in parts]


def _retries(waiting: Callable[[float], None]) -> Retry:
    class Patient(Retry):
        def get_retry_after(self, response: Any) -> float | None:
            try:
                seconds = super().get_retry_after(response)
            except HTTPError:  # it is no number and no date
                return None
            if seconds and seconds > MAX_WAIT_SECONDS:
                raise PullStopped(f"The backend asks for a wait of {seconds / 60:,.0f} minutes.")
            if seconds:
                waiting(seconds)
            return seconds

    return Patient(
        total=RETRIES,
        connect=1,
        backoff_factor=BACKOFF_SECONDS,
        status_forcelist=(429, 500, 502, 503, 504),
        allowed_methods=None,  # the POSTs are searches too
        raise_on_status=False,
    )


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def _secrets_in(header: str) -> list[str]:
    scheme, _, secret = header.rpartition(" ")
    try:
        parts = base64.b64decode(secret).decode().split(":", 1) if scheme == "Basic" else []
    except ValueError:
        parts = []
    return [part for part in (secret, *parts) if len(part) > 3]


def _first_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
