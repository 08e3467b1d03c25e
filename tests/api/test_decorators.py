import asyncio
import contextvars
import enum
import functools
import gc
import inspect
import json
import pickle
import typing

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import rules, verdict


@oh.tool
def add(a: int, b: int = 2) -> int:
    """Adds."""
    return a + b


@oh.agent
async def answer(question: str) -> str:
    await asyncio.sleep(0)
    return question.upper()


@oh.agent
def stream(n: int):
    for i in range(n):
        yield add(i)
    return "done"


@oh.agent
async def stream_async(n: int):
    for i in range(n):
        await asyncio.sleep(0)
        yield add(i)


async def collect(items):
    return [item async for item in items]


def test_a_function_keeps_its_face():
    assert (add.__name__, add.__doc__) == ("add", "Adds.")
    assert str(inspect.signature(add)) == "(a: int, b: int = 2) -> int"
    assert typing.get_type_hints(answer) == {"question": str, "return": str}
    assert inspect.iscoroutinefunction(answer)
    assert inspect.isgeneratorfunction(stream)
    assert inspect.isasyncgenfunction(stream_async)


def test_with_no_sdk_everything_only_calls_through(no_providers, caplog):
    strict = oh.tool(accepts=int, on_violation="raise")(lambda value: value)
    with oh.run("quiet") as run, oh.step("outer") as step, oh.attempt("op"):
        assert (add(1), strict("text"), list(stream(2))) == (3, "text", [2, 3])
        assert asyncio.run(answer("q")) == "Q"
        assert asyncio.run(collect(stream_async(2))) == [2, 3]
        assert step.record_output(5) == 5
        oh.record_handoff("next", {})
        oh.record_outcome("good", "passed", run_id=run.run_id)
        assert not trace.get_current_span().get_span_context().is_valid
    assert (run.run_id, caplog.records) == ("", [])


def test_spans_follow_the_genai_conventions(rig):
    with oh.run("chat", session="c-42") as run:
        add(1)
        asyncio.run(answer("q"))

    tool, agent, top = rig.spans
    assert [span.name for span in rig.spans] == ["execute_tool add", "invoke_agent answer", "invoke_workflow chat"]
    assert (tool.attributes["gen_ai.tool.name"], agent.attributes["gen_ai.agent.name"]) == ("add", "answer")
    assert agent.attributes[names.FROM_SPAN_ID] == f"{tool.context.span_id:016x}"
    assert run.run_id == f"{top.context.trace_id:032x}" == rig.only_run().run_id
    for span in (tool, agent):
        said = [span.attributes[name] for name in (names.WORKFLOW, names.SESSION_ID, names.RUN_ID)]
        assert said == ["chat", "c-42", run.run_id]


def test_methods_of_every_kind(rig):
    class Desk:
        @oh.agent
        def plain(self, text: str):
            return text

        @oh.agent
        @classmethod
        def above(cls, text: str):
            return cls

        @staticmethod
        @oh.tool
        def below(text: str):
            return text

        async def __call__(self, text: str):
            return text

    with oh.run():
        assert (Desk().plain("a"), Desk.above("b"), Desk().below("c")) == ("a", Desk, "c")
        assert asyncio.run(oh.agent(Desk())("d")) == "d"
        assert oh.tool(functools.partial(divmod, 7))(2) == (3, 1)

    run = rig.only_run()
    assert [step.state for step in run.steps] == ["plain", "above", "below", "Desk", "divmod"]
    assert (run.result, run.workflow) == ("ok", "app")


def test_the_apps_exception_is_the_same_object_and_its_message_stays_home(rig):
    error = KeyError("SECRET")

    @oh.tool
    def lookup():
        raise error from ValueError("SECRET too")

    with pytest.raises(KeyError) as caught, oh.run():
        add(1)
        lookup()

    assert caught.value is error
    assert verdict(rig.only_run()) == ("failed", "add", "lookup", "error")
    assert rig.steps("lookup")[0]["error.type"] == "KeyError"
    assert "in lookup" in rig.exported_text()
    assert "SECRET" not in rig.exported_text()


def test_an_exception_that_cannot_be_printed(rig):
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    with pytest.raises(Mute), oh.step("a"):
        raise Mute
    assert verdict(rig.only_run()) == ("failed", "(start)", "a", "error")


def test_a_wrapped_error_is_blamed_on_the_step_where_it_began(rig):
    with pytest.raises(RuntimeError), oh.run(), oh.step("outer"):
        try:
            with oh.step("inner"):
                raise ValueError("first")
        except ValueError as error:
            add(1)
            raise RuntimeError("gave up") from error
    assert verdict(rig.only_run()) == ("failed", "outer", "inner", "error")


def test_content_is_written_only_on_request(make_rig):
    rig = make_rig({"capture_content": True})
    with pytest.raises(ValueError), oh.run():
        add(1, b=5)
        asyncio.run(answer("q"))
        raise ValueError("why")

    tool, agent = rig.steps("add")[0], rig.steps("answer")[0]
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"a": 1, "b": 5}
    assert (tool["gen_ai.tool.call.result"], agent["input.value"]) == ("6", '{"question":"q"}')
    assert agent["output.value"] == '"Q"'
    assert '"exception.message": "why"' in rig.exported_text()
    rig.agreed()


def test_a_generator_is_one_step_and_never_the_parent_of_its_consumer(rig):
    with oh.run():
        top = trace.get_current_span()
        for _ in stream(2):
            assert trace.get_current_span() is top

        async def consume():
            async for _ in stream_async(2):
                assert trace.get_current_span() is top

        asyncio.run(consume())

    run = rig.only_run()
    inside = [run.steps[step.scope].state for step in run.steps if step.state == "add"]
    assert inside == ["stream", "stream", "stream_async", "stream_async"]


def test_a_generator_takes_values_and_exceptions_and_returns(rig):
    @oh.agent
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        return "bye"

    generator = echo()
    assert [next(generator), generator.send("hi"), generator.throw(KeyError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="bye"):
        next(generator)
    assert rig.only_run().result == "ok"


def test_an_async_generator_takes_values_and_exceptions(rig):
    @oh.agent
    async def echo():
        try:
            yield (yield "ready")
        except KeyError:
            yield "caught"
        raise ValueError

    async def main():
        generator = echo()
        said = [await anext(generator), await generator.asend("hi"), await generator.athrow(KeyError())]
        assert said == ["ready", "hi", "caught"]
        await anext(generator)

    with pytest.raises(ValueError):
        asyncio.run(main())
    assert verdict(rig.only_run()) == ("failed", "(start)", "echo", "error")


def test_a_reader_that_stops_early_is_no_fault(rig, caplog):
    cleaned = []

    @oh.agent
    async def endless():
        try:
            with oh.step("inner"):
                while True:
                    yield 1
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        with oh.run():
            next(stream(5))
            async for _ in endless():
                break
            await asyncio.sleep(0.01)
            held.append(endless())
            await anext(held[0])  # Left for the event loop to close as it shuts down.

    held = []
    asyncio.run(main())
    gc.collect()
    assert (rig.only_run().result, cleaned, caplog.records) == ("ok", [True, True], [])


def test_a_generator_resumed_in_a_new_context_each_time(rig, caplog):
    @oh.agent
    def chunks():
        with oh.step("inner"):
            yield add(1)
            yield add(2)

    generator = chunks()
    assert [contextvars.copy_context().run(next, generator, None) for _ in range(3)] == [3, 4, None]
    run = rig.only_run()
    assert [run.steps[step.scope].state for step in run.steps if step.state == "add"] == ["inner", "inner"]
    assert caplog.records == []


def test_under_a_frameworks_tool_span_it_is_one_step(rig):
    with rig.agent_span("planner"), rig.tool_span("add"):
        add(1)
    assert [step.state for step in rig.only_run().steps] == ["planner", "add"]


def test_decorated_code_and_a_frameworks_spans_mix_in_one_run(rig):
    with pytest.raises(TypeError), oh.run("mixed"):
        asyncio.run(answer("q"))
        with rig.agent_span("planner"):
            pass
        add(1, None)

    assert rig.predecessor("planner") == ("answer", "order")
    assert verdict(rig.only_run()) == ("failed", "planner", "add", "error")


def test_with_an_sdk_but_no_processor_the_file_still_gives_the_verdict(rig, monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(rig.exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    with oh.run("bare") as block:
        add(1)
        oh.agent("writer", accepts=str)(lambda text: None)({"a": 1})

    (run,) = rig.from_file()
    assert verdict(run) == ("failed", "add", "writer", "bad_input")
    assert (run.run_id, run.workflow, run.counted, rules(run)) == (block.run_id, "bare", False, ["contract"])


def test_bad_arguments_are_counted_and_the_app_runs_on(rig):
    class State(enum.StrEnum):
        ROUTE = "route"

    assert oh.agent(dict) is dict
    with oh.run(), oh.attempt("op", number=-1), oh.step(State.ROUTE, on_violation="explode"):
        assert oh.tool(accepts={"type": 7})(abs)(-1) == 1
        with oh.step("x" * 1000 + "\ud800"):
            oh.record_outcome("good", "maybe")

    run = rig.only_run()
    assert (run.result, run.behavior, rig.lost) == ("ok", "unknown", {"bad_argument": 5})
    assert [step.state[:5] for step in run.steps] == ["route", "abs", "xxxxx"]


def test_run_and_step_are_decorators_too(rig):
    @oh.run("job", session="s")
    async def job():
        return await oh.step("work")(answer.__wrapped__)("q")

    assert [asyncio.run(job()) for _ in range(2)] == ["Q", "Q"]
    assert [(run.workflow, run.session, run.steps[0].state) for run in rig.agreed()] == [("job", "s", "work")] * 2


def test_without_brackets_they_take_the_functions_name(rig):
    assert oh.run(oh.step(divmod))(7, 2) == (3, 1)
    assert (rig.only_run().workflow, rig.runs[0].steps[0].state) == ("divmod", "divmod")


def test_a_tools_error_envelope_is_a_fault(rig):
    with rig.agent_span("planner"):
        oh.tool("fine")(lambda: {"isError": False, "error": None})()
        oh.tool("search")(lambda: {"isError": True})()
    assert verdict(rig.only_run()) == ("recovered", "fine", "search", "error")
    assert all(span.status.is_unset for span in rig.spans)


def test_a_sampler_of_the_apps_own_sees_the_attributes(make_rig):
    seen = []

    class Watching(StaticSampler):
        def should_sample(self, context, trace_id, name, kind=None, attributes=None, *rest):
            seen.append(attributes["gen_ai.tool.name"])
            return super().should_sample(context, trace_id, name, kind, attributes)

        def get_description(self):
            return "Watching"

    make_rig(sampler=oh.HandoffSampler(Watching(Decision.RECORD_AND_SAMPLE)))
    add(1)
    assert seen == ["add"]


def test_a_contract_error_can_cross_a_process_boundary():
    error = pickle.loads(pickle.dumps(oh.ContractError("writer", "input", "fact", "expected string")))
    assert str(error) == "the input of writer breaks its contract at fact: expected string"


def passing(*added):
    """An app's own decorator, which may put arguments before the caller's."""
    return lambda func: functools.wraps(func)(lambda *args: func(*added, *args))


def test_arguments_that_a_decorator_beneath_has_moved_are_unchecked(rig):
    @oh.tool
    @passing({"dsn": "x"})
    def search(db: dict, query: str, filters: dict) -> str:
        return query

    with oh.run():
        search("shoes", {"size": 9})
    run = rig.only_run()
    assert (run.result, run.findings, run.steps[0].payload) == ("ok", [], "unchecked")


def test_a_coroutine_beneath_a_plain_decorator_is_awaited_inside_its_step(rig):
    @oh.agent
    @passing()
    async def answer(question: str) -> str:
        with oh.step("think"):
            await asyncio.sleep(0)
        if not question:
            raise ValueError
        return question

    async def main():
        with oh.run():
            assert await answer("hi") == "hi"
        with pytest.raises(ValueError), oh.run():
            await answer("")
        with oh.run():
            answer("never begun").close()

    asyncio.run(main())
    found = [(run.result, run.last_success, run.first_failure, run.findings) for run in rig.agreed()]
    assert found == [("ok", None, None, []), ("failed", "think", "answer", []), ("ok", None, None, [])]


@pytest.mark.parametrize(
    ("first", "second", "found"),
    [
        ({"email": "ana@example.com"}, {"email": "bo@example.com"}, []),
        ({"user_id": 1}, {"user_id": 2}, []),
        ({"email": "ana@example.com", "sent": 0}, {"email": "ana@example.com", "sent": 1}, ["duplicate_effect"]),
    ],
)
def test_a_methods_object_is_part_of_its_arguments(rig, first, second, found):
    class Customer:
        def __init__(self, fields):
            vars(self).update(fields)

        @oh.tool(side_effect=True)
        def notify(self, text): ...

    with oh.run():
        Customer(first).notify("Shipped")
        Customer(second).notify("Shipped")
    assert rules(rig.only_run()) == found
