"""Services for windows and freezes, and whether a change may start work now."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import islice

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes import recurrence
from seatrial.changes.formats.plan import LAST_YEAR, Frozen, Period, WindowChoice
from seatrial.changes.models import Revision, Window
from seatrial.changes.recurrence import Span
from seatrial.core import audit, prepared
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid, Problem
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import printable, required
from seatrial.core.validation import save_checked


@transaction.atomic
def create(
    actor: Actor,
    cluster: Cluster,
    name: str,
    period: Period,
    *,
    kind: str = Window.Kind.WINDOW,
    repeat: str = "",
    until: date | None = None,
) -> Window:
    """`period` is the first occurrence, and `until` the last day on which one may start."""
    if not (kind == Window.Kind.FREEZE and actor.can(Permission.ADMINISTER, cluster.pk)):
        actor.require(Permission.OPERATE, cluster.pk)
    window = _from_period(cluster, period)
    window.name = required(name, f"the {kind} a name", field="name")
    window.kind, window.repeat, window.until = kind, repeat, until
    if Window.objects.filter(cluster=cluster, name=window.name).exists():
        raise Invalid(
            f"{cluster} already has a window or freeze named “{window.name}”.", field="name"
        )
    if until and not repeat:
        raise Invalid("Only something that repeats has a last day.", field="until")
    save_checked(window)
    if repeat and period.ends_at - period.starts_at > recurrence.REPEATS[repeat]:
        raise Invalid(f"It is too long to repeat {repeat}.", field="repeat")
    if window.upcoming is None:
        raise Invalid(f"The {kind} has already ended.", field="end")
    summary = f"Added the {kind} {window}: {window.period}"
    audit.record(actor, f"{kind}.create", window, summary, cluster_id=cluster.pk)
    return window


@transaction.atomic
def delete(actor: Actor, window: Window, reason: str = "") -> None:
    """A freeze binds operators, so lifting one takes an administrator, and a reason."""
    actor.require(
        Permission.ADMINISTER if window.is_freeze else Permission.OPERATE, window.cluster_id
    )
    if window.revisions.exists():
        raise Conflict(f"A change has been submitted for {window}, so it stays on record.")
    summary = f"Deleted {window}"
    if window.is_freeze and window.upcoming:
        summary = f"Lifted {window}: {required(reason, 'a reason for lifting the freeze')}"
    elif reason := printable(reason).strip():
        summary += f": {reason}"
    audit.record(actor, f"{window.kind}.delete", window, summary, cluster_id=window.cluster_id)
    window.delete()


def resolve(
    cluster: Cluster, choice: WindowChoice, frozen: Frozen | None = None
) -> tuple[Window, list[Span]]:
    """The shared window, or an unsaved one for a plan's own period; and all its times."""
    if choice.name:
        window = _named(cluster, choice.name, "window.name")
    else:
        try:
            window = _from_period(cluster, choice.period())
        except Invalid as error:
            raise Invalid(*map(_of_window, error.problems)) from None
    spans = []
    for each in [window, *(_named(cluster, name, "window.then") for name in choice.then)]:
        which = f"The window “{each.name}”" if each.name else "The window"
        if each.upcoming is None:
            key = "then" if each is not window else "name" if each.name else "end"
            raise Invalid(f"{which} has already ended.", field=f"window.{key}")
        if not (
            taken := list(islice(_coming(each, choice.not_before, frozen), choice.occurrences))
        ):
            problem = f"{which} has no time left from {choice.not_before} on."
            raise Invalid(problem, field="window.not_before")
        spans += taken
    return window, recurrence.joined(spans)


def _coming(window: Window, not_before: date | None, frozen: Frozen | None) -> Iterator[Span]:
    """The occurrences still to come. One that is open as `not_before` begins is cut to that day."""
    now = timezone.now()
    if not_before and not_before.year > LAST_YEAR:
        return
    earliest = window.start_of(not_before) if not_before else None
    for span in window.spans(after=max(now, earliest or now)):
        if earliest is None or earliest <= span.start:
            yield span
            continue
        rest = Span(earliest.astimezone(UTC), span.end)
        # What is too short for a node, or frozen, must not take the place of the next occurrence.
        if not (window.repeat and frozen) or usable(window.cluster_id, [rest], frozen):
            yield rest


def _of_window(problem: str) -> Problem:
    key, words = getattr(problem, "field", ""), getattr(problem, "words", problem)
    return Problem(f"window: {problem}", f"window.{key}".rstrip("."), words)


def freezes(cluster_id: int, spans: Sequence[Span]) -> list[tuple[Window, Span]]:
    """Each occurrence of a freeze that falls in one of the spans, and is not over."""
    now = timezone.now()
    return [
        (freeze, each)
        for freeze in _freezes_of(cluster_id)
        for each in freeze.spans_in(Span(now, spans[-1].end))
        if any(each.overlaps(span) for span in spans)
    ]


@prepared.rows
def _freezes_of(cluster_id: int) -> QuerySet[Window]:
    return Window.objects.filter(cluster=cluster_id, kind=Window.Kind.FREEZE)


def usable(cluster_id: int, spans: Sequence[Span], frozen: Frozen) -> list[Span]:
    """What is left of the spans, from now and outside freezes, that is long enough for a unit."""
    gaps = [] if frozen.plan.emergency else [span for _, span in freezes(cluster_id, spans)]
    past = Span(datetime.min.replace(tzinfo=UTC), timezone.now())
    left = recurrence.without(spans, [past, *gaps])
    return [span for span in left if span.length >= frozen.time_to_finish]


def remaining(revision: Revision) -> list[Span]:
    return usable(revision.window.cluster_id, revision.spans, revision.frozen)


def last_start(revision: Revision) -> datetime:
    """After this, a unit would not have time to finish and roll back inside any of its windows."""
    return revision.spans[-1].end - revision.frozen.time_to_finish


def closes_at(revision: Revision) -> datetime:
    """The end of the latest window to have opened, or of the final one if none has."""
    begun = [span for span in revision.spans if span.start <= timezone.now()]
    return (begun or revision.spans)[-1].end


def why_closed(revision: Revision) -> str | None:
    window, left = revision.window, remaining(revision)
    now = timezone.now()
    if left and left[0].start <= now:
        return None
    needed = Span(now, now + revision.frozen.time_to_finish)
    in_window = any(span.start <= now and needed.end <= span.end for span in revision.spans)
    if in_window and (blocking := freezes(window.cluster_id, [needed])):
        freeze, span = blocking[0]
        return f"The freeze “{freeze}” stops it: {span.in_words(freeze.timezone)}"
    if left:
        which = "next window" if revision.spans[0].start <= now else "window"
        return f"Its {which} opens {window.local(left[0].start)} {window.timezone}"
    if now <= last_start(revision):
        return "A freeze covers all the time that it has left"
    minutes = in_minutes(needed.length)
    return f"Its window no longer has the {minutes} that a node may need to finish and roll back"


def in_minutes(duration: timedelta) -> str:
    return f"{-(-duration // timedelta(minutes=1)):,} min"


def _named(cluster: Cluster, name: str, field: str) -> Window:
    shared = Window.objects.filter(cluster=cluster, kind=Window.Kind.WINDOW)
    if (window := shared.filter(name=name).first()) is None:
        raise Invalid(f"{cluster} has no window named “{name}”.", field=field)
    return window


def _from_period(cluster: Cluster, period: Period) -> Window:
    return Window(
        cluster=cluster,
        starts_at=period.starts_at,
        ends_at=period.ends_at,
        timezone=period.timezone,
    )
