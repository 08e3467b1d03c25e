"""Builds small runs out of OpenInference spans, one after the other in time."""

import json
from contextlib import contextmanager
from functools import cache

from otel_handoff._config.building import build
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Span

ORDER = {"type": "object", "properties": {"order_id": {"type": "integer"}}, "required": ["order_id"]}
TOOLS = {"find_order": ORDER, "refund": ORDER}


def written(value):
    return value if isinstance(value, str) else json.dumps(value)


@cache
def pipeline_for(config):
    return Pipeline(build(json.loads(config), None))


class Scene:
    """A request span, with whatever a test adds under it. `history` is what the next model call is given."""

    def __init__(self, request="Please refund my order 17.", instructions="You help with orders."):
        self.spans, self._clock, self._parents = [], 1, ["1"]
        self.history = [{"role": "system", "content": instructions}, {"role": "user", "content": request}]

    @contextmanager
    def span(self, kind, name, given=None, **attributes):
        """Yields the attributes, so that the output can be set at the end."""
        self._clock += 1
        start, span_id = self._clock, str(self._clock)
        attributes = {"openinference.span.kind": kind, **attributes}
        self._parents.append(span_id)
        yield attributes
        self._parents.pop()
        self._clock += 1
        if given is not None:
            attributes["input.value"] = given
        attributes = {
            key: value if isinstance(value, bool | int) else written(value) for key, value in attributes.items()
        }
        self.spans.append(
            Span("t", span_id, self._parents[-1], name, start * 10**7, self._clock * 10**7, attributes, {})
        )

    def agent(self, name="clerk", given=None, **attributes):
        return self.span("AGENT", name, given, **{"agent.name": name}, **attributes)

    def node(self, name, given, gave):
        with self.span("CHAIN", name, given, **{"graph.node.id": name, "output.value": gave}):
            pass

    def model(self, text=None, *calls, finish=None, tools=TOOLS, **settings):
        reply = {"role": "assistant", "content": text}
        reply["tool_calls"] = [
            {"id": f"c{self._clock}-{n}", "function": {"name": name, "arguments": written(arguments)}}
            for n, (name, arguments) in enumerate(calls)
        ]
        finish = finish or ("tool_calls" if calls else "stop")
        request = {"messages": list(self.history), "tools": [{"name": k, "parameters": v} for k, v in tools.items()]}
        with self.span("LLM", "chat", request, **{"llm.invocation_parameters": settings}) as attributes:
            attributes["output.value"] = {"choices": [{"index": 0, "message": reply, "finish_reason": finish}]}
        self.history.append(reply)
        self._waiting = list(reply["tool_calls"])

    def tool(self, result, *, spanned=True, told=None, **attributes):
        """Answers the next call that the model asked for. `told` is what the model gets, if that is not `result`."""
        call = self._waiting.pop(0)
        name = call["function"]["name"]
        if spanned:
            attributes |= {"tool.name": name, "output.value": result}
            with self.span("TOOL", name, call["function"]["arguments"], **attributes):
                pass
        self.history.append({"role": "tool", "tool_call_id": call["id"], "content": written(told or result)})

    def run(self, **config):
        pipeline = pipeline_for(json.dumps(config))
        top = Span("t", "1", "", "POST /chat", 1, (self._clock + 1) * 10**7, {}, {})
        (run,) = pipeline.judge([pipeline.reduce(span) for span in (*self.spans, top)]).runs
        return run

    def verdict(self, **config):
        """The result, the pair, and each rule that was reported."""
        run = self.run(**config)
        rules = {finding.rule for finding in run.findings} | {fault.error_type for fault in run.faults}
        pair = [f"{run.last_success}>{run.first_failure}"] if run.first_failure else []
        return " ".join([run.result, *pair, *sorted(rules)])
