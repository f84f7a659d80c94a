"""Freezes that hold up a rollback that a person ordered, and overriding them."""

from collections.abc import Collection

from django.utils import timezone

from seatrial.changes import states
from seatrial.changes.models import Change, Window
from seatrial.changes.recurrence import Span
from seatrial.changes.services import windows
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid


def in_the_way(change: Change) -> list[tuple[Window, Span]]:
    """The freezes not overridden that are in force, or begin before a node could roll back."""
    now = timezone.now()
    needed = Span(now, now + change.submitted.frozen.time_to_roll_back)
    # An override belongs to one order, so none outlives the change's end.
    overrides = [] if change.has_ended else list(change.freeze_overrides.all())
    return [
        (freeze, span)
        for freeze, span in windows.freezes(change.cluster_id, [needed])
        if not any(each.freeze_id == freeze.pk and each.until >= span.end for each in overrides)
    ]


def why_rollback_waits(change: Change) -> str:
    if not (blocking := in_the_way(change)):
        return ""
    freeze, span = blocking[0]
    return f"The rollback waits for the freeze “{freeze}”: {span.in_words(freeze.timezone)}"


def override(actor: Actor, change: Change, names: Collection[str], reason: str) -> None:
    """Let the rollback pass the named freezes, and flag the change. The caller holds its lock."""
    known = Window.objects.filter(cluster=change.cluster_id, kind=Window.Kind.FREEZE)
    if unknown := set(names) - set(known.values_list("name", flat=True)):
        raise Invalid(f"{change.cluster} has no freeze named “{min(unknown)}”.")
    for freeze, span in in_the_way(change):
        if freeze.name in names:
            summary = f"{actor.name} overrode the freeze “{freeze}” to roll back: {reason}"
            change.freeze_overrides.create(
                freeze=freeze, until=span.end, user=actor.user, summary=summary
            )
            change.needs_review = True
            change.save(update_fields=["needs_review"])
            states.record(actor, change, "override_freeze", summary)
