"""JSON Schema contracts. The library's messages quote values, so none of them is ever passed on from a check."""

import math
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, Final, NoReturn

import jsonschema_rs

from otel_handoff._guard import guarded
from otel_handoff._payloads.contracts import PASSED, UNCHECKED, Checked, Contract, path_text
from otel_handoff._payloads.models import is_printable, is_proxy
from otel_handoff._payloads.schema_cost import Cost, CostModel
from otel_handoff._payloads.schema_keywords import check_keywords
from otel_handoff._payloads.values import ABSENT, MAX_BYTES, MAX_DEPTH, Opaque, survey

MAX_SCHEMA_BYTES: Final = 1_048_576
MAX_BACKTRACKS: Final = 10_000
"""For a `pattern` with look-around or a back-reference. All others run in linear time."""
MAX_STEPS: Final = 4_000_000
"""For telling whether a payload is valid, and as many again for telling why not. It grows with the size limit."""
_MAX_ERRORS: Final = 32

_JSON_TYPES: Final = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class SchemaContract(Contract):
    """A JSON Schema as a contract. Making one raises ValueError if the schema is invalid."""

    def __init__(self, schema: Any) -> None:
        # The library overflows the stack on deep input, and that cannot be caught.
        seen = survey(schema if isinstance(schema, dict | bool) else dict(schema), MAX_SCHEMA_BYTES)
        if seen.cut:
            raise ValueError(f"the schema is larger than {MAX_SCHEMA_BYTES:,} bytes or deeper than {MAX_DEPTH} levels")
        if seen.opaque:
            raise ValueError("the schema holds a value that is not JSON")
        check_keywords(seen.value)
        self._validator, backtracks = _validator(seen.value)
        self._costs = CostModel(seen, backtracks)
        self._declared = frozenset(key for part in seen.dicts for key in _keys(part))
        self.keys = frozenset(_keys(seen.value)) if seen.dicts else frozenset()

    def check(self, value: Any, max_bytes: int = MAX_BYTES, *, optional: Collection[str] = ()) -> Checked:
        if value is ABSENT:
            return UNCHECKED
        seen = survey(value, max_bytes)
        if seen.cut:
            return UNCHECKED
        budget = MAX_STEPS * max(max_bytes, MAX_BYTES) // MAX_BYTES
        try:
            cost = None if self._costs.surely_within(seen, budget) else Cost(self._costs, seen.value, budget)
            if self._validator.is_valid(seen.value):
                return PASSED
            cost = cost or Cost(self._costs, seen.value, budget)
            if cost.first_error > budget:
                left_out = any(key in self.keys and key not in seen.value for key in optional)
                doubtful = left_out or seen.opaque or self._costs.backtracks or not cost.finite
                return UNCHECKED if doubtful else _UNEXPLAINED
            all_listed = cost.all_errors <= budget
            result = PASSED if all_listed else UNCHECKED
            for error in self._errors(seen.value, all_listed):
                if not error.instance_path and getattr(error.kind, "property", None) in optional:
                    continue
                result = self._explain(error, seen.value)
                if result is not UNCHECKED:
                    break
            return result
        except guarded():  # Too costly, a lone surrogate, or a number that the library cannot hold.
            return UNCHECKED

    def _errors(self, value: Any, all_listed: bool) -> Iterator[Any]:
        if all_listed:
            yield from islice(self._validator.iter_errors(value), _MAX_ERRORS)
            return
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as first:
            yield first

    def _explain(self, error: Any, root: Any) -> Checked:
        error = _likeliest(error)
        steps: list[str | int] = []
        value = root
        for step in error.instance_path:
            if isinstance(value, list):
                steps.append(int(step))
                value = value[int(step)]
            else:
                key = _key_in(value, step)
                steps.append(key if key in self._declared else "*")
                value = value[key]
        rule = _rule(error)
        wanted = _wanted_types(error)
        scalar = bool(wanted) and not {"object", "array"} & set(wanted)
        if rule in ("BacktrackLimitExceeded", "RegexEngineFailure"):
            return UNCHECKED
        if isinstance(value, float) and not math.isfinite(value):  # JSON has no such number.
            return UNCHECKED
        if isinstance(value, Opaque):
            if not scalar or is_printable(value.kind) or is_proxy(value.kind):
                return UNCHECKED
        elif rule not in ("Type", "Required", "AdditionalProperties") and not wanted and survey(value).opaque:
            return UNCHECKED
        if wanted:
            got = value.kind.__name__ if isinstance(value, Opaque) else _JSON_TYPES[type(value)]
            gross = scalar and isinstance(value, dict | list) and bool({"string", "number", "integer"} & set(wanted))
            return Checked("violated", path_text(steps), f"expected {' or '.join(wanted)}, got {got}", gross)
        if rule == "Required":
            return Checked("violated", path_text([*steps, error.kind.property]), "required, but missing")
        if rule in ("AdditionalProperties", "UnevaluatedProperties"):
            return Checked("violated", path_text([*steps, "*"]), "a key that the schema does not allow")
        keyword = _KEYWORDS.get(rule, rule[0].lower() + rule[1:])
        return Checked("violated", path_text(steps), f"breaks the schema's `{keyword}`")


_UNEXPLAINED: Final = Checked("violated", "", "breaks the schema; finding where would take too long")
_KEYWORDS: Final = {
    "Constant": "const",
    "FalseSchema": "false",
    "OneOfNotValid": "oneOf",
    "OneOfMultipleValid": "oneOf",
}


def _validator(schema: Any) -> tuple[Any, bool]:
    """The library's validator, and whether its patterns backtrack."""

    def build(patterns: Any) -> Any:
        return jsonschema_rs.validator_for(schema, retriever=_refuse, validate_formats=False, pattern_options=patterns)

    try:
        try:
            return build(jsonschema_rs.RegexOptions()), False
        except jsonschema_rs.ValidationError:
            return build(jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS)), True
    except guarded() as error:
        message = " ".join(str(getattr(error, "message", error)).split())[:300]
        where = path_text(getattr(error, "instance_path", ()))
        raise ValueError(f"not a valid JSON Schema: {f'at {where}, ' if where else ''}{message}") from None


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a schema is never fetched; copy it into $defs")


def _keys(schema: dict[str, Any]) -> Iterator[str]:
    for keyword in ("properties", "required"):
        if isinstance(names := schema.get(keyword), dict | list):
            yield from (name for name in names if isinstance(name, str))


def _key_in(mapping: dict[str, Any], step: str | int) -> str:
    """The library gives a key of digits as a number."""
    if isinstance(step, str) or str(step) in mapping:
        return str(step)
    return next(key for key in mapping if key.lstrip("+").isdecimal() and int(key) == step)


def _rule(error: Any) -> str:
    return type(error.kind).__name__.rpartition("_")[2]


def _branches(error: Any) -> list[Any]:
    """The first error of each branch of a failed `anyOf` or `oneOf`."""
    if _rule(error) not in ("AnyOf", "OneOfNotValid"):
        return []
    return [errors[0] for errors in getattr(error.kind, "context", ()) if errors]


def _is_wrong_type(branch: Any, error: Any) -> bool:
    return _rule(branch) == "Type" and branch.instance_path == error.instance_path


def _likeliest(error: Any) -> Any:
    """Where one branch alone has the value's type, as for an optional object, that branch's error says the most."""
    fitting = [branch for branch in _branches(error) if not _is_wrong_type(branch, error)]
    return _likeliest(fitting[0]) if len(fitting) == 1 else error


def _wanted_types(error: Any) -> list[str]:
    errors = _branches(error) or [error]
    if not all(_is_wrong_type(branch, error) for branch in errors):
        return []
    return sorted({name for branch in errors for name in branch.kind.types})
