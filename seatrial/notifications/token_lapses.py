"""Warns people who use single sign-on before their tokens lapse."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from seatrial.core import time_zones
from seatrial.core.models import Identity
from seatrial.core.services import clusters
from seatrial.core.text import count
from seatrial.notifications import services
from seatrial.notifications.models import Notice

# Long enough to span a long weekend.
NOTICE = timedelta(days=4)


def warn() -> None:
    """Writes one notice for each coming lapse, to those who have tokens that it would stop."""
    due = Identity.objects.filter(
        warned_of_lapse=False, tokens_lapse_at__lte=timezone.now() + NOTICE
    )
    for identity in due.filter(user__is_active=True).select_related("user"):
        user, at = identity.user, identity.tokens_lapse_at
        tokens = user.tokens.filter(revoked_at=None).exclude(expires_at__lte=at).count()
        if not (tokens and at):
            continue
        subject = f"The API tokens of {user} lapse at {time_zones.site_time(at)}"
        body = (
            f"{count(tokens, 'token')} will stop working then, unless {user} first signs in to "
            "Seatrial by single sign-on. A script that must outlast its author needs an account "
            "of its own, which an administrator can make."
        )
        with transaction.atomic():
            if due.filter(pk=identity.pk).update(warned_of_lapse=True):
                event = Notice.Event.TOKENS_LAPSING
                services.write(clusters.default().pk, event, subject, body, "/tokens/", person=user)
