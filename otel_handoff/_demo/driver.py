"""Plays the customers, the model and the help desk, so that the agent has something to do."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from opentelemetry import trace

from otel_handoff._demo.agent import SupportAgent
from otel_handoff._demo.planted import Flaw, RateLimitError, deal, tenant_of
from otel_handoff._demo.scripts import PATHS, TOPICS, CutOff, Script

CONVERSATIONS_AT_ONCE = 32
LATENCY_SECONDS = (0.002, 0.02)


@dataclass
class DemoTurn:
    """One message, and a stand-in for both the model and the help desk while the agent answers it."""

    session: str
    number: int
    script: Script
    fault: Flaw | None
    helpful: bool | None
    random: Random
    tenant: str = ""
    trace_id: str = ""

    async def _answer(self, call: str) -> Any:
        span = trace.get_current_span()
        span.set_attribute("tenant", self.tenant)
        self.trace_id = trace.format_trace_id(span.get_span_context().trace_id)
        await asyncio.sleep(self.random.uniform(*LATENCY_SECONDS))
        answer = self.script.answers[call].pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def ask(self, task: str, prompt: str) -> Any:
        """With the span that a model client's instrumentation makes when its content is off."""
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted"}
        with trace.get_tracer("demo.model").start_as_current_span("chat scripted", attributes=attributes) as span:
            answer = await self._answer(task)
            is_cut = isinstance(answer, CutOff)
            span.set_attribute("gen_ai.response.finish_reasons", ["length" if is_cut else "stop"])
            return str(answer) if is_cut else answer

    async def search(self, question: str, cached: bool) -> Any:
        return await self._answer("search")

    async def probe_line(self) -> Any:
        return await self._answer("probe_line")

    async def perform(self, action: str) -> Any:
        return await self._answer("perform")

    async def ask_customer(self, question: str) -> Any:
        return await self._answer("ask_customer")

    async def create_case(self, summary: str, idempotency_key: str) -> Any:
        return await self._answer("create_case")

    async def send(self, reply: str) -> bool | None:
        return self.helpful


def conversations(seed: int, fault_rate: float, runs: int | None, first: int = 1) -> Iterator[list[DemoTurn]]:
    """Sessions of one to four turns, `runs` turns in all. The same arguments give the same turns."""
    random = Random(seed)
    faults = deal(random)
    left = runs
    for number in itertools.count(first):
        length = random.randint(1, 4)
        if left is not None:
            length = min(length, left)
            left -= length
        if not length:
            return
        turns = [
            _turn(f"chat-{number}", turn + 1, next(faults) if random.random() < fault_rate else None, random)
            for turn in range(length)
        ]
        tenant = tenant_of(number, [turn.fault for turn in turns if turn.fault])
        yield [replace(turn, tenant=tenant) for turn in turns]


def _turn(session: str, number: int, fault: Flaw | None, random: Random) -> DemoTurn:
    topic = random.choice(TOPICS)
    if fault is None:
        script = random.choices(list(PATHS), list(PATHS.values()))[0](topic, random)
        helpful = random.choice((True, None))
    else:
        script = fault.path(topic, random)
        fault.spoil(script, topic)
        helpful = False if fault.kind == "unplaced" else None
    return DemoTurn(session, number, script, fault, helpful, Random(random.random()))


class Traffic:
    """Sends conversations to the agent, several at a time, at no more than `rate` runs a second."""

    def __init__(
        self, talks: Iterator[list[DemoTurn]], rate: float | None, after_run: Callable[[DemoTurn], None]
    ) -> None:
        self.done = 0
        """How many runs have ended."""
        self._talks = talks
        self._interval = 1 / rate if rate else 0
        self._after_run = after_run
        self._next_start = 0.0
        self._stopped = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self) -> None:
        asyncio.run(self._run())

    def stop(self) -> None:
        """Lets the open runs end, and begins no more. Safe in a signal handler."""
        self._talks = iter(())
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopped.set)

    async def _run(self) -> None:
        self._loop = asyncio.get_running_loop()
        await asyncio.gather(*(self._converse() for _ in range(CONVERSATIONS_AT_ONCE)))

    async def _converse(self) -> None:
        while turns := next(self._talks, None):
            for turn in turns:
                await self._wait_for_slot()
                if self._stopped.is_set():
                    return
                # A web framework would answer these with a 500. Any other error is the demo's own.
                with contextlib.suppress(RateLimitError, TimeoutError, ConnectionError):
                    agent = SupportAgent(model=turn, desk=turn)
                    await agent.answer(turn.script.message, f"{turn.session}.{turn.number}", turn.session)
                self.done += 1
                self._after_run(turn)

    async def _wait_for_slot(self) -> None:
        now = asyncio.get_running_loop().time()
        start = max(self._next_start, now)
        self._next_start = start + self._interval
        if start > now:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), start - now)
