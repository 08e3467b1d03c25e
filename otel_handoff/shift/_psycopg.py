"""A psycopg connection that gives up on a silent server. It is a file apart because psycopg is optional.

No setting does this: `statement_timeout` needs a server that runs, and TCP's time-outs never fire while a frozen
server's kernel, or a proxy, still acknowledges packets.
"""

import selectors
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
        try:
            wanted = next(exchange)
            while True:
                # The waiting is done here, since early psycopg 3.2 never comes back while the socket is silent.
                with selectors.DefaultSelector() as selector:
                    selector.register(self.fileno(), wanted)
                    ready = selector.select(self.patience)
                if not ready:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server did not answer for {self.patience:g} s")
                wanted = exchange.send((yield wanted))
        except StopIteration as end:
            return end.value
