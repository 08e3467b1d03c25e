"""A support agent, instrumented as yours would be. Call `oh.instrument()` once before you use it.

It knows nothing of the faults that the demo seeds: they all come from the model and the help desk that it is given.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol, TypedDict, TypeVar

import otel_handoff as oh

T = TypeVar("T")
Route = Literal["chitchat", "troubleshoot", "diagnostics", "case"]
Severity = Literal["low", "normal", "urgent"]

MAX_ATTEMPTS = 3
MAX_ACTIONS = 2
MAX_CHAT_CHARACTERS = 120


class Plan(TypedDict):
    reply: str
    source: str
    """The id of the article that the reply rests on."""
    confidence: float
    action: str | None
    escalate: bool


class Model(Protocol):
    async def ask(self, task: str, prompt: str) -> Any:
        """The model's answer, parsed from JSON and not validated."""


class HelpDesk(Protocol):
    async def search(self, question: str, cached: bool) -> dict[str, Any]: ...
    async def probe_line(self) -> str: ...
    async def perform(self, action: str) -> str: ...
    async def ask_customer(self, question: str) -> bool: ...
    async def create_case(self, summary: str, idempotency_key: str) -> str: ...
    async def send(self, reply: str) -> bool | None:
        """Whether the customer found the reply helpful, if they said."""


class SupportAgent:
    def __init__(self, model: Model, desk: HelpDesk) -> None:
        self.model = model
        self.desk = desk

    # One decorator for each state. Type hints are checked as they stand; `returns=` makes any breach a fault.

    @oh.agent("supervisor/routing", returns=Route)
    async def route(self, request: str) -> Any:
        return await self.model.ask("route", request)

    @oh.agent("chitchat", returns=str)
    async def chat(self, request: str, style: str = "friendly") -> Any:
        return await self.model.ask("chat", f"Answer in a {style} way: {request}")

    @oh.tool("diagnostics/funnel")
    async def diagnose(self, question: str) -> str:
        return f"Line test: {await self.desk.probe_line()}."

    @oh.tool("troubleshoot/knowledge")
    async def look_up(self, question: str, cached: bool = False) -> dict[str, Any]:
        return await self.desk.search(question, cached)

    @oh.agent("troubleshoot/reasoning", returns=Plan)
    async def reason(self, question: str, article: str, notes: str = "") -> Any:
        return await self.model.ask("reason", f"Question: {question}\nArticle: {article}\nNotes: {notes}")

    @oh.tool("troubleshoot/action", side_effect=True)
    async def act(self, action: str) -> str:
        return await self.desk.perform(action)

    @oh.agent("case_creation/severity", returns=Severity)
    async def rate(self, problem: str) -> Any:
        return await self.model.ask("rate", problem)

    @oh.agent("case_creation/summary", returns=str)
    async def summarize(self, problem: str, severity: str) -> Any:
        return await self.model.ask("summarize", f"({severity}) {problem}")

    @oh.agent("case_creation/confirm")
    async def confirm(self, summary: str) -> bool:
        return await self.desk.ask_customer(f"Shall I open this case? {summary}")

    @oh.tool("case_creation/post", side_effect=True)
    async def post(self, summary: str, key: str) -> str:
        return await self.desk.create_case(summary, key)

    # The rest is ordinary code. Who hands on to whom is worked out from the order of the calls.

    async def answer(self, message: str, message_id: str, session: str) -> str:
        """One turn of a conversation, with a request on each line of `message`."""
        with oh.run("support-demo", session=session):
            replies = [
                await self._serve(request, f"{message_id}.{line}")
                for line, request in enumerate(message.splitlines(), 1)
            ]
            reply = " ".join(replies)
            helpful = await self.desk.send(reply)
            if helpful is not None:
                # The customer cannot say which state was at fault, so a failure here waits for a label.
                oh.record_outcome("helpful", "passed" if helpful else "failed")
            return reply

    async def _serve(self, request: str, request_id: str) -> str:
        route = await self.route(request)
        if route == "chitchat":
            reply: str = await self.chat(request)
            return reply if len(reply) <= MAX_CHAT_CHARACTERS else await self.chat(request, "brief")
        if route == "case":
            return await self._open_case(request, request_id)
        notes = ""
        if route == "diagnostics":
            with contextlib.suppress(ConnectionError):  # An error that the run gets over counts as absorbed.
                notes = await self.diagnose(request)
        return await self._troubleshoot(request, notes, request_id)

    async def _troubleshoot(self, question: str, notes: str, request_id: str) -> str:
        search = f"search-{request_id}"
        try:
            article = await retrying(search, lambda: self.look_up(question))
        except TimeoutError:
            with oh.attempt(f"cached-{search}", fallback_of=search):
                article = await self.look_up(question, cached=True)

        plan = await self.reason(question, article["body"], notes)
        if plan["confidence"] < 0.5:
            plan = await self.reason(question, article["body"], f"Check this draft: {plan['reply']}")
        if plan["source"] == article["id"]:
            oh.record_outcome("grounded", "passed", state="troubleshoot/reasoning")
        else:
            oh.record_outcome("grounded", "failed", state="troubleshoot/reasoning", failure_mode="invented source")

        for _ in range(MAX_ACTIONS):
            if plan.get("action"):
                plan = await self.reason(question, article["body"], await self.act(plan["action"]))
        if plan.get("escalate"):
            return f"{plan['reply']} {await self._open_case(question, request_id)}"
        return str(plan["reply"])

    async def _open_case(self, problem: str, request_id: str) -> str:
        summary = await self.summarize(problem, await self.rate(problem))
        if not await self.confirm(summary):
            return "I have not opened a case."
        key = f"case-{request_id}"
        return f"I have opened case {await retrying(key, lambda: self.post(summary, key), idempotency_key=key)}."


async def retrying(operation: str, call: Callable[[], Awaitable[T]], idempotency_key: str | None = None) -> T:
    """Attempts that share an operation id number themselves, and a later success heals an earlier fault."""
    for _ in range(MAX_ATTEMPTS - 1):
        with contextlib.suppress(TimeoutError, ConnectionError), oh.attempt(operation, idempotency_key=idempotency_key):
            return await call()
    with oh.attempt(operation, idempotency_key=idempotency_key):
        return await call()
