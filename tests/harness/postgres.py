"""A throwaway PostgreSQL server on a free loopback port."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.harness.gateway import free_port


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).parent


def missing():
    """Why no cluster can be started here, if none can."""
    if not programs():
        return "PostgreSQL isn't installed (no initdb was found)"
    if not importlib.util.find_spec("psycopg"):
        return "the postgres extra isn't installed"
    return None


class Cluster:
    def __init__(self, durable=True):
        self.port = free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL won't run as root.
        self._options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' "
            f"-c fsync={'on' if durable else 'off'}"
        )

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="causeway-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "--no-sync", "--auth=trust", "-U", "causeway", "-E", "UTF8", "--locale=C"
        )
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", self._options)

    def stop(self):
        """Stop as in a crash, with no checkpoint and no goodbye."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def frozen(self):
        """Its processes stop, while the kernel goes on accepting connections for it."""
        server = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        server.suspend()
        processes = server.children()
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*processes, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def url(self, database):
        return f"postgresql://causeway@127.0.0.1:{self.port}/{database}"

    def create_database(self, template="template1"):
        """A copy of the database with this name or URL."""
        import psycopg

        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments, "-D", "data"]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
