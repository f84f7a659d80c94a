"""Who has been locked out for wrong passwords, and letting them in again."""

from datetime import timedelta

from axes.models import AccessAttempt
from django.conf import settings
from django.db import transaction
from django.db.models import Max, Sum
from django.utils import timezone
from django_otp.plugins.otp_totp.models import TOTPDevice

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.models import User
from seatrial.core.permissions import Permission


def addresses() -> dict[str, list[str]]:
    """For each name that is locked out, the addresses from which it is."""
    since = timezone.now() - settings.AXES_COOLOFF_TIME
    locked = (
        AccessAttempt.objects.filter(attempt_time__gte=since)
        .values_list("username", "ip_address")
        .annotate(failures=Sum("failures_since_start"))
        .filter(failures__gte=settings.AXES_FAILURE_LIMIT)
        .order_by("ip_address")
    )
    found: dict[str, list[str]] = {}
    for username, address, _ in locked:
        found.setdefault(username, []).append(address)
    return found


def time_left(username: str, address: str | None) -> timedelta:
    """A lock-out lasts from the wrong password that began it. Attempts during it add nothing."""
    attempts = AccessAttempt.objects.filter(username=username, ip_address=address)
    began = attempts.aggregate(at=Max("attempt_time"))["at"] or timezone.now()
    left: timedelta = began + settings.AXES_COOLOFF_TIME - timezone.now()
    return left


@transaction.atomic
def unlock(actor: Actor, user: User) -> None:
    """Forgets their wrong passwords and wrong codes."""
    actor.require(Permission.ADMINISTER, None)
    AccessAttempt.objects.filter(username=user.username).delete()
    for device in TOTPDevice.objects.select_for_update().filter(user=user):
        device.throttle_reset()
    audit.record(actor, "user.unlock", user, f"Unlocked {user}")
