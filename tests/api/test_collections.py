"""Context variables are pinned during a garbage collection, whichever thread it runs in."""

import gc
import sys

import pytest

from otel_handoff._api import switching

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="a collection starts only between bytecodes")


def test_variables_are_pinned_only_during_a_collection():
    class Cycle:
        def __del__(self):
            switching.pin_variables()

    cycle = Cycle()
    cycle.itself = cycle
    del cycle
    gc.collect()
    assert switching._pinned
    switching.pin_variables()
    assert not switching._pinned


def test_a_collection_between_any_two_bytecodes_does_no_harm():
    def collect(frame, event, argument):
        frame.f_trace_opcodes = True
        gc.collect(0)
        return collect

    before = sys.gettrace()
    sys.settrace(collect)
    try:
        switching.pin_variables()
    finally:
        sys.settrace(before)
    assert not switching._pinned
