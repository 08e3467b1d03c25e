"""The type of `--since` and `--until`."""

from typing import Any

import click

from otel_handoff._reports.run_filters import moment_of


class Moment(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """An age, a date or an ISO 8601 time, as nanoseconds since the epoch."""

    name = "time"

    def __init__(self, *, end_of_day: bool = False) -> None:
        self.end_of_day = end_of_day

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return moment_of(str(value).strip(), end_of_day=self.end_of_day)
        except ValueError as error:
            self.fail(str(error), param, ctx)
