"""Traces, label files and a scripted model server for the tests of labelling."""

import csv
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from click.testing import CliRunner

from otel_handoff._cli import main
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Event, Span

SUPPORT = Path(__file__).parents[1] / "data" / "cases" / "support-matrix"
HEADER = "trace,last_success_state,first_failure_state"
STATES = ("route", "search", "answer")
EPOCH = 1_760_000_000 * 10**9


def cli(*arguments, **options):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False, **options)


def trace_id(number):
    return f"{number:02x}c0ffee".ljust(32, "a")


def spans(number, kind="waiting", states=STATES, text="What is the refund window?"):
    """One run. A `waiting` one has a failed outcome that names no step; in a `broken` one the last step raises."""
    start = EPOCH + number * 10**12

    def span(index, name, attributes, begin, end, **more):
        parent = f"{1:016x}" if index > 1 else ""
        resource = {"service.name": "helpdesk"}
        return Span(trace_id(number), f"{index:016x}", parent, name, begin, end, attributes, resource, **more)

    steps = []
    for index, state in enumerate(states):
        broken = kind == "broken" and index == len(states) - 1
        attributes = {
            "openinference.span.kind": "AGENT",
            "agent.name": state,
            "input.value": f"{text} (run {number})",
            "output.value": f"Reply of {state}",
        }
        if broken:
            attributes["error.type"] = "ValueError"
        begin = start + (index + 1) * 10**7
        steps.append(span(index + 2, state, attributes, begin, begin + 10**6, status="error" if broken else "unset"))
    end = steps[-1].end + 10**7
    verdict = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.label": "failed"}
    events = [Event("gen_ai.evaluation.result", end - 1, verdict)] if kind == "waiting" else []
    return [*steps, span(1, "request", {}, start, end, events=events, status="error" if kind == "broken" else "unset")]


def span_of(number, index, kind, begin, end, attributes, **more):
    """An OpenInference span of run `number`. The one with index 1 is the parent of the others."""
    start = EPOCH + number * 10**12
    ids = trace_id(number), f"{index:016x}", f"{1:016x}" if index > 1 else ""
    attributes = {"openinference.span.kind": kind, **attributes}
    return Span(
        *ids, kind, start + begin * 10**6, start + end * 10**6, attributes, {"service.name": "helpdesk"}, **more
    )


def model_call(number, index, begin, given, gave):
    sides = {"input.value": json.dumps({"messages": given}), "output.value": json.dumps(gave)}
    return span_of(number, index, "LLM", begin, begin + 1, sides)


def chat(turns, remembers=True):
    """A run for each turn of a session. In each, a tool raises and the clerk answers; the last is marked bad."""
    runs, history = [], []
    for turn in range(1, turns + 1):
        asked, answered = (
            {"role": r, "content": f"{w} {turn}"} for r, w in (("user", "Question"), ("assistant", "Answer"))
        )
        call = {"id": f"c{turn}", "function": {"name": "lookup", "arguments": json.dumps({"order": turn})}}
        calling = {"role": "assistant", "tool_calls": [call]}
        result = {"role": "tool", "tool_call_id": f"c{turn}", "content": "Failed."}
        given = [{"role": "system", "content": "Be brief."}, *history, asked]
        raised = Event("exception", 0, {"exception.type": "OSError", "exception.message": "The replica is read-only"})
        tool = {"tool.name": "lookup", "input.value": call["function"]["arguments"]}
        agent = span_of(turn, 1, "AGENT", 0, 9, {"agent.name": "clerk", "session.id": "thread-7"})
        agent.parent_id = f"{9:016x}"
        verdict = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.label": "failed"}
        events = [Event("gen_ai.evaluation.result", agent.end, verdict)] * (turn == turns)
        runs.append(
            [
                Span(
                    agent.trace_id,
                    agent.parent_id,
                    "",
                    "POST",
                    agent.start,
                    agent.end,
                    {},
                    agent.resource,
                    events=events,
                ),
                agent,
                model_call(turn, 2, 1, given, calling),
                span_of(turn, 3, "TOOL", 3, 4, tool, status="error", events=[raised]),
                model_call(turn, 4, 5, [*given, calling, result], answered),
            ]
        )
        history += [asked, answered] * remembers
    return runs


def write_traces(path, *runs):
    """Each run is a kind, or a list of spans. They are numbered from 1."""
    built = [spans(number, run) if isinstance(run, str) else run for number, run in enumerate(runs, 1)]
    Path(path).write_bytes(b"".join(map(encode_line, built)))
    return path


def write_csv(path, *rows, header=HEADER):
    Path(path).write_text("\n".join((header, *rows)) + "\n", encoding="utf-8")
    return path


def edit_file(old, new, path="labels.csv"):
    data = Path(path).read_bytes()
    assert old.encode() in data
    Path(path).write_bytes(data.replace(old.encode(), new.encode()))


def saved(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def answer(last="search", first="answer", **more):
    fields = {"reason": "It ignored the article.", "failure_mode": "factual error", **more}
    return json.dumps({"first_failure_state": first, "last_success_state": last, **fields})


class Model(ThreadingHTTPServer):
    """Plays its script, and then repeats the last entry.

    An entry is a reply's text, `(status, body, headers)`, None to hang up, or a function of the request that gives one.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Completions)
        self.script = list(script)
        self.requests = []
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def handle_error(self, request, client_address):
        pass  # The client hangs up in several tests.


class _Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request |= {"path": self.path, "headers": self.headers, "at": time.monotonic()}
        with self.server.lock:
            self.server.requests.append(request)
            entry = self.server.script.pop(0) if len(self.server.script) > 1 else self.server.script[0]
        if callable(entry):
            entry = entry(request)
        if entry is None:
            return
        if isinstance(entry, str):
            entry = (200, {"choices": [{"message": {"content": entry}}], "usage": {"total_tokens": 100}}, {})
        status, body, headers = entry
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
