"""Trials with real processes and signals. Run as `python -m tests.shift.scenarios NAME URL FOLDER`.

This process has loaded everything and runs no thread when it forks, so a victim costs milliseconds.
"""

import gc
import json
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import otel_handoff.shift
from otel_handoff.shift import Desk, LeaseHeld, LeaseLost, NeedsApproval, OutcomeUnknown
from tests.shift.helpers import END_LEASE, connect

PACKAGE = os.path.dirname(otel_handoff.shift.__file__)
PROTOCOL = {os.path.join(PACKAGE, name) for name in ("_once.py", "_lease.py")}
LONG = 600


class Trial:
    def __init__(self, url, folder):
        self.url = url
        self.folder = Path(folder)
        self.desk = Desk("calendar", url=url)
        self._outbox = self.folder / "outbox"
        self._outbox.touch()
        self._clock = None

    def send(self, key):
        with self._outbox.open("a") as file:
            file.write(key + "\n")
        return key

    def sent(self):
        return Counter(self._outbox.read_text().split())

    def was_sent(self, key):
        return key in self.sent()

    def end_lease(self):
        self._clock = self._clock or connect(self.url)
        self._clock.execute(END_LEASE)
        self._clock.commit()

    def kill_at_every_point(self):
        """Kills a call before each line that it runs in the protocol's modules, and in the action."""
        with self.desk.take_over("warm") as shift:
            shift.once("warm", self.send, "warm")
        found = Counter()
        for line in range(1, 10_000):
            key = f"invite-{line}"
            if finish(fork(self._die_in_once, key, line)) == 0:
                return found
            self.end_lease()
            before = self.sent()[key]
            with self.desk.take_over("night") as shift:
                note = shift.note
                state = {action.key: action.state for action in (*note.pending, *note.finished)}.get(key)
                assert not note.clean
                if state == "unknown":
                    expect(OutcomeUnknown, shift.once, key, self.send, key)
                    assert self.sent()[key] == before
                shift.once(key, self.send, key, exists=self.was_sent)
            assert self.sent()[key] == 1, (line, state)
            found[f"{state}, sent {before}"] += 1
        raise AssertionError("once() never ended")

    def _die_in_once(self, key, fatal_line):
        lines = iter(range(1, 10_000))

        def trace(frame, event, arg):
            if frame.f_code.co_filename not in PROTOCOL and frame.f_code.co_name != "send":
                return None
            if event == "line" and next(lines) == fatal_line:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        with self.desk.take_over("day", lease=LONG) as shift:
            sys.settrace(trace)
            shift.once(key, self.send, key)
            sys.settrace(None)

    def random_kills(self):
        """200 holders are killed at random moments. One key in three has no check, so a person must settle it."""
        chance = random.Random(9)
        with self.desk.take_over("warm") as shift:
            shift.once("0", self.send, "0")
            shift.once("1", self.send, "1")
        asked = self.folder / "asked"
        asked.write_text("1\n")
        for _ in range(200):
            read, write = os.pipe()
            pid = fork(self._work_through_keys, asked, write)
            os.close(write)
            one_write = float(os.read(read, 64))  # as the holder has just timed it, so that load does not matter
            time.sleep(chance.uniform(0, 3 * one_write))
            os.kill(pid, signal.SIGKILL)
            assert finish(pid) == -signal.SIGKILL
            os.close(read)
            self.end_lease()

        keys = [str(number) for number in range(int(asked.read_text().split()[-1]) + 1)]
        unknown = {action.key for action in self.desk.status().note.pending}
        # Only the key that the last holder was on may be neither sent nor reported.
        lost = [key for key in keys[:-1] if key not in unknown and not self.was_sent(key)]
        for key in unknown:
            self.desk.resolve(key, happened=self.was_sent(key))
        with self.desk.take_over("last") as shift:
            for key in keys:
                shift.once(key, self.send, key)
        sent = self.sent()
        return {"keys": len(keys), "unknown": len(unknown), "lost": lost, "not once": [k for k in keys if sent[k] != 1]}

    def _work_through_keys(self, asked, started):
        # It goes back one key, as an agent does whose own place was saved late.
        number = max(0, int(asked.read_text().split()[-1]) - 1)
        highest = number + 1
        with self.desk.take_over("worker", lease=LONG) as shift, asked.open("a", buffering=1) as log:
            began = time.monotonic()
            while True:
                if number > highest:
                    log.write(f"{number}\n")
                if number == highest:
                    os.write(started, str(time.monotonic() - began).encode())
                with suppress(OutcomeUnknown):
                    shift.once(str(number), self.send, str(number), exists=self.was_sent if number % 3 else None)
                number += 1

    def race(self):
        """Eight processes start at one moment: first on an empty database, then after each winner's death."""
        rounds = []
        for _ in range(3):
            gate, opener = os.pipe()
            results, report = os.pipe()
            pids = [fork(self._race, f"racer-{number}", gate, opener, report) for number in range(8)]
            os.close(opener)
            os.close(report)
            with os.fdopen(results) as lines:
                rounds.append(sorted(lines.read().split()))
            assert [finish(pid) for pid in pids] == [0] * 8
            self.end_lease()
        return {"rounds": rounds, "sent": self.sent()}

    def _race(self, holder, gate, opener, report):
        os.close(opener)
        os.read(gate, 1)
        try:
            shift = self.desk.take_over(holder, lease=LONG).__enter__()
        except LeaseHeld:
            os.write(report, b"held\n")
        else:
            shift.once("invite", self.send, "invite")
            os.write(report, f"won-{shift.token}\n".encode())

    def stopped_holder(self):
        """The lease really runs out here, by the database's clock."""
        pid = fork(self._oversleep)
        os.waitpid(pid, os.WUNTRACED)
        with self.desk.take_over("night", wait=60, probation=LONG) as shift:
            expect(NeedsApproval, shift.once, "draft", self.send, "draft")
            self.desk.approve("draft")
            os.kill(pid, signal.SIGCONT)
            assert finish(pid) == 0
            shift.fact("night", "still writes")
            status = self.desk.status()
        return {"holder": status.holder, "facts": [fact.subject for fact in status.note.facts], "sent": self.sent()}

    def _oversleep(self):
        with self.desk.take_over("day", lease=2) as shift:
            shift.fact("day", "before it stopped")
            with shift._lease._lock:  # keeps the renewal out of the database, where SQLite would stay locked
                os.kill(os.getpid(), signal.SIGSTOP)
            expect(LeaseLost, shift.fact, "ghost", "after it woke")
            expect(LeaseLost, shift.once, "draft", self.send, "draft")
            expect(LeaseLost, shift.once, "other", self.send, "other")

    def stopped_between_intent_and_action(self):
        pid = fork(self._stop_before_acting)
        os.waitpid(pid, os.WUNTRACED)
        with self.desk.take_over("night", wait=60) as shift:
            shift.once("invite", self.send, "invite", exists=self.was_sent)
            os.kill(pid, signal.SIGCONT)
            assert finish(pid) == 0
        return self.sent()

    def _stop_before_acting(self):
        def stop(frame, event, arg):
            if frame.f_code.co_qualname == "OnceCall.run":
                with shift._lease._lock:
                    os.kill(os.getpid(), signal.SIGSTOP)

        with self.desk.take_over("day", lease=2) as shift:
            sys.settrace(stop)
            expect(LeaseLost, shift.once, "invite", self.send, "invite")

    def stopped_in_a_transaction(self):
        pid = fork(self._stop_with_the_lock)
        os.waitpid(pid, os.WUNTRACED)
        with self.desk.take_over("night", wait=60) as shift:
            os.kill(pid, signal.SIGCONT)
            assert finish(pid) == 0
            return shift.token

    def _stop_with_the_lock(self):
        with self.desk.take_over("day", lease=2) as shift:
            with suppress(otel_handoff.shift.DeskUnavailable), shift._lease.write():
                os.kill(os.getpid(), signal.SIGSTOP)
            expect(LeaseLost, shift.fact, "ghost", "after it woke")

    def forked_child(self):
        takeover = self.desk.take_over("parent", lease=LONG)
        shift = takeover.__enter__()

        def child():
            expect(LeaseLost, shift.once, "invite", self.send, "invite")
            takeover.__exit__(None, None, None)
            assert self.desk.status().holder == "parent"

        assert finish(fork(child)) == 0
        shift.once("invite", self.send, "invite")
        return self.sent()


def expect(error, function, *args):
    try:
        function(*args)
    except error:
        return
    raise AssertionError(f"{error.__name__} was not raised")


def fork(function, *args):
    if pid := os.fork():
        return pid
    try:
        function(*args)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def finish(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), "the child failed"
    return code


if __name__ == "__main__":
    gc.freeze()  # or each child's first collection copies the whole heap
    print(json.dumps(getattr(Trial(*sys.argv[2:]), sys.argv[1])()))
