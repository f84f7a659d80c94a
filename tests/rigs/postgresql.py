"""A real PostgreSQL of one's own, inside pytest or outside it.

with PostgreSQL(fsync="on") as server:
    server.url, server.create_database("other"), server.pids()
    server.stop(signal.SIGQUIT)  # as a crash would: the next start recovers
    server.start()
"""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.rigs.daemon import Daemon


def find_programs():
    """The folder of the newest server here, or None. Debian keeps it off the PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


class PostgreSQL(Daemon):
    """Keyword arguments are the server's settings."""

    polite_end = signal.SIGINT  # TERM would wait for every client to leave

    def __init__(self, **settings):
        self.settings = {"fsync": "off", "max_connections": 300} | settings
        self.programs = find_programs()
        assert self.programs, "missing program: PostgreSQL's initdb"

    def __enter__(self):
        super().__enter__()
        self.url = self.create_database("seatrial")
        return self

    def create_database(self, name):
        """Returns its URL."""
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def prepare(self):
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = "--username postgres --auth trust --no-sync --encoding UTF8 --locale C.UTF-8"
        subprocess.run(
            [self.programs / "initdb", "-D", self.folder / "data", *options.split()],
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
            check=True,
            **self.identity,
        )

    def command(self):
        where = ["-D", self.folder / "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [self.programs / "postgres", *where, *settings]

    def answers(self):
        try:
            psycopg.connect(self._url("postgres"), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def _url(self, database):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"
