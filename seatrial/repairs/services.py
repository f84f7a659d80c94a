"""What people do about repairs."""

from django.db import transaction

from seatrial.changes.verification import runs
from seatrial.core import audit, credentials, leases
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters
from seatrial.core.text import printable, required
from seatrial.core.validation import save_checked
from seatrial.inventory.capacity import Capacity
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.services import holds
from seatrial.inventory.sources import bmcs
from seatrial.repairs import ladder, opening, rungs, states
from seatrial.repairs.models import Repair, RepairPolicy, Rung

State, PowerControl = Repair.State, RepairPolicy.PowerControl

_OPEN = (*Repair.WORKING, *Repair.NEEDS_A_PERSON)


@transaction.atomic
def open_repair(actor: Actor, node: Asset, reason: str) -> Repair:
    """Quarantines the node, which then goes up the ladder like any other."""
    actor.require(Permission.OPERATE, node.cluster_id)
    reason = required(reason, "a reason for the repair")
    if node.kind != Asset.Kind.NODE:
        raise Invalid(f"{node} is not a node.")
    capacity = Capacity.lock(node.cluster_id)
    if other := node.repairs.open().first():
        raise Conflict(f"{node} is already in {other.reference}.")
    if why := capacity.why_not([node]):
        raise Conflict(f"{why}.")
    hold = holds.place_quarantine(node, Hold.Kind.REPAIR, None, reason)
    repair = opening.open_for(actor, hold)
    hold.cause_id = repair.pk
    hold.save(update_fields=["cause_id"])
    return repair


@transaction.atomic
def allow(actor: Actor, repair: Repair, rung: str = "", *, unseen: bool = False) -> None:
    """Takes one rung, by default the one that it waits for. The policy decides about the next.

    `unseen` says that the actor knows that the node cannot show that it is empty.
    """
    states.take(actor, repair, Repair.NEEDS_A_PERSON, "taken further")
    if rung and rung not in Rung.values:
        raise Invalid(f"Choose a rung from {', '.join(Rung.values)}.")
    chosen = Rung(rung or repair.next_rung)
    if chosen == Rung.VENDOR:
        send_to_vendor(actor, repair)
    elif chosen == Rung.VERIFY:
        bring_back(actor, repair)
    elif why := rungs.why_not(repair.asset, chosen) or ladder.why_unsafe(repair.asset, chosen):
        raise Conflict(f"{repair.asset} cannot take “{chosen.label}”. {why}")
    elif repair.unseen and not unseen:
        raise Conflict(
            f"{repair.asset} cannot show that it is empty, so this may end whatever runs on it. "
            "Confirm that to go on."
        )
    else:
        knowing = f", having been told: {repair.note}" if repair.unseen else ""
        _go_on(actor, repair, chosen, State.REPAIRING, "allow", f"Allowed: {chosen.label}{knowing}")


@transaction.atomic
def bring_back(actor: Actor, repair: Repair) -> None:
    """Says that the work on the node is done. It is verified, and released if it passes."""
    states.take(actor, repair, Repair.NEEDS_A_PERSON, "brought back")
    rung = Rung.VENDOR if repair.state == State.AWAITING_PART else Rung.VERIFY
    repair.unseen = False  # no benchmark runs beside someone's work
    _go_on(actor, repair, rung, State.VERIFYING, "verify", "The work is done: verify the node")


@transaction.atomic
def send_to_vendor(actor: Actor, repair: Repair) -> None:
    states.take(actor, repair, [State.WAITING], "sent to the vendor")
    states.await_part(actor, repair, f"{actor.name} sent it to the vendor.")


@transaction.atomic
def set_ticket(actor: Actor, repair: Repair, *, ticket: str, note: str) -> None:
    states.take(actor, repair, _OPEN, "given a ticket")
    repair.ticket, repair.vendor_note = printable(ticket).strip(), printable(note).strip()
    if len(repair.ticket) > (limit := Repair._meta.get_field("ticket").max_length or 0):
        raise Invalid(f"A ticket's number has at most {limit} characters.", field="ticket")
    repair.save(update_fields=["ticket", "vendor_note"])
    summary = f"Ticket {repair.ticket or '(none)'}. {repair.vendor_note}".strip()
    states.record(actor, repair, "ticket", summary)
    states.announce(repair)


@transaction.atomic
def close(actor: Actor, repair: Repair, reason: str) -> None:
    """Releases the node without proof. A step that is running ends first."""
    states.take(actor, repair, _OPEN, "closed")
    reason = required(reason, "a reason for releasing the node without proof")
    for hold in states.lasting_holds().filter(asset=repair.asset_id):
        holds.release(actor, hold, reason)
    states.record(actor, repair, "close", f"Released the node without proof: {reason}")
    if repair.state in Repair.WORKING:
        leases.wake(Repair.objects.filter(pk=repair.pk))
    else:
        states.end(actor, repair, State.CLOSED, f"{actor.name} released the node.")


@transaction.atomic
def set_policy(
    actor: Actor,
    cluster: Cluster,
    *,
    alone_up_to: str,
    power_control: str = PowerControl.NONE,
    bmc_address: str = "",
    credential: str = "",
) -> RepairPolicy:
    """A repair that already waits for a person goes on waiting."""
    actor.require(Permission.ADMINISTER, cluster.pk)
    clusters.lock(cluster.pk)
    policy = RepairPolicy.of(cluster)
    policy.alone_up_to, policy.power_control = alone_up_to, power_control
    policy.bmc_address = bmc_address.strip() if power_control == PowerControl.IPMI else ""
    policy.credential = credential.strip() if power_control != PowerControl.NONE else ""
    save_checked(policy)
    summary = f"Without a person: “{policy.get_alone_up_to_display()}”."
    if power_control != PowerControl.NONE:
        if not credentials.named(policy.credential, cluster.name).username:
            raise Invalid(
                f"The credential {policy.credential} has no username.", field="credential"
            )
        summary += f" Power by {policy.get_power_control_display()}, as {policy.credential}."
    if power_control == PowerControl.IPMI:
        bmcs.require_pattern(policy.bmc_address)
        summary += f" BMCs are at {policy.bmc_address}."
    audit.record(actor, "repair_policy.set", policy, summary, cluster_id=cluster.pk)
    return policy


def _go_on(
    actor: Actor, repair: Repair, rung: Rung, state: Repair.State, action: str, summary: str
) -> None:
    if problems := runs.why_unfit([repair.asset]):
        raise Conflict(*problems)
    repair.next_rung, repair.allowed_by = rung, actor.name
    states.move(repair, state)
    states.record(actor, repair, action, summary)
