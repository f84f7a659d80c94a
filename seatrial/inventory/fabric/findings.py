"""The problems that a link can have, as SQL conditions so that lists can filter and count."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, Q, QuerySet, TextChoices, Value, When
from django.db.models.lookups import LessThan
from django.utils import timezone

from seatrial.core.text import count
from seatrial.inventory.fabric import link_errors
from seatrial.inventory.models import Link
from seatrial.inventory.models.fabric import Medium


class Kind(TextChoices):
    DOWN = "down"
    SLOW = "slow"
    NARROW = "narrow"
    FLAPPING = "flapping"
    ERRORS = "errors", "Gathering errors"
    WRONG_RAIL = "wrong_rail", "Wrong rail"
    NOT_AS_PLANNED = "not_as_planned", "Not as planned"


class LinkProblem(NamedTuple):
    kind: Kind
    detail: str


def conditions(now: datetime | None = None) -> dict[Kind, Q]:
    up, now = Q(state=Link.State.UP), now or timezone.now()
    # A link with half its lanes has half the rate, and is narrow but not slow.
    lanes_are_slow = LessThan(
        F("rate_gbit_s") * F("expected_width") * 1.01, F("expected_gbit_s") * F("width")
    )
    lanes_unknown = Q(width=None) | Q(expected_width=None)
    return {
        Kind.DOWN: Q(state=Link.State.DOWN),
        Kind.SLOW: up
        & Q(rate_gbit_s__lt=F("expected_gbit_s"))
        & (lanes_unknown | Q(lanes_are_slow)),
        Kind.NARROW: up & Q(width__lt=F("expected_width")),
        Kind.FLAPPING: Q(flapping_until__gt=now),
        Kind.ERRORS: Q(errors_until__gt=now),
        Kind.WRONG_RAIL: up & ~Q(rail_remark=""),
        Kind.NOT_AS_PLANNED: up & ~Q(plan_remark=""),
    }


def any_of() -> Q:
    return Q(*conditions().values(), _connector=Q.OR)


def flag(condition: Q) -> Case:
    return Case(When(condition, then=Value(True)), default=Value(False))


def annotate(links: QuerySet[Link], now: datetime | None = None) -> QuerySet[Link]:
    """Annotate `is_<kind>` for each kind of problem. It is None where a figure is unknown."""
    return links.annotate(**{f"is_{kind}": each for kind, each in conditions(now).items()})


def totals(links: QuerySet[Link]) -> dict[str, int]:
    """Count the links with each kind of problem, all `links`, and `troubled` links."""
    counts = {kind.value: Count("pk", filter=each) for kind, each in conditions().items()}
    return links.aggregate(links=Count("pk"), troubled=Count("pk", filter=any_of()), **counts)


def of(link: Any, *, with_plan: bool = True) -> list[LinkProblem]:
    """The problems of a link from `annotate`.

    `with_plan=False` hides the plan's remark, which may name any node.
    """
    kinds: Iterable[Kind] = (kind for kind in Kind if getattr(link, f"is_{kind}"))
    return [LinkProblem(kind, _detail(link, kind, with_plan)) for kind in kinds]


def _detail(link: Link, kind: Kind, with_plan: bool) -> str:
    match kind:
        case Kind.DOWN:
            return f"Since {link.changed_at:%Y-%m-%d %H:%M} UTC"
        case Kind.SLOW:
            return f"{link.rate_gbit_s:g} of {link.expected_gbit_s:g} Gbit/s"
        case Kind.NARROW:
            lanes = "NVLinks" if link.medium == Medium.NVLINK else "lanes"
            return f"{link.width} of {link.expected_width} {lanes}"
        case Kind.FLAPPING:
            return f"{count(link_errors.drops(link.troubles, timezone.now()), 'drop')} in 24 hours"
        case Kind.ERRORS:
            return (
                f"{count(link_errors.errors(link.troubles, timezone.now()), 'error')} in 24 hours"
            )
        case Kind.WRONG_RAIL:
            return link.rail_remark
        case Kind.NOT_AS_PLANNED:
            return link.plan_remark if with_plan else "The cabling plan says otherwise"
