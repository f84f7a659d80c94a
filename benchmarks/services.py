"""A PostgreSQL and a Redis of a stack's own, on loopback, with the settings that they ship with."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psycopg

from benchmarks.cache import scratch
from benchmarks.processes import Server, free_port, listens, run, running
from benchmarks.progress import Failed

# PostgreSQL refuses to run as root.
_AS_ROOT = os.geteuid() == 0
_AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] * _AS_ROOT


@dataclass(frozen=True)
class Service:
    server: Server
    port: int
    url: str


@cache
def _programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian and debian[-1])
    if not found:
        raise Failed("The benchmarks need PostgreSQL 15 or newer: initdb is not on the PATH.")
    return Path(found).resolve().parent


def postgresql_version() -> str:
    return subprocess.check_output([_programs() / "postgres", "-V"], text=True).split()[2]


@contextmanager
def postgresql(start_from: Path | None = None, keep_in: Path | None = None) -> Iterator[Service]:
    """A server on a copy of the files in `start_from`, or on empty ones."""
    with scratch() as folder:
        data, port = folder / "data", free_port()
        if start_from:
            shutil.copytree(start_from, data)
            data.chmod(0o700)
        if _AS_ROOT:
            for each in (folder, *folder.rglob("*")):
                shutil.chown(each, "postgres", "postgres")
        if not start_from:
            options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C.UTF-8"]
            run("initdb", [*_AS_POSTGRES, _programs() / "initdb", data, *options], folder)
        where = ["-h", "127.0.0.1", "-p", str(port)]
        command = [*_AS_POSTGRES, str(_programs() / "postgres"), "-D", str(data), "-k", "", *where]
        # To PostgreSQL, INT means "do not wait for clients".
        with running("PostgreSQL", command, folder, stop=signal.SIGINT) as server:
            ready = [str(_programs() / "pg_isready"), "-q", *where]
            server.wait_until(lambda: subprocess.call(ready) == 0)
            url = f"postgres://postgres@127.0.0.1:{port}/postgres"
            yield Service(server, port, url)
            if keep_in:
                with psycopg.connect(url, autocommit=True) as connection:
                    connection.execute("VACUUM ANALYZE")
        if keep_in:
            shutil.copytree(data, keep_in, dirs_exist_ok=True)


@contextmanager
def redis() -> Iterator[Service]:
    if not shutil.which("redis-server"):
        raise Failed("The benchmarks need Redis: redis-server is not on the PATH.")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with scratch() as folder, running("Redis", command, folder) as server:
        server.wait_until(lambda: listens(port))
        yield Service(server, port, f"redis://127.0.0.1:{port}/0")
