"""A grant says what was given, and warns first if that is not what was asked."""

from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.capacity.services import capacity_requests
from seatrial.core.errors import Invalid
from seatrial.inventory.models import Allocation
from seatrial.inventory.services import holds
from seatrial.notifications.models import Notice
from tests.console.web.test_pages import words


@pytest.fixture
def asked(world):
    world.fleet("gpu[1-2]")
    return capacity_requests.ask(world.owner, world.team, gpus=4, reason="Evals")


def test_the_operator_is_warned_and_every_page_says_what_was_given(world, asked, signed_in):
    operator, page = signed_in(world.operator), f"/capacity-requests/{asked.pk}/"
    warning = operator.post(f"{page}grant/", {"hosts": "gpu1"})
    assert "asked for 4 dedicated GPUs, and gets 2 dedicated GPUs on gpu1" in words(warning)
    anyway = {"hosts": "gpu1", "warned": warning.context["warned"]}
    holds.place(world.operator, world.node("gpu1"), "A fan")
    second = operator.post(f"{page}grant/", anyway)
    assert "gpu1 is held: A fan." in words(second)
    assert not Allocation.objects.exists()

    operator.post(f"{page}grant/", anyway | {"warned": second.context["warned"]})
    for path in (page, "/capacity-requests/", f"/capacity/teams/{world.team.pk}/"):
        shown = words(signed_in(world.owner).get(path))
        for each in ("4 dedicated GPUs", "2 dedicated GPUs on gpu1", "Granted in part"):
            assert each in shown, path
    notice = Notice.objects.get(event="capacity_granted")
    assert "in part: 2 dedicated GPUs on gpu1 for Vision, which asked for 4" in notice.subject
    assert "A fan" not in notice.body


def test_the_api_warns_of_a_quota_and_a_dry_run_grants_nothing(world, asked, with_token):
    api, path = with_token(world.operator), f"capacity-requests/{asked.pk}/grant/"
    quota = {"pool": "main", "gpu_quota": 2}
    tried = api.call("post", path, quota | {"dry_run": True})
    assert (tried["state"], tried["given"], Allocation.objects.count()) == ("open", None, 0)
    done = api.call("post", path, quota)
    assert done["warnings"] == tried["warnings"] == done["given"]["differences"]
    assert (done["gpus"], done["given"]["what"]) == (4, "a quota of 2 GPUs in main")


def test_all_that_was_asked_needs_no_warning_but_less_time_does(world, asked):
    terms = {"hosts": "gpu[1-2]", "dry_run": True}
    assert capacity_requests.grant(world.operator, asked, **terms) == []
    end = timezone.now() + timedelta(days=1)
    [warning] = capacity_requests.grant(world.operator, asked, ends_at=end, **terms)
    assert "sooner than was asked" in warning


def test_the_refusal_gives_the_time_as_it_was_typed(world, asked, signed_in):
    operator = signed_in(world.operator)
    operator.cookies["time_zone"] = "Asia/Tokyo"
    terms = {"hosts": "gpu1", "ends_at": "2020-01-01T00:00"}
    page = operator.post(f"/capacity-requests/{asked.pk}/grant/", terms)
    assert "ended already, on 2020-01-01 00:00 JST" in words(page)


def test_a_grant_that_has_ended_is_refused(world, asked):
    start, end = (timezone.now() - timedelta(days=days) for days in (2, 1))
    with pytest.raises(Invalid, match="would have ended already"):
        capacity_requests.grant(world.operator, asked, hosts="gpu1", starts_at=start, ends_at=end)
    asked.refresh_from_db()
    assert asked.state == "open"
