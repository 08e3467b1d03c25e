"""Checked by `mypy --strict`: the decorators keep signatures, and misuse is a type error."""

from collections.abc import AsyncIterator, Iterator
from typing import assert_type

import otel_handoff as oh


@oh.agent
def writer(subject: str, *, words: int = 10) -> str:
    return subject * words


@oh.tool("search", side_effect=True, on_violation="warn")
async def lookup(query: str) -> list[int]:
    return [len(query)]


@oh.agent(accepts={"type": "string"}, returns=int)
def chunks(text: str) -> Iterator[str]:
    yield text


class Desk:
    @oh.tool
    async def stream(self, n: int) -> AsyncIterator[int]:
        yield n

    @oh.step("open")
    def open(self) -> bool:
        return True


async def usage() -> None:
    assert_type(writer("a", words=2), str)
    assert_type(await lookup("a"), list[int])
    assert_type(chunks("a"), Iterator[str])
    assert_type(Desk().stream(1), AsyncIterator[int])
    assert_type(Desk().open(), bool)
    async with oh.run("w", session=7) as run, oh.step("a") as step, oh.attempt("op", idempotency_key="k"):
        assert_type(run.run_id, str)
        assert_type(step.record_output(1), int)
    with oh.testing.capture() as captured:
        assert_type(captured.runs, list[oh.Run])

    writer(1)  # type: ignore[arg-type]
    writer("a", 2)  # type: ignore[call-arg]
    oh.agent(on_violation="explode")  # type: ignore[call-overload]
    oh.record_outcome("grounded", "bad")  # type: ignore[arg-type]
