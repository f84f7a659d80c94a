from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import AuditEntry, Role
from seatrial.core.services import clusters
from seatrial.inventory.models import Hold
from seatrial.inventory.services import holds


@pytest.fixture
def node(world):
    return world.fleet("gpu1")[0]


def test_a_node_is_back_only_when_no_hold_remains(world, node):
    first, second = (holds.place(world.operator, node, why) for why in ("Fan", "Cable"))

    holds.release(world.operator, first)
    assert world.node("gpu1").status == "held"
    holds.release(world.operator, second)
    assert world.node("gpu1").status == "in_service"
    with pytest.raises(Conflict, match="already been released"):
        holds.release(world.operator, second)


def test_a_hold_needs_a_reason_and_an_operator_of_that_cluster(world, node):
    west = clusters.create(world.admin, "west")
    hold = holds.place(world.operator, node, "Fan")

    with pytest.raises(Invalid, match="a reason"):
        holds.place(world.operator, node, " \x00\n")
    for actor in (world.admin, world.owner, world.person("far", Role.OPERATOR, cluster=west)):
        with pytest.raises(Forbidden):
            holds.place(actor, node, "Mine")
        with pytest.raises(Forbidden):
            holds.release(actor, hold, "Mine")


def test_a_hold_has_an_expected_end_that_can_be_moved_and_releases_nothing(
    world, node, signed_in, with_token
):
    page, api = signed_in(world.operator), with_token(world.operator)
    soon = timezone.localtime().replace(second=0, microsecond=0) + timedelta(days=1)
    for typed, problem in (("2001-01-01T10:00", "already passed"), ("soon", "Enter a date")):
        given = {"reason": "Fan", "expected_end": typed}
        assert problem in page.post(f"/nodes/{node.pk}/hold/", given, follow=True).text
    page.post(f"/nodes/{node.pk}/hold/", {"reason": "Fan", "expected_end": f"{soon:%FT%R}"})
    hold = Hold.objects.get()
    assert hold.expected_end == soon

    api.call("post", f"holds/{hold.pk}/set-expected-end/", {"expected_end": None})
    assert api.read(f"holds/{hold.pk}/")["expected_end"] is None
    page.post(f"/holds/{hold.pk}/end/", {"expected_end": f"{soon:%FT%R}"})
    assert f"expected back by {soon:%F %R}" in AuditEntry.objects.first().summary
    world.work(later=timedelta(days=2))
    assert world.held() == [("gpu1", "person")]


def test_anothers_hold_is_released_only_with_a_reason_on_the_record(world, node):
    hold = holds.place(world.person("colleague", Role.OPERATOR), node, "Fan")
    with pytest.raises(Invalid, match="not yours"):
        holds.release(world.operator, hold, "  ")

    holds.release(world.operator, hold, "Fan replaced")

    assert str(AuditEntry.objects.first()) == "operator: Hold released (Fan): Fan replaced"


def test_work_holds_a_node_alone_and_no_person_releases_it(world, node):
    holds.place_for_work(node, Hold.Kind.CHANGE, 1, "CHG-1")

    with pytest.raises(IntegrityError), transaction.atomic():
        holds.place_for_work(node, Hold.Kind.RUN, 2, "RUN-2")
    with pytest.raises(Conflict, match="is working on gpu1"):
        holds.release(world.operator, Hold.objects.get(), "I am in a hurry")
    holds.release_for_work(node, Hold.Kind.CHANGE, 2)
    assert world.held() == [("gpu1", "change")]


def test_work_releases_only_its_own_and_may_leave_a_quarantine(world, node):
    holds.place(world.operator, node, "Fan")
    holds.place_for_work(node, Hold.Kind.CHANGE, 1, "CHG-1")

    holds.release_for_work(node, Hold.Kind.CHANGE, 1, quarantine="Still slow")

    assert world.held() == [("gpu1", "person"), ("gpu1", "quarantine")]
    assert world.node("gpu1").status == "quarantined"
    with pytest.raises(Invalid, match="give a reason"):
        holds.release(world.operator, Hold.objects.get(kind="quarantine"))
