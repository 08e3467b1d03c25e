"""Streams runs out of trace files, in bounded memory and on all cores.

Spans are reduced to records and sorted into `buckets` by trace. Each bucket is then judged alone. The few records and
runs that need others (traces that `ties` joins, the turns of a session) go into buckets once more, by what ties them.
`stages` holds the work on each piece, `workers` the processes that do it, and `analysis` the order of the passes.
Runs come in no set order, so a command that lists them all sorts them in a `spool`.
"""

from otel_handoff._analysis.analysis import Analysis, analyze
from otel_handoff._readers.reading import Read

__all__ = ["Analysis", "Read", "analyze"]
