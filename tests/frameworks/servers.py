"""One server on loopback that plays both a model provider, from a script, and a vendor's backend."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from otel_handoff._readers.otlp_protobuf import decode_request

OVERLOADED = 500


def call(tool, /, **arguments):
    """A model's reply that asks for a tool. Text is an answer, and a number an HTTP error."""
    return tool, arguments


def _completion(reply, number):
    message = {"role": "assistant", "content": reply}
    if isinstance(reply, tuple):
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        message |= {"content": None, "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}]}
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25},
    }


def _anthropic_message(reply, number):
    block = {"type": "text", "text": reply}
    if isinstance(reply, tuple):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply[0], "input": reply[1]}
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [block],
        "stop_reason": "tool_use" if isinstance(reply, tuple) else "end_turn",
        "usage": {"input_tokens": 20, "output_tokens": 5},
    }


def _response(reply, number):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    if isinstance(reply, tuple):
        item = {"type": "function_call", "call_id": f"call_{number}", "name": reply[0]}
        item["arguments"] = json.dumps(reply[1])
    return {
        "id": f"resp_{number}",
        "object": "response",
        "model": "gpt-4o-mini",
        "status": "completed",
        "output": [{"id": f"item_{number}", "status": "completed", **item}],
    }


def _completion_stream(reply, number):
    chunk = _completion(reply, number) | {"object": "chat.completion.chunk"}
    (choice,) = chunk["choices"]
    choice["delta"] = choice.pop("message")
    for asked in choice["delta"].get("tool_calls", ()):
        asked["index"] = 0
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()


_MODELS = {"/v1/chat/completions": _completion, "/v1/responses": _response, "/v1/messages": _anthropic_message}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(b"3.18.2" if self.path == "/version" else {"project_name": "shop", "project_url": "/shop"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body
        if self.path in _MODELS:
            self._model(_completion_stream if json.loads(body).get("stream") else _MODELS[self.path])
        elif self.path.endswith("/v1/traces"):
            self.server.spans += decode_request(body)
            self._answer(b"")
        elif self.path.endswith("/mlflow/traces"):  # It wants the summary back, and to hear where the spans go.
            summary = json.loads(body)
            summary["trace"]["trace_info"].setdefault("tags", {})["mlflow.trace.spansLocation"] = "TRACKING_STORE"
            self._answer(summary)
        else:
            self._answer(b"")

    def _model(self, form):
        reply = self.server.replies.pop(0)
        if isinstance(reply, int):
            self._answer({"error": {"message": "The server had an error.", "type": "server_error"}}, reply)
        else:
            self._answer(form(reply, len(self.server.replies)))

    def _answer(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(replies):
    """The server has its `url`, the `replies` that are left, and the `spans` that it was sent."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.replies, server.spans = f"http://127.0.0.1:{server.server_port}", list(replies), []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def variables(url):
    """Points every SDK at the server, and switches off what they would report about themselves."""
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "none",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "none",
        "LANGFUSE_BASE_URL": url,
        "LANGFUSE_PUBLIC_KEY": "none",
        "LANGFUSE_SECRET_KEY": "none",
        "LANGSMITH_ENDPOINT": url,
        "LANGSMITH_API_KEY": "none",
        "LOGFIRE_BASE_URL": url,
        "LOGFIRE_TOKEN": "none",
        "LOGFIRE_CONSOLE": "false",
        "LOGFIRE_SEND_TO_LOGFIRE": "true",  # It sends nothing under pytest otherwise.
        "PHOENIX_COLLECTOR_ENDPOINT": f"{url}/v1/traces",
        "TRACELOOP_BASE_URL": url,
        "TRACELOOP_API_KEY": "none",
        "TRACELOOP_TELEMETRY": "false",
        "MLFLOW_TRACKING_URI": url,
        "MLFLOW_EXPERIMENT_ID": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "HAYSTACK_TELEMETRY_ENABLED": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "true",
        "DO_NOT_TRACK": "1",
    }
