"""Reports: each figure on a small case worked out on paper, and that periods add up."""

import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.urls import reverse
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.capacity.usage import periods, report
from seatrial.capacity.usage.tally import Sum, Tally
from seatrial.changes.recurrence import Span
from seatrial.core.errors import Forbidden
from seatrial.core.models import Cluster
from seatrial.inventory.corrections import merging, retiring
from seatrial.inventory.models import Asset, Device, Hold
from seatrial.inventory.services import allocations
from seatrial.inventory.services.file_imports import import_files
from seatrial.monitoring.models import Hour
from seatrial.monitoring.telemetry.store import frame_of
from tests.capacity.conftest import HEADER, NOW

MONDAY, TUESDAY = date(2026, 3, 2), date(2026, 3, 3)
NO_NODES = HEADER.removesuffix("|NodeList")
ADDITIVE = (
    *("gpu_hours", "jobs_started", "failed_starts", "reserved_gpu_hours", "idle_gpu_hours"),
    *("maintenance_gpu_hours", "fault_gpu_hours", "energy_kwh", "spare_gpu_hours"),
)


def at(hours):
    """From the start of Monday."""
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hours)


def line(key, account, state, submit, start, end, gpus, nodes):
    times = "|".join(str(int(at(hours).timestamp())) for hours in (submit, start, end))
    return f"{key}|{account}|{state}|{times}|gres/gpu={gpus}|{nodes}"


@pytest.fixture
def two_days(world, bring):
    """Vision has a1 until Tuesday noon, and Speech one GPU of b1. Each node has four."""
    a1, b1 = (
        Asset.objects.create(cluster=world.cluster, name=name, gpu_count=4) for name in ("a1", "b1")
    )
    gpu = Device.objects.create(kind="gpu", uid="GPU-1", asset=b1)
    since = {"actor": world.operator, "cluster": world.cluster, "starts_at": at(-99)}
    allocations.grant(team=world.team, hosts="a1", ends_at=at(36), **since)
    allocations.grant(team=world.other_team, device_uid=gpu.uid, **since)
    bring(
        line(1, "vision", "COMPLETED", -9, -2, 2, 4, "a1"),
        line(2, "vision", "REQUEUED", 21, 22, 26, 6, "a1,b1"),
        line(2, "vision", "FAILED", 26, 29, 29.05, 4, "a1"),
        line(3, "speech", "COMPLETED", 23, 23, 50, 1, "b1"),
    )
    for node, kind, start, end in (
        (a1, "change", 4, 8),
        (a1, "fault", 6, 9),
        (b1, "person", 9, 10),
    ):
        Hold.objects.create(asset=node, kind=kind, placed_at=at(start), released_at=at(end))
    means = frame_of({gpu.pk: {"utilisation": 0, "power": 100}}, {}).pack()
    for node, hour, idle, wh in ((a1, 3, 180, 1000), (b1, 22, 60, 2000), (a1, 40, 240, 400)):
        sums = {"gpu_minutes": 240, "idle_gpu_minutes": idle, "gpu_energy_wh": wh}
        Hour.objects.create(asset=node, at=at(hour), minutes=60, means=means, peaks=means, **sums)
    return lambda actor=world.viewer, **asked: report.make(
        actor, **{"first_day": MONDAY, "last_day": TUESDAY} | asked
    )


def figures(found, *names):
    return [None if (it := getattr(found, name)) is None else round(it, 2) for name in names]


def test_a_cluster_whose_jobs_are_not_known_is_named(two_days, world, signed_in):
    assert two_days().clusters_without_jobs == []
    Cluster.objects.create(name="west")
    days = {"first_day": MONDAY, "last_day": TUESDAY}
    assert "No job is known in west" in signed_in(world.viewer).get(reverse("usage"), days).text


def test_a_retired_node_counts_until_it_was_retired(two_days):
    Asset.objects.filter(name="a1").update(retired_at=at(42))
    whole = two_days().total.whole
    assert whole.spare_gpu_hours == 6 * 4 + 3 * 43
    assert whole.energy_measured == pytest.approx(3 / 90)


def test_a_node_that_was_brought_back_does_not_count_while_it_was_retired(two_days, world):
    a1 = Asset.objects.get(name="a1")
    twin = Asset.objects.create(cluster=world.cluster, name="twin")
    for node, start, end in [(twin, 37, 41), (a1, 42, 44), (a1, 47, 60)]:
        world.clock.move_to(at(start), tick=False)
        retiring.retire(world.operator, [node], "Lent")
        world.clock.move_to(at(end), tick=False)
        retiring.bring_back(world.operator, [node])
    merging.merge(world.operator, a1, twin)

    whole = two_days().total.whole
    assert whole.spare_gpu_hours == pytest.approx((12 - 3) * 4 + 3 * 43)
    assert whole.energy_measured == pytest.approx(3 / (96 - 3))


def test_each_figure(two_days):
    found = two_days()
    speech, vision, nobody = (each.whole for each in found.teams)
    assert figures(vision, *ADDITIVE) == [32.2, 2, 1, 144, 3, 8, 12, 2.5, None]
    assert figures(speech, *ADDITIVE) == [25, 1, 0, 48, 1, 1, 0, 0.1, None]
    # Spare is a1's last 12 hours, and 3 GPUs of b1 but for a hold's hour and a job's four.
    assert figures(nobody, *ADDITIVE) == [0, 0, 0, 0, None, 3, 0, 0.8, 48 + 3 * 43]
    assert figures(vision, "wait_median_s", "wait_p95_s", "peak_gpus") == [7200, 10_800, 6]
    assert vision.idle_measured == pytest.approx(4 / 144)
    assert figures(found.total.whole, "peak_gpus", "peak_jobs", "energy_kwh") == [7, 2, 3.4]
    assert found.total.whole.energy_measured == pytest.approx(3 / 96)
    assert [figures(day, "gpu_hours", "idle_gpu_hours") for day in found.teams[1].periods] == [
        [20, 3],
        [12.2, None],
    ]


def test_reserved_hours_with_no_job(world, two_days, bring):
    def unused(actor=world.viewer):
        return [figures(each.whole, "unused_gpu_hours")[0] for each in two_days(actor).teams]

    # Speech's GPU waits 23 hours for its job, but for an hour's hold. Vision's 144 hours have
    # 20 of holds and 8 + 12 + 0.2 of jobs.
    assert unused() == [22, 103.8, 0]
    bring(line(4, "unassigned", "COMPLETED", 10, 10, 12, 4, "a1"))
    assert unused()[1:2] == unused(world.owner) == [95.8]
    bring(line(5, "speech", "COMPLETED", 10, 10, 12, 4, "a1").rpartition("|")[0], header=NO_NODES)
    assert unused() == [None, None, 0]
    assert unused(world.owner) == [None]


def test_a_job_larger_than_its_teams_own_gpu_takes_the_rest_from_what_is_spare(two_days, bring):
    before = two_days().total.whole.spare_gpu_hours
    bring(line(4, "speech", "COMPLETED", 12, 12, 14, 3, "b1"))
    assert before - two_days().total.whole.spare_gpu_hours == pytest.approx(2 * 2)


def test_reports_of_each_day_add_up_to_one_of_both(two_days):
    whole = two_days().total.whole
    days = [two_days(first_day=day, last_day=day).total.whole for day in (MONDAY, TUESDAY)]
    for name in (*ADDITIVE, "unused_gpu_hours"):
        assert sum(getattr(day, name) or 0 for day in days) == pytest.approx(getattr(whole, name))


def test_an_owner_gets_the_same_figures_of_their_team_alone(world, two_days):
    own = two_days(world.owner)
    assert own.teams == [own.total] == two_days().teams[1:2]
    with pytest.raises(Forbidden, match="no team of that name"):
        two_days(world.owner, team="Speech")


def test_what_is_not_known_is_not_zero(world, two_days, bring):
    before = two_days(first_day=date(2026, 2, 1), last_day=date(2026, 2, 2)).total.whole
    assert (
        figures(before, "gpu_hours", "failed_starts", "spare_gpu_hours", "energy_kwh") == [None] * 4
    )
    bring("9|COMPLETED|2026-03-05T01:00:00|2026-03-05T03:00:00", header="JobID|State|Start|End")
    day = two_days(first_day=date(2026, 3, 5), last_day=date(2026, 3, 5)).total.whole
    assert figures(day, "gpu_hours", "job_hours_of_unknown_size", "jobs_started") == [None, 2, 1]


def test_the_page_the_csv_and_the_api_agree(world, two_days, signed_in):
    world.team.name = "=Vision"
    world.team.save()
    client, days = signed_in(world.viewer), {"first_day": MONDAY, "last_day": TUESDAY}
    assert "3% measured" in client.get("/usage/", days).text
    rows = client.get("/usage.csv", days | {"step": "whole"}).text.splitlines()
    assert rows[1].startswith("'=Vision,2026-03-02T00:00:00+00:00,2026-03-04T00:00:00+00:00,32.2,")
    assert rows[1].endswith(",,no")
    assert client.read("usage/report/", **days)["total"]["whole"]["gpu_hours"] == pytest.approx(
        57.2
    )
    for bad in ("9999-12-31", "0001-01-01", "soon"):
        assert 'class="error" role="alert"' in client.get("/usage/", {"last_day": bad}).text
        assert client.get("/api/v1/usage/export/", {"last_day": bad}).status_code == 400


@pytest.mark.parametrize("name", ["all-fields-invalid-utf8", "custom-delimiter-multiline"])
def test_real_accounting_gives_the_expected_gpu_hours(world, corpus, name):
    path = corpus / "slurm-sacct" / f"{name}.txt"
    expected = json.loads(path.with_suffix(".expected.json").read_text())["jobs"]
    import_files(world.operator, world.cluster, [(name, path.read_bytes)] * 2)
    day = date.fromisoformat(expected[0]["start"][:10])
    found = report.make(world.viewer, first_day=day, last_day=day + timedelta(days=3)).total.whole
    hours = sum(job["gpu_count"] * job["elapsed_s"] for job in expected) / 3600
    assert (found.gpu_hours, found.jobs_started) == (pytest.approx(hours), len(expected))


def test_real_accounting_without_gpu_counts_gives_each_run_once_and_no_hours(world, corpus):
    path = corpus / "slurm-sacct" / "arrays-and-steps.txt"
    expected = json.loads(path.with_suffix(".expected.json").read_text())["counts"]["jobs"]
    import_files(world.operator, world.cluster, [("jobs", path.read_bytes)] * 2)
    found = report.make(world.viewer, first_day=date(2021, 3, 1), last_day=date(2021, 5, 1))
    assert figures(found.total.whole, "jobs_started", "gpu_hours") == [expected, None]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(-50, 900), st.integers(0, 300), st.integers(1, 64)), max_size=9),
    st.sampled_from(list(periods.STEPS)),
    st.sampled_from(["UTC", "Europe/Oslo", "Asia/Kolkata"]),
)
def test_periods_add_up_however_time_is_divided(runs, step, zone):
    """The days take in a change of the clocks, and the start of a month."""
    edges = periods.edges(MONDAY, date(2026, 4, 4), step, ZoneInfo(zone), NOW.replace(year=2027))
    tally, hours, starts = Tally(edges), 0, 0
    tally.spread(Sum.ACCOUNTED_HOURS, Span(edges[0], edges[-1]))
    for start, length, gpus in runs:
        span = Span(at(start), at(start + length))
        tally.spread(Sum.USED, span, gpus)
        tally.add(Sum.STARTS, span.start)
        tally.runs.append((span, gpus))
        inside = min(span.end, edges[-1]) - max(span.start, edges[0])
        hours += gpus * max(inside / timedelta(hours=1), 0)
        starts += edges[0] <= span.start < edges[-1]
    parts = tally.periods()
    assert sum(part.gpu_hours for part in parts) == pytest.approx(hours)
    assert sum(part.jobs_started for part in parts) == starts
    for part in parts:
        moments = {max(at(start), part.start) for start, _, _ in runs if at(start) < part.end}
        loads = (sum(g for s, n, g in runs if at(s) <= t < at(s + n)) for t in moments)
        assert part.peak_gpus == max(loads, default=0)
