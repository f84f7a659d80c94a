"""Cycling a node's power through its BMC, by Redfish or by IPMI. The node need not answer."""

import os
import re
from collections.abc import Callable
from dataclasses import asdict

from seatrial.changes.actions import bmc_identity, redfish
from seatrial.changes.actions.base import Action, Receipt
from seatrial.core import credentials
from seatrial.core.errors import Invalid
from seatrial.core.leases import Wait
from seatrial.inventory.connectors import subprocess_io
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.models import Asset
from seatrial.inventory.sources import bmcs

IPMI_PORT = 623
_IS_OFF = "It is turned off, so someone may be working on it. Turn it on by hand."
_RESTARTED = "The node has restarted."


class RedfishCycle(redfish.Activate):
    def prepare(self) -> Receipt:
        with self.updater() as updater:
            # No graceful kind, which a node that has hung would ignore.
            reset = updater.find_reset("ComputerSystem", ("PowerCycle", "ForceOff"))
            self.require_own(updater)
            if updater.is_off(reset.resource):
                raise Invalid(_IS_OFF)
        return asdict(reset) | {"boot_id": _last_boot_id(self.node)}

    def send(self, receipt: Receipt, renew_lease: Callable[[], None]) -> Receipt:
        with self.updater() as updater:
            updater.reset(receipt["path"], receipt["type"])
        return {}

    def observe(self, receipt: Receipt) -> str:
        self.await_boot(receipt)
        return _RESTARTED


class IpmiCycle(Action):
    def prepare(self) -> Receipt:
        is_off = self.power("status").endswith("off")
        if self.node.system_serial:
            # Not `mc guid`: what a BMC gives as the system's GUID need not be the host's UUID.
            serials = self.serials()
            product = serials.get("Product", "")
            bmc_identity.require_own(self.node, serial=product, also=list(serials.values()))
        if is_off:
            raise Invalid(_IS_OFF)
        return {"boot_id": _last_boot_id(self.node)}

    def send(self, receipt: Receipt, renew_lease: Callable[[], None]) -> Receipt:
        self.power("cycle")
        return {}

    def observe(self, receipt: Receipt) -> str:
        if redfish.boot_id(self.node) == receipt["boot_id"]:
            raise Wait("Waiting for the node to restart")
        return _RESTARTED

    def power(self, verb: str) -> str:
        done = self._ipmitool("chassis", "power", verb)
        if done.status:
            said = done.stderr.strip().rpartition("\n")[2][:200]
            # Trying a wrong password again and again would lock the account.
            raise (Invalid if verb == "status" else HostError)(f"ipmitool failed: {said}")
        return done.stdout.strip()

    def serials(self) -> dict[str, str]:
        """Those of the Product, the Board and the Chassis. A BMC need not have any."""
        printed = self._ipmitool("fru", "print", "0").stdout
        return dict(re.findall(r"^ *(\w+) Serial *: *(.*?) *$", printed, re.MULTILINE))

    def _ipmitool(self, *command: str) -> subprocess_io.ProcessResult:
        host, _, port = bmcs.own_address(self.node, self.inputs["address"]).partition(":")
        port = port or str(IPMI_PORT)
        credential = credentials.named(self.inputs["credential"], self.node.cluster.name)
        credential.require_destination(f"https://{host}:{port}")
        # With -E, the password is in no list of processes.
        login = ["-H", host, "-p", port, "-U", credential.username or "", "-E"]
        secret = credential.secret().get_secret_value()
        try:
            return subprocess_io.exchange(
                ["ipmitool", "-I", "lanplus", *login, *command],
                b"",
                seconds=60,
                environment={"PATH": os.environ["PATH"], "IPMI_PASSWORD": secret},
            )
        except TimeoutError:
            raise HostError("Its BMC did not answer ipmitool.") from None


def _last_boot_id(node: Asset) -> str:
    try:
        return redfish.boot_id(node)
    except HostError:
        return node.host_identity.partition("/")[0]
