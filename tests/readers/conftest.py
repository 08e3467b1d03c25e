import pytest

from tests.readers.helpers import read_paths


@pytest.fixture
def read_bytes(tmp_path):
    """Reads bytes from a file whose name says nothing about them."""

    def read(data):
        (tmp_path / "input.dat").write_bytes(data)
        return read_paths(tmp_path / "input.dat")

    return read
