"""Diagnosis and alerts as people meet them, with samples that came through the host protocol."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.capacity.models import Job
from seatrial.console import telemetry_retention
from seatrial.incidents.diagnosis import diagnosis_reports
from seatrial.inventory.connectors.simulated.workloads import Trouble
from seatrial.inventory.models import Fault
from seatrial.monitoring.alerts import evaluation, grouping
from seatrial.monitoring.models import Alert, Minute, Silence
from seatrial.monitoring.telemetry import rollups, store
from tests.monitoring.conftest import sample as reading_of
from tests.monitoring.watching import run, sample


@pytest.fixture
def job(world):
    nodes = world.fleet("gpu[1-2]", gpus=4, rack="r1", team=world.team)
    started = timezone.now() - timedelta(hours=1)
    job = Job.objects.create(
        cluster=world.cluster, key="7", state="running", gpus=8, started_at=started, team=world.team
    )
    job.nodes.set(nodes)
    return job


def links(answer):
    found = re.findall(r'href="([^"]*)"[^>]*>([^<]+)</a>', answer.text.split("<main")[1])
    return {words: html.unescape(address) for address, words in found}


@pytest.mark.parametrize(
    ("kind", "trouble", "summary"),
    [
        ("training", Trouble.OUT_OF_MEMORY, "Out of memory."),
        ("training", Trouble.COMMUNICATION, "Communication-bound."),
        ("inference", Trouble.UNEVEN, "Uneven load across replicas."),
        ("training", None, "Compute-bound. No trouble was found."),
        ("inference", None, "No trouble was found."),
    ],
)
@pytest.mark.slow
def test_each_case_on_several_seeds(world, job, kind, trouble, summary):
    # Long enough for two crashes of the slowest leak, at whatever minute this runs.
    job.started_at -= timedelta(minutes=30)
    job.save()
    for seed in range(5):
        Minute.objects.all().delete()
        run(world, "gpu[1-2]", kind, trouble=trouble, seed=seed)
        sample(90)
        assert diagnosis_reports.of_job(world.owner, job).diagnosis.summary == summary


def test_a_waiting_job_has_its_reason_and_only_staff_see_the_rest_of_the_queue(world, signed_in):
    since = timezone.now() - timedelta(hours=3)
    waiting = {"cluster": world.cluster, "state": "pending", "submitted_at": since}
    job = Job.objects.create(key="1", gpus=16, reason="Resources", team=world.team, **waiting)
    Job.objects.create(key="2", gpus=8, reason="Priority", **waiting)
    for actor, sees_queue in ((world.viewer, True), (world.owner, False)):
        page = signed_in(actor).get("/diagnosis/", {"job": job.pk}).text
        assert "It has not started after 3 hours." in page
        assert "“Resources”" in page
        assert ("2 jobs waiting, for 24 GPUs" in page) == sees_queue


def test_the_page_leads_to_the_charts_the_runbook_and_an_incident(world, job, signed_in):
    run(world, "gpu[1-2]", trouble=Trouble.COMMUNICATION)
    sample(20)
    client = signed_in(world.operator)
    found = links(client.get("/diagnosis/", {"job": job.pk}))
    assert found["Charts"].startswith("/telemetry/?")
    assert client.get(found["Charts"]).status_code == 200
    assert "slow-communication" in found["Runbook"]
    assert client.get(found["Runbook"]).status_code == 200
    assert "waits in a collective" in client.get(found["Open an incident"]).text


def test_the_api_gives_every_cause_and_says_what_is_simulated(world, job, signed_in):
    client = signed_in(world.viewer)
    assert client.get("/api/v1/diagnosis/", {"job": job.pk}).json()["summary"] == "Not enough data."
    run(world, "gpu[1-2]", trouble=Trouble.INPUT)
    sample(20)
    found = client.get("/api/v1/diagnosis/", {"nodes": "gpu[1-2]"}).json()
    assert (found["simulated"], found["nodes"], found["job"]) == (True, "gpu[1-2]", None)
    assert [each["cause"] for each in found["findings"] if each["trouble"]] == ["input"]


@pytest.mark.parametrize("second", [0, 0.4, 59.6])
def test_a_job_is_not_judged_by_what_ran_before_or_after_it(world, job, second):
    now = timezone.now().replace(second=0, microsecond=0) + timedelta(seconds=60 + second)
    world.clock.move_to(now, tick=False)
    job.started_at, job.ended_at = now - timedelta(minutes=40), now - timedelta(minutes=20)
    job.state = "completed"
    run(world, "gpu[1-2]", trouble=Trouble.HEAT)
    with world.host("gpu1").state() as state:
        (hot,) = state.scene.workloads
        period = {"since": job.started_at.timestamp(), "until": job.ended_at.timestamp()}
        scene = [hot, hot.model_copy(update={"trouble": None, **period})]
    for name in ("gpu1", "gpu2"):
        with world.host(name).state() as state:
            state.scene.workloads = scene
    sample(60)
    assert not diagnosis_reports.of_job(world.viewer, job).diagnosis.troubles
    assert (
        diagnosis_reports.of_nodes(world.viewer, job.nodes.all()).diagnosis.summary
        == "Throttled by heat."
    )


@pytest.mark.parametrize("path", ["/diagnosis/", "/api/v1/diagnosis/"])
def test_an_owner_cannot_tell_another_teams_job_or_node_from_none(world, job, signed_in, path):
    world.fleet("theirs1", team=world.other_team)
    Job.objects.update(team=world.other_team)
    client = signed_in(world.owner)
    assert client.get(path, {"job": job.pk}).status_code == 404
    for name in ("theirs1", "theirs2"):
        assert f"Not in the inventory: {name}." in client.get(path, {"nodes": name}).text


@pytest.mark.parametrize("path", ["/diagnosis/", "/api/v1/diagnosis/"])
def test_a_bad_question_is_told_why(world, job, signed_in, path):
    client = signed_in(world.viewer)
    for query, words in [
        ({"nodes": "gpu[1-"}, "is not a host list"),
        ({"nodes": "gpu1", "start": "2999-01-01T00:00"}, "must start before it ends"),
        ({"nodes": "gpu1", "start": "2001-01-01T00:00"}, "choose at most 40,000 hours"),
        ({"nodes": "gpu1", "end": "0001-01-01T00:00"}, "out of range"),
        ({"nodes": "gpu1", "end": "9999-12-31T23:59-12:00"}, "out of range"),
        ({"job": job.pk, "end": "2001-01-01T00:00"}, "had not started"),
        ({"job": 10**30}, "less than or equal"),
    ]:
        assert words in client.get(path, query).text


def test_an_alert_is_on_the_dashboard_and_its_node_until_it_is_silenced(world, job, signed_in):
    run(world, "gpu[1-2]", trouble=Trouble.HEAT)
    sample(20)
    evaluation.evaluate(world.cluster)
    client, alert = signed_in(world.operator), Alert.objects.get()
    assert "Running hot in rack r1" in client.get("/").text
    assert "slowed by heat" in client.get(f"/nodes/{world.node('gpu1').pk}/").text
    found = links(client.get(f"/alerts/{alert.pk}/"))
    assert "Throttled by heat." in client.get(found["Diagnose"]).text
    assert "slowed by heat" in client.get(found["Open an incident"]).text
    form = client.get(found["Silence"]).context["form"]
    given = {name: form[name].value() for name in form.fields} | {"reason": "<b>Fans</b> on order"}
    assert client.post(found["Silence"], given).status_code == 302
    assert "Running hot in rack r1" not in client.get("/").text
    page = client.get(f"/alerts/{alert.pk}/").text
    assert "Silenced by operator until" in page
    assert "&lt;b&gt;Fans" in page
    assert client.get("/api/v1/alerts/", {"state": "silenced", "node": "gpu2"}).json()["count"] == 1
    assert not client.post(f"/api/v1/silences/{Silence.objects.get().pk}/end/").json()["active"]
    assert "Running hot in rack r1" in client.get("/alerts/").text


def test_the_period_of_a_link_stays_in_the_form(world, job, signed_in):
    start = timezone.now() - timedelta(hours=1)
    page = signed_in(world.viewer).get("/diagnosis/", {"nodes": "gpu1", "start": start.isoformat()})
    assert f'value="{timezone.localtime(start):%Y-%m-%dT%H:%M}"' in page.text


def test_a_failure_and_a_fault_are_never_no_trouble(world, job, signed_in):
    run(world, "gpu[1-2]")
    sample(20)
    xid = "NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus."
    world.alter("gpu1", xids=[(timezone.now().timestamp() - 60, xid)])
    world.discover("gpu1")
    Job.objects.update(state="node_fail", ended_at=timezone.now())
    client, fault = signed_in(world.owner), Fault.objects.get()
    found = client.get("/api/v1/diagnosis/", {"job": job.pk}).json()
    assert found["summary"].endswith("ended when a node failed, and the nodes had 1 fault.")
    assert found["faults"] == [fault.pk]
    assert f"/faults/{fault.pk}/" in client.get("/diagnosis/", {"job": job.pk}).text


def test_an_old_job_is_judged_on_the_minutes_that_are_left_or_its_own_whole_hours(world, job):
    noon = rollups.hour_of(timezone.now()) + timedelta(hours=1)
    job.started_at, job.ended_at = noon + timedelta(minutes=30), noon + timedelta(minutes=450)
    job.state, busy = "completed", {"utilisation": 99, "sm_activity": 90, "throttle": 0}
    store.save(
        [
            reading_of(
                node,
                at,
                *[busy | {"throttle": 0 if job.started_at <= at < job.ended_at else 0x40}] * 4,
            )
            for node in job.nodes.all()
            for at in (noon + timedelta(minutes=minute) for minute in range(0, 480, 5))
        ]
    )
    for hours, hourly in ((23, False), (48, True)):
        world.clock.move_to(job.ended_at + timedelta(hours=hours))
        telemetry_retention.roll_up_and_delete()
        found = diagnosis_reports.of_job(world.viewer, job).diagnosis
        assert (found.leading.title, found.troubles) == ("Compute-bound", [])
        assert any("hourly means" in each for each in found.caveats) == hourly


def test_a_period_before_a_job_started_is_its_wait(world, job):
    job.submitted_at = job.started_at - timedelta(hours=5)
    best = diagnosis_reports.of_job(world.owner, job, end=job.started_at).diagnosis.leading
    assert (best.title, "5 hours in all" in best.evidence[0]) == ("Waiting in the queue", True)


def test_an_alert_that_has_ended_leads_to_its_job_as_it_was_then(world, job, signed_in):
    now = timezone.now()
    grouping.add(world.cluster, "underworked", {job.nodes.first().pk: grouping.Raised([], "")}, now)
    Alert.objects.update(resolved_at=now)
    link = links(signed_in(world.viewer).get(f"/alerts/{Alert.objects.get().pk}/"))["Diagnose"]
    assert re.fullmatch(rf"/diagnosis/\?job={job.pk}&start=.+&end=.+", link)
