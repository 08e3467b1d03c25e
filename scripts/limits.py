"""Writes docs/limits.md from the constants that set the limits. Run it with `make docs`."""

from pathlib import Path
from pkgutil import resolve_name

from otel_handoff._config import Config
from scripts.reference import table

PAGE = Path(__file__).parent.parent / "docs" / "limits.md"
UNUSABLE = "Refused, with exit code 3."
UNCHECKED = "The payload is `unchecked`."
RETRY = "Senders are told to retry."
OTHER = "The rest count as `(other)`."

# Each row: what, where the value is, its unit, and what happens past it.
ROWS = {
    "Trace files": [
        ("a file", None, "", "It is read in blocks. One trace, and one session, must fit in memory."),
        ("a line, document or message", "_readers.read_limits:MAX_DOCUMENT_BYTES", "B", UNUSABLE),
        ("nesting in an attribute", "_readers.read_limits:MAX_NESTING", "levels", "Skipped, counted and named."),
        ("gzip's inflation, after the first 64 MiB", "_readers.read_limits:MAX_INFLATION", "times", UNUSABLE),
        ("the start that must show the format", "_readers.read_limits:SNIFF_BYTES", "B", "Refused, with exit code 4."),
    ],
    "Config": [
        (
            "the file, or a schema's file",
            "_config.config_files:MAX_FILE_BYTES",
            "B",
            "Refused. An app uses the defaults.",
        ),
        ("nesting", "_payloads.values:MAX_DEPTH", "levels", "The same."),
        ("states and `match` entries", "_config.references:MAX_NAMES", "", "The same."),
    ],
    "Payloads": [
        ("size: the text, and 8 bytes a value", "max_payload_bytes", "B", UNCHECKED),
        ("nesting", "_payloads.values:MAX_DEPTH", "levels", UNCHECKED),
        ("work of a schema check, at the default size", "_payloads.schemas:MAX_STEPS", "steps", UNCHECKED),
        ("parts of a function's type hints", "_payloads.hints:MAX_HINT_PARTS", "", UNCHECKED),
        ("backtracking in a schema's `pattern`", "_payloads.schemas:MAX_BACKTRACKS", "steps", UNCHECKED),
        ("places examined for garbling", "_payloads.garble:MAX_SUSPECTS", "", UNCHECKED),
    ],
    "In an app": [
        ("open runs", "max_open_runs", "", "The oldest closes early."),
        ("spans of one run", "max_run_spans", "", "Only those that can change the verdict are kept."),
        ("spans of all open runs", "_live.open_runs:MAX_TRACKED_SPANS", "", "Both of those."),
        ("a run's age", "max_run_seconds", "s", "It closes, or each top-level step becomes a run."),
        ("the wait for spans after the root", "grace_seconds", "s", "The run closes."),
        ("distinct states, and workflows, in counters", "max_label_values", "", OTHER),
        ("series of one counter", "_live.counters:MAX_SERIES", "", OTHER),
        ("a name, id or key", "_api.definition:MAX_NAME_LENGTH", "characters", "Cut, with a hash of the whole."),
        (
            "operations of one run",
            "_live.attempt_scope:MAX_OPERATIONS",
            "",
            "The oldest's attempts start again at 1.",
        ),
        ("findings on a verdict span", "_dialects.tags:MAX_VERDICT_FINDINGS", "", "The rest are only counted."),
        ("unsampled spans held for failed runs", "tail_buffer_bytes", "B", "The trace is exported with gaps."),
        ("an exporter's queue, or `OTEL_BSP_MAX_QUEUE_SIZE`", "_live.delivery:MAX_QUEUED_SPANS", "spans", "Dropped."),
        ("the wait at exit, for spans and for counters", "_live.installation:EXIT_SECONDS", "s", "The app exits."),
        ("a pool task's wait for export", "_live.pool_workers:POOL_WAIT_SECONDS", "s", "No task waits for a minute."),
        ("a trace directory", "max_directory_bytes", "B", "The oldest files are removed."),
        ("an incoming calling state", "_live.propagator:MAX_CALLER_LENGTH", "characters", "Ignored."),
        ("distinct incoming calling states", "_live.propagator:MAX_CALLERS", "", "Ignored."),
    ],
    "`serve`": [
        ("a request: `--max-request`", "_server.limits:DEFAULT_REQUEST_MIB", "MiB", "Refused, with 413."),
        ("spans in a request", "_server.limits:MAX_REQUEST_SPANS", "", "Refused, with 413."),
        ("their attributes and events", "_server.limits:MAX_REQUEST_VALUES", "", "The same."),
        ("the time to send a request", "_server.limits:BODY_SECONDS", "s", RETRY),
        ("waiting requests", "_server.limits:MAX_WAITING_REQUESTS", "", RETRY),
        ("their size", "_server.limits:MAX_WAITING_BYTES", "B", RETRY),
        ("open traces: `--open-memory`", "_server.limits:DEFAULT_OPEN_MIB", "MiB", RETRY),
        ("open runs, unless the config sets that", "_server.limits:DEFAULT_OPEN_RUNS", "", RETRY),
        ("closed traces", "_server.limits:MAX_RECENT_BYTES", "B", "A late span no longer corrects the page."),
        ("cells of the page's history", "_server.limits:MAX_HISTORY_CELLS", "", "Old time slices are joined."),
        ("its workflows and services", "_server.limits:MAX_HISTORY_OWNERS", "", OTHER),
        ("its listed runs", "_server.limits:MAX_EXAMPLE_BYTES", "B", "The longest lists give way."),
        ("older traces' ids", "_server.limits:MAX_REMEMBERED_BYTES", "B", "A resent trace counts again."),
        ("late outcomes", "_server.limits:MAX_LATE_OUTCOMES", "", "The oldest no longer join a run."),
        ("runs that they can find", "_server.limits:MAX_KNOWN_RUNS", "", "The workflow is `(unknown)`."),
        ("turns of a session", "_server.limits:MAX_SESSION_RUNS", "", "Earlier ones are not compared."),
        ("services in counters", "_server.limits:MAX_SERVICES", "", OTHER),
        ("spans that wait for `--forward`", "_server.limits:MAX_FORWARD_BYTES", "B", "The oldest are dropped."),
        ("retries of `--forward`", "_server.limits:FORWARD_SECONDS", "s", "The batch is dropped."),
        ("the wait at shutdown, for each target", "_server.limits:DRAIN_SECONDS", "s", "It exits."),
    ],
    "Reports": [
        ("cells", "_reports.matrix:MAX_CELLS", "", OTHER),
        ("workflows", "_reports.matrix:MAX_WORKFLOWS", "", OTHER),
        ("states in a grid", "_reports.grid:MAX_GRID_STATES", "", "The coldest cells are left out."),
        ("hotspots on the page", "_reports.html.page:MAX_HOTSPOTS", "", "The same."),
        ("edges in the flow", "_reports.html.flow:MAX_FLOW_EDGES", "", "The hottest and the busiest are drawn."),
        ("runs listed for a cell", "_reports.html.run_lists:MAX_RUNS_PER_CELL", "", "The rest are only counted."),
        ("runs on the page", "_reports.html.run_lists:MAX_RUNS", "", "The longest lists give way."),
        ("the same, with content", "_reports.html.run_lists:MAX_RUNS_WITH_CONTENT", "", "The same."),
        ("steps shown of a run", "_reports.html.run_data:MAX_STEPS", "", "Those around its fault are shown."),
        ("states for `infer`", "_reports.inference:MAX_STATES", "", "Refused, with exit code 2."),
        ("values of `compare --by`", "_cli.compare_command:MAX_GROUPS", "", "Refused, with exit code 2."),
    ],
    "Labels": [
        ("a file", "_labels.text:MAX_FILE_BYTES", "B", UNUSABLE),
        ("its lines", "_labels.tables:MAX_LINES", "", UNUSABLE),
        ("a line of CSV", "_labels.tables:MAX_LINE_CHARS", "characters", UNUSABLE),
        ("labels for one command", "_labels.label_reader:MAX_LABELS", "", UNUSABLE),
        ("lines above the header", "_labels.tables:MAX_TITLE_LINES", "", "Refused, as having no header."),
        ("steps on the labelling page", "_labels.page.detail:MAX_STEPS_SHOWN", "", "The rest open with a key."),
        ("earlier turns shown", "_reports.earlier_turns:MAX_EARLIER_TURNS", "", "The rest are counted."),
    ],
    "Judge": [
        ("a prompt", "_labels.judge.prompt:MAX_PROMPT_CHARS", "characters", "Refused, with exit code 2."),
        ("a response", "_labels.judge.endpoint:MAX_RESPONSE_BYTES", "B", "The run is left for next time."),
        ("a `Retry-After`", "_labels.judge.endpoint:MAX_RETRY_AFTER_SECONDS", "s", "It stops."),
        ("runs in a row whose retries run out", "_labels.judge.judging:MAX_MISSES_IN_A_ROW", "", "It stops."),
    ],
    "Shift change": [
        ("entries of a note", "shift._shift:MAX_ENTRIES", "", "The call raises."),
        ("a name or key", "shift._storable:MAX_NAME_LENGTH", "characters", "The call raises."),
        ("a text", "shift._storable:MAX_TEXT_LENGTH", "characters", "The call raises."),
        (
            "a value or result, as JSON",
            "shift._storable:MAX_JSON_BYTES",
            "bytes",
            "The call raises; a result is not kept.",
        ),
        ("a connection, lock or statement", "shift._database:TIMEOUT_SECONDS", "s", "The call raises."),
    ],
}


def amount(source: str | None, unit: str) -> str:
    if source is None:
        return "none"
    is_constant = ":" in source
    value = resolve_name(f"otel_handoff.{source}") if is_constant else getattr(Config().limits, source)
    if unit == "B":
        power = max(power for power in range(4) if value % 1024**power == 0)
        value, unit = value / 1024**power, ("bytes", "KiB", "MiB", "GiB")[power]
    return f"{value:,.0f} {unit}".strip() + ("" if is_constant else f" (`{source}`)")


def render() -> str:
    parts = [
        "# Limits",
        "Generated by `make docs`. A name in brackets is a key under `[limits]` in the config. What an app or `serve` "
        "loses to a limit is counted in `handoff.lost`, and a report says where it is cut.",
    ]
    for part, limits in ROWS.items():
        rows = [(what, amount(source, unit), then) for what, source, unit, then in limits]
        parts += [f"## {part}", table(["what", "limit", "past it"], rows)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
