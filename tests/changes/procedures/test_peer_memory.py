"""A peer memory module that was loaded by hand does not come back from a boot by itself."""

import pytest

from seatrial.changes import library
from tests.changes.procedures.trial import Failed, Trial

MODULE = "sys/module/nvidia_peermem"
GIVEN = {
    "node-image": {"image": "b", "provisioner": "warewulf"},
    "redfish-firmware": {"component": "bios", "version": "2", "images": "list.txt"}
    | {"activation": "reboot", "credential": "bmc"},
}


def boots(step):
    return step.reboot or bool(step.action and step.action.name == "redfish.activate")


def go_through(trial, steps):
    """The node's own part. The head node's and the BMC's have tests of their own."""
    for step in steps:
        if step.action and boots(step):
            trial.run(step.model_copy(update={"run": "tool systemctl reboot"}))
        elif step.run and step.runs_on == "node":
            trial.run(step)


@pytest.fixture
def begin(node, data_dir):
    (data_dir / "firmware").mkdir()
    (data_dir / "firmware/list.txt").write_text("# none")
    node.write(MODULE, {"initstate": "live"})
    node.stand_in("at-boot", f"rm -rf {MODULE}")
    node.stand_in("modinfo", "")
    node.stand_in("modprobe", 'mkdir "sys/module/$1"')
    return lambda name: Trial(node, name, platform=["gpu"], probed={"image": "a"}, **GIVEN[name])


def test_every_procedure_that_boots_a_node_loads_it_afterwards(data_dir):
    for procedure in library.procedures().items.values():
        for steps in (procedure.apply, procedure.rollback):
            for position in (number for number, step in enumerate(steps) if boots(step)):
                assert any("peer_memory" in step.run for step in steps[position:]), procedure.name


@pytest.mark.parametrize("name", GIVEN)
def test_one_that_does_not_load_fails_the_change_and_the_rollback_loads_it(begin, node, name):
    trial = begin(name)
    node.stand_in("modprobe", "exit 1")
    with pytest.raises(Failed, match="nvidia_peermem was loaded before, and does not load now"):
        go_through(trial, trial.procedure.apply)

    node.stand_in("modprobe", 'mkdir "sys/module/$1"')
    go_through(trial, trial.procedure.rollback)

    assert (node.path / MODULE).exists()


@pytest.mark.parametrize("name", GIVEN)
def test_a_rollback_loads_it_although_the_change_stopped_before_its_boot(begin, node, name):
    trial = begin(name)
    go_through(trial, trial.procedure.rollback)
    assert node.calls("modprobe") == ["modprobe nvidia_peermem"]


def test_an_image_may_do_without_it(begin, node):
    trial = begin("node-image")
    node.stand_in("at-boot", f"rm -rf {MODULE}; echo 'exit 1' >> bin/modinfo")
    go_through(trial, trial.procedure.apply)
    assert node.calls("modprobe") == []
