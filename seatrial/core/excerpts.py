"""The first rows of a long list, for a card. `{% rest_of %}` says so, and links to the rest."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest

from seatrial.core.text import is_number

Row = TypeVar("Row")
Rows = QuerySet[Any, Row] | Sequence[Row]

PAGE_SIZE = 100


class Excerpt(list[Row]):
    def __init__(self, rows: Rows[Row], start: int, limit: int, name: str = "") -> None:
        found = list(rows[start : start + limit + 1])
        super().__init__(found[:limit])
        self.start, self.name = start, name
        # Counted only if there are more, so that a short list takes one query.
        if len(found) > limit:
            self.total = rows.count() if isinstance(rows, QuerySet) else len(rows)
        else:
            self.total = start + len(found)

    @property
    def end(self) -> int:
        return self.start + len(self)

    @property
    def previous(self) -> int:
        return max(self.start - PAGE_SIZE, 0)

    @property
    def is_cut(self) -> bool:
        return len(self) < self.total


def first(rows: Rows[Row], limit: int) -> Excerpt[Row]:
    """For rows that a list page has too."""
    return Excerpt(rows, 0, limit)


def paged(request: HttpRequest, name: str, rows: Rows[Row], limit: int) -> Excerpt[Row]:
    """For rows that no list page has. With `?NAME-from=0` the card itself has pages.

    The card's `id` must be the name, which its links lead to.
    """
    start = request.GET.get(f"{name}-from", "")
    if is_number(start, max_digits=9) and (
        page := Excerpt(rows, int(start), max(limit, PAGE_SIZE), name)
    ):
        return page
    return Excerpt(rows, 0, limit, name)
