"""Pages are in their reader's zone, and say so. Nothing else depends on who reads."""

import re
from datetime import UTC, date, datetime

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from seatrial.changes.models import AvoidedDates
from seatrial.incidents.models import Incident
from tests.console.web import scene as scenes
from tests.console.web.page_forms import form_on
from tests.console.web.test_roles import PAGES
from tests.world import PASSWORD

SEATTLE, TOKYO = "America/Los_Angeles", "Asia/Tokyo"
# A period names its zone once, after its end.
UNNAMED = re.compile(
    r"\d{4}-\d\d-\d\d (?:at )?\d\d:\d\d(?!:\d\d|(?: to \w{3} [-\d]+ [:\d]+)? (?:UTC|JST|\w+/\w+))"
)


def in_browser(client, zone):
    client.cookies["time_zone"] = zone
    return client


def test_a_person_starts_in_their_browsers_zone_and_may_choose_another(world, signed_in):
    client = signed_in(world.viewer)

    def shown():
        return re.search(r"Times in ([\w/]+)", client.get("/account/").text)[1]

    assert shown() == "UTC"
    for in_cookie, chosen, expected in [
        ("undefined", "", "UTC"),
        (SEATTLE, "", SEATTLE),
        (SEATTLE, TOKYO, TOKYO),
        (SEATTLE, "Mars/Olympus", TOKYO),
        (SEATTLE, "", SEATTLE),
    ]:
        in_browser(client, in_cookie).post("/account/time-zone/", {"time_zone": chosen})
        assert shown() == expected


def test_signing_in_notes_the_browsers_zone_for_email(world, client):
    user = world.viewer.user
    in_browser(client, SEATTLE).post("/sign-in/", {"username": user, "password": PASSWORD})
    user.refresh_from_db()
    assert (user.time_zone, user.zone().key) == ("", SEATTLE)


def test_a_form_is_read_in_the_zone_that_it_was_opened_in(world, signed_in):
    world.clock.move_to(datetime(2021, 2, 1, tzinfo=UTC))
    client = in_browser(signed_in(world.operator), SEATTLE)
    form = form_on(client.get("/incidents/new/"), "incident-new")
    client.post("/account/time-zone/", {"time_zone": TOKYO})

    sent = form.send(client, title="Slow", began_at="2021-01-15T04:00")

    incident = Incident.objects.get()
    assert incident.began_at == datetime(2021, 1, 15, 12, tzinfo=UTC)
    assert "2021-01-15 21:00 JST" in client.get(sent["Location"]).text
    assert client.read(f"incidents/{incident.pk}/")["began_at"] == "2021-01-15T12:00:00Z"


def test_days_are_the_sites_whoever_asks(world, signed_in):
    day = date(2021, 1, 15)
    with timezone.override(TOKYO):
        avoided = AvoidedDates(first_day=day, last_day=day).span
    assert avoided.start == datetime(2021, 1, 15, tzinfo=UTC)

    client, days = signed_in(world.operator), "?first_day=2021-01-15&last_day=2021-01-17"
    at_the_site = client.get(f"/usage.csv{days}").text
    assert "2021-01-15T00:00:00+00:00" in at_the_site
    assert in_browser(client, SEATTLE).get(f"/usage.csv{days}").text == at_the_site
    page = client.get(f"/usage/{days}").text
    assert "Days are in UTC" in page
    assert "2021-01-14" not in page


@pytest.mark.slow
def test_every_page_names_the_zone_of_each_time_that_it_shows_or_takes(world, signed_in):
    scene = scenes.build(world)
    everything = world.person("everything", "operator", "admin", "approver")
    client, named, wrong = in_browser(signed_in(everything), TOKYO), 0, []
    for line in (each for each in PAGES if each.method == "GET"):
        answer = client.get(line.address(scene.shared | scene.ours))
        if answer.status_code != 200 or "html" not in answer["Content-Type"]:
            continue
        words = strip_tags(answer.text)
        named += words.count(" JST")
        wrong += [f"{line} shows {each}" for each in UNNAMED.findall(words)]
        for name in re.findall(r'type="datetime-local" name="([\w-]+)"', answer.text):
            zones = f'name="{name}_zone" value="{TOKYO}"', 'timezone"'
            if not any(each in answer.text for each in zones):
                wrong.append(f"{line} takes {name}")
    assert named
    assert not wrong, "\n".join(wrong)
