"""Firmware through a node's BMC, at the address that its cluster's Redfish source gives."""

import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import PurePosixPath

from django.utils import timezone
from pydantic import SecretStr

from seatrial.changes.actions import bmc_identity
from seatrial.changes.actions.base import Action, Receipt
from seatrial.changes.actions.images import Image
from seatrial.changes.formats.steps import AUX_POWER_CYCLE, COMPUTE_TRAY
from seatrial.core import credentials
from seatrial.core.errors import Invalid
from seatrial.core.leases import Wait
from seatrial.inventory.connectors import redfish
from seatrial.inventory.connectors.hosts import host_of
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.connectors.redfish_updates import Updater, Upload
from seatrial.inventory.formats import firmware_names
from seatrial.inventory.ingest import record_versions
from seatrial.inventory.models import Asset
from seatrial.inventory.sources import bmcs

# A tray's version is those of its BMC and its HMC, with this between.
_TRAY_BUNDLES, _AND = ("bmc_firmware", "hgx_firmware"), " + "
_HMC_TARGET = "/redfish/v1/Chassis/HGX_Chassis_0"
# What is reset to start a new image, and the ways to do it, best first. A DGX H100 offers neither
# GracefulRestart nor PowerCycle, so it is turned off and then on.
ACTIVATIONS = {
    "none": None,
    "restart-bmc": ("Manager", ("GracefulRestart", "ForceRestart")),
    "reboot": ("ComputerSystem", ("GracefulRestart", "GracefulShutdown")),
    "power-cycle": ("ComputerSystem", ("PowerCycle", "GracefulShutdown", "ForceOff")),
    AUX_POWER_CYCLE: ("ComputerSystem", ("GracefulShutdown", "ForceOff")),
}
_POWER_OFF_RESETS = ("GracefulShutdown", "ForceOff")


class BmcAction(Action):
    def login(self) -> tuple[str, str, SecretStr, ssl.SSLContext]:
        url = bmcs.url_of(self.node)
        credential = credentials.named(self.inputs["credential"], self.node.cluster.name)
        credential.require_destination(url)
        return url, credential.username or "", credential.secret(), credential.tls()

    @contextmanager
    def updater(self) -> Iterator[Updater]:
        with redfish.connect(*self.login()) as bmc:
            yield Updater(bmc)

    def require_own(self, updater: Updater) -> None:
        """Before each write, since a source's address pattern may lead to a neighbour's BMC."""
        if self.node.system_uuid or self.node.system_serial:
            uuid, serial, sku = updater.identity()
            # Dell shows the host its service tag, which is the SKU.
            bmc_identity.require_own(self.node, uuid=uuid, serial=serial, also=[sku])

    def running(self) -> str:
        versions = firmware_names.versions(redfish.read_firmware(*self.login()))
        if missing := [each for each in self.components if each not in versions]:
            # Components that depend on host power are listed only while the node is on.
            raise HostError(f"Its BMC gives no version of {missing[0]}.")
        return _AND.join(versions[each] for each in self.components)

    @property
    def components(self) -> tuple[str, ...]:
        component = self.inputs["component"]
        return _TRAY_BUNDLES if component == COMPUTE_TRAY else (component,)

    def by_component(self, version: str) -> dict[str, str]:
        versions = version.split(_AND, len(self.components) - 1)
        if len(versions) != len(self.components):
            raise Invalid(
                f"Write the version of a {COMPUTE_TRAY} as the BMC's, then “{_AND}” with its "
                "spaces, then the HMC's."
            )
        return dict(zip(self.components, versions, strict=True))

    def image(self, version: str) -> Image:
        return Image.listed(self.inputs["images"], self.inputs["component"], version)

    @property
    def of_bmc(self) -> bool:
        """Whether it is the BMC's own firmware, which needs no restart of the node."""
        return self.inputs["component"] == "bmc_firmware"

    @property
    def activation(self) -> tuple[str, tuple[str, ...]] | None:
        if self.inputs["activation"] not in ACTIVATIONS:
            raise Invalid(f"The activation must be one of {', '.join(ACTIVATIONS)}.")
        return ACTIVATIONS[self.inputs["activation"]]


class Version(BmcAction):
    def observe(self, receipt: Receipt) -> str:
        return self.running()


class Check(BmcAction):
    def observe(self, receipt: Receipt) -> str:
        with self.updater() as updater:
            self.require_own(updater)
            upload = updater.upload()
            _idle_tasks(updater)
            if self.activation and updater.find_reset(*self.activation).type in _POWER_OFF_RESETS:
                updater.find_reset("ComputerSystem", ["On"])
            if is_tray := self.inputs["activation"] == AUX_POWER_CYCLE:
                updater.find_aux_power_cycle()
        if self.inputs["component"] == COMPUTE_TRAY and not is_tray:
            raise Invalid(f"The activation of a {COMPUTE_TRAY} must be {AUX_POWER_CYCLE}.")
        restarts_node = self.activation and self.activation[0] == "ComputerSystem"
        if upload.on_reset and not (self.of_bmc or restarts_node):
            # The update would stay scheduled, and take effect at some later reboot.
            raise Invalid(
                "Its BMC flashes this while the node restarts, so the activation must be reboot "
                "or power-cycle."
            )
        for version in (self.inputs["version"], self.inputs["earlier_version"]):
            for component, own in self.by_component(version).items():
                image = Image.listed(self.inputs["images"], component, own)
                _require_fits(image, upload)
                if is_tray and component == "hgx_firmware" and not image.targets:
                    raise Invalid(
                        f"The BMC passes a bundle on to the HMC only if it is the target: end the "
                        f"line of {image.name} with {_HMC_TARGET}."
                    )
        return "The images have their checksums, and the BMC is ready for one."


class Update(BmcAction):
    exclusive = True

    def prepare(self) -> Receipt:
        with self.updater() as updater:
            self.require_own(updater)
            upload = updater.upload()
            receipt = asdict(upload) | {"earlier_tasks": _idle_tasks(updater)}
            if self.of_bmc:
                receipt["restarted"] = updater.last_restart()
        _require_fits(self.image(self.inputs["version"]), upload)
        return receipt | {"ran": self.running()}

    def send(self, receipt: Receipt, renew_lease: Callable[[], None]) -> Receipt:
        image = self.image(self.inputs["version"])
        upload = Upload(receipt["path"], receipt["max_bytes"], receipt["on_reset"])
        name = PurePosixPath(image.name).name
        with self.updater() as updater, image.open(renew_lease) as file:
            return {"task": updater.push(upload, file, name, image.targets)}

    def observe(self, receipt: Receipt) -> str:
        try:
            with self.updater() as updater:
                listed = updater.tasks()
                path = receipt.get("task") or _find_update_task(updater, listed, receipt)
                task = updater.task(path) if path in listed else None
                before = "" if task else receipt.get("restarted")
                restarted = bool(before) and updater.last_restart() not in ("", before)
        except Invalid as error:
            # Such as a removed credential, which says nothing about whether the update worked.
            raise HostError(str(error)) from None
        if task is None:
            # It never arrived, or the BMC has restarted and forgotten it. A version that was
            # running already, as in a second run or a rollback, shows nothing, unless it is the
            # BMC's own and the BMC has come up on it again.
            with suppress(Invalid):
                is_news = restarted or receipt["ran"] != self.inputs["version"]
                if is_news and self.running() == self.inputs["version"]:
                    return f"Its BMC shows no task, and runs {self.inputs['version']}."
            raise Wait("Its BMC shows no task for the update, which is never sent twice")
        if task.staged and not (task.failed or self.of_bmc):
            return f"The BMC will start {self.inputs['version']} when the node restarts."
        if not task.ended:
            raise Wait(task.state + (f", {task.percent}%" if task.percent is not None else ""))
        if task.failed:
            raise Invalid(f"The BMC’s task ended in {task.state}. {task.said}".strip())
        return f"The BMC has taken {self.inputs['version']}."


class Activate(BmcAction):
    def prepare(self) -> Receipt:
        if not self.activation:
            return {}
        with self.updater() as updater:
            self.require_own(updater)
            receipt = asdict(updater.find_reset(*self.activation))
        if self.activation[0] == "ComputerSystem":
            receipt["boot_id"] = boot_id(self.node)
        return receipt

    def send(self, receipt: Receipt, renew_lease: Callable[[], None]) -> Receipt:
        if self.activation:
            with self.updater() as updater:
                updater.reset(receipt["path"], receipt["type"])
        return {}

    def observe(self, receipt: Receipt) -> str:
        self.await_boot(receipt)
        if (found := self.running()) != (wanted := self.inputs["version"]):
            raise Wait(f"It runs {found}, not {wanted}")
        # Otherwise the source's next poll would report a version change with no known cause.
        record_versions(self.node, self.by_component(found), at=timezone.now())
        return f"It runs {found}."

    def await_boot(self, receipt: Receipt) -> None:
        if receipt.get("type") in _POWER_OFF_RESETS:
            self._turn_on(receipt)
        if "boot_id" in receipt and boot_id(self.node) == receipt["boot_id"]:
            raise Wait("Waiting for the node to restart")

    def _turn_on(self, receipt: Receipt) -> None:
        """Unlike a reset, this is safe to repeat, so no crash leaves the node off."""
        try:
            with self.updater() as updater:
                if updater.is_off(receipt["resource"]):
                    updater.reset(receipt["path"], "On")
                    raise Wait("Turning the node on")
        except Invalid as error:
            # A BMC refuses while the power is still settling.
            raise Wait(f"The node could not be turned on. {error}") from None


def boot_id(node: Asset) -> str:
    return host_of(node).follow("none", 0, 0).boot_id


def _require_fits(image: Image, upload: Upload) -> None:
    """Refuses an image that is too large for the BMC. Opening it also verifies its checksum."""
    with image.open() as file:
        size = os.fstat(file.fileno()).st_size
    if upload.max_bytes and size > upload.max_bytes:
        raise Invalid(
            f"firmware/{image.name} has {size:,} bytes, and its BMC takes {upload.max_bytes:,}."
        )


def _idle_tasks(updater: Updater) -> list[str]:
    """Returns the BMC's tasks, and refuses if any is unfinished."""
    tasks = updater.tasks()
    if busy := updater.unfinished(tasks):
        if updater.task(busy).staged:
            raise Invalid(
                f"Its BMC has {busy[:100]} waiting for the node's next restart. Let that job run, "
                "or delete it."
            )
        raise Invalid(f"Its BMC is still at work on {busy[:100]}.")
    return tasks


def _find_update_task(updater: Updater, listed: list[str], receipt: Receipt) -> str | None:
    """Finds the update's task when the BMC's reply was lost: the only new task for that address."""
    new = [path for path in listed if path not in receipt["earlier_tasks"]]
    if len(new) == 1 and updater.task(new[0]).target in ("", receipt["path"]):
        return new[0]
    return None
