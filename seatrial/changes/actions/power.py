"""Cycling a node's power through its BMC, by Redfish or by IPMI. The node need not answer."""

import os
from collections.abc import Callable
from dataclasses import asdict

from seatrial.changes.actions import redfish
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
        if self.power("status").endswith("off"):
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
        host, _, port = bmcs.own_address(self.node, self.inputs["address"]).partition(":")
        port = port or str(IPMI_PORT)
        credential = credentials.named(self.inputs["credential"], self.node.cluster.name)
        credential.require_destination(f"https://{host}:{port}")
        # With -E, the password is in no list of processes.
        login = ["-H", host, "-p", port, "-U", credential.username or "", "-E"]
        secret = credential.secret().get_secret_value()
        try:
            done = subprocess_io.exchange(
                ["ipmitool", "-I", "lanplus", *login, "chassis", "power", verb],
                b"",
                seconds=60,
                environment={"PATH": os.environ["PATH"], "IPMI_PASSWORD": secret},
            )
        except TimeoutError:
            raise HostError("Its BMC did not answer ipmitool.") from None
        if done.status:
            said = done.stderr.strip().rpartition("\n")[2][:200]
            # Trying a wrong password again and again would lock the account.
            raise (Invalid if verb == "status" else HostError)(f"ipmitool failed: {said}")
        return done.stdout.strip()


def _last_boot_id(node: Asset) -> str:
    try:
        return redfish.boot_id(node)
    except HostError:
        return node.host_identity.partition("/")[0]
