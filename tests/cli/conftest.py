import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import environment


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    app = Path(__file__).with_name("app.py")
    subprocess.run([sys.executable, app, folder], cwd=folder, env=environment(), check=True, timeout=120)
    return folder


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OTEL_HANDOFF_CONFIG", raising=False)
