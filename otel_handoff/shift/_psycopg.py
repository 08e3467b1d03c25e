"""A psycopg connection that gives up on a silent server. It is a file apart because psycopg is optional.

No setting does this: `statement_timeout` needs a server that runs, and TCP's time-outs never fire while a frozen
server's kernel, or a proxy, still acknowledges packets.
"""

import time
from collections.abc import Generator
from typing import Any

import psycopg


class ImpatientConnection(psycopg.Connection[Any]):
    patience: float
    """For how many seconds the server may say nothing."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        """psycopg passes every exchange with the server through here, as a generator."""
        return super().wait(self._until_silent(gen), *args, **kwargs)

    def _until_silent(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted  # psycopg resumes this ten times a second, also when the socket is not ready
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard >= self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server did not answer for {self.patience:g} s")
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value
