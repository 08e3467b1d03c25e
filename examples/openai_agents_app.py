"""Two agents of the OpenAI Agents SDK with a scripted model, and no tracing code. One of their three refunds fails.

pip install openai-agents openinference-instrumentation-openai-agents
otel-handoff run -- python examples/openai_agents_app.py
"""

import json
import sys

from agents import Agent, AgentsException, Model, ModelResponse, Runner, Usage, function_tool, set_trace_processors
from agents.tracing import generation_span
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

CUSTOMER = sys.argv[1] if len(sys.argv) > 1 else "ana@example.com"

set_trace_processors([])  # Without this, the SDK uploads its own traces to OpenAI.


class Scripted(Model):
    """Calls its tools in turn, then repeats the last result."""

    def __init__(self, *tools):
        self.tools = tools

    async def get_response(self, system_instructions, input, *args, **kwargs):
        called = {item.get("name") for item in input}
        if name := next((name for name in self.tools if name not in called), None):
            arguments = json.dumps({"order": input[0]["content"]})
            item = ResponseFunctionToolCall(type="function_call", call_id=name, name=name, arguments=arguments)
        else:
            text = ResponseOutputText(type="output_text", text=input[-1]["output"], annotations=[])
            item = ResponseOutputMessage(type="message", id="1", role="assistant", status="completed", content=[text])
        with generation_span(input=input, model="scripted"):  # As the SDK's own models do.
            return ModelResponse([item], Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


@function_tool
def lookup_order(order: str) -> dict:
    return {"order": order, "total": 42.0}


@function_tool(failure_error_function=None)
def issue_refund(order: str) -> str:
    if order.endswith("/2"):
        raise ConnectionError(f"the payment gateway refused {order}")
    return f"Refunded {order}."


billing = Agent("billing", model=Scripted("lookup_order", "issue_refund"), tools=[lookup_order, issue_refund])
triage = Agent("triage", model=Scripted("transfer_to_billing"), handoffs=[billing])

for number in (1, 2, 3):
    try:
        print(Runner.run_sync(triage, f"{CUSTOMER}/{number}").final_output)
    except AgentsException:
        print("Sorry, try again later.")
