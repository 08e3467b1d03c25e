"""Append-only OTLP JSON Lines files, one set per process, kept under a size cap."""

import os
import secrets
import threading
import time
from pathlib import Path

from otel_handoff._guard import ignoring

MAX_FILE_BYTES = 64 * 2**20
_FILES_PER_CAP = 8
_CHECKS_PER_CAP = 1024
"""A writer prunes after each such share of the cap. Pruning leaves an eighth free, which is room for 128 writers."""
_OWN_FILES = "traces-????????T??????Z-*-????????.jsonl"


class TraceDirectory:
    """One process's writer. Each line goes out in one system call, so a kill loses none that was written."""

    def __init__(self, path: str | os.PathLike[str], max_bytes: int) -> None:
        self.path = Path(path).expanduser().absolute()
        self._max_bytes = max_bytes
        self._file_bytes = min(MAX_FILE_BYTES, max(1, max_bytes // _FILES_PER_CAP))
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._file: int | None = None
        self._size = 0
        self._unchecked = 0
        """Bytes written since this writer last pruned."""

    def write(self, line: bytes) -> None:
        """Append one line, newline included. Raises OSError, and then leaves no part of the line behind."""
        if self._pid != os.getpid():
            self._pid, self._lock = os.getpid(), threading.Lock()
            self._close()
        with self._lock:
            if self._file is not None and self._must_rotate(self._file, len(line)):
                self._close()
            is_new = self._file is None
            if self._file is None:
                self._begin_file(line)
            else:
                self._append(self._file, line)
            self._unchecked += len(line)
            if is_new or self._unchecked > self._max_bytes // _CHECKS_PER_CAP:
                self._unchecked = 0
                self._prune()

    def close(self) -> None:
        if self._pid == os.getpid():
            with self._lock:
                self._close()

    def _must_rotate(self, file: int, more: int) -> bool:
        removed = os.fstat(file).st_nlink == 0
        return removed or self._size + more > self._file_bytes

    def _append(self, file: int, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[os.write(file, rest) :]
        except OSError:
            try:
                os.ftruncate(file, self._size)
            except OSError:
                self._close()  # The next line must not follow half of this one.
            raise
        self._size += len(line)

    def _begin_file(self, line: bytes) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path = self.path / f"traces-{stamp}-{self._pid}-{secrets.token_hex(4)}.jsonl"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file, self._size = os.open(path, flags, 0o666), 0
        try:
            self._append(self._file, line)
        except OSError:
            self._close()
            path.unlink()
            raise

    def _prune(self) -> None:
        """Remove the oldest files of any writer, but never the newest, until the rest fit with room to spare."""
        files = []
        for path in self.path.glob(_OWN_FILES):
            with ignoring(OSError):
                stat = path.stat()
                files.append((stat.st_mtime_ns, stat.st_size, path))
        room = self._max_bytes - self._max_bytes // _FILES_PER_CAP
        for age, (_, size, path) in enumerate(sorted(files, reverse=True)):
            room -= size
            if room < 0 and age:
                with ignoring(OSError):
                    path.unlink()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with ignoring(OSError):
                os.close(file)
