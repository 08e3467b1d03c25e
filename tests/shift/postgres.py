"""A throw-away PostgreSQL server on loopback, from the installed binaries."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-of-the-tests"


class Server:
    def __init__(self):
        self._binaries = _binaries()
        # Not under pytest's own folder, which another user cannot enter.
        self._folder = Path(tempfile.mkdtemp(prefix="otel-handoff-postgres-"))
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            users = {user.pw_name: user for user in pwd.getpwall()}
            user = users.get("postgres") or users["nobody"]
            os.chown(self._folder, user.pw_uid, user.pw_gid)
            self._as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self.port = free_port()
        secret = self._folder / "password"
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        self._run(
            "initdb", "-U", "desk", "-A", "password", "--pwfile", secret, "-E", "UTF8", "--no-locale", "--no-sync"
        )

    def url(self, database="postgres", password=PASSWORD):
        return f"postgresql://desk:{password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._binaries / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._as_user)
        assert done.returncode == 0, done.stdout + done.stderr


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _binaries():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    assert found, "These tests need PostgreSQL's server binaries: apt-get install postgresql"
    return Path(found).resolve().parent
