"""Clients that close a stream neither crash the server nor page anyone."""

import socket
from collections import Counter

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.production.helpers import http_backend, serving, write_app
from tests.live.production.test_servers import get
from tests.live.rig import wait_until

APP = """
    import asyncio, gc
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    oh.instrument(directory="traces")
    app = FastAPI()
    gc.set_threshold(50)

    @oh.agent
    def in_threads():
        while True:
            yield "word "
            time.sleep(0.002)

    @oh.agent
    async def in_loop():
        while True:
            yield "word "
            await asyncio.sleep(0.002)

    def with_block():
        with oh.step("block"):
            while True:
                yield "word "
                time.sleep(0.002)

    @app.get("/stream/{name}")
    def stream(name: str):
        return StreamingResponse(globals()[name]())

    @app.get("/database")
    def database():
        research("a")
        raise ConnectionError

    @app.get("/flush")
    async def flush():
        gc.collect()
        return oh.flush(1000)
"""


def test_clients_that_close_a_stream_give_cancelled_runs(tmp_path):
    pytest.importorskip("fastapi.telemetry")
    pytest.importorskip("uvicorn")
    write_app(tmp_path, APP)
    expected = {"cancelled": 150, "failed": 1}
    with http_backend() as backend, serving(tmp_path, ["-m", "uvicorn", "--fd", "{fd}", "app:app"], backend) as port:
        for name in ["in_threads", "in_loop", "with_block"] * 50:
            with socket.create_connection(("127.0.0.1", port), timeout=120) as client:
                client.sendall(f"GET /stream/{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert any(b"word" in line for line in client.makefile("rb"))
        assert get(port, "/database")[0] == 500
        wait_until(lambda: get(port, "/flush") and sum(backend.results.values()) == 151)

    assert backend.results == expected
    assert Counter(run.result for run in oh.analyze([tmp_path / "traces"])) == expected
    assert backend.totals(names.LOST) == {}
