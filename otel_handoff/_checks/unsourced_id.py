"""An id, a code or an email address that a model wrote, and that is nowhere in what it was given."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import answered_in, asked_by, safe_name, with_next
from otel_handoff._conversation import MAX_CALLS, Conversation, Message, holds_redaction
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign

RULE = "unsourced_id"
MAX_IDS = 32
MAX_TEXT = 20_000

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@(?:[A-Za-z0-9-]{1,63}+\.){1,4}[A-Za-z]{2,24}")
_CODE = re.compile(r"(?<![\w./:@$€£-])(?=[A-Za-z_-]{0,63}+\d)[A-Za-z0-9][\w-]{4,63}+(?![/(@%]|[.,:]\w)", re.ASCII)
_NO_ID = re.compile(
    r"""\d{4}-\d\d(?:-\d\d(?:T[\d-]*Z?)?)? | \d{1,2}-\w{1,9}-\d{2,4} | \d{1,4}-\d{1,4}      # Dates and ranges
      | \d+-?[a-z]+(?:-[a-z]+)* | \d+[A-Z]{1,3} | \d+x\d+ | \d{1,2}h\d+m? | \d{1,4}0{2,}     # Amounts
      | (?i:(?:iso|rfc|sha|utf|aes|rsa|ieee|cve|covid|gpt|base|http|ipv|pep|win|int|uint|float|python)[\w-]*)
      | [A-Za-z_-]+\d[A-Za-z_-]*                                                             # `option_1`, `step2`
    """,
    re.VERBOSE,
)
_NAMES_AN_ID = re.compile(
    r"(?:\b(?:ids?|number|no\.|code|ref|reference|order|ticket|booking|reservation|confirmation|tracking|invoice|case"
    r"|account|parcel|shipment|transaction|policy|claim|flight|sku|voucher|coupon|receipt)\b[^\w\n]{0,8}"
    r"(?:(?:is|was|as)\b[^\w\n]{1,8})?)\Z",
    re.IGNORECASE,
)
_ID_KEY = re.compile(r"(?:\A|_)(?:ids?|number|no|code|ref|reference|sku)\Z|[a-z](?:Ids?|ID|Number|Code)\Z")
_OWN_KEY = re.compile(r"idempot|request_?id|\Anew_|\Aid\Z|status|zip|postal|colou?r|source", re.IGNORECASE)
"""Arguments whose value a model is meant to make up, or may know."""
_AN_EXAMPLE = re.compile(r"e\.g\.|example|such as|like\b|format", re.IGNORECASE)
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|https?://\S+", re.DOTALL)
_SEPARATORS = str.maketrans("", "", " -_#")


def _in_text(text: str) -> Iterator[tuple[str, str]]:
    """Each email address, and each code that the sentence calls an id of some kind: a model knows many other codes."""
    text = _NOT_PROSE.sub(" ", text[:MAX_TEXT]) if "://" in text or "```" in text else text[:MAX_TEXT]
    for match in _EMAIL.finditer(text) if "@" in text else ():
        if not _AN_EXAMPLE.search(text, max(0, match.start() - 40), match.start()):
            yield match[0], "an email address"
    for match in _CODE.finditer(text) if any(map(text.__contains__, "0123456789")) else ():
        before = text[max(0, match.start() - 40) : match.start()]
        if _NAMES_AN_ID.search(before) and not _NO_ID.fullmatch(match[0]) and not _AN_EXAMPLE.search(before):
            yield match[0].rstrip("_-"), "an id"


def _in_arguments(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        for name, item in islice(items, 64) if depth < 6 else ():
            yield from _in_arguments(item, name, depth + 1)
    elif type(value) in (str, int) and len(text := str(value)) > 4:
        if _OWN_KEY.search(key) and (key != "id" or depth > 1):
            return
        if len(text) > 64 or not _CODE.fullmatch(text):
            yield from _in_text(text)
        elif not _NO_ID.fullmatch(text) and (_ID_KEY.search(key) or (text.isupper() and not text.isdecimal())):
            yield text, "an id"


def _written_in(reply: Message) -> list[tuple[str, tuple[str, str]]]:
    """Each with the name of the tool whose arguments hold it, or an empty one."""
    written = [("", found) for found in islice(_in_text(reply.text), MAX_IDS)] if reply.text else []
    for asked in reply.calls[:MAX_CALLS]:
        written += ((safe_name(asked.name), found) for found in islice(_in_arguments(asked.parsed()), MAX_IDS))
    return written


def _told_by(message: Message) -> str:
    return " ".join([message.text, *[str(result.value) for result in message.results]])


def _signs(written: list[tuple[str, tuple[str, str]]], given: str) -> list[Sign]:
    given = given.casefold().translate(_SEPARATORS)
    missing = [(name, what) for name, (text, what) in written if not _is_in(text, given)]
    return [Sign(RULE, what, (name,) if name else ()) for name, what in dict.fromkeys(missing)]


def of_transcript(agent: Conversation, record: Record, tools: Tools) -> list[Sign]:
    """One that opens with a reply has lost its prompt."""
    messages = list(agent.transcript)
    written = [each for message in messages if message.role == "assistant" for each in _written_in(message)]
    if not written or messages[0].role == "assistant" or any(message.has_more for message in messages):
        return []
    told = (_told_by(message) for message in messages if message.role != "assistant")
    given = "\n".join((*told, *agent.recorded_prompt()))
    return [] if holds_redaction(given) else _signs(written, given)


def of_call(call: Conversation, record: Record, tools: Tools) -> list[Sign]:
    reply = call.reply
    if reply is None or (reply.has_more and not reply.calls) or not (written := _written_in(reply)):
        return []
    recent = "\n".join([_told_by(message) for message in call.latest])
    if not (written := [each for each in written if each[1][0] not in recent]):
        return []
    given = "\n".join(call.recorded_prompt())
    if not (written := [each for each in written if each[1][0] not in given]):
        return []
    # Only now is it worth reading every message.
    unseen = any(message.has_more for message in call.history) or reply.has_more or bool(reply.results)
    if unseen or call.history.capture != "whole" or call.seems_cut or call.kept_by_provider or holds_redaction(given):
        return [Sign(RULE, "unchecked")]
    return _signs(written, given)


def _is_in(text: str, given: str) -> bool:
    """Whether it is there but for case and separators, or is a number that is there with a short prefix added."""
    text = text.casefold().translate(_SEPARATORS)
    digits = text.lstrip("abcdefghijklmnopqrstuvwxyz")
    return text in given or (digits.isdecimal() and len(text) - 4 < len(digits) > 3 and digits in given)


def of_run(evidence: Evidence) -> Iterator[Problem]:
    reported: set[tuple[str, Sign]] = set()
    partial = set()
    for node, call, following in with_next(evidence.tree):
        if following is not None and asked_by(call) and not answered_in(following):
            partial.add(node.state)  # This instrumentation leaves tools' results out of the prompt.
        for sign in call.signs:
            if sign.rule != RULE or sign.kind == "unchecked" or (node.state, sign) in reported:
                continue
            if node.state not in partial or call is node.calls[0]:
                reported.add((node.state, sign))
                yield Problem(RULE, node, _detail(sign), span_ids=(call.span_id,), call=call)
    for node in evidence.tree.steps:
        if not node.calls:
            yield from (Problem(RULE, node, _detail(sign)) for sign in node.record.signs if sign.rule == RULE)


def _detail(sign: Sign) -> str:
    where = f"the arguments for {sign.first} hold" if sign.values else "the answer holds"
    return f"{where} {sign.kind} that the model was never given"


CHECK = Check(rules=(RULE,), call=of_call, transcript=of_transcript, run=of_run, needs_signs=(RULE,))
