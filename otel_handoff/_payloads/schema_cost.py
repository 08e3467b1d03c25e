"""Works out the most that checking a payload against a JSON Schema can cost, before the library is asked.

The library cannot be stopped once it runs, and a recursive `anyOf` multiplies its work at each level of the payload.
So we walk the payload first and count how often each part of the schema can apply to each value, as if no branch
ever failed early. The unit is a step: about one keyword held against one value.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any, Final
from urllib.parse import unquote

from otel_handoff._payloads.values import Survey

Schema = dict[str, Any]
_Counted = Iterable[tuple[Any, int]]
"""Parts of a schema, each with the number of times that it applies."""

_IN_PLACE: Final = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_REFERENCES: Final = ("$ref", "$dynamicRef", "$recursiveRef")
_ANCHORS: Final = ("$anchor", "$dynamicAnchor", "$id", "id")
_CHARACTERS_PER_STEP: Final = 16
_ERROR_STEPS: Final = 400
"""To build one error, beside the copy of the value that it holds."""
_PYTHON_STEPS: Final = 50
"""For our own work on one part of the schema."""
_BACKTRACKING_STEPS: Final = 1000
_MAX_PARTS: Final = 20_000
_MAX_REMEMBERED: Final = 50_000


class TooCostly(Exception):
    pass


class _Place:
    """The parts of a schema that apply to one value."""

    def __init__(self, parts: list[tuple[Schema, int]], backtracks: bool) -> None:
        self.parts = parts
        self.visits = sum(n for _, n in parts)
        self.rules = sum(n * (1 + _length(part, "required") + _length(part, "enum") // 16) for part, n in parts)
        self.comparisons = sum(n for part, n in parts if "uniqueItems" in part)
        self.patterns = sum(n for part, n in parts if backtracks and "pattern" in part)
        self.has_union = any("anyOf" in part or "oneOf" in part for part, _ in parts)
        self.reads_keys = any("propertyNames" in part or "patternProperties" in part for part, _ in parts)
        self.names = {name for part, _ in parts for name in part.get("properties", ())}
        self.positions = max((_length(part, key) for part, _ in parts for key in ("prefixItems", "items")), default=0)
        self.below: dict[str | int | None, _Place] = {}
        """By declared key, by position, None for any other key, and -1 for the keys themselves."""


class CostModel:
    """One schema's places, worked out as payloads reach them."""

    def __init__(self, schema: Survey, backtracks: bool) -> None:
        self.backtracks = backtracks
        self._root = schema.value
        self._dicts = schema.dicts
        self._targets: dict[str, list[Any]] = {}
        self._places: dict[object, _Place] = {}
        self._remembered = 0
        self._size = len(schema.dicts) + len(schema.texts)
        self._is_flat = not backtracks and not {*_REFERENCES, "unevaluatedProperties", "unevaluatedItems"} & {
            *schema.texts
        }

    def surely_within(self, payload: Survey, budget: int) -> bool:
        """The quick answer: with no reference, each part of the schema applies to a value at most once."""
        return self._is_flat and self._size * len(payload.json()) <= budget

    def top(self) -> _Place:
        if self._remembered > _MAX_REMEMBERED:
            self._places, self._remembered = {}, 0
        return self._place([(self._root, 1)])

    def below(self, place: _Place, step: str | int | None) -> _Place:
        self._remembered += 1
        found = place.below[step] = self._place((inner, n) for part, n in place.parts for inner in _inside(part, step))
        return found

    def _place(self, given: _Counted) -> _Place:
        pending = [(part, n) for part, n in given if isinstance(part, dict)]
        key = frozenset(_totals(pending).items())
        if (place := self._places.get(key)) is None:
            for part, n in pending:
                # `unevaluated...` has the library go through the other keywords again.
                again = 2 if "unevaluatedProperties" in part or "unevaluatedItems" in part else 1
                pending += [(inner, n * again) for inner in self._beside(part) if isinstance(inner, dict)]
                if len(pending) > _MAX_PARTS:  # Also a reference that leads back to itself.
                    raise TooCostly
            parts = {id(part): part for part, _ in pending}
            self._remembered += len(parts)
            place = self._places[key] = _Place([(parts[i], n) for i, n in _totals(pending).items()], self.backtracks)
        return place

    def _beside(self, part: Schema) -> Iterator[Any]:
        """The parts that apply to the same value."""
        for keyword in _IN_PLACE:
            yield from _listed(part.get(keyword))
        for keyword in ("dependentSchemas", "dependencies"):
            yield from part.get(keyword, {}).values()
        for keyword in _REFERENCES:
            if isinstance(reference := part.get(keyword), str):
                if reference not in self._targets:
                    self._targets[reference] = list(self._resolve(reference))
                yield from self._targets[reference]

    def _resolve(self, reference: str) -> Iterator[Any]:
        """Every part that a reference could mean. Where the schema has inner `$id`s, that may be more than one."""
        address, _, fragment = unquote(reference).partition("#")
        if fragment and not fragment.startswith("/"):
            yield from (
                part for part in self._dicts if any(part.get(k) in (fragment, f"#{fragment}") for k in _ANCHORS)
            )
            return
        for found in self._dicts:
            name = found.get("$id", found.get("id", "" if found is self._root else None))
            if isinstance(name, str) and unquote(name).rstrip("#").endswith(address.rpartition("/")[2]):
                target: Any = found
                for key in fragment.split("/")[1:]:
                    table = {str(i): item for i, item in enumerate(target)} if isinstance(target, list) else target
                    target = table.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(table, dict) else None
                yield target


class Cost:
    """What one payload can cost, in steps. Raises TooCostly once telling whether it is valid passes `budget`."""

    def __init__(self, model: CostModel, value: Any, budget: int) -> None:
        self._model = model
        self._room = budget
        self._seen: set[_Place] = set()
        self.finite = True
        """It holds no NaN or infinity, which the library takes for null."""
        self.first_error = 0
        """To list one error. That of a union holds all the errors of all its branches."""
        self.all_errors = self._visit(model.top(), value)[1]

    def _visit(self, place: _Place, value: Any) -> tuple[int, int]:
        """The value's size, and the cost of every error that it could have."""
        size, errors, steps = 1, 0, place.rules
        if place not in self._seen:
            self._seen.add(place)
            steps += _PYTHON_STEPS * len(place.parts)
        if type(value) is str:
            size += len(value) // _CHARACTERS_PER_STEP
            steps += place.visits * size + place.patterns * (_BACKTRACKING_STEPS + 4 * size * size)
        elif type(value) is float:
            self.finite &= isfinite(value)
        elif isinstance(value, dict | list):
            self._spend(place.visits * len(value))
            for step, item in _children(place, value):
                inner_size, inner_errors = self._visit(place.below.get(step) or self._model.below(place, step), item)
                size += inner_size
                errors += inner_errors
            steps += place.comparisons * size
        self._spend(steps)
        errors += place.rules * _ERROR_STEPS + 4 * place.visits * size
        if place.has_union:
            errors *= 2  # Each union copies the errors beneath it.
            self.first_error = max(self.first_error, errors)
        return size, errors

    def _spend(self, steps: int) -> None:
        self._room -= steps
        if self._room < 0:
            raise TooCostly


def _children(place: _Place, value: Schema | list[Any]) -> list[tuple[str | int | None, Any]]:
    if isinstance(value, list):
        return [(min(index, place.positions), item) for index, item in enumerate(value)]
    keys = [(-1, key) for key in value] if place.reads_keys else []
    return [*((key if key in place.names else None, item) for key, item in value.items()), *keys]


def _inside(part: Schema, step: str | int | None) -> Iterator[Any]:
    """The parts that can apply one step further into the value."""
    if step == -1:
        yield part.get("propertyNames")
        yield from (_SOME_PATTERN for _ in part.get("patternProperties", ()))
    elif isinstance(step, int):
        for keyword in ("prefixItems", "items", "additionalItems", "contains", "unevaluatedItems"):
            inner = part.get(keyword)
            found = inner[step : step + 1] if isinstance(inner, list) else [inner]
            yield from found * (2 if "unevaluatedItems" in part else 1)
    else:
        own = part.get("properties", {}).get(step, part.get("additionalProperties"))
        inner = [own, *part.get("patternProperties", {}).values()]
        yield from [*inner, *inner, part["unevaluatedProperties"]] if "unevaluatedProperties" in part else inner


_SOME_PATTERN: Final = {"pattern": ""}


def _totals(parts: _Counted) -> Counter[int]:
    totals: Counter[int] = Counter()
    for part, n in parts:
        totals[id(part)] += n
    return totals


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _length(part: Schema, keyword: str) -> int:
    return len(value) if isinstance(value := part.get(keyword), list) else 0
