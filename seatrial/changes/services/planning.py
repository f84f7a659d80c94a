"""Services for writing and submitting plans."""

from django.db import transaction

from seatrial.changes import preflight, states
from seatrial.changes.change_transitions import ChangeSignal, accepting
from seatrial.changes.formats.plan import Plan
from seatrial.changes.models import Change, Revision, Target, Unit, Wave
from seatrial.changes.services import policy, rehearsals
from seatrial.core import edit_locks
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden, Invalid
from seatrial.core.models import User
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import count


@transaction.atomic
def create(actor: Actor, plan: Plan) -> Change:
    cluster = clusters.choose(actor, plan.cluster)
    change = Change.objects.create(
        cluster=cluster, title=plan.title, draft=plan.to_data(), author=_person(actor)
    )
    change.contributors.add(*actor.people)
    states.record(actor, change, "create", "Wrote the plan")
    return change


@transaction.atomic
def clone(actor: Actor, change: Change) -> Change:
    """A new draft of the same plan. Those who wrote the first cannot approve this one either."""
    actor.require(Permission.OPERATE, change.cluster_id)
    plan = change.plan
    # A period of its own, and an emergency, were that change's alone.
    window = plan.window if plan.window and plan.window.name else None
    changed = {"cluster": change.cluster.name, "window": window, "emergency": ""}
    copy = create(actor, plan.model_copy(update=changed))
    copy.cause_of = change.cause_of
    copy.save(update_fields=["cause_of"])
    copy.contributors.add(*change.contributors.all())
    states.record(actor, copy, "clone", f"Copied it from {change.reference}")
    return copy


@transaction.atomic
def edit(actor: Actor, change: Change, plan: Plan) -> None:
    """The change is a draft again, and earlier approvals no longer count."""
    states.take(actor, Permission.OPERATE, change, accepting(ChangeSignal.EDIT), "edited")
    _person(actor)
    if plan.cluster and plan.cluster != change.cluster.name:
        raise Invalid(
            f"{change.reference} belongs to {change.cluster}. Write a new change.", field="cluster"
        )
    change.title, change.draft = plan.title, plan.to_data()
    change.contributors.add(*actor.people)
    return_to_draft(actor, change, ChangeSignal.EDIT, "Edited the plan")


@transaction.atomic
def submit(actor: Actor, change: Change) -> Revision:
    """Freeze the plan, with its nodes, procedure and suite as they are now, and rehearse it."""
    states.take(actor, Permission.OPERATE, change, accepting(ChangeSignal.SUBMIT), "submitted")
    clusters.lock(change.cluster_id)  # so that no target is retired or renamed meanwhile
    authors = [*change.contributors.all(), *actor.people]
    checked = preflight.check(change.cluster, change.plan, authors)
    if checked.blockers:
        raise Invalid(*checked.blockers)
    assert checked.frozen is not None
    assert checked.window is not None
    checked.window.save()
    approvers, teams = policy.needs(change.cluster, checked.frozen, checked.nodes, checked.spans)
    change.revision = revision = Revision.objects.create(
        change=change,
        number=change.revisions.count() + 1,
        content=checked.frozen.to_data(),
        layout=[[[node.name for node in unit] for unit in wave] for wave in checked.layout],
        window=checked.window,
        times=[[moment.isoformat() for moment in span] for span in checked.spans],
        approvers_needed=approvers,
        submitted_by=_person(actor),
    )
    revision.teams_needed.set(teams)
    _create_waves(change, checked.layout)
    change.contributors.add(*actor.people)
    change.simulated, change.needs_approval = checked.nodes[0].simulated, True
    summary = f"Submitted {revision}, for {count(len(checked.nodes), 'node')}"
    states.move(actor, change, ChangeSignal.SUBMIT, summary)
    rehearsals.create(actor, change, checked.frozen, checked.nodes)
    return revision


@transaction.atomic
def edit_and_submit(actor: Actor, change: Change, plan: Plan) -> None:
    edit(actor, change, plan)
    submit(actor, change)


def submit_once(actor: Actor, plan: Plan) -> tuple[Change, bool]:
    """Writes and submits a plan, unless a change has had it. Also says if it was submitted now.

    A change that was since rejected, edited or cancelled counts too, so that a pipeline which runs
    again undoes nobody's decision.
    """
    with edit_locks.one_at_a_time():
        cluster = clusters.choose(actor, plan.cluster)
        revisions = Revision.objects.filter(
            change__cluster=cluster, content__plan__title=plan.title
        )
        submitted = [
            change_id
            for change_id, stored in revisions.values_list("change", "content__plan")
            if _is_same(plan, stored)
        ]
        drafts = cluster.changes.filter(title=plan.title, state=Change.State.DRAFT)
        unsubmitted = [
            each.pk for each in drafts.filter(revisions=None) if _is_same(plan, each.draft)
        ]
        change = cluster.changes.filter(pk__in=submitted + unsubmitted).order_by("pk").last()
        if change and change.pk in submitted:
            return change, False
        change = change or create(actor, plan)
        submit(actor, change)
        return change, True


def _is_same(plan: Plan, stored: object) -> bool:
    """For plans of one cluster, whether or not they name it."""
    unnamed = {"cluster": None}
    return plan.to_data() | unnamed == Plan.from_data(stored).to_data() | unnamed


def return_to_draft(
    actor: Actor, change: Change, signal: ChangeSignal, summary: str, note: str = ""
) -> None:
    change.revision = None
    states.move(actor, change, signal, summary, note=note)
    change.waves.all().delete()


def _create_waves(change: Change, layout: preflight.Layout) -> None:
    waves = Wave.objects.bulk_create(Wave(change=change, number=n) for n in range(len(layout)))
    units = [
        (Unit(change=change, wave=wave, name=str(members[0].nvlink_domain or members[0])), members)
        for wave, planned in zip(waves, layout, strict=True)
        for members in planned
    ]
    Unit.objects.bulk_create(unit for unit, _ in units)
    Target.objects.bulk_create(
        Target(change=change, unit=unit, asset=node) for unit, members in units for node in members
    )


def _person(actor: Actor) -> User:
    if actor.user is None:
        raise Forbidden("A plan needs a named author, so that someone else can approve it.")
    return actor.user
