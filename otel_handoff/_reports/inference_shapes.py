"""Learns a JSON Schema from payloads. It keeps types and keys, and never a value."""

import re
from typing import Any, Final

from msgspec import Struct

MAX_DEPTH: Final = 6
MAX_KEYS: Final = 200
"""An object that has shown more is taken for a map."""
MAX_PLACES: Final = 100_000
"""Fields that are followed, over all schemas. An object that needs more is described by its type alone."""

# Numbers are never called integers: a price that has been 10 so far may be 10.5 tomorrow.
_TYPES: Final = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null", list: "array"}
_FIELD_NAME = re.compile(r"[_$@]{0,2}(?:[^\W\d_](?>[^\W\d]|-){0,40}+\d{0,2}+[^\W\d]{0,30}+|\d)")


class Room(Struct):
    """The budget that all places share."""

    places: int = MAX_PLACES


class SeenShape(Struct):
    """All that has been seen at one place in the payloads."""

    seen: int = 0
    runs: int = 0
    last_run: int = -1
    types: set[str] = set()
    objects: int = 0
    fields: "dict[str, SeenShape]" = {}
    values: "SeenShape | None" = None
    """In place of `fields`, once there are too many."""
    items: "SeenShape | None" = None
    shallow: bool = False
    """What lies inside is not described."""

    def add(self, value: Any, run: int, room: Room, depth: int = 0) -> None:
        self.seen += 1
        if run != self.last_run:
            self.runs, self.last_run = self.runs + 1, run
        self.types.add(_TYPES.get(type(value), "object"))
        if not isinstance(value, dict | list):
            return
        if depth >= MAX_DEPTH or _is_conversation(value):
            self.shallow = True
        if self.shallow:
            return
        if isinstance(value, list):
            for item in value:
                self.items = self.items or SeenShape()
                self.items.add(item, run, room, depth + 1)
            return
        self.objects += 1
        for key, item in value.items():
            if (place := self.values or self.fields.get(key) or self._new_field(key, room)) is None:
                return
            place.add(item, run, room, depth + 1)

    def _new_field(self, key: str, room: Room) -> "SeenShape | None":
        if len(self.fields) >= MAX_KEYS:
            self.values, self.fields = merged(list(self.fields.values())), {}
            return self.values
        if room.places <= 0:
            self.shallow = True
            return None
        room.places -= 1
        return self.fields.setdefault(key, SeenShape())

    def schema(self) -> dict[str, Any]:
        """Every payload that was added passes it."""
        if self.types == {"null"}:  # A field that has only been null has not shown its type.
            return {}
        types = sorted(self.types, key=lambda name: (name == "null", name))
        schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
        if self.shallow:
            return schema
        if self.items and (items := self.items.schema()):
            schema["items"] = items
        if self.values or self._is_map():
            if values := (self.values or merged(list(self.fields.values()))).schema():
                schema["additionalProperties"] = values
            return schema
        named = {key: place for key, place in sorted(self.fields.items()) if self._is_field(key, place)}
        if required := [key for key, place in named.items() if place.seen == self.objects]:
            schema["required"] = required
        if properties := {key: inner for key, place in named.items() if (inner := place.schema())}:
            schema["properties"] = properties
        return schema

    def input_schema(self) -> dict[str, Any]:
        """A function's sole parameter is always named, or the schema would be taken for that of its value."""
        if self.types != {"object"} or self.shallow or self.values or len(self.fields) > 1:
            return self.schema()
        if not self.fields:
            return {}
        ((key, place),) = self.fields.items()
        if not key.isidentifier():
            return self.schema()
        required = {"required": [key]} if place.seen == self.objects else {}
        return {"type": "object", **required, "properties": {key: place.schema()}}

    def _is_field(self, key: str, place: "SeenShape") -> bool:
        """A key that comes and goes must recur, or it may be somebody's name."""
        recurs = place.seen == self.objects or place.runs >= max(2, self.runs / 10)
        return recurs and _FIELD_NAME.fullmatch(key) is not None

    def _is_map(self) -> bool:
        """Whether the keys are data, as in `{"ana@example.com": 3}` or `{"Lyon": 21, "Oslo": 9}`."""
        if not self.fields:
            return False
        if sum(_FIELD_NAME.fullmatch(key) is None for key in self.fields) * 2 > len(self.fields):
            return True
        if len({frozenset(place.types - {"null"}) for place in self.fields.values()}) > 1:
            return False
        if all(map(_could_name_a_thing, self.fields)):
            return True
        return all(place.seen < self.objects for place in self.fields.values())


def merged(places: list[SeenShape]) -> SeenShape:
    """What one place would hold if it had seen all that these have. Its `runs` is a lower bound."""
    whole = SeenShape()
    whole.seen = sum(place.seen for place in places)
    whole.objects = sum(place.objects for place in places)
    whole.runs = max(place.runs for place in places)
    whole.types = set().union(*(place.types for place in places))
    whole.shallow = any(place.shallow for place in places)
    if items := [place.items for place in places if place.items]:
        whole.items = merged(items)
    by_key: dict[str, list[SeenShape]] = {}
    for place in places:
        for key, field in place.fields.items():
            by_key.setdefault(key, []).append(field)
    values = [place.values for place in places if place.values]
    if values or len(by_key) > MAX_KEYS:
        whole.values = merged(values + [field for fields in by_key.values() for field in fields])
    else:
        whole.fields = {key: merged(fields) for key, fields in by_key.items()}
    return whole


def _could_name_a_thing(key: str) -> bool:
    """Such as `Lyon`, `USD`, `北京` or `user_42`, where a field's name would be `city` or `ToolName`."""
    return key.istitle() or key.isupper() or not key.isascii() or (key[:1].isalpha() and key[-1].isdigit())


def _is_conversation(value: Any) -> bool:
    """Chat messages change shape with each tool that a model picks, so a schema of them would raise false alarms."""
    return isinstance(value, list) and any(map(_is_message, value))


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    inner = item.get("data") or item.get("kwargs")
    fields = item.keys() | (inner.keys() if isinstance(inner, dict) else ())
    return ("role" in fields and not fields.isdisjoint(("content", "parts", "tool_calls"))) or (
        "content" in fields and not fields.isdisjoint(("additional_kwargs", "response_metadata", "tool_call_id"))
    )
