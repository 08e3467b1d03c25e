"""`otel-handoff judge`."""

import asyncio
import heapq
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otel_handoff._cli.arguments import reading
from otel_handoff._cli.label_command import Decorator, derived_runs, out_option
from otel_handoff._cli.output import note, progress_bar, warn
from otel_handoff._cli.source import Input
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UnreadableInput
from otel_handoff._labels.apply import match_labels
from otel_handoff._labels.evidence import SELECTIONS, Selection, lot, real_states, selected, urgency
from otel_handoff._labels.judge.context_window import may_not_fit, tokens_in
from otel_handoff._labels.judge.prompt import DEFAULT_PROMPT, load_prompt
from otel_handoff._labels.judge.question import DEFAULT_BUDGET, MIN_BUDGET, Question, ask_about
from otel_handoff._labels.label import Label, id_key
from otel_handoff._labels.store import LabelFile
from otel_handoff._reports.earlier_turns import SessionTurns
from otel_handoff._reports.plain import counted, plain

if TYPE_CHECKING:
    from otel_handoff._labels.judge.judging import Judge

KEY_VARIABLE = "OTEL_HANDOFF_JUDGE_KEY"
MAX_CONCURRENCY = 64


def _print_prompt(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(DEFAULT_PROMPT.read_text(encoding="utf-8"), nl=False)
        context.exit()


def _number(name: str, default: int, meaning: str, least: int = 1, most: int | None = None) -> Decorator:
    kind = click.IntRange(least, most)
    return click.option(name, type=kind, default=default, metavar="N", show_default=True, help=meaning)


@click.command("judge")
@reading
@click.option(
    "--endpoint",
    metavar="URL",
    envvar="OTEL_HANDOFF_JUDGE_ENDPOINT",
    required=True,
    help="An OpenAI-compatible API, such as http://localhost:8080/v1. Or set OTEL_HANDOFF_JUDGE_ENDPOINT.",
)
@click.option(
    "--model", metavar="NAME", envvar="OTEL_HANDOFF_JUDGE_MODEL", required=True, help="Or set OTEL_HANDOFF_JUDGE_MODEL."
)
@out_option("judge-labels.csv")
@click.option(
    "--select",
    type=click.Choice(SELECTIONS),
    default="waiting",
    show_default=True,
    help="Failed runs whose spans do not say where; every failed run; or every run.",
)
@_number("--limit", 100, "The most runs to ask about this time.")
@click.option("--prompt", type=click.Path(path_type=Path), metavar="FILE", help="Your own prompt.")
@click.option(
    "--print-prompt",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_prompt,
    help="Print the built-in prompt, to start your own from.",
)
@_number("--budget", DEFAULT_BUDGET, "Characters that one run is shortened to.", MIN_BUDGET)
@click.option(
    "--context", type=click.IntRange(1), metavar="N", help="The server's context in tokens, to check against."
)
@_number("--max-tokens", 2048, "Tokens for one answer, a reasoning model's thinking included.")
@_number("--concurrency", 4, "Requests at a time.", most=MAX_CONCURRENCY)
@_number("--retries", 4, "Further tries after a rate limit, a server error or a time-out.", 0, 100)
@_number("--timeout", 120, "Seconds for one request.", most=86_400)
@click.option("--retry-unlabelled", is_flag=True, help="Ask again about runs that got no valid answer.")
@click.option("--dry-run", is_flag=True, help="Print the first request's messages, and send nothing.")
@click.option("--yes", "-y", is_flag=True, help="On a terminal, do not ask before sending.")
def command(source: Input, out: Path, limit: int, dry_run: bool, yes: bool, **options: Any) -> None:
    """Have a model say where failed runs broke.

    This sends the runs' steps, with their content, to the endpoint that you name. The key, if it needs one, comes from
    OTEL_HANDOFF_JUDGE_KEY. Each answer is saved at once, and the same command carries on where it stopped.
    Runs that people have labelled in --labels come first, so that a new prompt can be calibrated.
    """
    from otel_handoff._labels.judge.endpoint import Endpoint
    from otel_handoff._labels.judge.judging import Judge

    key = os.environ.get(KEY_VARIABLE, "").strip()
    tuning = {name: options[name] for name in ("timeout", "retries", "max_tokens")}
    endpoint = Endpoint(options["endpoint"], options["model"].strip(), key, warn=warn, **tuning)
    prompt = load_prompt(options["prompt"], source.config)
    file = LabelFile(out, warn)
    judge = Judge(endpoint, prompt, file)

    author = judge.signed(Label()).author
    done = {
        id_key(label.trace)
        for label in (*file.labels, *source.labels)
        if label.author == author and not (options["retry_unlabelled"] and label.result == "unlabelled")
    }
    tally: Counter[str] = Counter()
    sessions = SessionTurns()
    candidates = _open_runs(source, sessions, options["select"], done, tally)
    runs = [run for _, run in heapq.nsmallest(limit, candidates, key=lambda ranked: ranked[0])]
    if tally["done"]:
        note(f"This model and prompt have already judged {counted(tally['done'], 'run')}.")
    if tally["stateless"]:
        warn(f"Left out {counted(tally['stateless'], 'run')} with no state to choose from.")
    if not runs:
        wider = {"waiting": " Try --select failed or --select all.", "failed": " Try --select all.", "all": ""}
        click.echo(f"No run is left to judge.{'' if tally['done'] else wider[options['select']]}")
        return

    turns = sessions.of(runs)
    questions = [ask_about(run, options["budget"], turns[run.run_id]) for run in runs]
    _announce(judge, questions, tally["open"], bool(key), dry_run)
    sizes = [tokens_in(judge.messages(question)) for question in questions]
    if warning := may_not_fit(sizes, options["context"], endpoint.is_own_server):
        warn(warning)
    if dry_run:
        for message in judge.messages(questions[0]):
            click.echo("\n".join((f"--- {message['role']} ---", *map(plain, message["content"].split("\n")))))
        return
    if not yes and sys.stdin.isatty() and sys.stderr.isatty() and not click.confirm("Send them?", err=True):
        note("Nothing was sent.")
        return
    try:
        with progress_bar("Judging") as progress:
            asyncio.run(judge.label_all(questions, options["concurrency"], progress))
    finally:
        _summarise(judge, out, tally["open"])
    if judge.missed:
        raise UnreadableInput(
            f"{endpoint.address} gave no reply for {counted(len(judge.missed), 'run')}: {judge.missed[-1]}"
        )


def _open_runs(
    source: Input, sessions: SessionTurns, select: Selection, done: set[str], tally: Counter[str]
) -> Iterator[tuple[tuple[bool, int, bytes], Run]]:
    """With their rank: those that people have labelled first, to calibrate on; then at random, for a fair sample."""
    runs = derived_runs(source, sessions.add)
    for run, labels in match_labels(runs, source.labels, None if source.filters.given() else warn):
        by_person = any(label.source == "human" and label.result != "unlabelled" for label in labels)
        if by_person or selected(run, select):
            kind = "done" if id_key(run.run_id) in done else "open" if real_states(run) else "stateless"
            tally[kind] += 1
            if kind == "open":
                yield (not by_person, urgency(run), lot(run, 0)), run


def _announce(judge: "Judge", questions: list[Question], total: int, has_key: bool, dry_run: bool) -> None:
    endpoint = judge.endpoint
    size = sum(len(message["content"]) for question in questions for message in judge.messages(question))
    tokens = sum(tokens_in(judge.messages(question)) for question in questions)
    share = f"{len(questions):,} of {total:,} runs (--limit)" if total > len(questions) else counted(total, "run")
    shortened = sum(question.shortened for question in questions)
    lines = (
        f"{'Would send' if dry_run else 'About to send'} {share} to {endpoint.address}, model {endpoint.model}.",
        "Each request holds the prompt, the states' descriptions, and one run: its messages, payloads, error "
        "messages and failed checks, with the chat before it.",
        f"In all {size:,} characters, up to about {tokens:,} tokens"
        + (f"; {counted(shortened, 'run')} shortened to the budget." if shortened else "."),
    )
    click.echo("\n".join(map(plain, lines)), err=True)
    if bare := sum(not question.has_content for question in questions):
        warn(f"No content in {counted(bare, 'run')}, so the judge sees only names and errors. Is content captured?")
    if endpoint.url.scheme == "http" and not endpoint.is_local:
        warn(f"The endpoint is plain http, so the content{' and the key' if has_key else ''} will not be encrypted.")


def _summarise(judge: "Judge", out: Path, total: int) -> None:
    answers, endpoint = judge.answers, judge.endpoint
    if not answers:
        return
    kinds = {"failed": "with a pair", "ok": "not a failure", "unlabelled": "unlabelled (no valid answer)"}
    parts = ", ".join(f"{number:,} {kinds[kind]}" for kind, number in answers.most_common())
    cost = f" The endpoint counted {endpoint.tokens:,} tokens." if endpoint.tokens else ""
    click.echo(plain(f"Saved {counted(answers.total(), 'answer')} in {out}: {parts}.{cost}"))
    if endpoint.cut_off and answers["unlabelled"]:
        warn("Some replies ran out of tokens. Try a higher --max-tokens, with --retry-unlabelled.")
    if warning := endpoint.cut_watch.warning():
        warn(warning)
    if left := total - answers.total():
        note(f"The same command carries on with the other {counted(left, 'run')}.")
    else:
        note(f"Before you trust them, label a sample: otel-handoff label --blind --labels {out}")
