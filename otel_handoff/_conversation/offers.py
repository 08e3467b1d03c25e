"""The tools and handoffs that a model was offered."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from otel_handoff._payloads import parse_json

_MAX_REMEMBERED_BYTES = 32_768
_SCHEMA_KEYS = ("parameters", "parameters_json_schema", "input_schema", "inputSchema", "parametersJsonSchema")


class Tool(Struct, frozen=True):
    """A tool's definition. One object stands for it on every span that repeats it, so it must not be changed."""

    name: str
    schema: Any = None
    """The JSON Schema of its arguments, or None."""
    description: str = ""
    annotations: Any = None
    """MCP's hints, such as `readOnlyHint`, or None."""

    def __hash__(self) -> int:
        """So that what is compiled from it is found again where each span's copy is parsed anew."""
        return hash(self.name)


def read_tools(raw: Any) -> tuple[Tool, ...]:
    """The tools in a definition or a list of them, parsed or as JSON text. What is no definition is left out."""
    if isinstance(raw, str) and len(raw) <= _MAX_REMEMBERED_BYTES:
        return _remembered(raw)
    return _tools_in(parse_json(raw) if isinstance(raw, str) else raw)


@lru_cache(maxsize=256)
def _remembered(text: str) -> tuple[Tool, ...]:
    return _tools_in(parse_json(text))


def _tools_in(value: Any, depth: int = 0) -> tuple[Tool, ...]:
    if depth > 4:
        return ()
    if isinstance(value, list | tuple):
        return tuple(
            tool
            for item in value
            for tool in (read_tools(item) if isinstance(item, str) else _tools_in(item, depth + 1))
        )
    if not isinstance(value, dict):
        return ()
    for key in ("function", "toolSpec", "function_declarations", "functionDeclarations", "function_tools", "tools"):
        if isinstance(value.get(key), dict | list):
            return _tools_in(value[key], depth + 1)
    name = value.get("name")
    if not (name and isinstance(name, str)):
        return ()
    schema = next((value[key] for key in _SCHEMA_KEYS if value.get(key)), None)
    if isinstance(schema, str):
        schema = parse_json(schema)
    if isinstance(schema, dict) and schema.keys() == {"json"}:  # Bedrock's.
        schema = schema["json"]
    description = str(value.get("description") or "")
    return (Tool(name, schema if isinstance(schema, dict) else None, description, value.get("annotations")),)
