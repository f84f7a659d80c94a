"""Compares the observed links with the cabling plan."""

from seatrial.inventory.fabric import port_names
from seatrial.inventory.fabric.graph import DOWN, UP, Graph
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.models import Link, PlannedLink, Port
from seatrial.inventory.models.fabric import Medium

Status = PlannedLink.Status


def compare(graph: Graph) -> dict[int, PlannedLink]:
    """Set each planned cable's status and each link's plan remark.

    Returns the planned cable for each link that does not contradict it, by the link's `a_id`.
    """
    plan = list(PlannedLink.objects.filter(cluster=graph.cluster_id))
    links = graph.links if plan else []
    # Last wins, so a link that is up outranks one that was there before it.
    by_state = sorted(links, key=lambda link: link.state == UP)
    found = {
        end: (link, port) for link in by_state for port in link.ends for end in _end_names(port)
    }
    surveyed = {
        switch.asset.name.lower()
        for switch in graph.switches.values()
        if switch.medium == Medium.INFINIBAND
    }
    followed: dict[int, PlannedLink] = {}
    remarks: dict[int, str] = {}
    named = set()
    for cable in plan:
        ends = (
            port_names.end(cable.a_name, cable.a_port),
            port_names.end(cable.b_name, cable.b_port),
        )
        named |= {name for name, _ in ends}
        status, remark = Status.UNCONFIRMED, "Neither end has been seen"
        if any(name in surveyed for name, _ in ends):
            status, remark = Status.MISSING, "No cable has been seen"
        outcomes = []
        for near, far in (ends, ends[::-1]):
            if near in found:
                link, port = found[near]
                outcomes.append(outcome := _outcome(link, port, far))
                if outcome[0] != Status.MISCABLED:
                    followed[link.a_id] = cable
                # Prefer the plan for the node's end, which is what a technician needs.
                elif port is link.a or link.a_id not in remarks:
                    remarks[link.a_id] = f"Planned: {cable}"
        status, remark = min(outcomes, key=_precedence, default=(status, remark))
        graph.set(cable, status=status, remark=remark)
    for link in graph.links:
        # A plan for some switches says nothing of the others.
        covered = any(end.on_switch and end.owner_name.lower() in named for end in link.ends)
        is_extra = covered and link.state == UP and link.a_id not in followed
        graph.set(link, plan_remark=remarks.get(link.a_id, "Not in the plan" if is_extra else ""))
    return followed


def _precedence(outcome: tuple[Status, str]) -> int:
    return (Status.AS_PLANNED, Status.MISCABLED, Status.MISSING, Status.UNCONFIRMED).index(
        outcome[0]
    )


def _outcome(link: Link, near: Port, wanted: port_names.End) -> tuple[Status, str]:
    far = link.b if near is link.a else link.a
    if link.state == DOWN:
        return Status.MISSING, "The link is down"
    if link.state != UP:
        return Status.UNCONFIRMED, "Its switch is out of sight"
    if far and wanted in _end_names(far):
        return Status.AS_PLANNED, ""
    if far is None or _could_match(far, wanted):
        return Status.UNCONFIRMED, f"{near.owner_name} {near.label} is up, to an end not yet known"
    return Status.MISCABLED, f"{near.owner_name} {near.label} leads to {far.owner_name} {far.label}"


def _end_names(port: Port) -> set[port_names.End]:
    """Every name for a port, so that a plan adopted earlier still matches once more is known."""
    pairs = (port.owner_name, port.name), (port.host, port.alias), (port.guid, str(port.number))
    return {port_names.end(name, own) for name, own in pairs if name}


def _could_match(port: Port, wanted: port_names.End) -> bool:
    """Until its node is read, an adapter may be nameless, or HCA-1 where the plan says mlx5_0."""
    if port.on_switch or port.device_id:
        return False
    other_naming = port.name.startswith("HCA-") != wanted[1].startswith("hca-")
    return not port.host or (port.host == short_name(wanted[0]) and other_naming)
