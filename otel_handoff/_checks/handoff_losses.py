"""What a handoff loses without an error: the request itself, or a second handoff that was asked for with it."""

import re
from collections.abc import Iterator

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import Began, callers, handoff_target, is_handoff, safe_name, sign_in
from otel_handoff._conversation import MAX_CALLS, Conversation, Message
from otel_handoff._dialects.base import Content
from otel_handoff._engine.faults import untaken_handoffs
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._span import Span

LOST, DROPPED = "lost_context", "dropped_handoff"
MAX_BARE_MESSAGES = 6
MAX_WORDS = 200
"""Instructions with more different words than this may hold the request unseen, and give no finding."""

_WORDS = re.compile(r"\w{4,40}")
_SAYS_NOTHING = re.compile(
    r"\W*(?:none|null|undefined|continue|Handle the requests as specified in the System Instruction"
    r"|Transferred to \w+, adopting the role of \w+ immediately)?\W*",
    re.IGNORECASE,
)
_SEVERAL_REQUESTED = re.compile(r"Multiple handoffs requested: \{'requested_agents': \[(.{1,2000})\]")


def _is_bare(message: Message) -> bool:
    """Whether a message can hold nothing of a request: it is empty, or only the mechanics of the handoff."""
    if message.has_more or (message.role != "system" and not _SAYS_NOTHING.fullmatch(message.text)):
        return False
    return all(is_handoff(asked.name) and asked.parsed() == {} for asked in message.calls)


def _digests(words: list[str], tools: Tools) -> tuple[str, ...]:
    # Three digits tell words apart well enough here, and cannot be matched with any word elsewhere.
    return tuple([tools.digester.of_text(word)[:3] for word in words])


def of_call(call: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    if len(calls := call.calls[:MAX_CALLS]) > 1:
        targets = dict.fromkeys(safe_name(target) for target in map(handoff_target, calls) if target)
        if len(targets) > 1:
            yield Sign(DROPPED, "", tuple(targets))
    latest, history = call.latest, call.history
    if latest and latest[-1].role == "user" and not _is_bare(latest[-1]):
        words = sorted(set(_WORDS.findall(latest[-1].text[:400].lower())))
        yield Sign(LOST, "request", _digests(sorted(words, key=len, reverse=True)[:3], tools))
    elif 0 < len(history) <= MAX_BARE_MESSAGES or (not history and call.instructions):
        is_whole = history.capture == "whole" or (
            not history and history.capture == "absent" and call.reply is not None
        )
        if all(map(_is_bare, history)) and is_whole and call.instructions and not call.kept_by_provider:
            told = " ".join([call.instructions, *(message.text for message in history)])
            if len(words := sorted(set(_WORDS.findall(told.lower())))) <= MAX_WORDS:
                yield Sign(LOST, "bare", ("".join(_digests(words, tools)),))


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    """The OpenAI Agents SDK says so in the status of the handoff that it kept, even with content off."""
    if not (span.status_message and (found := _SEVERAL_REQUESTED.match(span.status_message))):
        return ()
    names = re.findall(r"'([^']{1,200})'", found[1])[:MAX_CALLS]
    return (Sign(DROPPED, "", tuple(names)),) if names else ()


def _was_handed_work(node: StepNode) -> bool:
    announced, scope = node.announced, node.scope
    if announced is not None and (announced.handoff is not None or node.record.kind == "agent"):
        return True
    return node.record.kind != "step" and scope is not None and (scope.record.kind == "tool" or bool(scope.calls))


def _lost(evidence: Evidence) -> Iterator[Problem]:
    request: Sign | None = None
    for node in callers(evidence.tree):
        first = node.calls[0]
        bare = sign_in(first, LOST, "bare")
        if bare is not None and request is not None and _was_handed_work(node):
            told = {bare.first[at : at + 3] for at in range(0, len(bare.first), 3)}
            if not (request.values and told.issuperset(request.values)):
                detail = f"the prompt holds nothing of the request that {node.source} had"
                yield Problem(LOST, node, detail, "bad_input", span_ids=(first.span_id,))
        request = sign_in(first, LOST, "request") or request


def _dropped(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    asked = [(node, call, sign_in(call, DROPPED)) for node in callers(tree) for call in node.calls]
    asked += [(scope, handoff, sign_in(handoff, DROPPED)) for handoff, scope in tree.handoffs]
    if len(tree.handoffs) > 1:  # Where each of the two has a span.
        asked += [
            (scope, handoff, Sign(DROPPED, "", (handoff.name,)))
            for handoff, scope in untaken_handoffs(tree)
            if scope.index >= 0 and any(o is not handoff and its is scope for o, its in tree.handoffs[:64])
        ]
    began, reported = None, set()
    for node, record, sign in asked:
        if sign is not None and node not in reported and any(step.start >= record.end for step in tree.steps[-1:]):
            began = began or Began(tree)
            if dropped := [target for target in sign.values if not began.steps(target, record.start)]:
                reported.add(node)
                detail = f"the handoff to {dropped[0]} was asked for beside another, and never happened"
                yield Problem(DROPPED, node, detail, span_ids=(record.span_id,))


def of_run(evidence: Evidence) -> Iterator[Problem]:
    if LOST in evidence.signed:
        yield from _lost(evidence)
    if (DROPPED in evidence.signed or len(evidence.tree.handoffs) > 1) and evidence.run.unfinished is None:
        yield from _dropped(evidence)


CHECK = Check(rules=(LOST, DROPPED), call=of_call, span=of_span, run=of_run)
