"""Firmware through Redfish, by the engine, against a BMC on loopback that remembers."""

import hashlib
import ssl
from datetime import timedelta

import pytest
from pydantic import SecretStr

from seatrial.inventory.connectors import redfish
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.redfish_updates import TASKS, Updater
from seatrial.inventory.models import Asset, Source
from seatrial.inventory.services import sources
from tests.changes.procedures.bmc import UpdatingBmc
from tests.changes.procedures.real_nodes import finish, real_fleet
from tests.rigs.redfish import HGX, PASSWORD, USERNAME

pytestmark = pytest.mark.slow

OLD, NEW = HGX["HostBIOS_0"], "01.06.07"
SCHEDULED = {"TaskState": "Starting", "Oem": {"Dell": {"JobState": "Scheduled"}}}
BUSY_ON_PAGE_TWO = {f"{TASKS}/{n}": {"TaskState": "Completed"} if n < 50 else {} for n in range(51)}
DGX_H100 = ["On", "ForceOff", "ForceRestart", "GracefulShutdown"]
HOUR, MINUTES = timedelta(hours=1), timedelta(minutes=3)


class Crash(BaseException):
    pass


def install(lab, fake, configure, images):
    """Gives gpu1 this BMC, and lists the images, each a component, a version and a target."""
    real_fleet(lab, "gpu1")
    fake.on_reboot = lambda: lab.lose_power("gpu1")
    (lab.data_dir / "password").write_text(PASSWORD)
    login = {"username": USERNAME, "secret_file": "password", "send_to": ["127.0.0.1"]}
    configure({"credentials.bmc": login | {"ca_file": str(fake.certificate)}})
    settings = {"hosts": "gpu1", "address": f"{fake.url}/{{name}}", "credential": "bmc"}
    sources.add(lab.admin, lab.cluster, "redfish", settings=settings)
    Source.objects.update(due_at=None)
    folder, lines = lab.data_dir / "firmware", ["# component version checksum file"]
    folder.mkdir()
    for component, version, target in images:
        (folder / f"{version}.bin").write_text(version)
        checksum = hashlib.sha256(version.encode()).hexdigest()
        lines.append(f"{component} {version} {checksum} {version}.bin {target}")
    (folder / "list.txt").write_text("\n".join(lines))


@pytest.fixture
def bmc(lab, certificate, configure):
    images = [("bios", OLD), ("bios", NEW), ("bmc_firmware", HGX["HostBMC_0"])]
    with UpdatingBmc(certificate) as fake:
        install(lab, fake, configure, [(*each, "/redfish/v1/Systems/0/Bios") for each in images])
        yield fake


def approved(lab, **overrides):
    parameters = {"component": "bios", "version": NEW, "images": "list.txt"}
    parameters |= {"activation": "reboot", "credential": "bmc", **overrides}
    return lab.approved("gpu1", procedure="redfish-firmware", parameters=parameters)


def make_dell(bmc):
    bmc.root = {"Vendor": "Dell"}
    bmc.service["MultipartHttpPushUri"] = "/redfish/v1/UpdateService/MultipartUpload"


def running(bmc):
    return bmc.firmware["gpu1"]["HostBIOS_0"]


def test_a_slow_task_is_followed_and_the_image_is_then_started(lab, bmc):
    bmc.slow = True
    change = approved(lab)

    lab.work(change)
    lab.work(change, later=MINUTES)
    assert change.targets.get().activity == "“Flash”: Running, 40%"
    assert (bmc.uploads, bmc.resets, running(bmc)) == ([NEW], [], OLD)
    assert bmc.options == {"Targets": ["/redfish/v1/Systems/0/Bios"], "ForceUpdate": True}
    bmc.end_task()

    assert finish(lab, change) == "completed"
    assert (bmc.uploads, bmc.resets, running(bmc)) == ([NEW], ["ComputerSystem.Reset"], NEW)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"bad_images": {NEW}}, "ended in Exception. Bad signature"),
        ({"answers_upload_with": 400}, "refused the request (status 400)"),
    ],
)
def test_an_update_that_fails_is_rolled_back_to_the_nodes_own_image(lab, bmc, fault, cause):
    vars(bmc).update(fault)
    change = approved(lab)

    assert finish(lab, change) == "rolled_back"
    assert cause in lab.unit(change).note
    assert (bmc.uploads, running(bmc)) == ([NEW, OLD], OLD)


def test_flashed_is_not_running(lab, bmc):
    change = approved(lab, activation="restart-bmc")

    assert finish(lab, change, each_turn=HOUR) == "rolled_back"
    assert f"It runs {OLD}, not {NEW}" in lab.unit(change).note
    assert (bmc.staged, bmc.resets) == (OLD, ["Manager.Reset"] * 2)


@pytest.mark.parametrize("status", [None, 503])
def test_an_upload_whose_answer_is_lost_is_found_and_not_sent_again(lab, bmc, status):
    bmc.answers_upload_with = status

    assert finish(lab, approved(lab)) == "completed"
    assert bmc.uploads == [NEW]


@pytest.mark.parametrize(("arrives", "result"), [(True, "passed"), (False, "quarantined")])
def test_a_worker_that_dies_in_the_upload_is_not_followed_by_another(lab, bmc, arrives, result):
    push = Updater.push

    def dying(*arguments):
        lab.monkeypatch.setattr(Updater, "push", push)
        if arrives:
            push(*arguments)
        raise Crash

    lab.monkeypatch.setattr(Updater, "push", dying)
    change = approved(lab)
    with pytest.raises(Crash):
        lab.work(change)

    finish(lab, change, each_turn=HOUR)

    assert (lab.results(change), bmc.uploads) == ([result], [NEW] * arrives)


def test_nothing_is_flashed_on_top_of_a_task_that_never_ends(lab, bmc):
    bmc.slow = True
    change = approved(lab)

    finish(lab, change, each_turn=HOUR)

    assert (lab.results(change), bmc.uploads, bmc.resets) == (["quarantined"], [NEW], [])


@pytest.mark.parametrize(
    ("spoil", "overrides", "cause"),
    [
        (lambda folder, bmc: (folder / f"{OLD}.bin").unlink(), {}, "cannot be read"),
        (lambda folder, bmc: (folder / f"{NEW}.bin").write_text("x"), {}, "have the checksum"),
        (lambda folder, bmc: bmc.tasks.update({f"{TASKS}/9": {}}), {}, "still at work"),
        (lambda folder, bmc: bmc.tasks.update(BUSY_ON_PAGE_TWO), {}, "still at work"),
        (lambda folder, bmc: None, {"activation": "power-cycle"}, "offers no PowerCycle"),
        (lambda folder, bmc: bmc.service.update(MaxImageSizeBytes=7), {}, "its BMC takes 7"),
        (lambda folder, bmc: make_dell(bmc), {"activation": "none"}, "must be reboot or power"),
        (
            lambda folder, bmc: vars(bmc).update(in_action_info=True, offers=["ForceRestart"]),
            {},
            "offers no GracefulRestart or GracefulShutdown",
        ),
        (lambda folder, bmc: vars(bmc).update(offers=["GracefulShutdown"]), {}, "offers no On"),
        (lambda folder, bmc: bmc.tasks.update({f"{TASKS}/9": SCHEDULED}), {}, "next restart"),
        (lambda folder, bmc: None, {"version": "2"}, "no image of bios 2"),
    ],
)
def test_what_would_stop_it_half_way_is_found_first(lab, bmc, spoil, overrides, cause):
    change = approved(lab, **overrides)
    spoil(lab.data_dir / "firmware", bmc)

    finish(lab, change)

    assert (lab.results(change), bmc.uploads) == (["skipped"], [])
    assert cause in lab.unit(change).note


def test_another_machines_bmc_is_sent_nothing(lab, bmc):
    Asset.objects.update(system_serial="S417X01")
    bmc.identity = {"SerialNumber": "S417X02"}
    finish(lab, change := approved(lab))

    assert (lab.results(change), bmc.uploads, bmc.reset_types) == (["skipped"], [], [])
    assert "serial number S417X02, and gpu1 reported S417X01" in lab.unit(change).note
    bmc.identity = {"SerialNumber": "S417X01"}
    finish(lab, approved(lab))
    assert running(bmc) == NEW


@pytest.mark.parametrize(
    ("offers", "activation", "sent"),
    [
        ([*DGX_H100, "GracefulRestart", "PowerCycle"], "power-cycle", ["PowerCycle"]),
        (DGX_H100, "reboot", ["GracefulShutdown", "On"]),
        (["On", "ForceOff"], "power-cycle", ["ForceOff", "On"]),
    ],
)
def test_it_resets_in_a_way_that_the_action_info_offers(lab, bmc, offers, activation, sent):
    bmc.in_action_info, bmc.offers, bmc.refusals_of_on = True, offers, 2

    assert finish(lab, approved(lab, activation=activation)) == "completed"
    assert (bmc.reset_types, bmc.power, running(bmc)) == (sent, "On", NEW)


def test_a_worker_that_dies_after_the_shutdown_does_not_leave_the_node_off(lab, bmc):
    bmc.offers, reset = DGX_H100, Updater.reset

    def dying(*arguments):
        lab.monkeypatch.setattr(Updater, "reset", reset)
        reset(*arguments)
        raise Crash

    lab.monkeypatch.setattr(Updater, "reset", dying)
    change = approved(lab)
    with pytest.raises(Crash):
        lab.work(change)
    lab.work(change, later=HOUR)

    assert finish(lab, change) == "completed"
    assert bmc.reset_types == ["GracefulShutdown", "On"]


def test_a_dell_stages_the_image_and_flashes_it_in_the_reboot(lab, bmc):
    make_dell(bmc)

    assert finish(lab, approved(lab)) == "completed"
    assert (bmc.options["@Redfish.OperationApplyTime"], bmc.file_name) == ("OnReset", f"{NEW}.bin")
    assert (bmc.reset_types, running(bmc)) == (["GracefulRestart"], NEW)


def test_an_upload_address_outside_redfish_is_used(lab, bmc):
    bmc.service["MultipartHttpPushUri"] = "/mfwupdate"

    assert (finish(lab, approved(lab)), bmc.uploads) == ("completed", [NEW])


@pytest.mark.parametrize(
    "address",
    ["https://127.0.0.1:{}/a", "//127.0.0.1:{}/a", "/\\127.0.0.1:{}", "/../gpu2/a", "/a/%2e%2e/b"],
)
def test_an_upload_address_that_leads_elsewhere_is_refused(certificate, address):
    with UpdatingBmc(certificate) as fake:
        fake.service["MultipartHttpPushUri"] = address.format(fake.port)
        tls = ssl.create_default_context(cafile=certificate)
        with (
            redfish.connect(f"{fake.url}/gpu1", USERNAME, SecretStr(PASSWORD), tls) as server,
            pytest.raises(HostError, match="not its own"),
        ):
            Updater(server).upload()


@pytest.mark.parametrize("dell", [False, True])
def test_it_runs_again_after_a_rollback_and_after_a_pass(lab, bmc, dell):
    if dell:
        make_dell(bmc)
    bmc.bad_images = {NEW}
    assert finish(lab, approved(lab), each_turn=5 * MINUTES) == "rolled_back"
    bmc.bad_images = set()

    assert [finish(lab, approved(lab)) for _ in range(2)] == ["completed", "completed"]
    assert (bmc.uploads, running(bmc)) == ([NEW, OLD, NEW, NEW], NEW)


def test_a_bmc_that_restarts_on_the_version_it_ran_is_not_quarantined(lab, bmc):
    bmc.restarts_itself, version = True, HGX["HostBMC_0"]
    change = approved(lab, component="bmc_firmware", version=version, activation="none")

    assert (finish(lab, change), bmc.uploads) == ("completed", [version])
