"""Plans name racks and pools. This is what renaming or removing one needs to know of them."""

from django.db.models import Q, QuerySet

from seatrial.changes.models import Change
from seatrial.inventory.services.groups import Naming, RackOrPool, kind_of


def plans_naming(group: RackOrPool) -> list[Naming]:
    """A submitted plan has its nodes fixed, but looks its staging pool up by name."""
    changes = _naming(group).exclude(state__in=Change.ENDED).order_by("pk")
    return [
        Naming(change.reference, bool(change.revision_id) and _is_staged_on(change, group))
        for change in changes
    ]


def rename_in_plans(group: RackOrPool, name: str) -> None:
    """Those that have ended too, so that a copy works. Their revisions keep what was approved."""
    kind = kind_of(group)
    for change in _naming(group).select_for_update(no_key=True):
        if change.draft["targets"].get(kind) == group.name:
            change.draft["targets"][kind] = name
        if _is_staged_on(change, group):
            change.draft["staging_pool"] = name
        change.save(update_fields=["draft"])


def _naming(group: RackOrPool) -> QuerySet[Change]:
    # As text, or SQLite would take a rack named 7 for a number.
    named = Q(**{f"draft__targets__{kind_of(group)}__iexact": group.name})
    if kind_of(group) == "pool":
        named |= Q(draft__staging_pool__iexact=group.name)
    return Change.objects.filter(named, cluster=group.cluster_id)


def _is_staged_on(change: Change, group: RackOrPool) -> bool:
    return kind_of(group) == "pool" and change.draft.get("staging_pool") == group.name
