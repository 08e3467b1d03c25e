"""A template's variable that was never filled in: `{{ x }}`, `${x}` or `{x}` in a plain sentence.

The exemptions are garbling's. Code and quotations show one on purpose, what the run was given or a tool fetched is
nobody's fault, and only the first step to show one is blamed.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import sign_in, signs_in_order
from otel_handoff._conversation import Conversation, is_message, read_message
from otel_handoff._engine.blame import run_input
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import BY_END, Record, Side, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._payloads import survey
from otel_handoff._payloads.prose import Prose

RULE = "placeholder"
MAX_FOUND = 8

_VARIABLE = r"\$?[A-Za-z_]\w{0,63}+(?:\.\w{1,64}+|\[\d{1,3}\]){0,6}+"
_PLACEHOLDER = re.compile(
    rf"\{{(?:\{{ ?{_VARIABLE}(?: ?\| ?\w{{1,20}})? ?\}}\}}|(?<=\$\{{){_VARIABLE}\}}|(?=[\w.]{{3}}){_VARIABLE}\}})"
)
_APART = re.compile(r"(?:\A|[\s(*])[#$€£]?\0(?:'s|%)?[*),.!?:;]{0,3}(?:\s|\Z)")
"""How a word stands in a sentence, unlike a part of a path, a formula or a file's name."""
_WORD = re.compile(r"(?<![\w{./$-])[^\W\d_]{2,}+(?![\w}/=(-])")
_ABOUT_TEMPLATES = re.compile(
    r"templat|placeholder|f-string|jinja|mustache|handlebars|interpolat|mail.merge|merge (?:field|tag)|format string"
    r"|(?:environment|env|shell) var",
    re.IGNORECASE,
)
_SHOWS_A_FORM = re.compile(r"format|variable|replac|substitut|example|e\.g\.|syntax|pattern", re.IGNORECASE)
_HOLDS_TEMPLATES = re.compile(r"templ|tmpl|format|pattern|fmt|code|script|sql|query|url|path|command", re.IGNORECASE)


def _in_sentences(text: str) -> list[str]:
    """The placeholders that stand in a text's plain sentences."""
    found: list[str] = []
    prose = None
    for match in islice(_PLACEHOLDER.finditer(text), 4 * MAX_FOUND) if "{" in text else ():
        start, end = match.span()
        before, after = text[max(0, start - 200) : start], text[end : end + 200]
        line = before.rpartition("\n")[2] + "\0" + after.partition("\n")[0]
        words = len(_WORD.findall(line))
        if not _APART.search(line) or _SHOWS_A_FORM.search(before + after) or "=" in line or "\\" in line:
            continue
        if words >= 2 or (words == 1 and line.rstrip().endswith((",", "!"))):  # Or a greeting.
            if prose is None and (text.lstrip().startswith(('{"', "{'", "[{", "{\n")) or _ABOUT_TEMPLATES.search(text)):
                return []
            prose = prose or Prose(text)
            if prose.holds(start, end):
                found.append(match[0])
    return found[:MAX_FOUND]


def _texts_of(value: Any, depth: int = 0) -> Iterator[str]:
    """A payload's texts, but for those under a key that names a template or code. Of messages, only the last reply."""
    if isinstance(value, str):
        yield value
    elif is_message(value):
        if (message := read_message(value)).role == "assistant":
            yield message.text
    elif isinstance(value, dict) and depth < 6:
        for key, item in value.items():
            if isinstance(item, str | dict | list) and not _HOLDS_TEMPLATES.search(key):
                yield from _texts_of(item, depth + 1)
    elif isinstance(value, list) and depth < 6:
        for item in value[-1:] if value and is_message(value[-1]) else value[-64:]:
            yield from _texts_of(item, depth + 1)


def _sign(kind: str, found: Iterable[str], tools: Tools) -> tuple[Sign, ...]:
    digests = tuple(tools.digester.of_text(each.strip("{} ")) for each in dict.fromkeys(found))
    return (Sign(RULE, kind, digests[:MAX_FOUND]),) if digests else ()


def of_text(value: Any, text: str, side: Side, given: Any, record: Record, tools: Tools) -> tuple[Sign, ...]:
    if record.role == "model" or not _PLACEHOLDER.search(text):
        return ()
    if side == "input" and record.kind != "tool":
        return _sign("given", islice(_PLACEHOLDER.findall(text), MAX_FOUND), tools)
    if side == "output" and record.kind == "tool":
        return _sign("fetched", islice(_PLACEHOLDER.findall(text), MAX_FOUND), tools)
    found = [each for part in _texts_of(value) for each in _in_sentences(part)]
    if not found or record.role == "container" or _ABOUT_TEMPLATES.search(survey(given, tools.max_bytes).text):
        return ()
    return _sign("prompt" if side == "input" else "answer", found, tools)


def of_call(call: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    latest = call.latest
    if "{" in call.instructions and all(message.role != "assistant" for message in latest):  # Later calls repeat these.
        yield from _sign("instructions", _in_sentences(call.instructions), tools)
    said = [message.text for message in latest if message.role == "user" and "{" in message.text]
    if said:
        yield from _sign("given", (each for text in said for each in _PLACEHOLDER.findall(text)[:MAX_FOUND]), tools)
        yield from _sign("prompt", (each for text in said for each in _in_sentences(text)), tools)
    reply = call.reply
    if reply is not None and not reply.calls and "{" in reply.text and (found := _in_sentences(reply.text)):
        asked = [message.text for message in call.history if message.role in ("user", "system")]
        fetched = " ".join(str(result.value) for message in call.history for result in message.results)
        if not any(map(_ABOUT_TEMPLATES.search, asked)):
            yield from _sign("answer", (each for each in found if each not in fetched), tools)
        else:
            yield Sign(RULE, "wanted")


def of_transcript(agent: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """The prompt of an agent whose model calls have no spans, where its own span keeps their messages."""
    opening = (message.text for message in islice(agent.transcript, 2) if message.role in ("system", "user"))
    return _sign("instructions", (each for text in opening for each in _in_sentences(text)), tools)


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    sightings = signs_in_order(tree, RULE, lambda sign: sign.kind in ("answer", "fetched"))
    if not sightings or any(sign.kind == "wanted" for sign, _, _ in sightings):
        return
    exempt = {key for sign, _, _ in sightings if sign.kind == "fetched" for key in sign.values}
    if given := sign_in(run_input(tree, tree.root), RULE, "given"):
        exempt.update(given.values)
    last = max(tree.root.steps, key=BY_END, default=tree.root)
    final = {key for sign, node, _ in sightings if node is last and sign.kind == "answer" for key in sign.values}
    shown: dict[bool, set[str]] = {True: set(), False: set()}
    for sign, node, record in sightings:
        is_answer = sign.kind == "answer"
        keys = set(sign.values) - shown[is_answer] - shown[True] - (set() if sign.kind == "instructions" else exempt)
        if not keys or sign.kind in ("given", "fetched"):
            continue
        if is_answer and record.role == "model" and (record is not node.calls[-1] or _was_filled(node)):
            continue
        shown[is_answer] |= keys
        if not is_answer:
            where = "arguments hold" if record.kind == "tool" else "prompt holds"
            yield Problem(RULE, node, f"the {where} a placeholder that was never filled", "bad_input", level="warn")
        elif node.calls or node.record.kind == "agent" or keys & final:
            yield Problem(RULE, node, "the answer holds a placeholder that was never filled")
        else:  # Plain code may hand a template on, to be filled later.
            shown[True] -= keys


def _was_filled(node: StepNode) -> bool:
    """Whether the step's own output is free of what its model wrote."""
    return node.record.has_output and not any(s.rule == RULE and s.kind == "answer" for s in node.record.signs)


CHECK = Check(rules=(RULE,), text=of_text, call=of_call, transcript=of_transcript, run=of_run, needs_signs=(RULE,))
