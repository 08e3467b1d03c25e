import pytest

from otel_handoff.shift import Desk, _gauges
from tests.shift.helpers import Outbox, sql
from tests.shift.postgres import Server


@pytest.fixture(autouse=True)
def no_gauges_left_behind():
    yield
    _gauges._readings.clear()


@pytest.fixture(scope="session")
def server():
    server = Server()
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture
def postgres_url(server):
    sql(server.url(), "DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return server.url()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'desk.db'}"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def heard():
    return []


@pytest.fixture
def desk(url, heard):
    return Desk("calendar", url=url, on_escalation=heard.append)


@pytest.fixture
def used_desk(desk):
    """A desk whose next holder is a successor."""
    with desk.take_over("day"):
        pass
    return desk


@pytest.fixture
def outbox():
    return Outbox()
