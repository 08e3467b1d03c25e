"""A decorator leaves what it wraps as it was."""

import asyncio
import copy
import functools
import inspect
import pickle
import subprocess
import sys
import types
from collections.abc import Iterable

import pytest

import otel_handoff as oh
from otel_handoff import _names as names


def states(rig):
    return [span.attributes[names.TO] for span in rig.spans if span.attributes.get(names.KIND) in ("agent", "tool")]


@pytest.mark.parametrize("mark", [oh.agent, oh.tool(), oh.step])
def test_properties_keep_their_values_setters_and_caches(rig, mark):
    class Agent:
        @mark
        @property
        def plan(self):
            return self.given

        @plan.setter
        def plan(self, value):
            self.given = value

        @mark
        @functools.cached_property
        def index(self):
            return object()

    agent = Agent()
    agent.plan = "plan"
    assert agent.plan == "plan"
    assert agent.index is agent.index
    assert [span.name.split()[1] for span in rig.spans if span.name != names.VERDICT_SPAN] == ["plan", "index"]


def test_a_cache_keeps_its_methods_as_a_function_and_as_a_method(rig):
    @oh.tool
    @functools.lru_cache
    def square(n: int):
        return n * n

    class Index:
        @oh.tool
        @functools.cache  # noqa: B019
        def find(self, word):
            return word.upper()

    index = Index()
    assert [square(3), square(3), index.find("a"), Index.find(index, "a")] == [9, 9, "A", "A"]
    assert square.cache_info().hits == index.find.cache_info().hits == 1
    square.cache_clear()
    assert square.cache_info().currsize == 0
    assert str(inspect.signature(square)) == "(n: int)"
    assert states(rig) == ["square", "square", "find", "find"]


class Retriever:
    calls = 0

    def __call__(self, query):
        self.calls += 1
        return query

    def __len__(self):
        return self.calls

    def reset(self):
        self.calls = 0


def test_a_callable_object_keeps_its_class_methods_and_live_attributes(rig):
    original = Retriever()
    traced = oh.tool(original)

    class Holder:
        search = traced

    assert [traced("a"), Holder().search("b")] == ["a", "b"]
    assert traced.calls == len(traced) == 2
    traced.reset()
    traced.limit = 5
    assert vars(original) == {"calls": 0, "limit": 5}
    assert isinstance(traced, Retriever)
    assert not isinstance(traced, Iterable)
    assert traced == original and traced in {traced} and repr(traced) == repr(original)
    assert str(inspect.signature(traced)) == str(inspect.signature(traced.__call__)) == "(query)"
    twin = copy.deepcopy(traced)
    assert (twin("c"), twin.calls, original.calls) == ("c", 1, 0)
    assert states(rig) == ["Retriever"] * 3


def test_a_callable_that_binds_in_its_own_way_still_does(rig):
    class Binding:
        def __init__(self, func):
            functools.update_wrapper(self, func)

        def __call__(self, *args):
            return self.__wrapped__(*args)

        def __get__(self, instance, owner):
            return functools.partial(self, instance)

    class Agent:
        @oh.agent
        @Binding
        def reply(self, text: str):
            return text

    assert Agent().reply("hello") == "hello"
    assert states(rig) == ["reply"]
    assert not rig.only_run().findings


def test_a_generator_based_coroutine_can_still_be_awaited(rig):
    @oh.agent
    @types.coroutine
    def legacy():
        yield
        return "done"

    async def main():
        return await legacy()

    assert asyncio.run(main()) == "done"
    assert states(rig) == ["legacy"]


@pytest.mark.parametrize(
    "target",
    [
        functools.singledispatchmethod(plain := lambda self: 1),
        functools.partialmethod(plain),
        types.SimpleNamespace(func=plain),
    ],
)
def test_what_cannot_be_wrapped_is_returned_untouched_with_one_warning(rig, caplog, target):
    assert oh.tool(target) is oh.tool("named")(target) is target
    assert len(caplog.records) == 1


def test_fastapi_reads_and_awaits_decorated_objects_as_it_does_the_originals(rig):
    fastapi, httpx = pytest.importorskip("fastapi"), pytest.importorskip("httpx")

    class Limit:
        async def __call__(self, limit: int = 2):
            return limit

    app = fastapi.FastAPI()
    dependencies = [Limit(), Limit().__call__, functools.partial(Limit().__call__), functools.cache(lambda: 7)]
    a, b, c, d = (fastapi.Depends(oh.tool("dependency")(each)) for each in dependencies)
    app.get("/")(lambda a=a, b=b, c=c, d=d: [a, b, c, d])
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    assert asyncio.run(client.get("/?limit=3")).json() == [3, 3, 3, 7]
    assert states(rig) == ["dependency"] * 4


SENDER = """
import functools, pickle, sys, cloudpickle
import otel_handoff as oh

@oh.tool
@functools.cache
def cached(): ...

@oh.tool
def plain(): ...

assert pickle.loads(pickle.dumps([cached, plain])) == [cached, plain]

@oh.agent(returns={"type": "string"})
def count_down(n: int):
    return count_down(n - 1) if n else 0

@oh.step("block")
def stream():
    yield 1

@oh.agent
async def later(): ...

oh.instrument()
count_down(0)
sys.stdout.buffer.write(cloudpickle.dumps((count_down, stream, oh.tool(functools.partial(max, 3)), later)))
"""


def test_decorated_functions_travel_by_pickle_and_cloudpickle(rig):
    pytest.importorskip("cloudpickle")
    sent = subprocess.run([sys.executable, "-c", SENDER], capture_output=True, check=True).stdout
    count_down, stream, at_least_three, later = pickle.loads(sent)
    with oh.run("worker"):
        assert (count_down(1), list(stream()), at_least_three(2), asyncio.run(later())) == (0, [1], 3, None)
    assert states(rig) == ["count_down", "count_down", "max", "later"]
    assert rig.only_run().result == "failed"
