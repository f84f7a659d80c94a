"""Refusals that are meant for a person: pages, the API and the command line all show them as is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Problem(str):
    """A reason that is about one field, so that a page can show it beside that field."""

    field: str  # an argument's name, or a path in a file such as `waves.size`
    words: str  # what to say there

    def __new__(cls, text: str, field: str = "", words: str = "") -> Self:
        problem = super().__new__(cls, text)
        problem.field, problem.words = field, words or getattr(text, "words", text)
        return problem

    @classmethod
    def keyed(cls, key: str, words: str) -> Self:
        """The API and files have no field to put it beside, so its text begins with the key."""
        return cls(f"{key}: {words}", key, words)


class Refused(Exception):
    """One or more reasons why a request was not carried out. Nothing was written."""

    status = 400  # over HTTP

    def __init__(self, *problems: str, field: str = "") -> None:
        super().__init__(" ".join(problems))
        self.problems = [Problem(each, field) if field else each for each in problems]


class Invalid(Refused):
    """The input is wrong."""


class Forbidden(Refused):
    """The actor may not do this."""

    status = 403


class Conflict(Refused):
    """The input is fine, but not in the present state."""

    status = 409


@contextmanager
def about(field: str) -> Iterator[None]:
    """Whatever is refused in the block is about this field."""
    try:
        yield
    except Refused as refusal:
        refusal.problems = [Problem(each, field) for each in refusal.problems]
        raise
