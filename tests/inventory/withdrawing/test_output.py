"""Withdrawing the saved output of tools."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from seatrial.capacity.jobs.job_rows import Run
from seatrial.capacity.jobs.store import JobStore
from seatrial.capacity.models import Job
from seatrial.core.errors import Conflict
from seatrial.core.models import AuditEntry
from seatrial.inventory.corrections import merging, retiring
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.formats.file_reader import read
from seatrial.inventory.imports.stores import STORES
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import (
    Alias,
    Asset,
    Device,
    Event,
    Fault,
    Import,
    ImportStep,
    JournalEntry,
    Placement,
    Pool,
    Report,
    Version,
)
from seatrial.inventory.services import allocations, nodes
from seatrial.inventory.views import withdrawals as views
from seatrial.monitoring.models import Minute
from seatrial.repairs import opening
from seatrial.repairs import services as repairs
from seatrial.repairs.models import Repair
from tests.inventory.formats import SAMPLES, prefixed
from tests.inventory.formats.test_importing import ONE_GPU, XML, driver, on, other

LOG = "2026-03-10T00:00:00+0000 gpu1 kernel: NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off\n"
OF_EACH_KIND = {read(text.encode()).kind.name: text for text in SAMPLES.values()}
STORING = [kind for kind in OF_EACH_KIND if kind in STORES]


def probe(text=XML, name="gpu1"):
    snapshot = read(text.encode()).parts[0].output.snapshot
    ingest(Asset.objects.get(name=name), snapshot, at=timezone.now() + timedelta(seconds=1))


def bring_kind(files, kind):
    text = OF_EACH_KIND[kind]
    return files.bring(
        text, kind, node="gpu1" if read(text.encode()).parts[0].output.of_one_node else ""
    )


def as_released():
    """As the migration leaves what 0.1.0 stored."""
    JournalEntry.objects.all().delete()
    for report in Report.objects.all():
        report.steps.exclude(pk=report.steps.first().pk).delete()
    ImportStep.objects.update(journalled=False)


@pytest.mark.slow
def test_every_kind_alone_leaves_nothing_and_can_be_imported_again(files):
    before = files.everything()
    for kind in [*STORING, "fio"]:
        imported = bring_kind(files, kind)
        assert files.everything() != before, kind
        files.withdraw(imported)
        assert files.everything() == before, kind
    assert not JournalEntry.objects.exists()


@pytest.mark.slow
def test_each_kind_on_top_of_the_others_puts_back_what_was_there(files):
    layers = []
    for kind in STORING:
        layers.append((kind, files.everything(), bring_kind(files, kind)))
    for kind, before, imported in reversed(layers):
        files.withdraw(imported)
        assert files.everything() == before, kind


@pytest.mark.slow
def test_withdrawing_all_in_another_order_leaves_nothing(files):
    before = files.everything()
    imports = [bring_kind(files, kind) for kind in STORING]
    for place in sorted(range(len(imports)), key=lambda place: place * 7 % len(imports)):
        files.withdraw(imports[place])
    assert files.everything() == before


def test_a_dry_run_says_the_same_and_changes_nothing(files):
    imported = files.bring(XML, node="gpu1")
    before = files.everything()
    foreseen = files.withdraw(imported, dry_run=True)
    assert files.everything() == before
    assert foreseen["removed", "node"] == ["gpu1"]
    assert len(foreseen["removed", "GPU"]) == 2
    assert files.withdraw(imported, reason="A typo") == foreseen
    entry = AuditEntry.objects.get(action="import.withdraw")
    assert "saved.txt (A typo). Removed 1 node, 2 GPUs" in entry.summary
    with pytest.raises(Conflict, match="has withdrawn this import already"):
        files.withdraw(imported)


def test_another_node_s_file_is_taken_off_with_its_gpus(files):
    files.bring(XML, node="gpu1")
    before = files.everything()
    wrong = files.bring(other(on(5, "570.172.08")), node="gpu1")
    assert (
        "gpu1 Driver: Running 570.172.08 → 580.95.05"
        in files.withdraw(wrong)["restored", "version"]
    )
    assert files.everything() == before


def test_a_gpu_that_went_missing_only_in_the_file_is_back(files):
    files.bring(XML, node="gpu1")
    before = files.everything()
    short = files.bring(on(5, "580.95.05", ONE_GPU), node="gpu1")
    assert Fault.objects.open().filter(kind="missing").exists()
    files.withdraw(short)
    assert files.everything() == before


def test_what_the_node_itself_has_said_since_stays(files):
    imported = files.bring(XML, node="gpu1")
    probe()
    fates = files.withdraw(imported)
    assert [key for key in fates if key[0] == "removed"] == [("removed", "report")]
    assert (Device.objects.gpus().count(), driver()) == (2, "580.95.05")


def test_a_node_that_has_sent_telemetry_since_stays(files):
    imported = files.bring(XML, node="gpu1")
    later = timezone.now() + timedelta(minutes=1)
    Minute.objects.create(asset=Asset.objects.get(), at=later, span=1, values=b"")
    assert files.withdraw(imported)["kept", "node"] == ["gpu1"]
    assert Device.objects.gpus().count() == 2


def test_a_name_that_only_the_file_had_is_forgotten(files):
    files.bring(XML, node="gpu1")
    before = files.everything()
    imported = files.bring(on(5, "580.95.05"), node="gpu1.example.com")
    assert Alias.objects.exists()
    files.withdraw(imported)
    assert files.everything() == before


def test_a_retired_node_gets_no_gpus_back(files, world):
    files.bring(XML, node="gpu1")
    wrong = files.bring(other(on(5, "570.172.08")), node="gpu1")
    retiring.retire(world.operator, [Asset.objects.get()], "Sold")
    files.withdraw(wrong)
    assert {(x.uid[:8], x.state) for x in Device.objects.gpus()} == {("GPU-1111", "removed")}


def test_wrong_gpus_go_even_after_the_node_has_corrected_them(files):
    files.bring(XML, node="gpu1")
    wrong = files.bring(other(on(5, "570.172.08")), node="gpu1")
    probe()
    files.withdraw(wrong)
    assert {(gpu.uid[:8], gpu.state) for gpu in Device.objects.gpus()} == {("GPU-1111", "present")}
    assert driver() == "580.95.05"
    assert not Event.objects.filter(summary__contains="570.172.08").exists()


def test_what_a_later_file_has_too_stays_until_that_is_withdrawn(files):
    before = files.everything()
    first = files.bring(XML, node="gpu1")
    second = files.bring(on(5, "595.45.04"), node="gpu1")
    gpus = set(Device.objects.values_list("pk", flat=True))
    assert files.withdraw(first)["kept", "node"] == ["gpu1"]
    assert (set(Device.objects.values_list("pk", flat=True)), driver()) == (gpus, "595.45.04")
    files.withdraw(second)
    assert files.everything() == before


def test_the_middle_of_three_leaves_one_change_on_the_timeline(files):
    days = ((2, "570.1"), (4, "999.9"), (6, "580.1"))
    _, middle, last = (files.bring(on(*each), node="gpu1") for each in days)
    files.withdraw(middle)
    [event] = Event.objects.filter(data__component="driver")
    assert event.summary == "Driver running: 570.1 → 580.1"
    files.withdraw(last)
    assert driver() == "570.1"


def test_a_file_that_was_kept_as_history_applies_once_the_newer_is_gone(files):
    wrong = files.bring(on(9, "999.9"), node="gpu1")
    older = files.bring(XML, "older.xml", node="gpu1")
    assert driver() == "999.9"
    files.withdraw(wrong)
    assert (driver(), Device.objects.gpus().count()) == ("580.95.05", 2)
    assert files.notes == ["older.xml was kept only as history, and now applies."]
    files.withdraw(older)
    assert not Asset.objects.exists()


def test_the_same_file_twice_is_one_import(files):
    first = files.bring(XML, node="gpu1")
    assert files.bring(XML.replace("\n", "\r\n"), "copy.xml", node="gpu1") == first
    files.withdraw(first)
    assert not Asset.objects.exists()
    assert files.bring(XML, node="gpu1") != first
    assert driver() == "580.95.05"


def test_the_corrected_file_keeps_the_hosts_that_were_right(files):
    typo = files.bring(prefixed(gpu1=XML, gpu22=other(XML)), "typo.txt")
    files.bring(prefixed(gpu1=XML, gpu3=XML.replace("GPU-1111", "GPU-3333")), "right.txt")
    assert files.withdraw(typo)["removed", "node"] == ["gpu22"]
    assert list(Asset.objects.values_list("name", "gpu_count")) == [("gpu1", 2), ("gpu3", 2)]


def test_a_node_that_a_team_was_given_stays_and_says_why(files, world):
    imported = files.bring(XML, node="gpu1")
    allocations.grant(world.operator, world.cluster, world.team, hosts="gpu1")
    assert files.withdraw(imported)["kept", "node"] == ["gpu1"]
    assert (Asset.objects.get().gpu_count, Version.objects.count()) == (0, 0)


@pytest.fixture
def logged(files, world):
    """A log whose fault has held its node, and opened a repair."""
    files.bring(XML, node="gpu1")
    nodes.organise(world.operator, world.cluster, "gpu1", pool="main")
    pool = Pool.objects.get()
    nodes.configure_pool(world.admin, pool, max_out=None, standards={}, acceptance_suite="quick")
    automatic_holds.configure(
        world.operator, world.cluster, enabled=True, max_per_hour=3, max_held=3
    )
    files.before = files.everything()
    imported = files.bring(LOG)
    automatic_holds.sweep()
    opening.sweep()
    assert world.held() == [("gpu1", "acceptance"), ("gpu1", "fault")]
    return imported


def test_a_fault_takes_its_holds_and_its_untouched_repair_along(files, world, logged):
    reference = Repair.objects.get().reference
    assert files.withdraw(logged)["removed", "repair"] == [f"{reference} gpu1"]
    assert world.held() == []
    assert files.everything() == files.before


def test_a_repair_in_which_something_was_done_is_closed_and_keeps_its_fault(files, world, logged):
    repairs.set_ticket(world.operator, Repair.objects.get(), ticket="RMA-1", note="")
    files.withdraw(logged)
    assert (Repair.objects.get().state, world.held()) == ("closed", [])
    assert "withdrew the import of saved.txt" in Repair.objects.get().faults.get().resolution


def test_a_node_with_another_critical_fault_stays_held(files, world, logged):
    files.bring(LOG.replace("1a:00): 79", "2b:00): 79"), "second.log")
    opening.sweep()
    files.withdraw(logged)
    assert ("gpu1", "fault") in world.held()
    assert Repair.objects.open().exists()
    assert Fault.objects.open().get().slot == "0000:2b:00.0"


def test_a_fault_that_a_longer_log_has_too_stays(files, world, logged):
    files.bring(LOG + LOG.replace("79, GPU has fallen off", "31, MMU Fault"), "longer.log")
    files.withdraw(logged)
    assert Fault.objects.open().filter(xid=79).exists()
    assert ("gpu1", "fault") in world.held()


@pytest.mark.slow
def test_what_the_first_release_stored_is_withdrawn_as_far_as_is_known(files):
    before = files.everything()
    for kind in (
        "nvidia-smi-xml",
        "nvidia-bug-report",
        "kernel-log",
        "slurm-nodes",
        "ibnetdiscover",
    ):
        imported = bring_kind(files, kind)
        as_released()
        files.withdraw(imported)
        assert files.everything() == before, kind
        assert "kept no record of what it wrote" in files.notes[0]


def test_the_first_release_s_timeline_gives_back_versions_and_gpus(files):
    files.bring(XML, node="gpu1")
    wrong = files.bring(other(on(5, "570.172.08")), node="gpu1")
    as_released()
    files.withdraw(wrong)
    assert {(gpu.uid[:8], gpu.state) for gpu in Device.objects.gpus()} == {("GPU-1111", "present")}
    assert driver() == "580.95.05"
    files.withdraw(Import.objects.standing().get())
    assert not Asset.objects.exists()


def test_what_was_seen_since_the_first_release_stays(files):
    imported = files.bring(XML, node="gpu1")
    as_released()
    probe()
    files.withdraw(imported)
    assert (Device.objects.gpus().count(), driver()) == (2, "580.95.05")


def test_gpus_do_not_go_back_into_a_node_that_has_been_retired(files, world):
    files.bring(XML, node="gpu1")
    files.bring(other(XML), node="gpu2")
    wrong = files.bring(on(5, "580.95.05"), node="gpu2")
    retiring.retire(world.operator, [Asset.objects.get(name="gpu1")], "Sold")
    files.withdraw(wrong)
    assert not Device.objects.fitted().filter(asset__name="gpu1").exists()
    assert not Placement.objects.filter(asset__name="gpu1", until=None).exists()
    assert {x.uid[:8] for x in Device.objects.gpus().fitted()} & {"GPU-1111"} == set()


def test_a_merged_node_outlasts_the_file_that_added_one_of_its_records(files, world):
    typo = files.bring(XML, node="gup1")
    twin = Asset.objects.create(cluster=world.cluster, name="gpu1")
    merging.merge(world.operator, Asset.objects.get(name="gup1"), twin)
    assert files.withdraw(typo)["kept", "node"] == ["gup1"]


def test_a_job_that_a_poll_has_repeated_stays(files, world):
    imported = bring_kind(files, "slurm-sacct")
    job = Job.objects.exclude(ended_at=None).first()
    polled = Job(key=job.key, state=job.state, reason=job.reason, ended_at=job.ended_at)
    polled.started_at, polled.seen_at = job.started_at, timezone.now() + timedelta(minutes=1)
    JobStore(world.cluster, job.scheduler).store([Run(polled, job.node_list.split(","))])
    files.withdraw(imported)
    assert list(Job.objects.all()) == [job]


def test_the_page_previews_a_large_file_only_on_request(files, world, signed_in, monkeypatch):
    monkeypatch.setattr(views, "_MOST_STEPS_TO_PREVIEW", 0)
    path = reverse("import-withdraw", args=[files.bring(XML, node="gpu1").pk])
    client = signed_in(world.operator)
    first, asked = client.get(path).text, client.get(path, {"preview": 1}).text
    assert "which is about gpu1" in first
    assert ("Will be removed" in first, "Will be removed" in asked) == (False, True)
