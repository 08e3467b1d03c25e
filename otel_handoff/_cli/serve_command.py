"""`otel-handoff serve`."""

import logging
import math
import re
from typing import Any
from urllib.parse import unquote

import click

from otel_handoff._cli.arguments import config_option
from otel_handoff._cli.output import logged_warnings, note, warn
from otel_handoff._config import load_config
from otel_handoff._errors import UserError
from otel_handoff._server.limits import DEFAULT_OPEN_MIB, DEFAULT_REQUEST_MIB
from otel_handoff._server.options import CALLER_GRACES, Options

_PORT = click.IntRange(0, 65535)
_HEADER = re.compile(r"([\w-]+) *[=:] *([ -~]*)", re.ASCII)


def _seconds(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and value >= 0):
        raise click.BadParameter(f"{value:g} is no number of seconds from 0 up")
    return value


@click.command()
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to bind. Default: 127.0.0.1.")
@click.option("--port", type=_PORT, default=4318, metavar="PORT", help="For OTLP/HTTP and the page. Default: 4318.")
@click.option("--grpc-port", type=_PORT, metavar="PORT", help="Also take OTLP/gRPC, usually on 4317.")
@click.option(
    "--grace",
    type=float,
    callback=_seconds,
    metavar="SECONDS",
    help="How long a trace must be quiet after its root. Default: the config's limits.grace_seconds, 30.",
)
@click.option(
    "--caller-grace",
    type=float,
    callback=_seconds,
    metavar="SECONDS",
    help=f"The same, where the root lies with a caller that has sent nothing. Default: {CALLER_GRACES} times --grace.",
)
@click.option("--directory", metavar="FOLDER", help="Keep traces in files there, and show them again after a restart.")
@click.option("--forward", metavar="URL", help="Send the spans on, with tags and verdicts, to this OTLP/HTTP endpoint.")
@click.option(
    "--forward-headers",
    envvar="OTEL_HANDOFF_FORWARD_HEADERS",
    default="",
    metavar="NAME=VALUE,...",
    help="Headers for that endpoint. Default: OTEL_HANDOFF_FORWARD_HEADERS.",
)
@click.option(
    "--token",
    envvar="OTEL_HANDOFF_SERVE_TOKEN",
    metavar="TOKEN",
    help="The secret that senders and readers must give. Default: OTEL_HANDOFF_SERVE_TOKEN.",
)
@click.option("--allow-unauthenticated", is_flag=True, help="Bind an address other than loopback with no token.")
@click.option(
    "--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="Answer to this name. A glob; repeatable."
)
@click.option(
    "--open-memory",
    type=click.IntRange(min=1),
    default=DEFAULT_OPEN_MIB,
    metavar="MIB",
    help=f"Room for open traces; past it, senders are told to retry. Default: {DEFAULT_OPEN_MIB}.",
)
@click.option(
    "--max-request",
    type=click.IntRange(1, 2047),
    default=DEFAULT_REQUEST_MIB,
    metavar="MIB",
    help=f"The largest request, inflated or not. Default: {DEFAULT_REQUEST_MIB}.",
)
@click.option("--trace-url", metavar="URL", help="Link the page's runs to a backend: http://HOST/trace/{trace_id}.")
@click.option("--labels", metavar="FILE", multiple=True, help="Labels that override pairs on the page. Repeatable.")
@click.option("--follow-sessions", is_flag=True, help="Let a run carry on from the last turn of its session.")
@click.option("--split-sessions", is_flag=True, help="Other replicas get some turns, so an approval may lie there.")
@config_option
def command(
    config: str | None,
    grace: float | None,
    caller_grace: float | None,
    forward_headers: str,
    open_memory: int,
    max_request: int,
    labels: tuple[str, ...],
    **options: Any,
) -> None:
    """Receives OTLP traces from any language, judges each trace whole, and shows a live matrix.

    / is the report, /api/matrix its JSON, /metrics the counters, and /healthz answers probes. The counters also go
    out by OTLP if OTEL_EXPORTER_OTLP_METRICS_ENDPOINT or OTEL_EXPORTER_OTLP_ENDPOINT is set.
    """
    from otel_handoff._labels.followed import FollowedLabels
    from otel_handoff._server.running import serve

    with logged_warnings():
        settings = load_config(config)
    grace = settings.limits.grace_seconds if grace is None else grace
    chosen = Options(
        config=settings,
        grace=grace,
        caller_grace=CALLER_GRACES * grace if caller_grace is None else caller_grace,
        forward_headers=_headers(forward_headers),
        open_bytes=open_memory * 2**20,
        request_bytes=max_request * 2**20,
        labels=FollowedLabels(labels, settings) if labels else None,
        **options,
    )
    logger, handler = logging.getLogger("opentelemetry"), _ExportWarnings()
    logger.addHandler(handler)
    try:
        with logged_warnings():
            serve(chosen, note)
    finally:
        logger.removeHandler(handler)


def _headers(text: str) -> dict[str, str]:
    """As in OTEL_EXPORTER_OTLP_HEADERS. They are secrets, so no message repeats them."""
    matches = [_HEADER.fullmatch(unquote(part).strip()) for part in text.split(",") if part.strip()]
    if not all(matches):
        raise UserError("--forward-headers must be NAME=VALUE pairs in ASCII, with commas between them.")
    return {match[1]: match[2] for match in matches if match}


class _ExportWarnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._places: set[tuple[str, int]] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (place := (record.pathname, record.lineno)) not in self._places:
            # The SDK's exporters would say it again for each service and each retry.
            self._places.add(place)
            warn(f"Exporting the counters: {record.getMessage()}")
