"""What the receiver refuses, and how much it holds."""

_MIB = 2**20

DEFAULT_REQUEST_MIB = 64
"""One request, as sent and once inflated, unless `--max-request` says otherwise. OTLP recommends this much."""

MAX_REQUEST_SPANS = 50_000

MAX_REQUEST_VALUES = 1_000_000
"""Attributes, events and links; an array's item counts as half. They are estimated before the request is decoded."""

MAX_HELD_PER_REQUEST_BYTE = 8
"""What a request's spans may take while they wait to be stored or forwarded, against the largest request."""

MAX_WAITING_BYTES = 128 * _MIB
"""Requests that are being read or wait their turn. There is always room for two of the largest."""

MAX_WAITING_REQUESTS = 256

MAX_WAITING_RPCS = 8
"""The size of a gRPC message is not known until all of it is in memory."""

MAX_READERS = 3
"""Processes that read requests under load. The one thread that judges cannot keep more of them busy."""

BODY_SECONDS = 30
"""How long a sender may take over one request."""

RETRY_SECONDS = 1

DEFAULT_OPEN_MIB = 256
"""Open traces, unless `--open-memory` says otherwise."""

DEFAULT_OPEN_RUNS = 50_000
"""About as many runs of 8 spans as fit in that."""

MAX_RECENT_BYTES = 64 * _MIB
"""Closed traces that a late span can still put right on the page."""

MAX_REMEMBERED_BYTES = 64 * _MIB
"""The ids of older traces' spans, by which a resent span is known."""

MAX_HISTORY_CELLS = 60_000
"""In all the time slices of the runs that are older than that. Past it, old slices are joined."""

MAX_HISTORY_OWNERS = 500
"""Pairs of a workflow and a service that those slices tell apart."""

MAX_EXAMPLE_BYTES = 32 * _MIB
"""Failed and recovered runs that the page still lists after their traces have left memory."""

MAX_SESSION_BYTES = 16 * _MIB
MAX_SESSION_RUNS = 50
"""The latest turns of one session that a new turn is held against."""

MAX_LATE_OUTCOMES = 20_000

MAX_KNOWN_RUNS = 50_000
"""The latest runs and sessions, by which a late outcome finds its workflow."""

MAX_SERVICES = 64
"""Services with counters of their own. The rest share `(other)`."""

MAX_FORWARD_BYTES = 64 * _MIB
"""Spans that wait for the `--forward` target. The oldest go first."""

FORWARD_SECONDS = 300
"""How long a batch is offered to a target that does not take it."""

DRAIN_SECONDS = 8
"""At shutdown, for each of the `--forward` target and the metrics endpoint."""
