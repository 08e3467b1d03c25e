"""`otel-handoff stack`."""

import re
import shlex
from pathlib import Path

import click

from otel_handoff._cli.output import note, warn
from otel_handoff._errors import UserError
from otel_handoff._reports.plain import counted, plain
from otel_handoff._stack.shipped_files import installed_wheel
from otel_handoff._stack.stack_folder import write_folder
from otel_handoff._stack.trace_links import GRAFANA_URL, JAEGER_URL
from otel_handoff._stack.variants import Variant, files_for

# Neither holds a character that means something to YAML, JSON or a template.
_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~:/@%+,;=&?()-]*)?", re.ASCII | re.IGNORECASE)
_UID = re.compile(r"[\w-]{1,40}", re.ASCII)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--traces",
    type=click.Choice(["jaeger", "tempo"], case_sensitive=False),
    default="jaeger",
    help="What cells and alerts link to. Default: jaeger.",
)
@click.option(
    "--traces-url",
    metavar="URL",
    help=f"Where a browser reaches Jaeger, or Grafana for Tempo. Default: {JAEGER_URL}, or {GRAFANA_URL}.",
)
@click.option("--tempo-uid", metavar="UID", help="The uid of Grafana's Tempo data source. Default: tempo.")
@click.option("--no-suffixes", is_flag=True, help="Query names without _total and units, as Mimir stores them.")
@click.option("--runbooks-url", metavar="URL", help="The page at which you serve docs/runbooks.md.")
@click.option("--kubernetes", is_flag=True, help="Also write PrometheusRules and dashboard ConfigMaps.")
@click.option("--force", is_flag=True, help="Overwrite files that you have edited.")
def command(
    folder: Path,
    traces: str,
    traces_url: str | None,
    tempo_uid: str | None,
    no_suffixes: bool,
    runbooks_url: str | None,
    kubernetes: bool,
    force: bool,
) -> None:
    """Write the Compose file, Collector configs, dashboards, alerts and runbooks.

    After an upgrade, run it again with the same options. It keeps the files that you have edited.
    """
    for option, url in (("--traces-url", traces_url), ("--runbooks-url", runbooks_url)):
        if url is not None and not _ADDRESS.fullmatch(url):
            raise UserError(f"{option} takes an http:// or https:// address, percent-encoded and with no # part.")
    if traces_url and "?" in traces_url:
        raise UserError("--traces-url takes the address of the front page, with no ? part.")
    if tempo_uid is not None and traces != "tempo":
        raise UserError("--tempo-uid needs --traces tempo.")
    if tempo_uid is not None and not _UID.fullmatch(tempo_uid):
        raise UserError("--tempo-uid takes up to 40 letters, digits, - and _: the end of the data source's address.")
    tempo = (tempo_uid or "tempo") if traces == "tempo" else None
    texts = files_for(Variant(tempo, traces_url, not no_suffixes, runbooks_url, kubernetes))
    files = {name: text.encode() for name, text in texts.items()}
    folder = folder.expanduser()
    wheel, packed = installed_wheel()
    done = write_folder(folder, files | {wheel: packed}, force=force)

    click.echo(plain(f"Wrote {counted(len(done.written), 'file')} into {folder}."))
    for name in done.removed:
        note(f"Removed {name}, which an earlier run wrote.")
    for name in done.edited:
        note(f"Kept {name} as you edited it.")
    for name in done.held_back:
        warn(f"Kept your {name}, which lacks what this version and these options would write.")
    if done.held_back:
        note("To compare, write to another folder. To overwrite, add --force.")
    if not runbooks_url:
        note("Alerts link to docs/runbooks.md by a relative path. Give --runbooks-url once you serve it.")
    if kubernetes and not traces_url:
        note("Links to traces lead to localhost. Give --traces-url for your cluster's address.")
    start = "kubectl apply -f kubernetes/" if kubernetes else "docker compose up --build"
    note(f"Next: cd {shlex.quote(str(folder))} && {start}   (see docs/stack.md there)")
