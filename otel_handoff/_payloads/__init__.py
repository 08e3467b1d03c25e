"""Contracts, garble detection and digests. Nothing here changes, consumes or keeps a payload, or runs its code.

`survey` sees any Python value as JSON, within a budget (`values`, reading objects through `models`). On that view:

- a JSON Schema is checked (`schemas`), once `schema_cost` has shown that the check is affordable;
- `scan` looks for objects that were turned into text (`garble`, with `reprs` and `prose`), and takes `fingerprints`
  of the objects themselves, so that the engine can match the two;
- a `Digester` tells whether two payloads are equal.

A type hint is checked on the value itself: `hints` compiles it into `shapes`.
`signatures` applies contracts of either kind to a function's calls.
"""

from otel_handoff._payloads.contracts import Checked, Contract
from otel_handoff._payloads.digests import Digester
from otel_handoff._payloads.json_text import parse_json
from otel_handoff._payloads.scanning import Scan, glance, scan
from otel_handoff._payloads.signatures import SignatureChecks, compile_contract
from otel_handoff._payloads.values import ABSENT, Survey, survey

__all__ = [
    "ABSENT",
    "Checked",
    "Contract",
    "Digester",
    "Scan",
    "SignatureChecks",
    "Survey",
    "compile_contract",
    "glance",
    "parse_json",
    "scan",
    "survey",
]
