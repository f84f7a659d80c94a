"""Power cycles through a real ipmitool and a BMC on loopback, and a bug report over real SSH."""

import gzip
import os
from datetime import timedelta

import pytest

from seatrial.core.errors import Conflict, Invalid
from seatrial.inventory.models import Asset, Source
from seatrial.inventory.services import discovery, sources
from seatrial.repairs import services
from tests.changes.procedures.bmc import UpdatingBmc
from tests.changes.procedures.real_nodes import real_fleet
from tests.changes.procedures.trial import Node
from tests.inventory.sources.conftest import certificate, configure  # noqa: F401
from tests.repairs.workshop import tried
from tests.rigs import ipmi, redfish
from tests.rigs.console import eventually

pytestmark = pytest.mark.slow

TURN = timedelta(seconds=6)
SYSTEM_UUID = "e7b45c00-8909-11eb-8000-7cc255106afe"


@pytest.fixture
def waiting(shop, configure):  # noqa: F811
    """Makes a repair that waits for a person, on a node that the console takes for a real one."""

    def make(rig, **credential):
        (shop.data_dir / "password").write_text(rig.PASSWORD)
        login = {"username": rig.USERNAME, "secret_file": "password", "send_to": ["127.0.0.1"]}
        configure({"credentials.bmc": login | credential})
        real_fleet(shop, "gpu1")
        shop.start_run()
        Asset.objects.update(system_uuid=SYSTEM_UUID, system_serial="S417X01")
        services.open_repair(shop.operator, shop.node("gpu1"), "It hangs")
        return shop.settle()

    return make


def by_ipmi(shop, address):
    login = {"power_control": "ipmi", "credential": "bmc", "bmc_address": address}
    services.set_policy(shop.admin, shop.cluster, alone_up_to="collect", **login)


def test_ipmitool_cycles_the_power_once(shop, waiting, tmp_path, program):
    repair, power = waiting(ipmi), tmp_path / "bmc/power"
    with ipmi.ipmi_sim(power.parent, program) as port:  # it has no serial number to give
        by_ipmi(shop, f"127.0.0.{{number}}:{port}")
        services.allow(shop.operator, repair, "power_cycle")
        shop.settle()
        eventually(lambda: power.read_text().split() == ["1", "0", "1"], "the power cycle")
        assert "Waiting for the node to restart" in shop.settle(later=TURN).activity
        shop.lose_power("gpu1")
        assert shop.settle(later=TURN).state == "back_in_service"
    assert power.read_text().split() == ["1", "0", "1"]


def test_no_power_is_cut_by_another_machines_bmc(shop, waiting, tmp_path, program):
    repair, power = waiting(ipmi), tmp_path / "bmc/power"
    with ipmi.ipmi_sim(power.parent, program, "S417X02") as port:
        by_ipmi(shop, f"127.0.0.{{number}}:{port}")
        services.allow(shop.operator, repair, "power_cycle")
        repair = shop.settle()
    assert (repair.state, power.read_text().split()) == ("waiting", ["1"])
    assert "serial number S417X02, and gpu1 reported S417X01" in repair.attempts.last().detail


def test_no_power_is_cut_at_an_address_that_is_in_doubt(shop, waiting):
    repair = waiting(ipmi)
    with pytest.raises(Conflict, match="no way to control the power"):
        services.allow(shop.operator, repair, "power_cycle")
    with pytest.raises(Invalid, match="Give the BMCs' address like"):
        by_ipmi(shop, "127.0.0.1")
    by_ipmi(shop, "127.0.0.{number}")
    shop.fleet("cpu1")
    with pytest.raises(Conflict, match="the same BMC as another node"):
        services.allow(shop.operator, repair, "power_cycle")


def test_no_rung_is_taken_where_a_scheduler_could_start_a_job(shop, waiting):
    repair = waiting(ipmi)
    shop.alter("gpu1", scheduler_daemons=["slurmd"])
    services.allow(shop.operator, repair, "reboot")
    repair = shop.settle()
    assert (tried(repair), shop.done_to()) == ([("reboot", "stopped")], ["collect"])
    with pytest.raises(Conflict, match="no Slurm source to keep jobs off"):
        services.allow(shop.operator, repair)


def test_redfish_cycles_only_the_right_node_and_only_if_it_is_on(shop, waiting, certificate):  # noqa: F811
    with UpdatingBmc(certificate) as bmc:
        repair = waiting(redfish, ca_file=str(bmc.certificate))
        settings = {"hosts": "gpu1", "address": f"{bmc.url}/{{name}}", "credential": "bmc"}
        sources.add(shop.admin, shop.cluster, "redfish", settings=settings)
        Source.objects.update(due_at=None)
        login = {"power_control": "redfish", "credential": "bmc"}
        services.set_policy(shop.admin, shop.cluster, alone_up_to="collect", **login)
        bmc.offers = ["On", "ForceOff", "ForceRestart", "GracefulShutdown"]  # as a DGX H100
        bmc.on_reboot, bmc.power = lambda: shop.lose_power("gpu1"), "Off"

        services.allow(shop.operator, repair, "power_cycle")
        repair = shop.settle()
        assert (repair.state, bmc.reset_types) == ("waiting", [])

        bmc.power, bmc.identity = "On", {"UUID": SYSTEM_UUID.replace("afe", "b08")}
        services.allow(shop.operator, repair)
        repair = shop.settle()
        assert (repair.state, bmc.reset_types) == ("waiting", [])

        bmc.identity = {"UUID": SYSTEM_UUID.upper()}
        services.allow(shop.operator, repair)
        shop.settle()
        repair = shop.settle(later=TURN)
    assert tried(repair) == [("power_cycle", "stopped")] * 2 + [("power_cycle", "passed")]
    assert bmc.reset_types == ["ForceOff", "On"]


def test_over_ssh_a_large_report_arrives_whole_and_the_node_is_rebooted(
    shop, sshd, tmp_path, settings
):
    settings.STEP_LOG_MIB = 1
    root, content = Node(tmp_path / "root"), gzip.compress(os.urandom(2**20))
    (root.path / "report").write_bytes(content)
    root.stand_in("nvidia-bug-report.sh", 'cp report "$2.gz"')
    sshd.host("gpu1", root=root)
    sshd.configure(shop.data_dir)
    discovery.discover(shop.operator, shop.cluster, "gpu1")
    shop.work()
    services.open_repair(shop.operator, shop.node("gpu1"), "It hangs")

    eventually(lambda: shop.settle(later=TURN / 6).state == "waiting", "the report")
    repair = shop.sweep()
    report = repair.bug_reports.get()
    assert (report.content() == content, report.gap) == (True, "")
    assert (repair.next_rung, tried(repair)) == ("reboot", [("reset", "passed_over")])

    services.allow(shop.operator, repair)
    eventually(lambda: shop.turn(later=TURN / 6).state == "verifying", "the reboot")
    assert root.calls("systemctl") == ["systemctl reboot"]
