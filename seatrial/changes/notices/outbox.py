"""Sending what is in the outbox: at least once to each destination, with retries."""

import os

from django.db import transaction

from seatrial.changes.models import Notice
from seatrial.changes.notices import destinations
from seatrial.core import audit, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.leases import Lease, Wait
from seatrial.core.permissions import Permission
from seatrial.core.text import printable

# The waits double from half a minute, which makes about four hours in all.
FIRST_WAIT_S, MAX_ATTEMPTS = 30, 10


def send(pk: int) -> None:
    leases.work(Notice.objects.select_related("cluster", "change", "team"), pk, _turn)


@transaction.atomic
def retry(actor: Actor, notice: Notice) -> None:
    """Send it now to the destinations that do not have it yet."""
    cluster_id = notice.cluster_id
    actor.require(Permission.OPERATE, cluster_id)
    unsent = Notice.objects.filter(pk=notice.pk).exclude(state=Notice.State.DELIVERED)
    if not unsent.update(state=Notice.State.WAITING, attempts=0):
        raise Conflict("This notice has been delivered.")
    leases.wake(unsent)
    audit.record(actor, "notice.retry", notice, "Sent a notice again", cluster_id=cluster_id)


def _turn(lease: Lease[Notice]) -> None:
    notice = lease.row
    configured, errors = destinations.configured()
    address = os.environ.get("SEATRIAL_URL", "").rstrip("/")
    link = address and address + notice.path
    for name, destination in configured.items():
        for place, deliver in destination.deliveries(name, notice, link):
            if place in notice.delivered_to or not destination.wants(notice):
                continue
            try:
                deliver()
                notice.delivered_to.append(place)
            except (destinations.Undelivered, Invalid) as error:
                errors.append(f"{place}: {error}")
            with lease.commit():
                notice.save(update_fields=["delivered_to"])
    notice.attempts, notice.error = notice.attempts + 1, printable("\n".join(errors))[:2000]
    if errors and notice.attempts < MAX_ATTEMPTS:
        with lease.commit():
            notice.save(update_fields=["attempts", "error"])
        raise Wait("Waiting to try again", FIRST_WAIT_S * 2 ** (notice.attempts - 1))
    done = Notice.State.DELIVERED if notice.delivered_to else Notice.State.UNADDRESSED
    state = Notice.State.FAILED if errors else done
    lease.finish(state=state, attempts=notice.attempts, error=notice.error)
