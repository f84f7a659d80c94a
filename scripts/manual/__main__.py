"""Writes docs/reference/. It fails if a page was out of date, so that CI notices."""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import django

from scripts.manual import api, commands, settings
from seatrial.changes.formats import json_schemas

FOLDER = Path(__file__).parents[2] / "docs" / "reference"


def _schema(kind: str) -> str:
    return f"{json_schemas.as_text(kind)}\n"


PAGES: dict[str, Callable[[], str]] = {
    "commands.md": commands.write,
    "settings.md": settings.write,
    "endpoints.md": api.write_endpoints,
    "objects.md": api.write_objects,
    **{f"{kind}.schema.json": partial(_schema, kind) for kind in json_schemas.FORMATS},
}


def main() -> None:
    with tempfile.TemporaryDirectory() as data_dir:
        # The pages must not depend on the console, if any, of whoever builds them.
        for variable in settings.variables():
            os.environ.pop(variable.name, None)
        os.environ["SEATRIAL_DATA_DIR"] = data_dir
        os.environ["DJANGO_SETTINGS_MODULE"] = "seatrial.console.settings"
        django.setup()
        pages = {FOLDER / name: write() for name, write in PAGES.items()}

    stale = [path for path, text in pages.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        path.write_text(pages[path])
    if stale:
        names = ", ".join(path.name for path in stale)
        sys.exit(f"Rewrote {names} in docs/reference to match the code. Commit, and run it again.")


if __name__ == "__main__":
    main()
