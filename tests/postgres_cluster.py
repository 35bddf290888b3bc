"""A throwaway PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "hunter2"


def find_programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, port):
        self._address, self._numbers = f"postgresql://chidu:{PASSWORD}@127.0.0.1:{port}", itertools.count()

    @classmethod
    @contextlib.contextmanager
    def running(cls, programs):
        user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root.
        with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
            free.close()
            Path(folder, "password").write_text(PASSWORD)
            if user:
                shutil.chown(folder, user)

            def run(program, *arguments):
                command = [programs / program, "-D", "data", *arguments]
                subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

            # A linguistic collation, as most servers have, would show up any reliance on byte order.
            linguistic = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US"]
            run("initdb", "-U", "chidu", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-sync", *linguistic)
            run("pg_ctl", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -F -c max_connections=300", "start")
            try:
                yield cls(port)
            finally:
                run("pg_ctl", "-m", "immediate", "stop")

    def new_database(self, options=""):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{self._address}/{name}"
