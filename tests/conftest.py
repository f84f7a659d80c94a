import gc
import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from django.core.management.commands import migrate
from django.db import connection

from seatrial.console import schema
from seatrial.core import append_only
from seatrial.inventory.connectors import probe_sessions
from tests.clients import signed_in, with_token  # noqa: F401
from tests.rigs.kubernetes import KubernetesRig
from tests.rigs.slurm import SlurmRig
from tests.rigs.sshd import Sshd
from tests.world import World

APPEND_ONLY = ["core_auditentry", "changes_revision", "changes_approval"]


def pytest_collection_finish():
    # All that has been imported stays, so the collector need not go through it again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker(
            "django_db"
        ):
            item.add_marker("database")
        # The tests of each large rig stay on one worker, so that it starts once.
        for rig in {"slurm", "kubernetes"} & set(item.fixturenames):
            item.add_marker(rig)
            item.add_marker("slow")
            item.add_marker(pytest.mark.xdist_group(rig))
        # The limit is only to end a hang, and a busy machine takes three times as long.
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="session")
def django_db_setup(request):
    """Makes the tables as a new console does, which is far quicker than replaying migrations."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrate.Command, "handle", lambda *_, **__: schema.update())
        request.getfixturevalue("django_db_setup")


@pytest.fixture(autouse=True)
def data_dir(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"
    settings.DATA_DIR.mkdir()
    return settings.DATA_DIR


@pytest.fixture(autouse=True)
def _close_probe_sessions():
    yield
    probe_sessions.close()


@pytest.fixture
def world(db, data_dir, time_machine):
    """A cluster with one person in each role, simulated hosts on demand, and a clock to wind."""
    return World(data_dir, time_machine)


def _outside_data(name):
    folder = Path(os.environ.get("SEATRIAL_TEST_DATA", "")) / name
    if "SEATRIAL_TEST_DATA" not in os.environ or not folder.is_dir():
        pytest.skip(f"no data: SEATRIAL_TEST_DATA does not name a folder with {name}/")
    return folder


@pytest.fixture(scope="session")
def corpus():
    """Real outputs of the field's tools, which are not part of this repository."""
    return _outside_data("corpus")


@pytest.fixture(scope="session")
def real_bulletins():
    """Some of NVIDIA's, which may not be copied into this repository."""
    return _outside_data("bulletins")


@pytest.fixture(scope="session")
def program():
    """Finds a program, or skips the test. CI fails on a skip that begins "missing program"."""

    def find(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
        return path or pytest.skip(f"missing program: {name}")

    return find


@pytest.fixture
def sshd(tmp_path, program):
    """A real SSH server on loopback. `sshd.host(name)` makes a host to reach through it."""
    with Sshd(tmp_path / "ssh", program) as server:
        yield server


@pytest.fixture(scope="session")
def slurm_daemons(program):
    with SlurmRig(program) as rig:
        yield rig


@pytest.fixture
def slurm(slurm_daemons):
    """Real Slurm daemons, with gpu[1-4] idle."""
    slurm_daemons.reset()
    return slurm_daemons


@pytest.fixture(scope="session")
def kubernetes_daemons(tmp_path_factory, program):
    with KubernetesRig(tmp_path_factory.mktemp("kubernetes"), program) as rig:
        yield rig


@pytest.fixture
def kubernetes(kubernetes_daemons):
    """A real Kubernetes API on loopback, with nothing in it."""
    kubernetes_daemons.reset()
    return kubernetes_daemons


@pytest.fixture(scope="session")
def torch_python():
    """A Python that has PyTorch, which is too large for `make test` to install."""
    if importlib.util.find_spec("torch") is None:
        pytest.skip("missing program: torch")
    return sys.executable


@pytest.fixture(scope="session", autouse=True)
def _flush_past_the_triggers():
    """Transactional tests end by emptying every table, which append-only tables refuse."""
    operations = type(connection.ops)
    flush = operations.execute_sql_flush

    def flush_unprotected(self, statements):
        for table in APPEND_ONLY:
            append_only.unprotect(self.connection, table)
        flush(self, statements)
        for table in APPEND_ONLY:
            append_only.protect(self.connection, table)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operations, "execute_sql_flush", flush_unprotected)
        yield
