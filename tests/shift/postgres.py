"""A throw-away PostgreSQL server and its pooler on loopback, from the installed binaries."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.shift.helpers import wait_for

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

    @contextmanager
    def pooler(self):
        """PgBouncer in transaction pooling, with two server connections used in turn. Yields it and its URL."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "These tests need PgBouncer: apt-get install pgbouncer"
        port, users, config = free_port(), self._folder / "users", self._folder / "pgbouncer.ini"
        users.write_text(f'"desk" "{PASSWORD}"\n')
        config.write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        for file in (users, config):
            file.chmod(0o644)

        def listens():
            assert process.poll() is None, "PgBouncer has stopped"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen([program, "--quiet", config], cwd=self._folder, **self._as_user) as process:
            try:
                wait_for(listens)
                yield process, self.url().replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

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
