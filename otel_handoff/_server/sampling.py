"""Notices the signs that a sampler has left on spans."""

import re
from collections.abc import Iterable

from otel_handoff._live.losses import warn_once
from otel_handoff._names import UNKNOWN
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
    def __init__(self) -> None:
        self._shares: dict[str, float] = {}

    def see(self, spans: Iterable[Span]) -> None:
        for span in spans:
            if span.trace_state or span.unsampled or not _SIGNS.isdisjoint(span.attributes):
                self._note(span.resource, _kept_share(span))

    def meet(self, resource: Attributes) -> None:
        self._note(resource, _share_by_attributes(resource))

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

    def _note(self, resource: Attributes, share: float) -> None:
        service = str(resource.get("service.name") or UNKNOWN)[:100]
        if share < 1 and service not in self._shares and len(self._shares) < MAX_NAMED_SERVICES:
            self._shares[service] = share
            warn_once(f"The traces of {service} are sampled, so the counts are too low.")


def _kept_share(span: Span) -> float:
    if entry := _OT_ENTRY.search(span.trace_state):
        if threshold := _THRESHOLD.search(entry[1]):
            return 1 - int(threshold[1], 16) / float(16 ** len(threshold[1]))
        if power := _POWER.search(entry[1]):
            return 0.5 ** int(power[1]) if power[1] != "63" else _UNKNOWN_SHARE
    return _UNKNOWN_SHARE if span.unsampled else _share_by_attributes(span.attributes)


def _share_by_attributes(attributes: Attributes) -> float:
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
