import json
from datetime import timedelta

import pytest
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from seatrial.console import server_embedded
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.slurm import Slurm
from seatrial.inventory.models import Asset, Source, Transport
from tests.rigs.console import Console
from tests.rigs.daemon import free_port


@pytest.fixture
def doctor(shell, lab, settings):
    settings.REDIS_URL = None

    def examine(*arguments):
        done = shell.run("doctor", "--json", *arguments)
        report = json.loads(done.stdout)
        assert report["ok"] == (done.exit_code == 0)
        for each in report["checks"]:
            assert bool(each["next_step"]) == (each["status"] in ("failed", "unknown"))
        lines = (f"{each['check']} {each['status']}: {each['detail']}" for each in report["checks"])
        return done.exit_code, "\n".join(lines)

    return examine


def test_an_embedded_console_must_be_running_and_keeping_up(doctor, lab):
    assert "workers failed: No console is running" in doctor()[1]
    with server_embedded.sole_console():
        status, said = doctor()
        assert (status, said.count(" ok:"), said.count("not_used")) == (0, 3, 5)
        long_ago = timezone.now() - timedelta(hours=1)
        lab.begun("gpu1", "draining").targets.update(due_at=long_ago)
        status, said = doctor()
    assert (status, "minutes late" in said) == (1, True)


def test_what_cannot_be_checked_does_not_pass(doctor, settings):
    settings.REDIS_URL = f"redis://:secret@127.0.0.1:{free_port()}/0"

    status, said = doctor("--only", "broker")
    assert (status, "broker failed" in said, "secret" in said) == (1, True, False)
    assert doctor("--only", "beat") == (3, "beat unknown: It cannot be checked without the broker.")


def test_a_database_that_is_behind_is_reported_and_not_migrated(doctor):
    MigrationRecorder.Migration.objects.filter(app="sessions").delete()

    status, said = doctor()

    assert (status, "lacks 1 migration" in said, "ssh unknown" in said) == (1, True, True)


def test_ssh_is_tried_afresh_and_leaves_nothing_on_the_node(doctor, lab, sshd, data_dir):
    node = sshd.host("gpu1")
    sshd.configure(data_dir)
    for name in ("gpu1", "gpu2"):  # the second has no key
        Asset.objects.create(cluster=lab.cluster, name=name, transport=Transport.SSH)

    status, said = doctor("--only", "ssh")

    assert status == 1
    assert "ssh failed: gpu2 refused the login" in said
    assert "ssh ok: Logged in and ran Python on gpu1." in said
    assert doctor("--only", "ssh", "--hosts", "gpu1")[0] == 0
    Asset.objects.filter(name="gpu1").delete()
    Asset.objects.filter(name="gpu2").update(address="gpu1")
    assert doctor("--only", "ssh")[0] == 0
    assert not (node.home / "probe").exists()
    assert not (data_dir / "ssh").exists()


def test_a_scheduler_that_does_not_answer_fails(doctor, lab, monkeypatch):
    def refuse(*_):
        raise HostError("Unable to contact slurm controller")

    monkeypatch.setattr(Slurm, "run", refuse)
    Source.objects.create(cluster=lab.cluster, name="slurm", kind="slurm", interval_minutes=2)

    status, said = doctor("--only", "schedulers")

    assert (status, "Unable to contact" in said) == (1, True)


def test_a_real_slurm_is_asked(doctor, lab, slurm, data_dir):
    slurm.configure(data_dir)
    Source.objects.create(cluster=lab.cluster, name="slurm", kind="slurm", interval_minutes=2)

    status, said = doctor("--only", "schedulers")

    assert (status, "lists 4 nodes" in said) == (0, True), said


@pytest.mark.slow
def test_it_creates_nothing_where_there_is_no_console(tmp_path):
    done = Console(tmp_path / "none").cli("doctor", check=False)

    assert (done.returncode, "There is no database at" in done.stdout) == (1, True), done.stderr
    assert "Next: Check --data-dir" in done.stdout
    assert not (tmp_path / "none").exists()
