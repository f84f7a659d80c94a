"""The real apt and dpkg, in a throwaway root with a repository in a folder."""

from datetime import timedelta

import pytest

from seatrial.changes.models import Step
from seatrial.changes.step_runner import StepRunner
from seatrial.core.site_config import Access
from seatrial.inventory.connectors.real_host import local_host
from seatrial.inventory.formats.snapshot import Software
from tests.changes.procedures.packages import NEW, NEWER, OLD, AptNode
from tests.changes.procedures.real_nodes import finish, real_fleet
from tests.changes.procedures.trial import Failed, Trial
from tests.rigs.sysfs import KERNEL

pytestmark = pytest.mark.slow

DRIVER = (f"nvidia-dkms-570-open_{OLD}", f"libnvidia-compute-570_{OLD}")
FABRIC_MANAGER, IMEX = f"nvidia-fabricmanager-570_{OLD}", f"nvidia-imex-570_{OLD}"


@pytest.fixture
def having(tmp_path, debs):
    def made(*installed):
        node = AptNode(tmp_path / "root", debs, *installed)
        if any("dkms" in name for name in installed):
            node.boot()
        return node

    return made


def upgrade(node, version=NEW, *, modules="open", platform=("nvswitch",), change=1, **probed):
    return Trial(
        node,
        "nvidia-driver",
        platform=platform,
        change=change,
        probed={"driver": OLD, **probed},
        driver_version=version,
        modules=modules,
    )


class Rigged:
    """Scripts go to the real probe, in the node's root. GPUs and benchmarks are simulated."""

    def __init__(self, lab, node):
        lab.monkeypatch.setenv("SEATRIAL_ROOT", str(node.path))
        self.lab, self.node, self.probe = lab, node, local_host(Access(), lab.data_dir)
        run = StepRunner.run

        def route(runner):
            self.current = self.probe if runner.step.attempt else lab.host("gpu1")
            run(runner)

        lab.monkeypatch.setattr(StepRunner, "run", route)

    def snapshot(self):
        self.lab.alter("gpu1", driver=self.node.loaded, driver_installed=self.node.loaded)
        running = self.node.read("usr/bin/nv-fabricmanager")
        software = [
            Software(component="fabric_manager", running=running),
            Software(component="kernel", installed=KERNEL),
        ]
        snapshot = self.lab.host("gpu1").snapshot()
        return snapshot.model_copy(update={"software": software, "kernel": KERNEL})

    def usage(self):
        return self.snapshot().usage()

    def start(self, request):
        return self.current.start(request)

    def follow(self, step_id, *rest):
        return self.current.follow(step_id, *rest)

    def prune(self, *arguments):
        return self.probe.prune(*arguments)


def test_the_engine_installs_a_driver_finds_it_slower_and_puts_the_old_one_back(lab, having):
    node = having(*DRIVER, FABRIC_MANAGER)
    node.hold("nvidia-dkms-570-open")
    was = node.packages()
    real_fleet(lab, "gpu1", Rigged(lab, node), gpus=2, driver_costs={NEW: 0.06})
    parameters = {"driver_version": NEW, "modules": "open"}
    change = lab.approved("gpu1", procedure="nvidia-driver", parameters=parameters)

    assert (
        finish(lab, change, each_turn=timedelta(seconds=2), pause=0.3, turns=600) == "rolled_back"
    )
    log = "\n".join(Step.objects.values_list("last_line", flat=True))
    assert f"nvidia-fabricmanager {NEW}-1" in log
    assert "slower" in lab.unit(change).note or "drop" in lab.unit(change).note
    assert (node.packages(), node.loaded) == (was, OLD)
    assert (
        node.calls("systemctl")
        == [
            "systemctl reboot",
            "systemctl enable --now nvidia-fabricmanager",
        ]
        * 2
    )


def test_fabric_manager_moves_to_exactly_the_drivers_version_and_back(having):
    node = having(*DRIVER, FABRIC_MANAGER, "agent_1.10")
    pin = f"Package: *nvidia*\nPin: version {OLD}*\nPin-Priority: 1000"
    node.write("etc/apt/preferences.d", {"nvidia": pin})
    was, untouched = node.packages(), node.files("etc", "usr", "var/lib")
    trial = upgrade(node)

    trial.check()
    assert node.files("etc", "usr", "var/lib") == untouched
    trial.apply(twice=True)
    # Not the newer fabric manager of the same name.
    held = ("nvidia-dkms-580-open", "libnvidia-compute-580", "nvidia-fabricmanager")
    assert node.packages() == dict.fromkeys(held, f"{NEW} held") | {"agent": "1.10"}
    assert node.loaded == NEW

    Trial(node, "package", packages="agent", version="2.0", change=2).apply()
    trial.roll_back(twice=True)
    assert (node.packages(), node.loaded) == (was | {"agent": "2.0 held"}, OLD)


def test_a_gb200_gets_imex_and_no_fabric_manager(having):
    node = having(*DRIVER, IMEX)
    trial = upgrade(node, NEWER, platform=["gb200"], imex=OLD)

    trial.check()
    trial.apply()

    assert set(node.packages()) == {"nvidia-dkms-open", "libnvidia-compute", "nvidia-imex"}
    assert node.calls("systemctl enable") == ["systemctl enable --now nvidia-imex"]
    assert trial.assignment.expected().keys() == {"driver", "imex", "kernel_module"}
    with pytest.raises(Failed, match="only with the open modules"):
        upgrade(node, modules="proprietary", platform=["gb200"]).check()


def test_a_pcie_node_gets_neither_and_can_change_its_kind_of_module(having):
    node = having(*DRIVER)
    trial = upgrade(node, modules="proprietary", platform=["gpu"])

    trial.apply()

    assert set(node.packages()) == {"nvidia-dkms-580", "libnvidia-compute-580"}
    assert node.calls("systemctl") == ["systemctl reboot"]


@pytest.mark.parametrize(
    ("withdrawn", "cause"),
    [
        (f"nvidia-fabricmanager_{NEW}", f"has {NEW} .open. in place of: nvidia-fabricmanager-570"),
        (FABRIC_MANAGER, f"no way back: no repository has nvidia-fabricmanager-570 {OLD}-1"),
        (f"libnvidia-compute-580_{NEW}", "apt cannot install these together"),
    ],
)
def test_a_package_that_is_missing_is_found_before_anything_is_touched(having, withdrawn, cause):
    node = having(*DRIVER, FABRIC_MANAGER)
    node.withdraw(withdrawn)

    with pytest.raises(Failed, match=cause):
        upgrade(node).check()


@pytest.mark.parametrize(
    ("name", "cause"),
    [(f"nvidia-fabricmanager_{NEW}", "cannot be downloaded"), (FABRIC_MANAGER, "no way back")],
)
def test_a_package_that_is_listed_but_damaged_cannot_be_had(having, name, cause):
    node = having(*DRIVER, FABRIC_MANAGER)
    file = node.repository / f"{name}-1.deb"
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[:-1] + b"!")

    with pytest.raises(Failed, match=cause):
        upgrade(node).check()


def test_nothing_else_is_removed_to_make_room(having):
    node = having(*DRIVER, FABRIC_MANAGER, f"trainer_{OLD}")

    with pytest.raises(Failed, match="apt would have to remove trainer"):
        upgrade(node).check()


def test_a_module_that_did_not_build_stops_it_before_the_reboot(having):
    node = having(*DRIVER)
    node.stand_in("modinfo", "exit 1")

    with pytest.raises(Failed, match=f"module for kernel {KERNEL} is missing"):
        upgrade(node, platform=[]).apply()
    assert node.calls("systemctl") == []


def test_a_fabric_that_does_not_come_up_fails_whatever_systemd_says(having):
    node = having(*DRIVER, FABRIC_MANAGER)
    node.write("usr/bin", {"nv-fabricmanager": "530.30.02"})
    trial = upgrade(node)

    with pytest.raises(Failed, match="not ready: In Progress"):
        trial.run(next(step for step in trial.procedure.apply if "fabric" in step.name))


def test_a_package_that_was_absent_is_removed_again(having):
    node = having(*DRIVER)
    was, trial = node.packages(), Trial(node, "package", packages="agent", version="2.0-1")
    assert trial.before["package"] == "(absent)"

    trial.roll_back()  # as after an apply that failed before it did anything
    trial.apply()
    trial.roll_back()

    assert node.packages() == was


def test_a_process_that_still_runs_the_old_package_is_named(having):
    node = having("agent_1.10")
    node.write("proc/77", {"comm": "agent", "maps": "55-56 r-xp 0 8:1 9 /usr/bin/agent (deleted)"})

    with pytest.raises(Failed, match="still running in agent"):
        Trial(node, "package", packages="agent", version="2.0", restart="agent").apply()
    assert node.calls("systemctl restart") == ["systemctl restart agent.service"]
    with pytest.raises(Failed, match=r"No repository has version 1\.1 of agent"):
        Trial(node, "package", packages="agent", version="1.1").check()


@pytest.mark.parametrize(
    "systemctl",
    ['[ "$2" != is-active ]', '[ "$1" != show ] || cat /proc/sys/kernel/random/uuid'],
    ids=["it has stopped", "it has been started again"],
)
def test_a_service_that_crashes_after_its_restart_fails_the_step(having, systemctl):
    node = having("agent_1.10")
    node.stand_in("systemctl", systemctl)

    with pytest.raises(Failed, match=r"agent\.service starts, and then stops"):
        Trial(node, "package", packages="agent", version="2.0", restart="agent").apply()


def test_the_container_toolkit_moves_as_one(having, debs):
    node = having(*(deb.stem.removesuffix("-1") for deb in debs if "1.18.0" in deb.name))
    trial = Trial(node, "container-toolkit", version="1.17.8")

    trial.check()
    trial.apply()

    assert list(node.packages().values()) == ["1.17.8 held"] * 4
    trial.roll_back(twice=True)
    assert list(node.packages().values()) == ["1.18.0"] * 4
    Trial(node, "container-toolkit", version="1.17.8", change=2).apply(twice=True)
    assert list(node.packages().values()) == ["1.17.8 held"] * 4
