"""A LangChain tool calls a second service, which fails. Usage: second_service.py [WORD]...

`request` puts a web framework's span around the agent, and `client` an HTTP client's around the call. With `async`
the agent is awaited, and with `silent` the call has no headers. A vendor's name sets that vendor up.
"""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import beside_vendor
from opentelemetry import propagate, trace

import otel_handoff as oh

os.environ["OTEL_SERVICE_NAME"] = "shipping" if "serve" in sys.argv else "support"
oh.instrument({"propagate": True}, ".otel-handoff")
span = trace.get_tracer("web").start_as_current_span


if sys.argv[1:] == ["serve"]:
    headers = json.load(sys.stdin)
    print(headers.get("handoff-from"))
    with span("POST /ship", propagate.extract(headers), trace.SpanKind.SERVER), oh.step("book_courier"):
        raise ConnectionError("no courier")

from langchain.agents import create_agent  # noqa: E402
from langchain_openai import ChatOpenAI  # noqa: E402


def ask_shipping(order: str) -> str:
    """Asks the shipping service."""
    headers = {}
    with span("POST", kind=trace.SpanKind.CLIENT) if "client" in sys.argv else contextlib.nullcontext():
        if "silent" not in sys.argv:
            propagate.inject(headers)
        subprocess.run([sys.executable, __file__, "serve"], input=json.dumps(headers), text=True, check=True)
    return "Monday"


for vendor in {"langfuse", "langsmith", "mlflow"} & set(sys.argv):
    getattr(beside_vendor, vendor)()
agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [ask_shipping], name="support")
with (
    contextlib.suppress(subprocess.CalledProcessError),
    span("POST /chat", kind=trace.SpanKind.SERVER) if "request" in sys.argv else contextlib.nullcontext(),
):
    request = {"messages": [("user", "Ship A-17")]}, beside_vendor.config
    asyncio.run(agent.ainvoke(*request)) if "async" in sys.argv else agent.invoke(*request)
beside_vendor.wait_for_langsmith()
