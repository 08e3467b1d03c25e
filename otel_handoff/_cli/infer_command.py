"""`otel-handoff infer`."""

import click

from otel_handoff._cli.arguments import reading
from otel_handoff._cli.output import note, warn
from otel_handoff._cli.source import Input
from otel_handoff._errors import UnreadableInput
from otel_handoff._reports.inference import Inference
from otel_handoff._reports.inference_toml import to_toml
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.plain import counted


@click.command("infer")
@reading
def command(source: Input) -> None:
    """Learn schemas and allowed transitions from healthy runs.

    Prints them as a config file to review, together with what the config in use already says. It prints field names
    and types, never values.
    """
    inference = Inference(source.config.limits.max_payload_bytes)
    matrix = Matrix(source.config)
    for run in source.runs(keep_content=True):
        if inference.add(run):
            matrix.add(run)

    results = inference.results
    if not inference.healthy:
        found = ", ".join(f"{number:,} {result}" for result, number in sorted(results.items())) or "no run"
        raise UnreadableInput(f"There is no healthy run to learn from. The input holds {found}.")
    # As bytes, since TOML is UTF-8 whatever the terminal's encoding.
    click.echo(to_toml(inference, source.config, matrix.to_json(source.read)["states"]).encode(), nl=False)

    if recovered := results["recovered"]:
        note(f"Took only the transitions from {counted(recovered, 'recovered run')}.")
    if left_out := results.total() - inference.healthy - recovered:
        note(f"Left out {counted(left_out, 'run')} that failed or did not finish.")
    if not inference.payloads:
        warn(
            "The traces hold no content, so only transitions were learnt. For schemas, record some runs with your "
            "framework's content capture on, OTEL_HANDOFF_CAPTURE_CONTENT=true and OTEL_HANDOFF_STRIP_CONTENT=false."
        )
