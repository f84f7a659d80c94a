"""A large import lets others write, and leaves no half of itself."""

import sqlite3
from contextlib import closing, suppress

import pytest
from django.db import connection

from seatrial.core import batched_writes
from seatrial.core.actors import Actor
from seatrial.core.models import AuditEntry
from seatrial.inventory.faults import from_logs
from seatrial.inventory.imports import crash_recovery, schedulers
from seatrial.inventory.models import Allocation, Asset, Fault, Import, Report, SchedulerState
from seatrial.inventory.services import allocations, withdrawals
from seatrial.inventory.services.file_imports import import_files
from seatrial.inventory.sheets import allocations as allocation_sheet
from seatrial.inventory.sheets import racks

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL has no one write lock"),
]

SHEET = "node,rack\ngpu1,A\ngpu2,B\ngpu3,C\n"
UUID = "GPU-11111111-aaaa-4bbb-8ccc-00000000000"
REPORTS = "".join(f"gpu{n}: index, uuid, name\ngpu{n}: 0, {UUID}{n}, NVIDIA B200\n" for n in "123")
both = pytest.mark.parametrize("text", [SHEET, REPORTS], ids=["sheet", "reports"])


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    monkeypatch.setattr(batched_writes, "HOLD_SECONDS", 0)


def store(world, text, *, by=None, **options):
    [result] = import_files(
        by or Actor.shell(), world.cluster, [("all.txt", text.encode)], **options
    )
    return result


def nodes_seen_by_another_writer(path):
    """None while it is locked out."""
    with closing(sqlite3.connect(path, timeout=0)) as other, suppress(sqlite3.OperationalError):
        other.execute("BEGIN IMMEDIATE")
        return other.execute(f"SELECT count(*) FROM {Asset._meta.db_table}").fetchone()[0]


@both
def test_others_write_between_its_batches(world, text, monkeypatch):
    path, seen = connection.settings_dict["NAME"], set()
    monkeypatch.setattr(
        batched_writes.time, "sleep", lambda _: seen.add(nodes_seen_by_another_writer(path))
    )
    assert not store(world, text).problems
    assert seen == {0, 1, 2, 3}
    assert not list(world.data_dir.glob("unfinished-imports/*"))


@both
def test_a_dry_run_locks_nobody_out(world, text, monkeypatch):
    path, seen, save = connection.settings_dict["NAME"], [], Asset.save

    def watched(*args, **kwargs):
        seen.append(nodes_seen_by_another_writer(path))
        save(*args, **kwargs)

    monkeypatch.setattr(Asset, "save", watched)
    parts = store(world, text, dry_run=True).parts
    assert "+ Node gpu3" in parts[-1].changes
    assert set(seen) == {0}
    assert not Asset.objects.exists()


@pytest.mark.parametrize("text", [SHEET + "gpu1,D\n", REPORTS.replace("gpu3", "sim1")])
def test_a_refusal_at_its_end_stores_nothing(world, text):
    world.fleet("sim1")
    assert store(world, text).problems
    assert (Asset.objects.count(), Report.objects.count()) == (1, 0)


@both
def test_one_that_is_cut_short_is_finished(world, text, monkeypatch):
    def crash(_):
        crash_recovery.sweep()  # which leaves alone an import that is going on
        if Asset.objects.count() == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(batched_writes.time, "sleep", crash)
        with pytest.raises(KeyboardInterrupt):
            store(world, text)
    for _ in range(2):
        crash_recovery.sweep()
    assert Asset.objects.count() == 3
    assert Asset.objects.exclude(rack=None).count() + Report.objects.count() == 3
    assert AuditEntry.objects.get(action="import.finish").summary.startswith("Finished")


def between_batches(monkeypatch, when, edit):
    """Someone else makes the edit in the first pause at which `when` holds."""
    waiting = [edit]
    monkeypatch.setattr(
        batched_writes.time, "sleep", lambda _: waiting and when() and waiting.pop()()
    )


def left_out():
    entries = AuditEntry.objects.filter(action="import.overtaken")
    return list(entries.values_list("summary", flat=True))


@pytest.mark.parametrize("crash", [False, True])
def test_only_the_row_that_a_later_edit_overtook_is_left_out(world, monkeypatch, crash):
    store(world, SHEET)
    monkeypatch.setattr(allocation_sheet, "_AT_ONCE", 1)

    def edit():
        allocations.grant(world.operator, world.cluster, world.other_team, hosts="gpu2")
        if crash:
            raise KeyboardInterrupt

    between_batches(monkeypatch, Allocation.objects.exists, edit)
    with suppress(KeyboardInterrupt):
        result = store(world, "team,node\n" + "".join(f"{world.team},gpu{n}\n" for n in "123"))
        assert (result.problems, result.parts[0].notes) == ([], left_out())
        assert len(result.parts[0].changes) == 2
    crash_recovery.sweep()

    owners = {each.asset.name: each.team for each in Allocation.objects.all()}
    assert owners == {"gpu1": world.team, "gpu2": world.other_team, "gpu3": world.team}
    [words] = left_out()
    assert f"Row 3, column B (node): {world.other_team} already has" in words


def test_an_accepted_file_is_finished_though_its_importer_has_left(world, monkeypatch):
    store(world, SHEET)
    monkeypatch.setattr(allocation_sheet, "_AT_ONCE", 1)

    def crash():
        raise KeyboardInterrupt

    between_batches(monkeypatch, Allocation.objects.exists, crash)
    with suppress(KeyboardInterrupt):
        store(
            world,
            "team,node\n" + "".join(f"{world.team},gpu{n}\n" for n in "123"),
            by=world.operator,
        )
    assert Allocation.objects.count() == 1
    world.operator.user.grants.all().delete()

    crash_recovery.sweep()

    assert Allocation.objects.count() == 3


def test_only_the_host_that_a_later_edit_overtook_is_left_out(world, monkeypatch):
    between_batches(monkeypatch, Report.objects.exists, lambda: world.fleet("gpu2"))
    result = store(world, REPORTS)
    assert [part.outcome for part in result.parts] == ["stored", "overtaken", "stored"]
    assert {report.asset.name for report in Report.objects.all()} == {"gpu1", "gpu3"}
    [words] = left_out()
    assert "gpu2 is simulated" in words


def test_an_allocation_that_is_ended_meanwhile_stays_ended(world, monkeypatch):
    store(world, SHEET)
    first, last = allocations.grant(world.operator, world.cluster, world.team, hosts="gpu[1-2]")
    has_moved = Allocation.objects.filter(pk=first.pk).exclude(ends_at=None).exists
    between_batches(monkeypatch, has_moved, lambda: allocations.end(world.operator, last))
    result = store(world, f"team,node,until\n{world.team},gpu[1-2],2199-01-01\n")
    assert list(Allocation.objects.unended()) == [first]
    assert "has ended, and was left so" in result.parts[0].notes[0]


@pytest.mark.parametrize(
    ("module", "model", "line"),
    [
        (schedulers, SchedulerState, "NodeName=gpu{n} Gres=gpu:8 State=IDLE CfgTRES=cpu=1\n"),
        (
            from_logs,
            Fault,
            "2026-03-0{n}T09:00:00+0000 gpu1 kernel: NVRM: Xid (PCI:0000:1A:00): 48, x\n",
        ),
    ],
    ids=["nodes", "log"],
)
def test_one_long_list_is_stored_in_batches_too(world, monkeypatch, module, model, line):
    store(world, SHEET)
    seen = set()
    monkeypatch.setattr(module, "_AT_ONCE", 1)
    monkeypatch.setattr(batched_writes.time, "sleep", lambda _: seen.add(model.objects.count()))
    assert not store(world, "".join(line.format(n=n) for n in "123")).problems
    assert seen == {0, 1, 2, 3}


def test_the_nodes_of_a_fabric_move_to_their_domain_together(world, monkeypatch):
    store(world, SHEET)
    Asset.objects.update(nvlink_fabric="one")
    monkeypatch.setattr(racks, "_AT_ONCE", 2)
    assert not store(world, "node,nvlink domain\ngpu[1-3],nvl1\n").problems
    assert Asset.objects.filter(nvlink_domain__name="nvl1").count() == 3


@both
def test_what_others_write_between_its_batches_is_not_withdrawn_with_it(world, text, monkeypatch):
    def add_one(_):
        name = f"other{Asset.objects.count()}"
        Asset.objects.create(cluster=world.cluster, name=name)

    with monkeypatch.context() as patch:
        patch.setattr(batched_writes.time, "sleep", add_one)
        store(world, text)
    others = set(Asset.objects.filter(name__startswith="other"))
    withdrawals.withdraw(Actor.shell(), Import.objects.get())
    assert set(Asset.objects.all()) == others != set()
