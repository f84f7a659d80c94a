"""Notes that a retired node has shown a sign of life. Only a person brings it back."""

from datetime import datetime, timedelta

from seatrial.inventory.models import Asset, Event

# Polls repeat every minute, and none of that is news.
_NOTED_EVERY = timedelta(minutes=10)


def note(node: Asset, sign: str, at: datetime) -> None:
    """`sign` is a sentence's subject and verb, such as "Slurm has it in service"."""
    retired = Asset.all_objects.filter(pk=node.pk, retired_at__lt=at)
    values = {"reported_again_at": at, "reported_again_by": sign[:300]}
    if retired.filter(reported_again_at=None).update(**values):
        summary = f"It reports again, and stays retired: {sign}"
        Event.objects.create(asset=node, at=at, kind=Event.Kind.CONTACT, summary=summary)
    else:
        retired.filter(reported_again_at__lt=at - _NOTED_EVERY).update(**values)


def explanation(node: Asset) -> str:
    """For whoever sent the report."""
    return f"{node} is retired, so nothing was stored. Bring it back if it is in use again."
