"""JSON Schema ignores a keyword that it does not know, so a misspelt one would pass every payload in silence."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Final

_ONE: Final = "items additionalItems additionalProperties contains propertyNames not if then else"
_ONE_SCHEMA: Final = f"{_ONE} unevaluatedItems unevaluatedProperties".split()
_SCHEMA_LISTS: Final = ["allOf", "anyOf", "oneOf", "prefixItems"]
_SCHEMA_TABLES: Final = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]
_RULES: Final = [
    *_ONE_SCHEMA,
    *_SCHEMA_LISTS,
    *_SCHEMA_TABLES,
    *("type", "enum", "const", "required", "dependentRequired", "dependencies", "pattern", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "$ref", "$dynamicRef"),
    *(bound + noun for bound in ("min", "max") for noun in ("Length", "Items", "Properties", "Contains")),
]
_KNOWN: Final = {*_RULES, "title", "description", "default", "examples", "format", "$schema", "$id", "$comment"}
_MAX_UNKNOWN: Final = 200


def check_keywords(schema: Any) -> None:
    """Raises ValueError for a keyword that is nearly a known one. Any other is an annotation, as the standard says."""
    unknown: dict[str, None] = {}
    parts = [schema]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            for key, value in part.items():
                if key in _SCHEMA_TABLES and isinstance(value, dict):
                    parts += value.values()
                elif key in _ONE_SCHEMA or key in _SCHEMA_LISTS:
                    parts.append(value)
                elif key not in _KNOWN and not key.startswith(("x-", "$")):
                    unknown[key[:100]] = None
    for key in list(unknown)[:_MAX_UNKNOWN]:
        if close := _nearest(key):
            raise ValueError(f"unknown schema keyword {key!r}; the nearest known one is {close}")
    if isinstance(schema, dict) and unknown and _KNOWN.isdisjoint(schema):
        raise ValueError("the schema has no keyword, so it would check nothing; put its fields under `properties`")


@lru_cache(maxsize=_MAX_UNKNOWN)
def _nearest(key: str) -> str | None:
    rules = {rule.lower(): rule for rule in _RULES}
    folded = key.lower().replace("_", "")
    swapped = [rule for rule in rules if len(rule) > 3 and sorted(rule) == sorted(folded)]
    matches = swapped or get_close_matches(folded, rules, n=1, cutoff=0.87)
    return rules[matches[0]] if matches else None
