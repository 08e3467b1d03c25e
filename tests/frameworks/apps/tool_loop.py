"""A hand-written tool loop on a provider's SDK, with no tracing code but a request's span.

Usage: tool_loop.py openai|stream|responses|anthropic [bare]. It serves two requests, with no span if `bare`.
"""

import asyncio
import json
import sys

import loopback  # noqa: F401
from opentelemetry import trace


def lookup_order(order):
    return "20 euros"


def issue_refund(order):
    if order == "B-4":
        raise PermissionError("the gateway refused")
    return "refunded"


TOOLS = {"lookup_order": lookup_order, "issue_refund": issue_refund}


def wrap_client(client):
    return client


def with_openai(messages):
    import openai

    offers = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in TOOLS]
    client = wrap_client(openai.OpenAI())
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=offers)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def with_stream(messages):
    import openai

    async def loop(client):
        while True:
            chunks = await client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True)
            (delta,) = [chunk.choices[0].delta async for chunk in chunks]
            if not delta.tool_calls:
                return delta.content
            (call,) = delta.tool_calls
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append(delta.model_dump(exclude_none=True))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return asyncio.run(loop(openai.AsyncOpenAI()))


def with_responses(messages):
    """The provider keeps the history, so a call is sent only what is new."""
    import openai

    client, earlier = openai.OpenAI(), {}
    while True:
        reply = client.responses.create(model="gpt-4o-mini", input=messages, **earlier)
        (item,) = reply.output
        if item.type == "message":
            return reply.output_text
        result = TOOLS[item.name](**json.loads(item.arguments))
        messages = [{"type": "function_call_output", "call_id": item.call_id, "output": result}]
        earlier = {"previous_response_id": reply.id}


def with_anthropic(messages):
    import anthropic

    offers = [{"name": name, "input_schema": {"type": "object"}} for name in TOOLS]
    while True:
        reply = anthropic.Anthropic().messages.create(model="scripted", max_tokens=99, messages=messages, tools=offers)
        (block,) = reply.content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": TOOLS[block.name](**block.input)}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


def serve(loop):
    for order in ("A-17", "B-4"):
        try:
            print(loop([{"role": "user", "content": f"Refund {order}"}]))
        except PermissionError as error:
            print(type(error).__name__)


if __name__ == "__main__":
    loop = globals()[f"with_{sys.argv[1]}"]
    request = trace.get_tracer("web").start_as_current_span("POST /chat", kind=trace.SpanKind.SERVER)
    serve(loop if "bare" in sys.argv else request(loop))
