"""The templates' environment, in which every value is escaped."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_handoff._reports import phrases
from otel_handoff._reports.cells import ranked
from otel_handoff._reports.grid import shade
from otel_handoff._reports.html.palette import rate_shade
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.short_names import shorten


@cache
def environment() -> Environment:
    env = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finish,
    )
    env.filters.update(
        percent=phrases.percent,
        between=phrases.between,
        compact=phrases.compact,
        duration=phrases.duration,
        tally=phrases.tally,
        located=phrases.located,
        shorten=shorten,
        errors=phrases.errors,
        chief_error=phrases.chief_error,
        fates=phrases.fates,
        rate_note=phrases.rate_note,
        number="{:,}".format,
        counted=counted,
        ranked=ranked,
        shade=shade,
        rate_shade=rate_shade,
        breakable=_breakable,
    )
    return env


def _breakable(name: str) -> Markup:
    """A narrow column may break the name between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_])(?=.)", name))


def _finish(value: object) -> object:
    if isinstance(value, float):
        return round(value, 1)
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
