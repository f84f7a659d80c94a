"""Opening an incident, working on it, and closing it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from seatrial.changes.models import Run
from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import printable, required
from seatrial.core.validation import save_checked
from seatrial.incidents import bundles, closing_proof
from seatrial.incidents.models import Bundle, Hypothesis, Incident, Observation
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset

# Limited because every bundle reads each node and copies its telemetry.
MAX_NODES = 1024
MAX_TEXT = 10_000
OLDEST = timedelta(days=366)


@transaction.atomic
def open_incident(
    actor: Actor,
    *,
    title: str,
    nodes: Sequence[Asset],
    cluster: Cluster | None = None,
    symptom: str = "",
    began_at: datetime | None = None,
    evidence: str = "",
    hypothesis: str = "",
    origin_kind: str = "",
    origin_id: int | None = None,
) -> Incident:
    """Opens an incident. One with no nodes, such as a stuck queue, needs `cluster`."""
    if not (cluster := cluster or (nodes[0].cluster if nodes else None)):
        raise Invalid("Name the incident's nodes, or its cluster.")
    actor.require(Permission.OPERATE, cluster.pk)
    _check_nodes(cluster.pk, nodes)
    now = timezone.now()
    if began_at and not now - OLDEST <= began_at <= now + timedelta(minutes=1):
        raise Invalid("Give a time in the last year for when it began.", field="began_at")
    incident = Incident(
        cluster=cluster,
        title=" ".join(required(title, "a title", field="title").split()),
        symptom=" ".join(printable(symptom).split()),
        simulated=any(node.simulated for node in nodes),
        began_at=min(began_at or now, now),
        origin_kind=origin_kind,
        origin_id=origin_id if origin_kind else None,
        opened_by=actor.name,
    )
    save_checked(incident)
    incident.nodes.set(nodes)
    _record(actor, "incident.open", incident, f"Opened “{incident.title}”")
    if evidence.strip():
        add_observation(actor, incident, evidence)
    if hypothesis.strip():
        add_hypothesis(actor, incident, hypothesis)
    bundles.request(incident, "When it was opened", by=actor.name)
    return incident


@transaction.atomic
def add_nodes(actor: Actor, incident: Incident, nodes: Sequence[Asset]) -> None:
    """Adds nodes. None can be removed, since the closing run would then have less to prove."""
    _authorise_and_lock(actor, incident)
    known = set(incident.nodes.all())
    if not (new := [node for node in nodes if node not in known]):
        raise Invalid("The incident already has these nodes.", field="nodes")
    _check_nodes(incident.cluster_id, [*known, *new])
    incident.nodes.add(*new)
    incident.simulated = new[0].simulated
    incident.save(update_fields=["simulated"])
    names = hostlist.fold(node.name for node in new)
    _record(actor, "incident.add_nodes", incident, f"Added {names}")
    bundles.request(incident, "When nodes were added", by=actor.name)


@transaction.atomic
def add_observation(actor: Actor, incident: Incident, text: str) -> Observation:
    _authorise_and_lock(actor, incident)
    row = incident.observations.create(
        text=_text(text, "what was seen", "evidence"), author=actor.name
    )
    _record(actor, "incident.observe", incident, f"Evidence: {row}")
    return row


@transaction.atomic
def add_hypothesis(actor: Actor, incident: Incident, text: str) -> Hypothesis:
    _authorise_and_lock(actor, incident)
    row = incident.hypotheses.create(
        text=_text(text, "a hypothesis", "hypothesis"), author=actor.name
    )
    _record(actor, "incident.hypothesis", incident, f"Hypothesis: {row}")
    return row


@transaction.atomic
def weigh(actor: Actor, incident: Incident, hypothesis: int, standing: str, reason: str) -> None:
    _authorise_and_lock(actor, incident)
    if not (row := incident.hypotheses.filter(pk=hypothesis).first()):
        raise Invalid(f"{incident} has no hypothesis {hypothesis}.")
    row.standing, row.grounds = standing, f"{actor.name}: {_text(reason, 'the evidence for that')}"
    save_checked(row)
    words = f"{row.get_standing_display()}: {row} ({row.grounds})"
    _record(actor, "incident.weigh", incident, words)


@transaction.atomic
def save_evidence(actor: Actor, incident: Incident) -> Bundle:
    _authorise_and_lock(actor, incident)
    if any(bundle.is_queued for bundle in incident.bundles.filter(saved_at=None)):
        raise Conflict("A bundle is being saved now. Ask again when it is done.")
    _record(actor, "incident.bundle", incident, "Asked for an evidence bundle")
    return bundles.request(incident, "On request", by=actor.name)


@transaction.atomic
def delete_bundle(actor: Actor, bundle: Bundle, reason: str) -> None:
    """Deletes a bundle's files, as when its logs hold a secret. Works on closed incidents too."""
    actor.require(Permission.ADMINISTER, bundle.incident.cluster_id)
    why = _text(reason, "a reason for deleting it")
    bundle.refresh_from_db(from_queryset=Bundle.objects.select_for_update(no_key=True))
    if bundle.deleted_at:
        raise Conflict(f"{bundle.deleted_by} has already deleted this bundle.")
    if bundle.is_saving:
        raise Conflict("The bundle is still being saved. Delete it when that is done.")
    bundle.files.all().delete()
    bundle.deleted_at, bundle.deleted_by = timezone.now(), actor.name
    # With no key, a change that is still under way saves its later nodes in a new bundle.
    bundle.key, bundle.gaps = "", []
    bundle.save(update_fields=["deleted_at", "deleted_by", "key", "gaps"])
    _record(actor, "incident.delete_bundle", bundle.incident, f"Deleted {bundle}: {why}")


@transaction.atomic
def close(
    actor: Actor,
    incident: Incident,
    *,
    run: int | None = None,
    override: str = "",
    remedy: str = "",
) -> None:
    """Closes an incident, given a passed run that covers its nodes or a reason to override."""
    _authorise_and_lock(actor, incident)
    override = printable(override).strip()
    if (run is None) == (not override):
        raise Invalid(
            "Give either a passed run, or a reason for closing it without one.", field="run"
        )
    if run is not None:
        if not (found := Run.objects.filter(cluster=incident.cluster_id, pk=run).first()):
            raise Invalid(f"There is no RUN-{run} in {incident.cluster}.", field="run")
        if problems := closing_proof.objections(incident, found):
            raise Conflict(*problems, field="run")
        incident.verified_by = found
    incident.closed_at, incident.closed_by = timezone.now(), actor.name
    incident.override, incident.remedy = override, printable(remedy).strip()
    incident.save()
    if override:
        _record(actor, "incident.override", incident, f"Closed without a passed run: {override}")
    else:
        _record(actor, "incident.close", incident, f"Closed, since {incident.verified_by} passed")
    bundles.request(incident, "When it was closed", by=actor.name)


def _authorise_and_lock(actor: Actor, incident: Incident) -> None:
    actor.require(Permission.OPERATE, incident.cluster_id)
    incident.refresh_from_db(from_queryset=Incident.objects.select_for_update(no_key=True))
    if incident.closed_at:
        raise Conflict(f"{incident} is closed. If the trouble is back, open another.")


def _check_nodes(cluster_id: int, nodes: Sequence[Asset]) -> None:
    if len(nodes) > MAX_NODES:
        raise Invalid(
            f"An incident has at most {MAX_NODES:,} nodes. Name those that show it best.",
            field="nodes",
        )
    if any(node.cluster_id != cluster_id or node.kind != Asset.Kind.NODE for node in nodes):
        raise Invalid("An incident is about the nodes of one cluster.", field="nodes")
    if len({node.simulated for node in nodes}) > 1:
        raise Invalid("Simulated and real nodes cannot be mixed.", field="nodes")


def _text(text: str, what: str, field: str = "reason") -> str:
    if len(text) > MAX_TEXT:
        raise Invalid(f"That is longer than {MAX_TEXT:,} characters.", field=field)
    return required(text, what, field)


def _record(actor: Actor, action: str, incident: Incident, summary: str) -> None:
    audit.record(actor, action, incident, summary, cluster_id=incident.cluster_id)
