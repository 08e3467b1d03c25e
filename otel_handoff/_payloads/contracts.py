"""Turns what a user gives as a contract into one."""

from collections.abc import Mapping
from typing import Any

from otel_handoff._payloads.checked import Contract


def compile_contract(source: Any) -> Contract:
    """A mapping is a JSON Schema, and raises ValueError if it is invalid. Anything else is taken as a type."""
    if isinstance(source, Contract):
        return source
    if isinstance(source, Mapping | bool):
        from otel_handoff._payloads.schemas import SchemaContract

        return SchemaContract(source)
    from otel_handoff._payloads.hints import TypeContract

    return TypeContract(source)
