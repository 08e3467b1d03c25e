"""Figures and facts in words, the same in the terminal and on the page."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from otel_handoff._readers.reading import Read
from otel_handoff._reports.cells import OTHER_ERRORS, Cell, ErrorKind, Pair, ranked
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_filters import Filters
from otel_handoff._reports.short_names import shorten, shorten_apart
from otel_handoff._reports.workstreams import Workstream, suggest

SOURCES = {"derived": "from spans", "judge": "by a judge", "human": "by a person"}
CAUSES = {
    "error": "it ended in an error",
    "timeout": "it ran out of time",
    "bad_input": "it was handed something broken",
    "bad_output": "it gave something broken",
    "outcome": "it ran, but was judged wrong",
}
JOIN_THE_CALLS = 'Put `with otel_handoff.run("name"):` around the loop to join them.'


def percent(share: float) -> str:
    """Rounded, but never to none or all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def between(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0]).removesuffix('%')}-{percent(interval[1])}"


def compact(number: int) -> str:
    """At most four characters, for a cell of a grid."""
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.{int(number < size * 9.95)}f}{suffix}"
    return str(number)


def duration(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    for size, unit in ((3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 or not seconds else "<1 ms"


def moment(nanoseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%d %H:%M}" if nanoseconds else ""
    except (OverflowError, ValueError, OSError):
        return ""


def arrow(pair: Pair) -> str:
    return " -> ".join(pair)


def tally(counts: Mapping[str, int], most: int = 5, times: str = "") -> str:
    """`error 3, timeout 1`."""
    names = shorten_apart(list(counts)[:most], 80)
    parts = [f"{names[name]} {times}{count:,}" for name, count in list(counts.items())[:most]]
    return ", ".join([*parts, f"and {len(counts) - most} more"] if len(counts) > most else parts)


def error_name(kind: ErrorKind) -> str:
    return "other errors" if kind == OTHER_ERRORS else f"{kind.error_type} ({kind.origin})"


def errors(counts: Counter[ErrorKind], most: int = 3) -> str:
    """`429 (model) x24, KeyError (tool) x1`. A type may itself be a number."""
    return tally({error_name(kind): count for kind, count in ranked(counts).items()}, most, "x")


def chief_error(cell: Cell) -> str:
    """A clause for the error of half the cell's failures or more, if one has a name and none ties with it."""
    (kind, runs), (_, second) = [*cell.errors.most_common(2), (OTHER_ERRORS, 0), (OTHER_ERRORS, 0)][:2]
    if runs == second or 2 * runs < cell.failures or kind == OTHER_ERRORS or kind.error_type in CAUSES:
        return ""
    return f", {'always' if runs == cell.failures else 'most often'} with {shorten(error_name(kind), 80)}"


def fates(cell: Cell) -> str:
    """What became of the cell's caught faults."""
    counts = {"absorbed": cell.absorbed, "healed": cell.healed, "overruled by a label": cell.overruled}
    return ", ".join(f"{count:,} {fate}" for fate, count in counts.items() if count)


def caught(cell: Cell, most: int = 3) -> str:
    """The fates of the cell's caught faults, and their `most` commonest errors."""
    return "; ".join(filter(None, (fates(cell), errors(cell.caught_errors, most))))


def workstream_errors(workstream: Workstream) -> str:
    if not workstream.is_outage:
        return errors(workstream.errors)
    states: Counter[str] = Counter()
    for (_, state), failures in workstream.cells.items():
        states[state] += failures
    return f"in {tally(ranked(states), 3)}"


def outage_notes(matrix: Matrix) -> list[str]:
    """The config's workstreams go by cells, and so may split one error of a provider."""
    suggested = suggest(matrix.hotspots()) if matrix.config.workstreams else []
    return [
        f"One fix may cover {counted(each.failures, 'failure')} in {len(each.cells):,} cells: "
        f"model calls that end in {next(iter(each.errors)).error_type}."
        for each in suggested
        if each.is_outage and len(each.cells) > 1
    ][:3]


def located(sources: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {SOURCES[source]}" for source, count in sources.items())


def filter_note(filters: Filters) -> str:
    """Whoever is sent a page did not see the command line."""
    parts = [
        filters.workflows and f"workflow {' or '.join(filters.workflows)}",
        filters.services and f"service {' or '.join(filters.services)}",
        *(f"{key} = {' or '.join(v for k, v in filters.where if k == key)}" for key in filters.keys),
        filters.since and f"since {moment(filters.since)} UTC",
        filters.until and f"until {moment(filters.until)} UTC",
    ]
    kept = ", ".join(str(part) for part in parts if part)
    return kept and f"Only some runs are counted: {kept}."


def headline(matrix: Matrix, filters: Filters | None = None) -> str:
    if not matrix.total:
        return f"No run matches {' and '.join(filters.given())}" if filters and filters.given() else "No runs"
    if not matrix.has_traces:
        return counted(matrix.failed, "labelled failure")
    if not matrix.failed:
        faults = f", but {matrix.faulty_runs:,} had a fault" if matrix.faulty_runs else ""
        return f"No failures in {counted(matrix.total, 'run')}{faults}"
    return f"{matrix.failed:,} of {counted(matrix.total, 'run')} failed ({percent(matrix.failed / matrix.total)})"


def view_note(matrix: Matrix) -> str:
    if not matrix.view:
        return ""
    note = f"View: {', '.join(matrix.view.describe())}."
    if matrix.failed_elsewhere:
        note += f" Left out: {counted(matrix.failed_elsewhere, 'run')} that failed on the way in, or outside it."
    return note


def rate_note(cell: Cell) -> str:
    """What a reader must know to read the cell's rate."""
    if cell.no_rate:
        return f"no rate: {cell.no_rate}"
    if left_out := cell.failures - cell.rated_failures:
        return f"not in the rate: {counted(left_out, 'labelled run')} that never took this transition"
    return ""


def cell_details(cell: Cell, with_sources: bool) -> list[str]:
    details = [
        tally(ranked(cell.known_causes)),
        errors(cell.errors),
        cell.failure_modes and f"modes: {tally(ranked(cell.failure_modes), 3)}",
        with_sources and f"located: {located(ranked(cell.sources))}",
        cell.ambiguous and f"last success ambiguous in {cell.ambiguous:,}",
    ]
    return [detail for detail in details if isinstance(detail, str) and detail]


def not_judged(traces: int, with_errors: int) -> str:
    return f"{counted(traces, 'trace')} not judged, {with_errors:,} of them with errors"


def blind_spots(matrix: Matrix, read: Read | None) -> list[str]:
    """All that could not be seen; empty if there is nothing."""
    if matrix.total and not matrix.has_traces:
        return ["no traces were read, so there are no rates"]
    unseen = matrix.unseen(read)
    steps = counted(unseen["steps"], "step")
    phrases = {
        "unchecked_steps": f"payloads unchecked in {unseen['unchecked_steps']:,} of {steps}",
        "ambiguous_steps": f"predecessor ambiguous in {unseen['ambiguous_steps']:,} of {steps}",
        "unlocated_failures": f"{counted(unseen['unlocated_failures'], 'failure')} with no state, waiting for a label",
        "incomplete_runs": counted(unseen["incomplete_runs"], "incomplete run"),
        "skipped": f"{counted(unseen['skipped'], 'piece')} of input skipped",
        "orphans": f"{counted(unseen['orphans'], 'tool span')} in no run",
        "unjudged_traces": not_judged(unseen["unjudged_traces"], unseen["unjudged_with_errors"]),
        "stateless_runs": f"{counted(unseen['stateless_runs'], 'run')} with no state",
    }
    return [phrase for key, phrase in phrases.items() if unseen[key]]
