"""Runs a command so that it gets the signals, and gives the exit status, that it would without a process in between."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_RELAYED = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_SETTLE_SECONDS = 0.02
"""For a sender that signals a group's processes one by one."""


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit code, or minus the signal that ended it. Raises OSError if it cannot be started."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def relay(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif witness is not None:  # Without process groups, the console has told the child itself.
            with suppress(OSError):
                if not (witness.also_got(number) and os.getpgid(child.pid) == os.getpgrp()):
                    child.send_signal(number)

    with _witness() as witness, ExitStack() as handlers:
        for number in _RELAYED:
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup, which the child must inherit.
                handlers.callback(signal.signal, number, signal.signal(number, relay))
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        return child.wait()


def exit_like(status: int) -> NoReturn:
    """A shell loop stops at Ctrl-C, and a supervisor sees a clean stop, only if the process dies of the signal."""
    if status < 0:
        import resource

        with suppress(OSError, ValueError):
            sys.stderr.flush()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the child's.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


class _Witness:
    """An idle process in this group. If it got a signal too, so did the child, which must not get it twice."""

    def __init__(self, questions: int, answers: int) -> None:
        self._questions, self._answers = questions, answers

    def also_got(self, number: int) -> bool:
        time.sleep(_SETTLE_SECONDS)
        try:
            os.write(self._questions, bytes([number]))
            return os.read(self._answers, 1) == b"\1"
        except OSError:
            return False


@contextmanager
def _witness() -> Iterator[_Witness | None]:
    if not hasattr(os, "fork"):
        yield None
        return
    (asked, questions), (answers, answered) = os.pipe(), os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
    if (pid := os.fork()) == 0:
        try:
            os.close(questions)
            while question := os.read(asked, 1):
                if got := question[0] in signal.sigpending():
                    signal.sigwait([question[0]])
                os.write(answered, bytes([got]))
        finally:
            os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.close(asked)
    os.close(answered)
    try:
        yield _Witness(questions, answers)
    finally:
        os.close(questions)
        os.close(answers)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
