"""Messages that an instrumentation has recorded the way that Python prints them, as Haystack's and DSPy's do."""

import re
from typing import Any

from otel_handoff._payloads import ABSENT
from otel_handoff._payloads.reprs import ReprReader

_PRINTED = re.compile(r"\{'messages': \[|\w{0,40}(?:Message|Request|Response)\(\s{0,9}\w{1,64}=")
_SUMMARY = re.compile(r"=<\w{1,20}: \d{1,9} \w{1,20}>")
"""Such as `data=<dict: 10 keys>`, which would be taken for an enum."""


def read_printed(text: Any) -> Any:
    """A printed message, request or response as JSON would hold it; `ABSENT` for anything else."""
    if not (isinstance(text, str) and _PRINTED.match(text)):
        return ABSENT
    return _public(ReprReader().read(_SUMMARY.sub("=None", text), 0))


def _public(value: Any) -> Any:
    """Fields without their underscores, and Haystack's tool calls and results in the shape of its own JSON."""
    if isinstance(value, list):
        return [_public(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key.lstrip("_"): _public(item) for key, item in value.items()}
    if "tool_name" in fields and "arguments" in fields:
        return {"tool_call": fields}
    if "result" in fields and "origin" in fields:
        call = fields["origin"].get("tool_call") if isinstance(fields["origin"], dict) else None
        result = {"result": fields["result"], "is_error": fields.get("error")}
        return {"tool_call_result": call | result if isinstance(call, dict) else result}
    return fields
