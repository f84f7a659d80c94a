"""Prepares the data directory, sets up Django and migrates the database, for a command."""

import gc
import logging.config
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seatrial.console import data_directory
from seatrial.core import environment
from seatrial.core.errors import Conflict, Invalid

_LOCK_FILE = "migrate.lock"


def token() -> str:
    """If there is one, commands work on a remote console."""
    return environment.TOKEN.text().strip()


def require_server() -> None:
    if token():
        raise Invalid(
            "This command works only on the console's server, and SEATRIAL_TOKEN asks for a remote "
            "console. Run it there, without that variable."
        )


def has_console(folder: Path) -> bool:
    return bool(os.environ.get("DATABASE_URL")) or (folder / data_directory.DATABASE_FILE).exists()


def console(*, demo: bool = False, migrate: bool = True) -> None:
    require_server()
    folder = data_directory.data_dir("seatrial-demo" if demo else "seatrial")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "It is not a directory" if folder.is_file() else error.strerror
        raise Invalid(f"Cannot use {folder} as the data directory: {cause}.") from None
    database = folder / data_directory.DATABASE_FILE
    if demo and (folder / _LOCK_FILE).exists() and not database.exists():
        # It has been used, and has no database here: it is on PostgreSQL.
        raise Conflict(f"{folder} holds a real console. Give the demo another --data-dir.")
    _set_environment(folder, demo=demo)
    if not os.environ.get("DATABASE_URL") and not database.exists():
        # It holds sessions, and a directory that was made by hand may be open to all.
        database.touch(mode=0o600)
    _set_up_django()
    if migrate:
        from seatrial.console import schema

        with data_directory.locked(folder / _LOCK_FILE):
            schema.update()


def read_only(*, may_be_new: bool = False) -> None:
    """For commands that only read: nothing is created, and nothing migrated."""
    require_server()
    folder = data_directory.data_dir()
    _set_environment(folder, demo=False)
    if not (may_be_new or has_console(folder)):
        raise Conflict(f"There is no console in {folder}. Check --data-dir and DATABASE_URL.")
    data_directory.read_only_data_dir = True
    _set_up_django()


def logging_only() -> None:
    """For a command that needs neither the database nor the apps, which take most of the memory."""
    data_directory.read_only_data_dir = True
    with _naming_wrong_settings():
        from seatrial.console import settings

        logging.config.dictConfig(settings.LOGGING)


def _set_environment(folder: Path, *, demo: bool) -> None:
    os.environ[data_directory.VARIABLE] = str(folder)
    os.environ["DJANGO_SETTINGS_MODULE"] = "seatrial.console.settings"
    if demo or (folder / data_directory.DEMO_FILE).exists():
        # A demo uses only its own directory, even if the environment names a database or Redis.
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)


def _set_up_django() -> None:
    # At Python's default of 700, a fifth of the start-up time goes on needless garbage collection.
    gc.set_threshold(50_000)
    import django

    with _naming_wrong_settings():
        django.setup()


@contextmanager
def _naming_wrong_settings() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Invalid(f"A setting in the environment is wrong: {error}") from None
