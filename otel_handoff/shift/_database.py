"""Transactions, locks and the clock, on SQLite and PostgreSQL."""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from otel_handoff._errors import UserError
from otel_handoff.shift import _stored_format
from otel_handoff.shift._refusals import DeskUnavailable, NotFound

TIMEOUT_SECONDS = 10
"""How long a connection, a lock or a statement may take."""

_SCHEMA_LOCK = 0x68616E646F6666
_URL_FORMS = "sqlite:///desk.db or postgresql://USER:PASSWORD@HOST/DATABASE"

queued = threading.local()
"""On a thread that works through a queue, `since` is when its present job was asked for."""


def asked_at() -> float:
    return getattr(queued, "since", None) or time.monotonic()


class Database:
    """The database that holds desks. It connects on first use, and its `str()` hides the password."""

    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self._pid = os.getpid()
        self._seen = False
        self._timed_out_at = 0.0
        self._backend = _SQLite(self._url) if self._url.get_backend_name() == "sqlite" else _PostgreSQL(self._url)
        weakref.finalize(self, _disconnect, self._backend.engine, self._pid)

    def __str__(self) -> str:
        return self._backend.label

    def prepare(self) -> None:
        """Creates the tables, unless this object has seen them before: a desk that vanishes must not start afresh."""
        if self._seen:
            return
        self._backend.create()
        with self._begin(True, TIMEOUT_SECONDS, None) as connection:
            self._backend.lock_schema(connection)
            if not sa.inspect(connection).has_table(_stored_format.version.name):
                _stored_format.metadata.create_all(connection)
                connection.execute(sa.insert(_stored_format.version).values(version=_stored_format.VERSION))
        self._seen = True

    @contextmanager
    def transaction(
        self, *, write: bool = True, stall: float = TIMEOUT_SECONDS, asked: float | None = None
    ) -> Iterator[sa.Connection]:
        """Commits at the end of its block. Any fault of the database raises `DeskUnavailable`.

        `stall` is how long a frozen client may keep its locks, where the database can take them back. `asked` is when
        the caller began to wait: one that has queued behind a time-out shares it, so that time-outs do not add up.
        """
        with self._begin(write, stall, asked) as connection:
            if not self._seen and not sa.inspect(connection).has_table(_stored_format.version.name):
                raise NotFound(f"{self} holds no desk.")
            self._seen = True
            # Checked every time, since a newer release may upgrade the tables under a running holder.
            found = connection.scalar(sa.select(_stored_format.version.c.version))
            if found != _stored_format.VERSION:
                raise DeskUnavailable(
                    f"{self} has schema version {found}, and this release knows version {_stored_format.VERSION}. "
                    "Upgrade otel-handoff."
                )
            yield connection

    def now(self, connection: sa.Connection) -> float:
        return float(connection.exec_driver_sql(self._backend.clock).scalar_one())

    def lock_desk(self, connection: sa.Connection, name: str) -> tuple[sa.Row[Any] | None, float]:
        """The desk's row, and the time once the lock was won."""
        desk = connection.execute(
            sa.select(_stored_format.desks).where(_stored_format.desks.c.name == name).with_for_update()
        ).first()
        return desk, self.now(connection)

    def lock_schema(self, connection: sa.Connection) -> None:
        """Locks out other creators of tables and desks, since a row that does not exist yet cannot be locked."""
        self._backend.lock_schema(connection)

    @contextmanager
    def _begin(self, write: bool, stall: float, asked: float | None) -> Iterator[sa.Connection]:
        if self._pid != os.getpid():
            self._backend.engine.dispose(close=False)  # forgets the parent's connections
            self._pid = os.getpid()
        if (asked or asked_at()) < self._timed_out_at:
            raise DeskUnavailable(f"Cannot use {self}: it did not answer for {TIMEOUT_SECONDS} s")
        overdue = time.monotonic() + 0.9 * TIMEOUT_SECONDS  # the drivers' own clocks may ring a little early
        try:
            try:
                connection = self._open(write, stall)
            except DBAPIError as error:
                if not error.connection_invalidated or time.monotonic() >= overdue:
                    raise
                connection = self._open(write, stall)  # the server had closed a pooled connection
            with connection:
                yield connection
                connection.commit()
        except SQLAlchemyError as error:
            if time.monotonic() >= overdue:
                self._timed_out_at = time.monotonic()
            raise DeskUnavailable(f"Cannot use {self}: {self._cause(error)}") from None

    def _open(self, write: bool, stall: float) -> sa.Connection:
        connection = self._backend.engine.connect()
        try:
            self._backend.begin(connection, write, stall)
        except BaseException:
            connection.close()
            raise
        return connection

    def _cause(self, error: SQLAlchemyError) -> str:
        # Later lines may quote the row that was being written.
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        for secret in (self._url.password, self._url.query.get("password")):
            if secret and isinstance(secret, str):
                cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        return cause


class _SQLite:
    """A desk's file. A writer locks all of it, so no row needs a lock of its own."""

    clock = "SELECT (julianday('now') - 2440587.5) * 86400.0"

    def __init__(self, url: sa.URL) -> None:
        if not url.database or url.database == ":memory:" or "uri" in url.query:
            raise UserError("A desk must outlive its process, so give SQLite a file: sqlite:///desk.db")
        self._path = Path(url.database).expanduser().absolute()
        self.label = f"sqlite:///{self._path}"
        # A connection per transaction: none crosses a fork, and a deleted file is noticed at once.
        self.engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool, hide_parameters=True)

    def _connect(self, mode: str = "rw") -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(uri, uri=True, timeout=TIMEOUT_SECONDS, isolation_level=None)

    def create(self) -> None:
        try:
            self._connect("rwc").close()
        except sqlite3.Error as error:
            raise DeskUnavailable(f"Cannot use {self.label}: {error}") from None

    def begin(self, connection: sa.Connection, write: bool, stall: float) -> None:
        if write:
            # Below EXTRA, a power cut can bring the journal back and undo a recorded intent.
            connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def lock_schema(self, connection: sa.Connection) -> None:
        """A writer has the whole file already."""


class _PostgreSQL:
    """A server, perhaps behind a pooler. So each setting lasts for one transaction, and nothing is prepared."""

    clock = "SELECT extract(epoch FROM clock_timestamp())"

    _settings = sa.text(
        "SELECT set_config('statement_timeout', :timeout, true),"
        " set_config('idle_in_transaction_session_timeout', :stall, true),"
        " CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
    )

    def __init__(self, url: sa.URL) -> None:
        self.label = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        timeouts = {
            "connect_timeout": TIMEOUT_SECONDS,
            "keepalives_idle": 5,
            "tcp_user_timeout": TIMEOUT_SECONDS * 1000,
        }
        try:
            self.engine = sa.create_engine(
                url.set(drivername="postgresql+psycopg"),
                connect_args={name: value for name, value in timeouts.items() if name not in url.query},
                isolation_level="READ COMMITTED",
                pool_timeout=TIMEOUT_SECONDS,
                hide_parameters=True,
            )
        except ImportError:
            raise DeskUnavailable(
                'A desk on PostgreSQL needs psycopg. In your clone of otel-handoff, run: pip install ".[postgres]"'
            ) from None
        except (ArgumentError, ValueError):
            raise UserError(f"The options in the URL of {self.label} cannot be read.") from None
        sa.event.listen(self.engine, "do_connect", self._connect)

    @staticmethod
    def _connect(dialect: object, record: object, args: list[Any], options: dict[str, Any]) -> object:
        from otel_handoff.shift._psycopg import ImpatientConnection

        # Nothing is prepared: a pooler may give each transaction another of its connections to the server.
        options["prepare_threshold"] = None
        connection = ImpatientConnection.connect(*args, **options)
        connection.patience = TIMEOUT_SECONDS
        return connection

    def create(self) -> None:
        """The database itself is its administrator's to create."""

    def begin(self, connection: sa.Connection, write: bool, stall: float) -> None:
        stall_ms = max(1, int(min(stall, TIMEOUT_SECONDS) * 1000))
        connection.execute(self._settings, {"timeout": f"{TIMEOUT_SECONDS}s", "stall": f"{stall_ms}ms"})

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")


def _disconnect(engine: sa.Engine, owner: int) -> None:
    engine.dispose(close=owner == os.getpid())


def _parse(text: str) -> sa.URL:
    """No error quotes the URL: where it cannot be parsed, nobody knows which part is the password."""
    try:
        url = sa.make_url(text.strip() if isinstance(text, str) else text)
    except (ArgumentError, ValueError):
        raise UserError(f"The database URL cannot be read. Write it as {_URL_FORMS}") from None
    if url.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise UserError(f"A desk lives on SQLite or PostgreSQL. Write its URL as {_URL_FORMS}")
    if url.password is not None and re.search(r"://[^:/]*:[^@]*@.*@", str(text)):
        raise UserError("The database URL has more than one @. Write an @ in a password as %40.")
    return url
