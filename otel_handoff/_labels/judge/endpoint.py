"""A client for an OpenAI-compatible chat endpoint that waits out rate limits and never shows the key."""

import asyncio
import ipaddress
import json
import random
import re
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._labels.apply import Warn
from otel_handoff._labels.judge.context_window import CutWatch
from otel_handoff._labels.store import one_line

MAX_RESPONSE_BYTES = 4 * 2**20
MAX_RETRY_AFTER_SECONDS = 300
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 30
_LONG_WAIT_SECONDS = 10
_OLLAMA_PORT = 11434
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"(invalid|unknown|no such) model|not a valid model|model.{0,80} not (found|exist)", re.IGNORECASE
)

_FORMATS = ("a JSON Schema", "a JSON Schema without lengths", "JSON mode", "plain text")
"""From the strictest to what any server takes. Every answer is checked here in any case."""


class NoReply(Exception):
    """This request got no answer. Others may."""


class Refused(NoReply):
    """The endpoint works, but will not take this run: too long, say, or caught by a content filter."""


class _Again(Exception):
    def __init__(self, problem: str, wait: float | None = None) -> None:
        super().__init__(problem)
        self.wait = wait


class Endpoint:
    """One model at one URL. Concurrent requests share its pauses, and what it learns that the server does not take."""

    def __init__(
        self, url: str, model: str, key: str, *, timeout: float, retries: int, max_tokens: int, warn: Warn
    ) -> None:
        self.url = _chat_url(url)
        if not re.fullmatch(r"[!-~]*", key):
            raise UserError("The API key holds a space or another character that no header can carry.")
        self.model = model
        self.tokens = 0
        self.cut_off = 0
        """Replies that ran out of tokens."""
        self.cut_watch = CutWatch()
        self._key = key
        self._timeout = timeout
        self._retries = retries
        self._warn = warn
        self._settings = {"temperature": 0, "max_tokens": max_tokens}
        self._format = 0
        self._quiet_until = 0.0

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}{self.url.path}"

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.url.host).is_loopback
        except ValueError:
            return self.url.host == "localhost"

    @property
    def is_own_server(self) -> bool:
        """Hosted APIs have large contexts, and refuse a request that is too long."""
        return self.is_local or self.url.scheme == "http" or self.url.port == _OLLAMA_PORT

    def client(self) -> httpx.AsyncClient:
        # Redirects are not followed, and no proxy sees a loopback request: content goes only where the user said.
        try:
            return httpx.AsyncClient(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=None,
                limits=httpx.Limits(max_connections=None),
                trust_env=not self.is_local,
            )
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise UserError(
                f"Cannot set up a connection ({type(error).__name__}). Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None

    async def complete(
        self, client: httpx.AsyncClient, messages: list[dict[str, str]], schema: Callable[[bool], dict[str, Any]]
    ) -> str:
        """The model's reply. Raises NoReply, or UserError if no other request would fare better."""
        failures = 0
        while True:
            while (wait := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            level = self._format
            body = {"model": self.model, "messages": messages, **self._settings, **_response_format(level, schema)}
            try:
                response, text = await self._post(client, body)
                if response.is_success:
                    return self._reply(text, messages)
                if not (response.status_code in (400, 422) and self._adapt(text, body, level)):
                    raise self._refusal(response, text)
            except _Again as again:
                failures += 1
                if again.wait is not None:
                    if again.wait >= _LONG_WAIT_SECONDS and self._quiet_until < time.monotonic():
                        self._warn(f"Waiting {again.wait:.0f} s, as the endpoint asks ({again}).")
                    # The limit is the account's, so every worker keeps it.
                    self._quiet_until = max(self._quiet_until, time.monotonic() + again.wait)
                if failures > self._retries:
                    raise NoReply(str(again)) from None
                if again.wait is None:
                    backoff = min(MAX_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2 ** (failures - 1))
                    await asyncio.sleep(backoff * random.uniform(0.5, 1))

    async def _post(self, client: httpx.AsyncClient, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        data = bytearray()
        try:
            async with asyncio.timeout(self._timeout), client.stream("POST", self.url, json=body) as response:
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > MAX_RESPONSE_BYTES:
                        raise NoReply(f"the response is larger than {MAX_RESPONSE_BYTES // 2**20} MiB")
        except TimeoutError:
            raise _Again(f"no answer in {self._timeout:g} s; a slow model needs a longer --timeout") from None
        except httpx.HTTPError as error:
            raise _Again(self._redact(f"{type(error).__name__}: {error}").removesuffix(": ")) from None
        return response, data.decode(errors="replace")

    def _reply(self, text: str, messages: list[dict[str, str]]) -> str:
        try:
            document = json.loads(text)
            content = document["choices"][0]["message"].get("content") or ""
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            reply: str = content.encode(errors="replace").decode()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise _Again(f"the response is not a chat completion: {self._problem(text)}") from None
        self.cut_off += document["choices"][0].get("finish_reason") == "length"
        usage = document.get("usage")
        if isinstance(usage, dict) and isinstance(usage.get("total_tokens"), int):
            self.tokens += usage["total_tokens"]
        if isinstance(usage, dict) and isinstance(usage.get("prompt_tokens"), int):
            self.cut_watch.add(messages, usage["prompt_tokens"])
        # A short key is a local server's placeholder, and may well be a word of the answer.
        return reply.replace(self._key, "***") if len(self._key) >= 16 else reply

    def _adapt(self, problem: str, body: dict[str, Any], level: int) -> bool:
        """Drop what the server says it does not support. True if the request is worth sending again."""
        if "max_tokens" in body and "max_completion_tokens" in problem:
            self._settings.pop("max_tokens", None)
            self._settings["max_completion_tokens"] = body["max_tokens"]
        elif "temperature" in body and "temperature" in problem:
            if self._settings.pop("temperature", None) is not None:
                self._warn("The model takes no temperature of 0, so its answers may vary from one time to the next.")
        elif "response_format" in body and re.search(r"response.format|schema|grammar|json_object", problem, re.I):
            if self._format == level:
                self._format += 1
                self._warn(f"The endpoint does not take {_FORMATS[level]}; trying {_FORMATS[level + 1]}.")
        else:
            return False
        return True

    def _refusal(self, response: httpx.Response, text: str) -> Exception:
        status = response.status_code
        problem = f"HTTP {status}: {self._problem(text)}".removesuffix(": ")
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(problem)):
            hint = "Check the key." if self._key else "No key was sent: set OTEL_HANDOFF_JUDGE_KEY."
            return UserError(f"{self.address} answered {problem}. {hint}")
        if status in (404, 405) or status < 400 or (status == 400 and _BAD_MODEL.search(problem)):
            return UserError(f"{self.address} answered {problem}. Check --model, and --endpoint (most end in /v1).")
        if status == 402 or "insufficient_quota" in text:
            return UnreadableInput(f"{self.address} answered {problem}")
        if status in (408, 429) or status >= 500:
            wait = retry_after(response.headers)
            if wait is not None and wait > MAX_RETRY_AFTER_SECONDS:
                return UnreadableInput(f"{self.address} asks for a pause of {wait:,.0f} s. Run this again after it.")
            return _Again(problem, wait)
        too_long = status == 413 or "context" in problem
        return Refused(f"{problem}; try a lower --budget" if too_long else problem)

    def _problem(self, text: str) -> str:
        try:
            error = json.loads(text)["error"]
            text = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, LookupError, TypeError, RecursionError):
            pass
        return one_line(self._redact(text), 200).rstrip(".")

    def _redact(self, text: str) -> str:
        in_query = (value for value in self.url.params.values() if len(value) >= 16)
        for secret in filter(None, (self._key, self.url.password, *in_query)):
            text = text.replace(secret, "***")
        return text


def retry_after(headers: httpx.Headers) -> float | None:
    """The seconds that a server asks for, as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _chat_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        valid = url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise UserError("--endpoint must be an http or https URL, such as http://localhost:8080/v1")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


def _response_format(level: int, schema: Callable[[bool], dict[str, Any]]) -> dict[str, Any]:
    if level < 2:
        described = {"name": "label", "strict": True, "schema": schema(level == 0)}
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"response_format": {"type": "json_object"}} if level == 2 else {}
