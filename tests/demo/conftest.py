import pytest

from tests.cli.conftest import empty_working_folder  # noqa: F401
from tests.cli.helpers import process


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder in which the default demo has run, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    done = process("demo", "--truth", "truth.csv", cwd=folder, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done
