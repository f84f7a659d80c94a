"""Prepared queries that are scoped to the viewer. Each is built once for each set of roles."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache, wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db.models import BigIntegerField, DateTimeField, ExpressionWrapper, Func, QuerySet

from seatrial.core import prepared
from seatrial.core.actors import Actor, Via
from seatrial.core.models import Grant

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")
Roles = frozenset[tuple[str, int | None]]
# What the SQL must know of an argument: a list's length, or anything else's type.
Shape = int | type


def rows(
    build: Callable[Concatenate[Actor, Arguments], QuerySet[Any, Row]],
) -> Callable[Concatenate[Actor, Arguments], list[Row]]:
    """As `prepared.rows`, for a function that takes the actor first, and lists for `__in`.

    The function may ask the actor for its rights, but not who it is.
    """
    make: Callable[..., QuerySet[Any, Row]] = build

    @lru_cache(maxsize=256)
    def query_for(roles: Roles, shapes: tuple[Shape, ...]) -> Callable[..., list[Row]]:
        grants = tuple(Grant(role=role, cluster_id=cluster) for role, cluster in roles)
        anyone = Actor(None, Via.SYSTEM, grants)
        return prepared.rows(lambda *flat: make(anyone, *_regrouped(iter(flat), shapes)))

    @wraps(build)
    def run(actor: Actor, /, *arguments: Any) -> list[Row]:
        arguments = tuple(_padded(each) if isinstance(each, list) else each for each in arguments)
        flat = [x for each in arguments for x in (each if isinstance(each, list) else [each])]
        # What a team's owner may see depends on the time.
        if actor.ownerships or any(map(_overflows, flat)):
            return list(make(actor, *arguments))
        roles = frozenset((grant.role, grant.cluster_id) for grant in actor.grants)
        shapes: Any = tuple(len(x) if isinstance(x, list) else type(x) for x in arguments)
        try:
            return query_for(roles, shapes)(*flat)
        except EmptyResultSet:
            return []

    return run  # type: ignore[return-value]


def _padded(items: list[Any]) -> list[Any]:
    """To a power of two, since PostgreSQL keeps a plan for each length on each connection."""
    length = 1 << (len(items) - 1).bit_length()
    return items + items[-1:] * (length - len(items))


def _regrouped(placeholders: Iterator[Any], shapes: tuple[Shape, ...]) -> Iterator[Any]:
    for shape in shapes:
        if isinstance(shape, int):
            items = islice(placeholders, shape)
            yield Func(*items, template="(%(expressions)s)") if shape else []
        elif issubclass(shape, datetime):
            yield ExpressionWrapper(next(placeholders), DateTimeField())
        else:
            yield next(placeholders)


def _overflows(value: object) -> bool:
    """As an ID in a URL may. Django then finds no row, where SQLite would raise an error."""
    return isinstance(value, int) and abs(value) > BigIntegerField.MAX_BIGINT
