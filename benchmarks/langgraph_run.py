"""What the package adds to a real LangGraph run, as a ratio to the run with its instrumentor alone.

Run: python benchmarks/langgraph_run.py. Without LangGraph at hand, it uses the framework tests' environment.

A run is a router node, an agent that calls two tools, and a writer: four calls of a scripted model, which answers at
once. The cases take turns, run by run, in one process. Each figure is the median of the ratios within a turn, in
process CPU time, with export through a batch processor included. A real model's time would only shrink them.
The profile is a further case, with a timer around each stage.
"""

import gc
import importlib.util
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest import mock

TARGET = 1.12
TURNS = 300
WARM_UP = 10
TEXT = "The customer asks why the invoice for March shows two charges. " * 5


def build_graph():
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph

    class Scripted(BaseChatModel):
        calls: tuple[str, ...] = ()
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **kwargs):
            return self

        def _generate(self, messages, *args, **kwargs):
            left = self.calls[sum(message.type == "tool" for message in messages) :]
            calls = [{"name": name, "args": {"order": "A-17"}, "id": name} for name in left[:1]]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else TEXT, tool_calls=calls))])

    @tool
    def lookup_order(order: str) -> dict:
        """Fetch an order."""
        return {"order": order, "total": 42.0, "note": TEXT}

    @tool
    def issue_refund(order: str) -> str:
        """Refund an order."""
        return f"Refunded {order}."

    def triage(state):
        return {"messages": [AIMessage("refund")]}

    def writer(state):
        return {"messages": [model.invoke(state["messages"])]}

    model = Scripted()
    billing = create_agent(
        Scripted(calls=("lookup_order", "issue_refund")), [lookup_order, issue_refund], name="billing"
    )
    graph = StateGraph(MessagesState).add_sequence([triage, ("billing", billing), writer]).add_edge(START, "triage")
    return graph.compile(name="support")


def profiled(processor):
    """The seconds spent in each stage, less those in the stages that it calls; and a context that times them."""
    from otel_handoff._live import tagger

    timers = []
    spent, inner = Counter(), [0.0]

    def time_as(stage, owner, name):
        function = getattr(owner, name)

        def timed(*args, **kwargs):
            outer, inner[0], start = inner[0], 0.0, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                took = time.perf_counter() - start
                spent[stage] += took - inner[0]
                inner[0] = outer + took

        timers.append((owner, name, timed))

    time_as("following open spans", processor, "on_start")
    time_as("following open spans", processor, "on_end")
    time_as("copying spans and writing tags", tagger, "_tag_foreign")
    time_as("reading attributes and JSON", processor.pipeline, "reduce")
    time_as("checking payloads", processor.pipeline.inspector, "inspect")
    time_as("finding predecessors", tagger, "end_span")
    time_as("judging and counting", processor.closer, "finish")

    @contextmanager
    def timing():
        with ExitStack() as patches:
            for timer in timers:
                patches.enter_context(mock.patch.object(*timer))
            yield

    return spent, timing


def main() -> None:
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    import otel_handoff as oh

    class Discard(SpanExporter):
        spans = tagged = 0

        def export(self, spans):
            self.spans += len(spans)
            self.tagged += sum("handoff.to" in span.attributes for span in spans)
            return SpanExportResult.SUCCESS

    class OnlyParses(SpanProcessor):
        def on_end(self, span):
            for value in span.attributes.values():
                if isinstance(value, str) and value.startswith('{"'):
                    json.loads(value)

    def provider(exporter, *processors):
        made = TracerProvider()
        for processor in (*processors, BatchSpanProcessor(exporter)):
            made.add_span_processor(processor)
        return made

    def ours():
        return oh.HandoffSpanProcessor(MeterProvider(), config={})

    seen, graph, instrumentor = Discard(), build_graph(), LangChainInstrumentor()
    spent, timing = profiled(with_timers := ours())
    cases = {
        "the instrumentor alone": provider(Discard()),
        "the same again (the noise)": provider(Discard()),
        "only parsing the spans' JSON": provider(Discard(), OnlyParses()),
        "checked, tagged and counted": provider(seen, ours()),
        "checked, then stripped": provider(oh.HandoffSpanExporter(Discard()), ours()),
        "with timers, for the profile": provider(Discard(), with_timers),
    }
    times = {name: [] for name in cases}
    order, shuffle = list(cases), random.Random(0).shuffle
    gc.freeze()
    for _ in range(WARM_UP + TURNS):
        shuffle(order)
        for name in order:
            instrumentor.instrument(tracer_provider=cases[name], skip_dep_check=True)
            with timing() if "timers" in name else nullcontext():
                start = time.process_time()
                graph.invoke({"messages": [("user", TEXT)]})
                cases[name].force_flush()
                times[name].append(time.process_time() - start)
            instrumentor.uninstrument()
    assert seen.tagged >= 5 * TURNS, "the package saw no steps"

    alone = times["the instrumentor alone"][WARM_UP:]
    print(f"A LangGraph run of {seen.spans // (WARM_UP + TURNS)} spans: {statistics.median(alone) * 1000:.1f} ms")
    for name in list(cases)[1:]:
        ratio = statistics.median(mine / theirs for mine, theirs in zip(times[name][WARM_UP:], alone, strict=True))
        verdict = f"  target {TARGET}x: {'met' if ratio <= TARGET else 'MISSED'}" if "counted" in name else ""
        print(f"  {name:<32} {ratio:.3f}x{verdict}")
    print("Where the added time goes:")
    for stage, seconds in spent.most_common():
        print(f"  {stage:<32} {seconds / spent.total():4.0%}")


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = "false"
    if importlib.util.find_spec("langgraph") is not None:
        main()
    else:
        sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
        from tests.frameworks.environments import programs_of

        sys.exit(subprocess.call([programs_of("langgraph") / "python", __file__]))
