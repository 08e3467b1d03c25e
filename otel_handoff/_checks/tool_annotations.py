"""MCP's tool annotations, as a declaration that a tool has side effects.

They may be on the tool's own span, among the tools that a model was offered, or in a `tools/list` result of the trace.
"""

import re
from collections.abc import Mapping
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import plain, safe_name
from otel_handoff._conversation import Conversation, read_tools
from otel_handoff._dialects.base import Content
from otel_handoff._engine.records import Record, Rules, Sign
from otel_handoff._payloads import parse_json
from otel_handoff._span import Span

RULE = "duplicate_effect"
MAX_TOOLS = 200

_HINT = re.compile(r"(read_?only|destructive|idempotent)(?:_?hint)?", re.IGNORECASE)
_ON_TOOL_SPAN = ("metadata", "tool.annotations", "mcp.tool.annotations", "gen_ai.tool.annotations")
_LISTINGS = ("traceloop.entity.output", "output.value", "mcp.response.value")


def _acts(annotations: Any) -> bool:
    """Whether the hints say that a second call does more. Hints that were left out say nothing."""
    if annotations is None or not isinstance(annotations, Mapping):
        return False
    hints = {plain(found[1]): value for key, value in annotations.items() if (found := _HINT.fullmatch(key))}
    if not hints:
        return _acts(annotations.get("annotations"))
    changes = hints.get("readonly") is False or (hints.get("destructive") is True and not hints.get("readonly"))
    return changes and hints.get("idempotent") is not True


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    attributes = span.attributes
    if record.kind == "tool":
        for text in map(attributes.get, _ON_TOOL_SPAN):
            if isinstance(text, str) and ("Hint" in text or "_hint" in text) and _acts(parse_json(text)):
                return (Sign(RULE, "declared"),)
        flat = {key.rpartition(".")[2]: attributes[key] for key in attributes if key.endswith(("Hint", "_hint"))}
        return (Sign(RULE, "declared"),) if flat and _acts(flat) else ()
    if record.role == "note" and record.dialect == "mcp":
        listing = parse_json(str(next((attributes[key] for key in _LISTINGS if key in attributes), "")))
        listed = read_tools(listing.get("result", listing) if isinstance(listing, dict) else listing)
        names = tuple(safe_name(tool.name) for tool in listed if _acts(tool.annotations))
        return (Sign(RULE, "declared", names[:MAX_TOOLS]),) if names else ()
    return ()


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    if not call.calls:
        return ()
    names = [safe_name(name) for name in {a.name: 0 for a in call.calls} if _acts(call.annotations_of(name))]
    return (Sign(RULE, "declared", tuple(names[:MAX_TOOLS])),) if names else ()


def declare_side_effects(records: list[Record], rules: Rules) -> None:
    declared = [(r, sign) for r in records if r.signs for sign in r.signs if sign.rule == RULE]
    if not declared:
        return
    names = {plain(name) for _, sign in declared for name in sign.values}
    for record, sign in declared:
        record.side_effect |= not sign.values
    for record in records if names else ():
        if record.kind == "tool" and plain(record.given_name) in names:
            record.side_effect = True


CHECK = Check(span=of_span, call=of_call, records=declare_side_effects)
