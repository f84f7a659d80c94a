"""Writing to the audit log, and who may read it."""

from django.db import models

from seatrial.core import prepared
from seatrial.core.actors import Actor
from seatrial.core.models import AuditEntry
from seatrial.core.permissions import Permission


def visible_to(actor: Actor) -> models.QuerySet[AuditEntry]:
    """Readers see their clusters' entries; those about people need an administrator."""
    if actor.can(Permission.ADMINISTER, None):
        return AuditEntry.objects.all()
    return AuditEntry.objects.filter(actor.clusters_where(Permission.READ), cluster__isnull=False)


def record(
    actor: Actor,
    action: str,
    subject: models.Model | None,
    summary: str,
    *,
    cluster_id: int | None = None,
    **data: object,
) -> None:
    """Add to the audit log. Call it inside the transaction that does the work."""
    if actor.token:
        data["token"] = actor.token.prefix
    entry = AuditEntry(
        actor=actor.name,
        via=actor.via,
        action=action,
        cluster_id=cluster_id,
        subject_kind=(subject and subject._meta.model_name) or "",
        subject_id=str(subject.pk) if subject else "",
        subject=str(subject or "")[:300],
        summary=summary,
        data=data,
    )
    prepared.insert(entry)
