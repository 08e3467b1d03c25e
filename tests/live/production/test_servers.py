import http.client
import socket

import pytest

from otel_handoff import _names as names
from tests.live.production.helpers import http_backend, serving, write_app
from tests.live.rig import wait_until


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def test_gunicorn_with_preload_counts_nothing_twice(tmp_path):
    pytest.importorskip("gunicorn")
    source = """
        oh.instrument()
        work(True)

        def application(environ, start_response):
            work(True)
            start_response("200 OK", [])
            return [str(os.getpid()).encode()]
    """
    write_app(tmp_path, source)
    (tmp_path / "gunicorn.conf.py").write_text("control_socket_disable = True\n")
    # Each worker is replaced after three requests, so several of them serve.
    arguments = ["-m", "gunicorn", "--preload", "-w", "2", "--max-requests", "3", "-b", "fd://{fd}", "app"]
    with http_backend() as backend, serving(tmp_path, arguments, backend) as port:
        workers = {get(port, "/")[1] for _ in range(6)}

    assert len(workers) > 1
    assert backend.results == {"failed": 7}
    assert len(backend.series(names.FAILURES)) == len(workers) + 1
    assert len(backend.spans) == 7 * 4


FASTAPI_APP = """
    import asyncio
    from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
    from fastapi.responses import StreamingResponse
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

    oh.instrument()
    app = FastAPI()
    FastAPIInstrumentor.instrument_app(app)

    @oh.agent
    async def talk(words: int):
        for _ in range(words):
            yield "word "
            await asyncio.sleep(0.01)

    @oh.agent
    def talk_in_threads(words: int):
        for _ in range(words):
            with oh.step("word"):
                yield "word "

    @oh.agent
    async def listen(request):
        await request.body()

    @app.get("/stream/{words}")
    async def stream(words: int):
        research("a")
        return StreamingResponse(talk(words))

    @app.get("/threads")
    def threads():
        return StreamingResponse(talk_in_threads(2))

    @app.get("/background")
    async def background(tasks: BackgroundTasks):
        tasks.add_task(writer, "later")
        return research("a")

    @app.get("/missing")
    async def missing():
        research("a")
        raise HTTPException(404)

    @app.post("/upload")
    async def upload(request: Request):
        await listen(request)

    @app.get("/broken")
    async def broken():
        research("a")
        with oh.step("lookup"):
            raise KeyError

    @app.get("/flush")
    def flush():
        return oh.flush(100)
"""


def test_fastapi_gives_no_false_failure(tmp_path):
    for module in ("fastapi", "uvicorn", "opentelemetry.instrumentation.fastapi"):
        pytest.importorskip(module)
    write_app(tmp_path, FASTAPI_APP)
    with http_backend() as backend, serving(tmp_path, ["-m", "uvicorn", "--fd", "{fd}", "app:app"], backend) as port:
        assert get(port, "/stream/2") == get(port, "/threads") == (200, "word word ")
        assert [get(port, path)[0] for path in ("/background", "/missing", "/broken")] == [200, 404, 500]
        with socket.create_connection(("127.0.0.1", port), timeout=120) as client:
            client.sendall(b"GET /stream/100000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            received = b""
            while b"word" not in received:
                received += client.recv(4096)
        with socket.create_connection(("127.0.0.1", port), timeout=120) as client:
            client.sendall(b"POST /upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nhalf")

        def settled():
            get(port, "/flush")
            reached = {labels[2] for labels in backend.totals(names.TRANSITIONS)}
            talks = sum(n for labels, n in backend.totals(names.PAYLOAD_CHECKS).items() if labels[1] == "talk")
            return talks == 2 and {"listen", "writer"} <= reached

        wait_until(settled)

    failures = [labels[1:] for labels in backend.totals(names.FAILURES).elements()]
    assert failures == [("research", "lookup", "error", "KeyError", "agent")]
    assert set(backend.results) <= {"ok", "cancelled", "failed"}
    assert (backend.totals(names.LOST), backend.totals(names.FINDINGS)) == ({}, {})
    assert "Failed to detach" not in (tmp_path / "server.log").read_text()
