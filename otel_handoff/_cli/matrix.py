"""`otel-handoff matrix`."""

import click

from otel_handoff._cli.common import Input, json_option, print_json, reading, stdout
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.table import matrix_csv
from otel_handoff._reports.terminal import print_matrix


@click.command()
@reading
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, one row for each cell.")
def command(source: Input, as_json: bool, as_csv: bool) -> None:
    """Shows the Transition Failure Matrix."""
    matrix = Matrix(source.config)
    for run in source.runs():
        matrix.add(run)
    if as_json:
        print_json(matrix.to_json(source.read))
    elif as_csv:
        click.echo(matrix_csv(matrix), nl=False)
    else:
        print_matrix(stdout(), matrix, source.read)
