"""Runs the stages on all cores, once the input proves large enough to pay for that.

Workers are fresh interpreters that import this package and nothing else. `multiprocessing` would either fork, which is
unsafe in an app with threads, or import the user's `__main__` once more. Only the command line, whose process is our
own, forks its workers where it can: that saves each of them the imports.
"""

import contextlib
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar, cast

from otel_handoff._analysis.stages import Settings, Stages

MAX_WORKERS = 8
"""One process reads the files and takes the runs, and it cannot keep more than about this many busy."""

_START = "import sys; sys.path[:] = sys.argv[1:]; from otel_handoff._analysis.workers import serve; serve()"
_READY = b"ready"

_T = TypeVar("_T")


def cores() -> int:
    """Those that this process may use, within a container's quota too."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        count = min(count, -(-quota // period))
    return count


def can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


class _Fork:
    """A worker that is a copy of this process, with the part of `subprocess.Popen` that the pool uses."""

    def __init__(self) -> None:
        (requests, stdin), (stdout, replies) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.close(stdin)
                os.close(stdout)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                _answer(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
            finally:
                os._exit(0)
        os.close(requests)
        os.close(replies)
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        os.waitpid(self.pid, 0)


_Process = subprocess.Popen[bytes] | _Fork


class Workers:
    """A pool of worker processes. Before `start`, and for any task that a worker fails, this process does the work."""

    def __init__(self, settings: Settings) -> None:
        self.stages = Stages(settings)
        self._settings = settings
        self._processes: list[_Process] = []
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        self._greeted: set[int] = set()
        self._threads: ThreadPoolExecutor | None = None
        self._started = False

    def start(self, *, fork: bool = False, most: int = MAX_WORKERS) -> None:
        if self._started:
            return
        self._started = True
        count = min(cores(), most)
        # In an embedded or frozen interpreter, `sys.executable` is the app itself.
        if count < 2 or not os.path.basename(sys.executable or "").lower().startswith(("python", "pypy")):
            return
        # -I keeps out PYTHONPATH, through which an auto-instrumentation would start in every worker.
        package_root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        command = [sys.executable, "-I", "-c", _START, *map(str, sys.path), package_root]
        with contextlib.suppress(OSError):
            for _ in range(count):
                pipe = subprocess.PIPE
                self._processes.append(
                    _Fork() if fork else subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
                )
                _widen(self._processes[-1])
                self._idle.put(self._processes[-1])
        if self._processes:
            self._threads = ThreadPoolExecutor(len(self._processes), thread_name_prefix="otel-handoff-read")

    def submit(self, stage: Callable[..., _T], task: tuple[Any, ...]) -> Future[_T | None] | None:
        """None if there are no workers. The future gives `stage(stages, *task)`, or None if its worker failed."""
        return self._threads.submit(self._ask, stage, task) if self._threads else None

    def map(self, stage: Callable[..., _T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[_T]:
        """`stage(stages, *task)` for each task, in order. Only a few tasks are taken ahead."""
        ahead: deque[tuple[tuple[Any, ...], Future[_T | None] | None]] = deque()

        def oldest() -> _T:
            task, future = ahead.popleft()
            return (future and future.result()) or stage(self.stages, *task)

        for task in tasks:
            ahead.append((task, self.submit(stage, task)))
            if len(ahead) > 2 * len(self._processes):
                yield oldest()
        while ahead:
            yield oldest()

    def _ask(self, stage: Callable[..., _T], task: tuple[Any, ...]) -> _T | None:
        process = self._idle.get()
        assert process.stdin and process.stdout
        try:
            if process.pid not in self._greeted:
                self._greeted.add(process.pid)
                if process.stdout.read(len(_READY)) != _READY:
                    raise EOFError
                pickle.dump(self._settings, process.stdin)
            pickle.dump((stage, task), process.stdin)
            process.stdin.flush()
            return cast(_T, pickle.load(process.stdout))
        except Exception:
            process.kill()
            return None
        finally:
            self._idle.put(process)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            for pipe in filter(None, (process.stdin, process.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()
            with contextlib.suppress(OSError):
                process.wait()
        self._processes = []


def _widen(process: _Process) -> None:
    """Through Linux's usual pipe of 64 kB, one block takes 64 turns of each process."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


def serve() -> None:
    """The entry of a worker that is a fresh interpreter."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    _answer(requests, replies)


def _answer(requests: IO[bytes], replies: IO[bytes]) -> None:
    """A worker's whole life. It ends when its parent closes the pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    replies.write(_READY)
    replies.flush()
    stages = Stages(pickle.load(requests))
    # The garbage collector would walk a task's objects many times over. Once, after each task, is enough.
    gc.freeze()
    gc.disable()
    with contextlib.suppress(EOFError):
        while True:
            stage, task = pickle.load(requests)
            pickle.dump(stage(stages, *task), replies)
            replies.flush()
            gc.collect(0)
