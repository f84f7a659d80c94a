"""What a team hears, and reads on its home page, of nodes that are out of service."""

from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.capacity import hold_notices
from seatrial.changes.models import Run
from seatrial.core import time_zones
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.services import allocations, holds
from seatrial.notifications.models import Notice
from seatrial.repairs import notices as repair_notices
from seatrial.repairs import opening
from tests.console.web.test_pages import words

DAY = timedelta(days=1)


@pytest.fixture
def nodes(world):
    made = [Asset.objects.create(cluster=world.cluster, name=f"gpu{n}") for n in (1, 2, 3)]
    allocations.grant(world.operator, world.cluster, world.team, hosts="gpu[1-2]")
    allocations.grant(world.operator, world.cluster, world.other_team, hosts="gpu3")
    return made


@pytest.fixture
def told(world):
    """Winds the clock on, sweeps twice, and returns what teams were sent."""

    def sweep(seconds=31):
        before = list(Notice.objects.values_list("pk", flat=True))
        opening.sweep()
        world.clock.move_to(timezone.now() + timedelta(seconds=seconds))
        for _ in range(2):
            hold_notices.sweep()
            repair_notices.sweep()
        new = Notice.objects.exclude(pk__in=before).exclude(team=None).order_by("pk")
        return [(each.team.name, each.subject, each.body) for each in new]

    return sweep


def test_holding_many_nodes_is_one_notice_for_each_team(world, nodes, told):
    end = timezone.now() + DAY
    placed = [holds.place(world.operator, node, "New fans", end) for node in nodes]
    why = f"New fans. It is expected back by {time_zones.site_time(end)}. No job is stopped."
    assert told() == [
        ("Vision", "Held: 2 nodes, gpu[1-2]", f"gpu[1-2]: {why}"),
        ("Speech", "Held: gpu3", f"gpu3: {why}"),
    ]

    holds.set_expected_end(world.operator, placed[2], None)
    assert told() == [
        ("Speech", "Held: gpu3", "gpu3: New fans. It has no expected end. No job is stopped.")
    ]

    second = holds.place(world.operator, nodes[0], "Cable")
    told()
    Asset.objects.filter(name="gpu3").update(unreachable="Timed out")
    for hold in placed:
        holds.release(world.operator, hold)
    assert told() == [
        ("Vision", "Back in service: gpu2", "gpu2: No hold remains."),
        ("Speech", "Back in service: gpu3", "gpu3: No hold remains, but it is unreachable."),
    ]
    holds.release(world.operator, second)
    assert told() == [("Vision", "Back in service: gpu1", "gpu1: No hold remains.")]


def test_a_quarantine_is_told_once_and_a_later_hold_s_end_too(world, nodes, told):
    quarantine = holds.place_quarantine(nodes[0], "run", None, "Slow")
    holds.place_own(nodes[0], Hold.Kind.ACCEPTANCE, "It must pass")
    [(_, subject, body)] = told()
    assert subject.startswith("Repair opened")
    assert "gpu1: Quarantined" in body

    holds.release(world.operator, quarantine, "Mended")
    [(_, subject, body)] = told()
    assert subject.startswith("Repair ended")
    assert "Another hold keeps it out of service" in body

    holds.release(world.operator, Hold.objects.active().get(), "Trusted")
    assert told() == [("Vision", "Back in service: gpu1", "gpu1: No hold remains.")]


@pytest.mark.parametrize(
    ("idle_check", "minutes", "subjects"),
    [(False, 1, []), (True, 20, []), (False, 20, ["Held: gpu1", "Back in service: gpu1"])],
)
def test_only_a_long_benchmark_is_told_of(world, nodes, told, idle_check, minutes, subjects):
    run = Run.objects.create(
        cluster=world.cluster, suite_content={}, simulated=False, gives_way=idle_check
    )
    holds.place_for_work(nodes[0], Hold.Kind.RUN, run.pk, "The suite of Speech")
    sent = told(minutes * 60)
    holds.release_for_work(nodes[0], Hold.Kind.RUN, run.pk)
    sent += told()

    assert [subject for _, subject, _ in sent] == subjects
    assert "Speech" not in str(sent)


def test_the_home_begins_with_what_is_out_why_and_until_when(world, nodes, signed_in):
    client, end = signed_in(world.owner), timezone.now() + DAY
    assert "out of service" not in words(client.get("/"))
    for node in nodes:
        holds.place(world.operator, node, f"New fans for {node.allocations.get().team}", end)

    page = words(client.get("/"))

    shown = f"gpu[1-2] Held Expected back by {time_zones.in_words(end)} New fans for Vision"
    assert page.index("2 nodes out of service") < page.index(shown) < page.index("GPUs allocated")
    assert "Speech" not in page
    world.clock.move_to(end + timedelta(minutes=1))
    assert "Was expected back by" in words(signed_in(world.owner).get("/"))
    dialog = words(signed_in(world.operator).get(f"/nodes/{nodes[0].pk}/"))
    assert "The owners of Vision will read the reason" in dialog


def test_a_team_reads_no_reason_from_before_it_had_the_node(world, nodes, told, signed_in):
    hold = holds.place(world.operator, nodes[2], "For the secret model")
    told()
    allocations.end(world.operator, nodes[2].allocations.get())
    allocations.grant(world.operator, world.cluster, world.team, hosts="gpu3")
    holds.set_expected_end(world.operator, hold, timezone.now() + DAY)

    [(team, _, body)] = told()
    page = words(signed_in(world.owner).get("/"))

    assert team == "Vision"
    assert "gpu3 Held Expected back by" in page
    assert "secret" not in body + page
