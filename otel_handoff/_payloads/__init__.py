"""Contracts, garble detection and digests. Nothing here changes, consumes or keeps a payload."""

from otel_handoff._payloads.checked import Checked, Contract
from otel_handoff._payloads.contracts import compile_contract
from otel_handoff._payloads.digests import Digester
from otel_handoff._payloads.glance import glance
from otel_handoff._payloads.json_text import parse_json
from otel_handoff._payloads.scanning import Scan, scan
from otel_handoff._payloads.signatures import SignatureChecks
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
