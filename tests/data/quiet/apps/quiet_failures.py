"""One set of failures that raise nothing, for any framework: its real OpenAI client talks to a scripted server.

An app gives `record_all` a function `run(team)`. It runs the agent `clerk`, which has the tools below and may take
`TURNS` turns; with `team` set, it runs `lead`, which has `clerk` as a tool. Usage: python quiet_NAME.py [SCENARIO ...]
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

os.environ.update(
    OPENAI_API_KEY="none",
    LANGSMITH_TRACING="false",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_TRACING_ENABLED="false",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
)

APPS = Path(__file__).resolve().parent
sys.path.append(str(APPS.parent.parent / "recordings" / "apps"))
recorder = importlib.import_module("recorder")
recorder.APPS = APPS

REQUEST = "Please refund my order 17. SECRET"
INSTRUCTIONS = "You help with orders. SECRET"
TURNS = 8
script = {}
numbers = count(1)


def loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "127.0.0.1", b"127.0.0.1"):
        raise OSError(f"only 127.0.0.1 may be reached, not {arguments[0]}")


sys.addaudithook(loopback_only)


def find_order(order_id: int) -> str:
    """Finds an order.

    Args:
        order_id: The order's number.
    """
    order = {"order": order_id, "parcel": "PK48213977", "note": "SECRET"}
    return {18: "Your order is [object Object] as of today.", 19: json.dumps(json.dumps(order))}.get(
        order_id, json.dumps(order)
    )


def refund(order_id: int) -> str:
    """Refunds an order.

    Args:
        order_id: The order's number.
    """
    return json.dumps({"success": False, "error": "The card has expired. SECRET"})


def call(name, arguments):
    return {"call": (name, arguments if isinstance(arguments, str) else json.dumps(arguments))}


def both(one, other):
    return one | {"and": [other["call"]]}


def say(text, finish="stop"):
    return {"text": text, "finish": finish}


class Model(BaseHTTPRequestHandler):
    """Chat completions. The request's model names a queue of replies, whose last one repeats."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        queue = script[request["model"].removeprefix("openai/")]
        reply = queue.pop(0) if len(queue) > 1 else queue[0]
        offered = {tool["function"]["name"]: tool["function"] for tool in request.get("tools") or ()}
        if "call" in reply and (not offered or request.get("tool_choice") == "none"):
            reply = say("I could not finish. SECRET")
        if reply.get("call", ("",))[0] == "clerk":  # Each framework names a sub-agent's argument in its own way.
            reply = call("clerk", {offered["clerk"]["parameters"]["required"][0]: REQUEST})
        if "final_answer" in offered and reply.get("finish") == "stop":
            reply = call("final_answer", {"answer": reply["text"]})
        message = {"role": "assistant", "content": reply.get("text")}
        if "call" in reply:
            asked = [
                dict(zip(("name", "arguments"), each, strict=True)) for each in (reply["call"], *reply.get("and", ()))
            ]
            message["tool_calls"] = [
                {"index": index, "id": f"call_{next(numbers)}", "type": "function", "function": function}
                for index, function in enumerate(asked)
            ]
        finish = reply.get("finish", "tool_calls")
        usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        head = {"id": f"chatcmpl-{next(numbers)}", "created": 1, "model": request["model"], "usage": usage}
        if request.get("stream"):
            parts = [[{"index": 0, "delta": message}], [{"index": 0, "delta": {}, "finish_reason": finish}], []]
            chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": part}) for part in parts]
            body, kind = "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]")), "text/event-stream"
        else:
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            body, kind = json.dumps(head | {"object": "chat.completion", "choices": choices}), "application/json"
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{server.server_port}/v1"

FIND, DONE = call("find_order", {"order_id": 17}), say("Your parcel PK48213977 is on its way. SECRET")
SORRY = say("I cannot do that. SECRET")
SCRIPTS = {
    "ok": [FIND, DONE],
    "team_ok": [FIND, DONE],
    "silent_after_tool_ok": [FIND, say("")],
    "cut_off": [say("Your order SECRET will be refunded as soon as the", "length")],
    "filtered": [say("", "content_filter")],
    "team_clerk_says_nothing": [say("")],
    "unknown_tool": [call("cancel_order", {"order_id": 17}), SORRY],
    "unparsable_arguments": [call("find_order", '{"order_id": SECRET'), SORRY],
    "wrong_argument_type": [call("find_order", {"order_id": "the last one SECRET"}), FIND, DONE],
    "call_as_text": [say('{"name": "find_order", "arguments": {"order_id": 17}}')],
    "error_result": [call("refund", {"order_id": 17}), say("It is refunded. SECRET")],
    "same_failing_call": [call("refund", {"order_id": 17})] * 5 + [SORRY],
    "out_of_turns": [call("find_order", {"order_id": number}) for number in range(100, 140)],
    "placeholder": [FIND, say("Dear {{ customer.name }}, your parcel is on its way. SECRET")],
    "made_up_id": [FIND, say("Your parcel ZX99104452 is on its way. SECRET")],
    "garbled_result": [call("find_order", {"order_id": 18}), SORRY],
    "encoded_twice": [call("find_order", {"order_id": 19}), SORRY],
}


def scenario(title, run, **queues):
    """Adds a scenario in which each model gives the replies of its queue."""

    def play():
        script.update({model: list(replies) for model, replies in queues.items()})
        with recorder.provider.get_tracer("app").start_as_current_span("POST /chat"):
            given = run()
            return asyncio.run(given) if inspect.iscoroutine(given) else given

    recorder.SCENARIOS[title] = play, {}


def record_all(folder, run):
    """Records the common scenarios, after any that the app has added."""
    lead = [call("clerk", {}), say("All is well. SECRET")]
    for title, replies in SCRIPTS.items():
        scenario(title, partial(run, team=title.startswith("team_")), clerk=replies, lead=lead)
    recorder.record(folder)
    (APPS.parent / folder / "expected.json").unlink()  # The verdicts are in tests/checks/test_frameworks.py.
