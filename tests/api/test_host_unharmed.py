"""The garbage collector and signal handlers run in the middle of any code, ours included."""

import functools
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

import otel_handoff as oh
from otel_handoff._guard import guarded

ABANDONING_APP = """
import contextvars, gc, random, sys, types
import otel_handoff as oh
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

class Counting(SpanExporter):
    steps = 0
    def export(self, spans):
        Counting.steps += sum(span.name == "invoke_agent stream" for span in spans)

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(Counting()))
provider.add_span_processor(oh.HandoffSpanProcessor())
trace.set_tracer_provider(provider)

@types.coroutine
def pause():
    yield

@oh.tool
def clean_up(): ...

@oh.agent("stream")
def generator():
    yield

@oh.agent("stream")
async def coroutine():
    await pause()

@oh.agent("stream")
async def async_generator():
    yield

@oh.agent("stream")
async def async_generator_awaiting():
    await pause()
    yield

def blocks():
    with oh.run("inner"), oh.attempt("op"), oh.step("stream"):
        yield

def step_in_finally():
    try:
        yield
    finally:
        clean_up()
        with oh.step("stream"):
            pass

def abandon():
    cycle = [stream := globals()[sys.argv[1]]()]
    cycle.append(cycle)
    try:
        cycle.append(stream := stream.asend(None) if hasattr(stream, "asend") else stream)
        stream.send(None)
    except StopIteration:
        pass

random.seed(0)
variables = [contextvars.ContextVar(str(n)) for n in range(6)]
def request():
    abandon()
    # The next collection starts inside one of these.
    gc.set_threshold(gc.get_count()[0] + random.randrange(1, 12))
    gc.enable()
    for variable in variables:
        variable.set([])
    gc.disable()
    assert all(variable.get() == [] for variable in variables)

gc.disable()
for _ in range(200):
    contextvars.Context().run(request)
gc.collect()
print(Counting.steps, trace.get_current_span().get_span_context().is_valid)
"""


@pytest.mark.parametrize(
    "kind", ["generator", "coroutine", "async_generator", "async_generator_awaiting", "blocks", "step_in_finally"]
)
def test_the_garbage_collector_may_close_a_step_while_the_app_sets_a_variable(kind, no_providers, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    done = subprocess.run([sys.executable, "-X", "dev", "-c", ABANDONING_APP, kind], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "200 False\n", "")


class TimeLimit(Exception):
    pass


def plain(number, frame):
    raise TimeLimit


def removes_itself(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise TimeLimit


class Penalty:
    def __call__(self, number, frame):
        del frame
        self.strike()

    def strike(self):
        raise TimeLimit


@pytest.fixture(params=[plain, removes_itself, Penalty(), Penalty().__call__, functools.partial(Penalty())])
def handler(request):
    before = signal.signal(signal.SIGUSR1, request.param)
    yield
    signal.signal(signal.SIGUSR1, before)


def test_a_guard_catches_all_but_what_a_signal_handler_raised(handler):
    def attempt(action):
        try:
            action()
        except guarded():
            return "caught"

    assert attempt(Penalty().strike) == "caught"
    with pytest.raises(TimeLimit):
        attempt(lambda: signal.raise_signal(signal.SIGUSR1))


def test_a_time_limit_in_a_span_processor_reaches_the_app(rig, handler):
    class Slow(SpanProcessor):
        def on_end(self, span):
            signal.raise_signal(signal.SIGUSR1)

    rig.provider.add_span_processor(Slow())
    with pytest.raises(TimeLimit):
        oh.agent("think")(lambda: None)()
    assert not trace.get_current_span().is_recording()


def test_a_time_limit_reaches_the_app_from_every_function_of_a_step(rig):
    @oh.agent(returns={"type": "object"})
    def think(history: list[dict[str, str]], tags: set[int]):
        return {"answer": '{"cut": "of', "tags": tags}

    def interrupt_call(wanted):
        calls = 0

        def on_call(frame, event, argument):
            nonlocal calls
            ours = "otel_handoff" in frame.f_code.co_filename and not frame.f_code.co_flags & 0x20  # No generator.
            if event == "call" and ours and (calls := calls + 1) == wanted:
                signal.raise_signal(signal.SIGUSR1)

        with oh.run("job"):
            sys.setprofile(on_call)
            try:
                think([{"role": "user"}], {1})
            except TimeLimit:
                return "reached"
            finally:
                sys.setprofile(None)
        return "swallowed" if calls >= wanted else "not raised"

    before = signal.signal(signal.SIGUSR1, plain)
    try:
        interrupt_call(0)
        results = [interrupt_call(n) for n in range(1, 300)]
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert set(results) == {"reached", "not raised"}
    assert results[-1] == "not raised"


def test_code_on_the_apps_threads_uses_the_one_guard():
    root = Path(oh.__file__).parent
    files = [path for package in ("_api", "_payloads", "_live") for path in (root / package).rglob("*.py")]
    unguarded = re.compile(r"except Exception\b|suppress\(Exception\)")
    assert [path.name for path in files if unguarded.search(path.read_text())] == ["sitecustomize.py"]


@pytest.mark.parametrize("own", [True, False])
def test_a_killed_greenlet_is_cancelled(rig, own):
    greenlet = pytest.importorskip("greenlet")

    def work():
        with oh.run("job"), oh.step("wait") if own else rig.agent_span("wait"):
            main.switch()

    main, worker = greenlet.getcurrent(), greenlet.greenlet(work)
    worker.switch()
    worker.throw()
    assert rig.only_run().result == "cancelled"
