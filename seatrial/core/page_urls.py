"""The address of a row's page, for lists and drawings, which have too many for `reverse`."""

from functools import cache

from django.urls import reverse

_MARK = 123456789


def of(route: str, pk: int) -> str:
    """What `reverse(route, args=[pk])` gives."""
    before, after = _around_id(route)
    return f"{before}{pk}{after}"


@cache
def _around_id(route: str) -> list[str]:
    return reverse(route, args=[_MARK]).split(str(_MARK))
