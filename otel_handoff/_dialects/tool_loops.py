"""Derives the tool steps of a plain tool loop, in which only the model calls have spans.

A model call's reply says which tools it asked for, and a later call's prompt says that they were run. Each call keeps
that much as evidence, which is names and ids alone, so it outlives the stripping of content.
"""

import re
from collections.abc import Iterator
from hashlib import blake2s
from typing import Any, NamedTuple

from msgspec import structs

from otel_handoff._conversation import Conversation, ToolCall, holds_redaction
from otel_handoff._dialects.base import as_step
from otel_handoff._dialects.structure import Family
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._payloads import ABSENT

MAX_CALLS = 32
"""Of one reply."""

_NAME = re.compile(r"[\w.:/-]{1,128}", re.ASCII)
"""Providers allow no more in a tool's name or a call's id. Anything else is a model's own text."""


class _Request(NamedTuple):
    """One tool that a model call asked for."""

    call: Record
    position: int
    name: str
    digest: str


def note_tool_calls(conversation: Conversation, record: Record) -> tuple[Any, ...]:
    """Keeps, on a model call, the tools that it asked for and the results new to it. Returns the arguments."""
    calls = conversation.calls[:MAX_CALLS]
    asked = [[_plain(call.id), _plain(call.name)] for call in calls]
    # Some instrumentors give a result no id, or another than its call's, so the pairing has the last word.
    paired = {id(result): call.id for call, result in conversation.new_results}
    results = [result for message in conversation.latest for result in message.results]
    told = [[_plain(paired.get(id(result)) or result.call_id), result.is_error] for result in results]
    if asked:
        record.keep("asked", asked)
    elif conversation.tools:
        record.left_tools = True
    if told:
        record.keep("told", told[:MAX_CALLS])
    return tuple(map(_comparable, calls))


def _comparable(call: ToolCall) -> Any:
    """Two calls that share an idempotency key are no duplicates, and redacted arguments are never equal."""
    written = str(call.arguments)
    return ABSENT if "idempotency" in written or holds_redaction(written) else call.parsed()


def _plain(name: str) -> str:
    return name if _NAME.fullmatch(name) else ""


def is_in_a_loop(record: Record) -> bool:
    """Whether a model call asked for a tool, or was told what one gave."""
    return bool(record.kept("asked") or record.kept("told"))


def derive_tools(records: list[Record]) -> list[Record]:
    """A step for each tool that was run, if no tool of the trace has a span. The records are in order of start."""
    calls = [record for record in records if record.role == "model" and record.evidence and is_in_a_loop(record)]
    if not calls or any(record.kind == "tool" or record.role == "handoff" for record in records):
        return []
    family = Family(records)
    spanned = {record.given_name for record in records if record.role == "step"}
    steps: list[Record] = []
    waiting: dict[str, _Request] = {}
    for call in calls:
        if any(above.role == "model" and is_in_a_loop(above) for above in family.ancestors(call)):
            continue  # A second tracer's span of the same call.
        for position, (call_id, is_error) in _entries(call, "told"):
            if request := waiting.pop(call_id or f"#{position}", None):
                step = _step(request, call.start)
                steps.append(structs.replace(step, ending="error", error_type="tool_error") if is_error else step)
        digests = call.kept("argument_digests")
        for position, (call_id, name) in _entries(call, "asked"):
            if name and isinstance(name, str) and name not in spanned:
                digest = digests[position] if isinstance(digests, list) and position < len(digests) else ""
                waiting[call_id or f"#{position}"] = _Request(call, position, name, str(digest))
    return steps + _raised(list(waiting.values()), family)


def _entries(call: Record, key: str) -> Iterator[tuple[int, tuple[str, Any]]]:
    """Evidence that was read back from a file may have any shape."""
    entries = call.kept(key)
    for position, entry in enumerate(entries[:MAX_CALLS] if isinstance(entries, list) else ()):
        if isinstance(entry, list) and len(entry) == 2:
            yield position, (str(entry[0]), entry[1])


def _raised(unanswered: list[_Request], family: Family) -> list[Record]:
    """The tool that raised out of the loop: the only one that the last call asked for, if a span around it then failed.

    Where that call asked for several, nothing says which one it was.
    """
    last = next(record for record in reversed(family.records) if record.role in ("model", "step"))
    askers = {last.span_id, *(above.span_id for above in family.ancestors(last))}
    requests = [request for request in unanswered if request.call.span_id in askers]
    if len(requests) != 1 or (call := requests[0].call).ending != "well":
        return []
    failed = next((above for above in family.ancestors(call) if above.ending in FAILED), None)
    if failed is None or failed.end < call.end:
        return []
    step = _step(requests[0], failed.end)
    step.end_like(failed)
    return [step]


def _step(request: _Request, end: int) -> Record:
    """It lasts from the reply that asked for it until `end`."""
    call = request.call
    span_id = blake2s(f"{call.span_id} {request.position}".encode(), digest_size=8).hexdigest()
    step = Record(call.trace_id, span_id, call.parent_id, call.end, max(call.end, end), dialect=call.dialect)
    as_step(step, "tool", request.name)
    step.derived, step.batch, step.task, step.digest = True, call.span_id, span_id, request.digest
    step.service, step.version, step.session = call.service, call.version, call.session
    step.run_id, step.workflow, step.counted = call.run_id, call.workflow, call.counted
    return step
