"""Healthy traffic: what customers write, and what the model and the help desk answer."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple


class Topic(NamedTuple):
    question: str
    article_id: str
    article: str
    reply: str
    wrong_reply: str
    """One that the article contradicts."""
    action: str
    summary: str


TOPICS = (
    Topic(
        "My router's light has been blinking orange since this morning.",
        "KB-101",
        "A blinking orange light means that the router has lost sync. Restart it. A factory reset does not help.",
        "Your router has lost sync, and a restart should bring it back.",
        "Please do a factory reset of your router; a restart will not help.",
        "restart_router",
        "Router blinks orange and has had no sync since this morning.",
    ),
    Topic(
        "I was charged twice for my internet this month.",
        "KB-214",
        "A double charge is refunded in full to the original card within five working days.",
        "The second charge will be refunded to your card within five working days.",
        "Double charges cannot be refunded, but they expire after a year.",
        "refund_charge",
        "Customer was charged twice for this month's internet.",
    ),
    Topic(
        "I cannot sign in to my webmail any more.",
        "KB-330",
        "Webmail locks after three wrong passwords. A reset link unlocks it, and is valid for one hour.",
        "Your webmail is locked. A reset link unlocks it, and is valid for one hour.",
        "Your mailbox has been deleted, so you will need a new address.",
        "send_reset_link",
        "Customer is locked out of webmail.",
    ),
    Topic(
        "The Wi-Fi drops every evening at about eight.",
        "KB-152",
        "Evening drops come from crowded 2.4 GHz channels. Moving to the 5 GHz band ends them.",
        "Your Wi-Fi channel is crowded in the evening. Moving to the 5 GHz band should end the drops.",
        "Please switch off the 5 GHz band and use only 2.4 GHz.",
        "switch_band",
        "Wi-Fi drops every evening at about eight.",
    ),
    Topic(
        "My TV box shows error 42 on every channel.",
        "KB-407",
        "Error 42 means that the box's licence is stale. Renewing it is free and takes a minute.",
        "The licence on your TV box is stale. Renewing it is free and takes a minute.",
        "Error 42 means that your box is broken, and a new one costs 90 euros.",
        "renew_licence",
        "TV box shows error 42 on every channel.",
    ),
)
SMALL_TALK = (
    ("Hello there!", "Hello! How can I help?"),
    ("Good morning.", "Good morning! What can I do for you?"),
    ("Hi, I hope your day is going well.", "It is, thank you. How can I help?"),
)
RAMBLE = " It is always such a pleasure to hear from one of our valued customers, whatever the hour or the weather."


class CutOff(str):
    """A reply that ran into the model's token limit."""


@dataclass
class Script:
    """A message, and the answers to the calls that it leads to. An answer that is an exception is raised."""

    message: str
    answers: dict[str, list[Any]]

    def then(self, other: "Script") -> "Script":
        calls = self.answers | other.answers
        answers = {call: self.answers.get(call, []) + other.answers.get(call, []) for call in calls}
        return Script("\n".join(filter(None, (self.message, other.message))), answers)


Path = Callable[[Topic, Random], Script]


def article(topic: Topic) -> dict[str, Any]:
    return {"id": topic.article_id, "body": topic.article}


def plan(topic: Topic, **changes: Any) -> dict[str, Any]:
    usual = {"reply": topic.reply, "source": topic.article_id, "confidence": 0.9, "action": None, "escalate": False}
    return usual | changes


def greeting(topic: Topic, random: Random) -> Script:
    message, reply = random.choice(SMALL_TALK)
    return Script(message, {"route": ["chitchat"], "chat": [reply]})


def wordy_greeting(topic: Topic, random: Random) -> Script:
    message, reply = random.choice(SMALL_TALK)
    return Script(message, {"route": ["chitchat"], "chat": [reply + RAMBLE, reply]})


def _troubleshooting(topic: Topic, *plans: dict[str, Any]) -> Script:
    return Script(topic.question, {"route": ["troubleshoot"], "search": [article(topic)], "reason": list(plans)})


def question(topic: Topic, random: Random) -> Script:
    return _troubleshooting(topic, plan(topic))


def hard_question(topic: Topic, random: Random) -> Script:
    return _troubleshooting(topic, plan(topic, confidence=0.3), plan(topic))


def repair(topic: Topic, random: Random) -> Script:
    script = _troubleshooting(
        topic, plan(topic, action=topic.action), plan(topic, reply=f"{topic.reply} That is done.")
    )
    script.answers["perform"] = [f"{topic.action}: done"]
    return script


def line_test(topic: Topic, random: Random) -> Script:
    script = question(topic, random)
    script.message += " Can you test my line?"
    script.answers |= {"route": ["diagnostics"], "probe_line": [f"{random.randint(80, 240)} Mbit/s, no packet loss"]}
    return script


def _case_creation(topic: Topic, random: Random) -> Script:
    number = f"CS-{random.randint(1000, 9999)}"
    return Script(
        "", {"rate": ["normal"], "summarize": [topic.summary], "ask_customer": [True], "create_case": [number]}
    )


def complaint(topic: Topic, random: Random) -> Script:
    return Script(f"{topic.question} Please open a case.", {"route": ["case"]}).then(_case_creation(topic, random))


def escalation(topic: Topic, random: Random) -> Script:
    script = _troubleshooting(topic, plan(topic, reply="An engineer should look at this.", escalate=True))
    script.message += " I have tried all that the help pages say."
    return script.then(_case_creation(topic, random))


def greeting_and_question(topic: Topic, random: Random) -> Script:
    return greeting(topic, random).then(question(topic, random))


def question_and_thanks(topic: Topic, random: Random) -> Script:
    thanks = Script("Thanks in advance!", {"route": ["chitchat"], "chat": ["You are welcome!"]})
    return question(topic, random).then(thanks)


PATHS: dict[Path, int] = {
    greeting: 2,
    wordy_greeting: 3,
    question: 2,
    hard_question: 3,
    repair: 2,
    line_test: 3,
    complaint: 2,
    escalation: 2,
    greeting_and_question: 4,
    question_and_thanks: 3,
}
"""With their weights in the traffic."""
