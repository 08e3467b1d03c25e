"""Any number of values, given back in order, in a fixed amount of memory."""

import contextlib
import pickle
import sqlite3
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

from otel_handoff._analysis.buckets import no_room

_T = TypeVar("_T")


class Spool(Generic[_T]):
    """Sorts values by a time, then a name. They wait in a temporary SQLite file, which has no name of its own."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE spool (time INTEGER, name BLOB, value BLOB)")
        self._count = 0

    def add(self, time: int, name: str, value: _T) -> None:
        row = time, name.encode(errors="surrogatepass"), pickle.dumps(value)
        with _on_disk():
            self._database.execute("INSERT INTO spool VALUES (?, ?, ?)", row)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_T]:
        return self.last(0)

    def last(self, count: int) -> Iterator[_T]:
        """The last `count` values, in order; all for 0."""
        skipped = max(self._count - count, 0) if count else 0
        query = "SELECT value FROM spool ORDER BY time, name, rowid LIMIT -1 OFFSET ?"
        with _on_disk():
            for (value,) in self._database.execute(query, (skipped,)):
                yield pickle.loads(value)


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise no_room(str(error)) from None
