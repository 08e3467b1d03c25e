"""A langgraph-supervisor team on the real OpenAI client, traced by a vendor. It serves three requests.

Usage: beside_vendor.py STEP... Each step is a vendor's set-up or `instrument`, and they run in the order given.
With `request` or `declared` among them, each request has a web framework's span or an `oh.run` around it.
With `under_mlflow`, it has MLflow's span around an `oh.run`.
With `stream`, the model's tokens are streamed. With `endings`, it runs another graph instead.
"""

import asyncio
import contextlib
import os
import sys

import loopback  # noqa: F401
from opentelemetry import trace

import otel_handoff as oh

config = {}


def instrument():
    oh.instrument(directory=".otel-handoff")


def langfuse():
    from langfuse.langchain import CallbackHandler

    config["callbacks"] = [CallbackHandler()]


def langsmith():
    os.environ.pop("LANGCHAIN_TRACING_V2", None)
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_TRACING_MODE="otel")


def logfire():
    import logfire

    langsmith()
    logfire.configure()


def phoenix():
    from phoenix.otel import register

    endpoint = os.environ["PHOENIX_COLLECTOR_ENDPOINT"]  # Left to read that itself, it changes the port.
    return register(endpoint=endpoint, protocol="http/protobuf", auto_instrument=True, batch=True, verbose=False)


def traceloop():
    from traceloop.sdk import Traceloop

    with contextlib.redirect_stdout(None):
        Traceloop.init(app_name="shop")


def mlflow():
    import mlflow

    mlflow.langchain.autolog()


def openinference():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()


def team():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph_supervisor import create_supervisor

    def lookup_order(order: str) -> dict:
        """Finds an order."""
        return {"order": order, "euros": 20}

    def issue_refund(order: str) -> str:
        """Pays an order back."""
        if order == "B-4":
            raise PermissionError("the gateway refused")
        return "refunded"

    model = ChatOpenAI(model="gpt-4o-mini", max_retries=0)
    billing = create_agent(model, [lookup_order, issue_refund], name="billing")
    return create_supervisor([billing], model=model).compile(name="shop")


@contextlib.contextmanager
def run_under_mlflow():
    import mlflow

    with mlflow.start_span("chat"), oh.run("shop"):
        yield


def around_request():
    if "under_mlflow" in sys.argv:
        return run_under_mlflow()
    if "request" in sys.argv:
        return trace.get_tracer("web").start_as_current_span("POST /chat", kind=trace.SpanKind.SERVER)
    return oh.run("shop") if "declared" in sys.argv else contextlib.nullcontext()


async def streamed(graph, request):
    parts = graph.astream(request, config, stream_mode=["messages", "values"])
    return [part async for mode, part in parts if mode == "values"][-1]


def serve():
    shop, loop = team(), asyncio.Runner()
    for order in ("A-17", "B-4", "C-9"):
        try:
            with around_request():
                request = {"messages": [("user", f"Refund {order}")]}
                state = loop.run(streamed(shop, request)) if "stream" in sys.argv else shop.invoke(request, config)
                print(state["messages"][-1].text)
        except Exception as error:
            print(type(error).__name__)


async def end_in_other_ways():
    """An async graph pauses, is cancelled, has its stream closed, and times out."""
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    async def triage(state):
        return state

    async def refund(state):
        if state["way"] == "pause":
            interrupt("May I?")
        if state["way"] == "cancel":
            task.cancel()
        await asyncio.wait_for(asyncio.Event().wait(), 0.01 if state["way"] == "time out" else 60)

    graph = StateGraph(dict).add_sequence([triage, refund]).add_edge(START, "triage").compile(InMemorySaver())
    for way in ("pause", "cancel", "time out"):
        task = asyncio.create_task(graph.ainvoke({"way": way}, {**config, "configurable": {"thread_id": way}}))
        await asyncio.wait([task])
        print("cancelled" if task.cancelled() else type(task.exception()).__name__)
    async with contextlib.aclosing(graph.astream({"way": ""}, {**config, "configurable": {"thread_id": "4"}})) as steps:
        await anext(steps)


def wait_for_langsmith():
    if os.environ.get("LANGSMITH_TRACING") == "true":
        from langchain_core.tracers.langchain import wait_for_all_tracers

        wait_for_all_tracers()


if __name__ == "__main__":
    for step in sys.argv[1:]:
        if step not in ("request", "declared", "under_mlflow", "stream", "endings"):
            globals()[step]()
    asyncio.run(end_in_other_ways()) if "endings" in sys.argv else serve()
    wait_for_langsmith()
