"""One run in full: its steps as a tree with all that they said, its findings and outcomes, and why it got its pair."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from otel_handoff._engine.runs import NO_STEP, Fault, Run
from otel_handoff._reports import run_text
from otel_handoff._reports.earlier_turns import Turn
from otel_handoff._reports.phrases import duration
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.run_story import StoryEntry
from otel_handoff._reports.run_view import RunView, shortened, view_of

MAX_INDENT_LEVELS = 30
MAX_CONTENT_CHARACTERS = 2000
MAX_TURNS_SHOWN = 5
MAX_EARLIER_MESSAGES = 6
_MAX_QUESTION_CHARACTERS = 60
_MAX_SYSTEM_CHARACTERS = 300

_BRANCHES = {False: ("├─ ", "└─ ", "│  "), True: ("|- ", "`- ", "|  ")}
_SIGNS = {False: ("✓", "✗", "!", "…"), True: ("+", "x", "!", "~")}
_ROLE_WORDS = {"input": "in", "output": "out", "call": "calls", "tool": "result"}
_ROLE_STYLES = {"error": "red", "note": "yellow", "system": "dim"}


def print_run(console: Console, run: Run, turn: Turn | None = None, *, full: bool = False) -> None:
    """With its content, if it was read with that. Unless it is printed in `full`, long content is cut."""
    view = view_of(run)
    if not full:
        view = shortened(
            view, MAX_CONTENT_CHARACTERS, earlier=MAX_EARLIER_MESSAGES, system_chars=_MAX_SYSTEM_CHARACTERS
        )
    for line in (*_heading(run, turn), *_earlier_turns(turn or Turn(), full), *_exchange(console, view)):
        console.print(line, soft_wrap=True)
    if run.steps or run.faults or view.parts:
        console.print()
        console.print(Text("\n").join(_tree(console, run, view)), soft_wrap=True)
    if view.is_cut:
        console.print(Text("\nLong content is cut. --full prints all of it.", "dim"))
    sections = {
        "Findings": [Text(run_text.finding(found)) for found in run.findings],
        "Outcomes": [run_text.outcome(observed) for observed in run.outcomes],
    }
    for title, lines in sections.items():
        if lines:
            console.print(Text("\n  ").join([Text(f"\n{title}", "bold"), *lines]), soft_wrap=True)
    if run.first_failure is not None or run.why:
        console.print()
    if run.first_failure is not None:
        title = "Failed at " if run.result == "failed" else "First fault at "
        console.print(Text.assemble((title, "bold"), run_text.pair(run, with_error=True)), soft_wrap=True)
    if run.why:
        console.print(Text.assemble(("Why: ", "bold"), plain(run.why)), soft_wrap=True)


def _heading(run: Run, turn: Turn | None) -> Iterator[Text]:
    yield Text.assemble(("Run ", "bold"), (plain(run.run_id), "bold"), "  ", run_text.status(run.result))
    facts = {
        "workflow": plain(run.workflow),
        "service": plain(f"{run.service} {run.version}".strip()),
        "session": run.session and plain(run.session) + " (resumed)" * run.resumed + f", {turn}" * bool(turn),
        "started": f"{run_text.local_time(run.start)}, took {duration(run.end - run.start)}" * bool(run.start),
        "execution": run_text.status(run.execution) if run.start else "",
        "behavior": run_text.status(run.behavior or "no outcome recorded") if run.start else "",
    }
    for name, value in facts.items():
        if value:
            yield Text.assemble((f"  {name:<11}", "dim"), value)


def _earlier_turns(turn: Turn, full: bool) -> Iterator[Text]:
    shown = turn.numbered() if full else turn.numbered(MAX_TURNS_SHOWN)
    if shown:
        yield Text("\nEarlier turns", "bold")
    if left_out := turn.number - 1 - len(shown):
        yield Text(f"  {counted(left_out, 'turn')} left out; 'otel-handoff sessions' lists them all", "dim")
    for number, run in shown:
        line = Text.assemble((f"  {number:<3}", "dim"), plain(run.run_id), "  ", run_text.status(run.result, 11))
        line.append(plain(run_text.in_brief(view_of(run).request, _MAX_QUESTION_CHARACTERS)))
        line.rstrip()
        yield line


def _exchange(console: Console, view: RunView) -> Iterator[Text]:
    if view.earlier:
        yield Text("\nEarlier in this chat", "bold")
        yield from _entry_lines(console, view.earlier, "  ")
    if view.has_content:
        answer = f"Answer, from {plain(view.answered_by)}" if view.answered_by else "Answer"
        for title, text in (("Request", view.request), (answer, view.answer)):
            yield Text.assemble((f"\n{title}", "bold"), ("" if text else ": none recorded", "dim"))
            yield from (Text(f"  {line}") for line in _wrapped(console, text, 2) if text)


def _entry_lines(console: Console, entries: Iterable[StoryEntry], indent: str) -> Iterator[Text]:
    for entry in entries:
        name = " ".join(entry.name.split())
        text = f"{name}({entry.text})" if entry.role == "call" else f"{name}: {entry.text}" if name else entry.text
        word = _ROLE_WORDS.get(entry.role, entry.role)
        for line in _wrapped(console, text or "(nothing)", len(indent) + 10):
            yield Text.assemble((f"{indent}{word:<10}", "dim"), (line, _ROLE_STYLES.get(entry.role, "")))
            word = ""


def _wrapped(console: Console, text: str, indent: int) -> Iterator[str]:
    """Only a terminal's lines are folded, so that what is piped can be searched."""
    for line in map(plain, text.strip("\n").replace("\r\n", "\n").expandtabs(4).split("\n")):
        if console.is_terminal:
            yield from (piece.plain.rstrip() for piece in Text(line).wrap(console, max(console.width - indent, 30)))
        else:
            yield line


def _tree(console: Console, run: Run, view: RunView) -> Iterator[Text]:
    inner = Counter(step.scope for step in run.steps)  # For each step, those inside it that are still to come.
    faults: dict[int, list[Fault]] = defaultdict(list)
    rules: dict[str, list[str]] = defaultdict(list)
    for fault in run.faults:
        faults[fault.target_step].append(fault)
    for found in run.findings:
        for span_id in found.span_ids:
            rules[span_id].append(found.rule)
    inner[NO_STEP] += len(faults[NO_STEP])

    ascii_only = console.options.ascii_only
    middle, last, through = _BRANCHES[ascii_only]
    blank = " " * len(through)
    yield Text(plain(run.workflow), "bold")
    below = {NO_STEP: ""}
    for part in view.shown:
        index = part.step
        if part.opens_step:
            step = run.steps[index]
            inner[step.scope] -= 1
            indent, is_last = below[step.scope], not inner[step.scope]
            is_deep = len(indent) >= MAX_INDENT_LEVELS * len(through)
            below[index] = indent + ("" if is_deep else blank if is_last else through)
            line = _step_line(run, index, faults[index], rules[step.span_id], ascii_only)
            yield Text.assemble((indent + (last if is_last else middle), "dim"), line)
        yield from _entry_lines(console, part.entries, below[index] + (through if inner[index] else blank))
    for fault in faults[NO_STEP]:
        line = Text.assemble(_sign([fault], "well", ascii_only), " ", plain(fault.target))
        line.append_text(_fault_note(run, fault))
        yield Text.assemble((last if fault is faults[NO_STEP][-1] else middle, "dim"), line)


def _step_line(run: Run, index: int, faults: list[Fault], rules: list[str], ascii_only: bool) -> Text:
    step = run.steps[index]
    line = Text.assemble(_sign(faults, step.ending, ascii_only), " ", plain(step.state))
    line.append("  " + run_text.step_facts(run, index, bool(faults)), "dim")
    if rules:
        line.append(plain(f"  [{', '.join(dict.fromkeys(rules))}]"), "yellow")
    for fault in faults:
        line.append_text(_fault_note(run, fault))
    if run.labelled_steps[1] == index:
        line.append(f"  <- FIRST FAILURE: {run.source} label", "bold red")
    if run.labelled_steps[0] == index or (
        run.fault and run.fault.source_step == index and _pair_is_derived_failure(run)
    ):
        line.append("  <- last success", "bold green")
    return line


def _pair_is_derived_failure(run: Run) -> bool:
    return run.result == "failed" and run.source == "derived"


def _fault_note(run: Run, fault: Fault) -> Text:
    if fault.resolution != "unresolved":
        return Text(f"  <- {fault.cause}, {fault.resolution}", "yellow")
    if fault == run.fault and _pair_is_derived_failure(run):
        return Text(f"  <- FIRST FAILURE: {fault.cause}", "bold red")
    return Text(f"  <- {fault.cause}", "red")


def _sign(faults: list[Fault], ending: str, ascii_only: bool) -> Text:
    well, broken, mended, unfinished = _SIGNS[ascii_only]
    if any(fault.resolution == "unresolved" for fault in faults):
        return Text(broken, "bold red")
    if faults or ending in ("error", "timeout"):
        return Text(mended, "yellow")
    return Text(well, "green") if ending == "well" else Text(unfinished, "cyan")
