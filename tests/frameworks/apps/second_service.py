"""A LangChain tool calls a second service, which fails. Usage: second_service.py [request] [client]

`request` puts a web framework's span around the agent, and `client` an HTTP client's around the call.
"""

import contextlib
import json
import subprocess
import sys

import loopback  # noqa: F401
from opentelemetry import propagate, trace

import otel_handoff as oh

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
        propagate.inject(headers)
        subprocess.run([sys.executable, __file__, "serve"], input=json.dumps(headers), text=True, check=True)
    return "Monday"


agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [ask_shipping], name="support")
with (
    contextlib.suppress(subprocess.CalledProcessError),
    span("POST /chat", kind=trace.SpanKind.SERVER) if "request" in sys.argv else contextlib.nullcontext(),
):
    agent.invoke({"messages": [("user", "Ship A-17")]})
