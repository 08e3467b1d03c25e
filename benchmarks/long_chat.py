"""What checking a model call costs for each byte of its span, in a chat of 200 turns against one of 20.

Run: python benchmarks/long_chat.py. A turn is a question, a tool call, its result and an answer. As instrumentors do,
each model call's span repeats the whole history. Each figure is the best of five rounds, in process CPU time.
"""

import json
import time

from otel_handoff._config import Config
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Span

TEXT = "The customer asks why the invoice for March shows two charges. " * 3


def chat(turns):
    yield {"role": "system", "content": TEXT * 10}
    for turn in range(turns):
        order = f"A{7000 + turn}X"
        function = {"name": "find_order", "arguments": json.dumps({"order_id": order})}
        yield {"role": "user", "content": f"{TEXT} It is order {order}."}
        yield {"role": "assistant", "tool_calls": [{"id": f"call_{turn}", "function": function}]}
        yield {"role": "tool", "tool_call_id": f"call_{turn}", "content": json.dumps({"order": order, "note": TEXT})}
        yield {"role": "assistant", "content": f"Order {order} was charged once. {TEXT}"}


def flattened(prefix, messages):
    for index, message in enumerate(messages):
        here = f"{prefix}.{index}.message"
        yield from ((f"{here}.{key}", value) for key, value in message.items() if key != "tool_calls")
        for call in message.get("tool_calls", ()):
            yield f"{here}.tool_calls.0.tool_call.id", call["id"]
            yield from ((f"{here}.tool_calls.0.tool_call.function.{k}", v) for k, v in call["function"].items())


def as_attributes(given, gave):
    sides = (*flattened("llm.input_messages", given), *flattened("llm.output_messages", [gave]))
    return {"openinference.span.kind": "LLM", **dict(sides)}


def as_json(given, gave):
    sides = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([gave])}
    return {"gen_ai.operation.name": "chat", **sides}


def cost(form, turns):
    """Seconds for each byte, and for each span."""
    messages, pipeline = list(chat(turns)), Pipeline(Config())
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    spans = [Span("t", str(at), "", "chat", 1, 2, form(messages[:at], messages[at]), {}) for at in replies]
    rounds = []
    for _ in range(5):
        start = time.process_time()
        records = [pipeline.reduce(span) for span in spans]
        rounds.append(time.process_time() - start)
    assert all(record.signs for record in records), "the checks saw nothing"
    return min(rounds) / sum(len(value) for span in spans for value in span.attributes.values()), min(rounds) / len(
        spans
    )


if __name__ == "__main__":
    for name, form in (("an attribute for each field", as_attributes), ("the history as JSON", as_json)):
        (short, short_span), (long, long_span) = cost(form, 20), cost(form, 200)
        verdict = "met" if long <= short else "MISSED"
        spans = f"{short_span * 1e6:.0f} and {long_span * 1e6:.0f} µs a span"
        print(f"{name:<28} {long / short:.2f}x for each byte  target 1x: {verdict}  ({spans})")
