"""A list that is cut short says so, and leads to the rest."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from seatrial.capacity.models import Job, JobNode
from seatrial.console import search
from seatrial.core.models import AuditEntry
from seatrial.incidents import services
from seatrial.inventory.models import Event, Import
from seatrial.repairs import services as repairs
from tests.console.web.test_pages import words


def link(answer, label):
    return unescape(re.findall(rf'href="([^"#]*)[^"]*">{label}<', answer.text)[-1])


def hourly_jobs(world, node, first, number):
    starts = (first + timedelta(hours=hour) for hour in range(number))
    jobs = Job.objects.bulk_create(
        Job(
            cluster=world.cluster,
            team=world.other_team,
            key=str(7000 + n),
            name="pretrain",
            state="completed",
            started_at=start,
            ended_at=start + timedelta(minutes=50),
        )
        for n, start in enumerate(starts)
    )
    JobNode.objects.bulk_create(JobNode(job=job, asset=node) for job in jobs)


def test_an_old_incident_lists_first_the_job_that_was_running(world, signed_in):
    [node] = world.fleet("gpu1", gpus=1)
    began = timezone.now() - timedelta(days=14)
    hourly_jobs(world, node, began - timedelta(minutes=70), 120)
    incident = services.open_incident(world.operator, title="Xid", nodes=[node], began_at=began)
    viewer, path = signed_in(world.viewer), f"/incidents/{incident.pk}/"

    page = viewer.get(path)
    assert [job.key for job in page.context["jobs"][:2]] == ["7001", "7000"]
    assert "Showing 15 of 120" in words(page)
    more = viewer.get(path + link(page, "See the rest"))
    last = viewer.get(path + link(more, "Next"))
    assert len({job.key for each in (more, last) for job in each.context["jobs"]}) == 120
    assert "101–120 of 120" in words(last)
    assert "Showing 15 of 120" in words(viewer.get(path, {"jobs-from": 999}))


def test_a_card_leads_to_the_list_that_has_all_its_rows(world, signed_in):
    [node] = world.fleet("gpu1", gpus=1)
    viewer = signed_in(world.viewer)
    assert "Showing" not in words(viewer.get(f"/nodes/{node.pk}/"))
    Event.objects.bulk_create(Event(asset=node, kind="contact", summary="x") for _ in range(39))
    page = viewer.get(f"/nodes/{node.pk}/")
    assert re.search(r"Showing \d+ of 40", words(page))
    assert "1–40 of 40" in words(viewer.get(link(page, "See all")))


def test_a_filter_s_menu_has_every_value(world, signed_in):
    entries = (AuditEntry(actor=f"user{n:03}", action="x", summary="x") for n in range(501))
    AuditEntry.objects.bulk_create(entries)
    assert 'value="user500"' in signed_in(world.admin).get("/audit/").text


@pytest.mark.slow
def test_long_previews_have_their_other_lines(world, signed_in):
    operator = signed_in(world.operator)
    sheet = "Node,Rack\n" + "".join(f"gpu{n:03},R{n:03}\n" for n in range(502))
    upload = {"file": SimpleUploadedFile("nodes.csv", sheet.encode()), "confirm": "yes"}

    imported = operator.post("/spreadsheets/", upload)
    withdrawal = operator.get(f"/imports/{Import.objects.get().pk}/withdraw/")

    for page in (imported, withdrawal):
        assert re.search(r"\d more lines.*R501", words(page))


def test_search_finds_groups_and_work_for_those_who_may_see_them(world, signed_in):
    [node] = world.fleet("gpu1", gpus=1, rack="R12", pool="training", team=world.other_team)
    hourly_jobs(world, node, timezone.now() - timedelta(days=2), 30)
    incident = services.open_incident(world.operator, title="Coolant leak", nodes=[node])
    repair = repairs.open_repair(world.operator, node, "A fan")
    stranger = world.person("nobody")

    def kinds(actor, text):
        return {hit.kind for group in search.find(actor, text) for hit in group.hits}

    for text, kind in {
        "r12": "rack",
        "pool training": "pool",
        "speech": "team",
        "7012": "job",
        "pretr": "job",
        "leak": "incident",
        str(incident): "incident",
        repair.reference.lower(): "repair",
    }.items():
        assert kind in kinds(world.viewer, text), text
        assert kinds(world.owner, text) == kinds(stranger, text) == set(), text
    assert kinds(world.owner, "vision") == {"team"}
    viewer = signed_in(world.viewer)
    assert viewer.get("/search/", {"q": repair.reference}).url == f"/repairs/{repair.pk}/"
    found = viewer.get("/search/", {"q": "pretrain"})
    assert "1–30 of 30" in words(viewer.get(link(found, "See all")))
