"""Notices the signs that a sampler has left on spans."""

import re

from otel_handoff._live.losses import warn_once
from otel_handoff._names import SAMPLING_RATIO, UNKNOWN
from otel_handoff._span import Attributes, Span

MAX_NAMED_SERVICES = 5

_OT_ENTRY = re.compile(r"(?:^|,)\s*ot=([^,]*)")
_THRESHOLD = re.compile(r"(?:^|;)th:([0-9a-f]{1,14})(?:;|\s*$)")
_POWER = re.compile(r"(?:^|;)p:(\d{1,2})(?:;|\s*$)")
_ONE_IN = ("SampleRate", "sampleRate")
_SHARES = ("sampling.probability", "_sample_rate")
_TAIL_POLICIES = ("tailsampling.policy", "tailsampling.composite_policy")
_SIGNS = frozenset({*_ONE_IN, *_SHARES, *_TAIL_POLICIES, "sampler.type"})
_UNKNOWN_SHARE = 0.0


class Sampling:
    """The services whose traces are sampled, for a notice that the counts are too low."""

    def __init__(self) -> None:
        self._shares: dict[str, float] = {}

    def note(self, shares: dict[str, float]) -> None:
        for name, share in shares.items():
            service = name or UNKNOWN
            if service not in self._shares and len(self._shares) < MAX_NAMED_SERVICES:
                self._shares[service] = share
                warn_once(f"The traces of {service} are sampled, so the counts are too low.")

    def notices(self) -> list[str]:
        if not self._shares:
            return []
        services = ", ".join(
            f"{service} (about {share * 100:.3g}% kept)" if share else service
            for service, share in sorted(self._shares.items())
        )
        return [
            f"Traces were sampled before they came here, those of {services} among them. "
            "Counts are too low, and rates are too high if the sampler favours failures."
        ]


def kept_share(span: Span) -> float:
    """One if nothing speaks of sampling, and zero if nothing tells the share."""
    if isinstance(ratio := span.attributes.get(SAMPLING_RATIO), int | float) and 0 <= ratio < 1:
        return ratio
    if span.trace_state and (entry := _OT_ENTRY.search(span.trace_state)):
        if threshold := _THRESHOLD.search(entry[1]):
            return 1 - int(threshold[1], 16) / float(16 ** len(threshold[1]))
        if power := _POWER.search(entry[1]):
            return 0.5 ** int(power[1]) if power[1] != "63" else _UNKNOWN_SHARE
    return _UNKNOWN_SHARE if span.unsampled else share_by_attributes(span.attributes)


def share_by_attributes(attributes: Attributes) -> float:
    if attributes.keys().isdisjoint(_SIGNS):
        return 1
    kind = attributes.get("sampler.type")
    if kind in ("ratelimiting", "lowerbound") or any(key in attributes for key in _TAIL_POLICIES):
        return _UNKNOWN_SHARE
    for key in (*_ONE_IN, *_SHARES, *(["sampler.param"] if kind == "probabilistic" else [])):
        try:
            number = float(attributes[key])
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        if number > 0:
            return 1 / number if key in _ONE_IN else number
    return 1
