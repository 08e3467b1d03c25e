"""The seeded faults. Each spoils one answer in a healthy script, and knows the pair at which the run really fails."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

from otel_handoff._demo import scripts
from otel_handoff._demo.scripts import TOPICS, CutOff, Path, Script, Topic, article, plan

ROUTING, CHITCHAT, FUNNEL = "supervisor/routing", "chitchat", "diagnostics/funnel"
KNOWLEDGE, REASONING, ACTION = "troubleshoot/knowledge", "troubleshoot/reasoning", "troubleshoot/action"
SEVERITY, SUMMARY = "case_creation/severity", "case_creation/summary"
CONFIRM, POST = "case_creation/confirm", "case_creation/post"

Spoil = Callable[[Script, Topic], None]


class RateLimitError(Exception):
    """The model's provider refused the call."""


class Flaw(NamedTuple):
    weight: int
    kind: str
    """A cause; `unplaced` where only the customer notices; or what becomes of a fault that fails no run."""
    mode: str
    path: Path
    spoil: Spoil
    pair: tuple[str, str] | None = None


def last(call: str, answer: Callable[[Topic], Any]) -> Spoil:
    """Replaces the answer to the last such call."""

    def spoil(script: Script, topic: Topic) -> None:
        script.answers[call][-1] = answer(topic)

    return spoil


def fails(call: str, error: type[Exception], times: int = 1) -> Spoil:
    """Makes the last such call fail, and as many of its retries as `times` allows."""

    def spoil(script: Script, topic: Topic) -> None:
        script.answers[call][-1:-1] = [error(f"{call} failed") for _ in range(times)]

    return spoil


def _other(topic: Topic) -> Topic:
    return TOPICS[TOPICS.index(topic) - 1]


def _wrong_article(script: Script, topic: Topic) -> None:
    script.answers |= {"search": [article(_other(topic))], "reason": [plan(_other(topic))]}


def _misrouted(script: Script, topic: Topic) -> None:
    script.answers["route"][-1] = "chitchat"
    script.answers.setdefault("chat", []).append("How nice to hear from you! Have a lovely day.")


def _acts_twice(script: Script, topic: Topic) -> None:
    script.answers["reason"].insert(0, plan(topic, action=topic.action))
    script.answers["perform"] *= 2


_nested_body = last("search", lambda topic: article(topic) | {"body": {"format": "text", "value": topic.article}})
_invented_source = last("reason", lambda topic: plan(topic, reply=topic.wrong_reply, source="KB-999"))
_contradiction = last("reason", lambda topic: plan(topic, reply=topic.wrong_reply))
_mistyped_plan = last("reason", lambda topic: plan(topic, action=False))
_unknown_route = last("route", lambda topic: "small_talk_or_support")
_unknown_severity = last("rate", lambda topic: "P2")
_garbled_summary = last("summarize", lambda topic: "Customer reports [object Object] and wants a call back.")
_garbled_probe = last("probe_line", lambda topic: "<probe.Result object at 0x7f3a9c0e5d10>")
_wrong_summary = last("summarize", lambda topic: _other(topic).summary)
_cut_summary = last("summarize", lambda topic: CutOff(topic.summary[:18]))
_no_reply = last("chat", lambda topic: "")
_unfilled_reply = last("chat", lambda topic: "Hello {{ customer.name }}! How can I help?")
_refused_action = last("perform", lambda topic: "Error: the account is locked")

# fmt: off
FAULTS = (
    Flaw(9, "bad_input", "object passed as text", scripts.question, _nested_body, (KNOWLEDGE, REASONING)),
    Flaw(6, "outcome", "invented source", scripts.question, _invented_source, (KNOWLEDGE, REASONING)),
    Flaw(3, "timeout", "model timed out", scripts.question, fails("reason", TimeoutError), (KNOWLEDGE, REASONING)),
    Flaw(6, "bad_output", "unknown route", scripts.greeting_and_question, _unknown_route, (CHITCHAT, ROUTING)),
    Flaw(5, "error", "rate limited", scripts.wordy_greeting, fails("chat", RateLimitError), (CHITCHAT, CHITCHAT)),
    Flaw(4, "bad_output", "malformed plan", scripts.hard_question, _mistyped_plan, (REASONING, REASONING)),
    Flaw(4, "error", "rate limited", scripts.question_and_thanks, fails("route", RateLimitError),
          (REASONING, ROUTING)),
    Flaw(3, "timeout", "model timed out", scripts.greeting, fails("chat", TimeoutError), (ROUTING, CHITCHAT)),
    Flaw(3, "bad_output", "garbled text", scripts.line_test, _garbled_probe, (ROUTING, FUNNEL)),
    Flaw(2, "timeout", "search is down", scripts.question, fails("search", TimeoutError, 4), (ROUTING, KNOWLEDGE)),
    Flaw(2, "bad_output", "garbled text", scripts.complaint, _garbled_summary, (SEVERITY, SUMMARY)),
    Flaw(2, "error", "help desk is down", scripts.complaint, fails("create_case", ConnectionError, 3),
          (CONFIRM, POST)),
    Flaw(2, "bad_output", "unknown severity", scripts.escalation, _unknown_severity, (REASONING, SEVERITY)),
    Flaw(1, "bad_output", "unknown severity", scripts.complaint, _unknown_severity, (ROUTING, SEVERITY)),
    Flaw(1, "timeout", "model timed out", scripts.repair, fails("reason", TimeoutError), (ACTION, REASONING)),

    # Nothing is raised, and no contract is broken.
    Flaw(2, "bad_output", "reply cut off", scripts.complaint, _cut_summary, (SEVERITY, SUMMARY)),
    Flaw(1, "bad_output", "empty answer", scripts.greeting, _no_reply, (ROUTING, CHITCHAT)),
    Flaw(1, "bad_output", "unfilled template", scripts.greeting, _unfilled_reply, (ROUTING, CHITCHAT)),

    # Every check passes, so only a reader of the steps' content can place these.
    Flaw(3, "unplaced", "factual error", scripts.question, _contradiction, (KNOWLEDGE, REASONING)),
    Flaw(2, "unplaced", "wrong article", scripts.question, _wrong_article, (ROUTING, KNOWLEDGE)),
    Flaw(2, "unplaced", "misrouted", scripts.greeting_and_question, _misrouted, (CHITCHAT, ROUTING)),
    Flaw(2, "unplaced", "wrong summary", scripts.complaint, _wrong_summary, (SEVERITY, SUMMARY)),

    Flaw(7, "healed", "search retried", scripts.question, fails("search", TimeoutError)),
    Flaw(3, "healed", "search fell back", scripts.repair, fails("search", TimeoutError, 3)),
    Flaw(4, "healed", "case retried under its key", scripts.complaint, fails("create_case", TimeoutError)),
    Flaw(5, "absorbed", "line test is down", scripts.line_test, fails("probe_line", ConnectionError)),
    Flaw(3, "absorbed", "action returned an error", scripts.repair, _refused_action),
    Flaw(3, "duplicate", "acted twice", scripts.repair, _acts_twice),
)
# fmt: on


TENANTS = ("acme", "globex", "initech", "hooli", "umbrella", "stark")


def tenant_of(session: int, faults: list[Flaw]) -> str:
    """The cause that `explain` can find: only one tenant's help articles trip the reasoning up."""
    trips = any(fault.pair == (KNOWLEDGE, REASONING) and fault.kind != "unplaced" for fault in faults)
    return "globex" if trips else TENANTS[session % len(TENANTS)]


def deal(random: Random) -> Iterator[Flaw]:
    """Faults without end, from shuffled decks. One of each kind comes first, so that a short demo has them all."""
    while True:
        deck = [fault for fault in FAULTS for _ in range(fault.weight)]
        random.shuffle(deck)
        for fault in {fault.kind: fault for fault in reversed(FAULTS)}.values():
            deck.remove(fault)
            yield fault
        yield from deck
