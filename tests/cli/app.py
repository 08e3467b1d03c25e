"""Records one folder of traces for each scene: python app.py FOLDER"""

import contextlib
import sys
from pathlib import Path

import otel_handoff as oh

HOSTILE = '[bold red]x[/] \x1b[2J\x07 <a b="c">&]]> \u202e日本語 :smile:'


@oh.agent
def research(topic: str) -> dict:
    return {"topic": topic, "fact": "is the tallest mountain above sea level"}


@oh.agent
def writer(subject: str, fact: str) -> str:
    return "An article."


@oh.tool(side_effect=True)
def send_invite(to: str, error: str = "") -> None:
    if error:
        raise ConnectionError(error)


@oh.tool
def delete_account() -> None:
    raise PermissionError("refused")


def article(broken=False, session=None):
    with oh.run("articles", session=session):
        found = research("Mount Everest")
        writer("Mount Everest", found if broken else found["fact"])


def healthy():
    article()


def one_in_ten():
    for number in range(10):
        article(broken=number == 3)


def duplicate():
    with oh.run("invites", session="c-42"):
        send_invite("ana@example.com")
        send_invite("ana@example.com")


def retried():
    with oh.run("invites", session="c-42"):
        with oh.step("planning/guests"):
            pass
        for error in ("down", ""):
            with contextlib.suppress(ConnectionError), oh.attempt("invite-7", idempotency_key="k7"):
                send_invite("bo@example.com", error)


def crashed():
    with contextlib.suppress(PermissionError), oh.run("accounts"), oh.step("admin"):
        delete_account()


def judged(status):
    with oh.run("judged"):
        writer("K2", "is high")
        oh.record_outcome("grounded", status, state="writer", failure_mode="factual error" * (status == "failed"))


def hostile():
    with contextlib.suppress(ValueError), oh.run(HOSTILE, session=HOSTILE), oh.step(HOSTILE):
        raise ValueError


def mixed():
    article(session="c-4")
    article(broken=True, session="c-42")
    retried()
    duplicate()
    crashed()
    judged("failed")


SCENES = {
    **{scene.__name__: scene for scene in (healthy, one_in_ten, duplicate, retried, crashed, hostile, mixed)},
    **{status: lambda status=status: judged(status) for status in ("passed", "failed", "unknown", "skipped")},
}

if __name__ == "__main__":
    for name, scene in SCENES.items():
        oh.instrument(directory=Path(sys.argv[1], name))
        scene()
        oh.uninstrument()
