"""Updates firmware through a BMC's Redfish UpdateService. No request is ever retried here."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import httpx

from seatrial.core.errors import Invalid
from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.connectors.https import Server
from seatrial.inventory.connectors.redfish import list_members
from seatrial.inventory.formats.base import integer
from seatrial.inventory.formats.json_text import Object, dig, objects

UPDATE_SERVICE, TASKS = "/redfish/v1/UpdateService", "/redfish/v1/TaskService/Tasks"
_CHASSIS = "/redfish/v1/Chassis"
# A BMC may check an image's signature before it answers. This stays within a worker's lease.
_POST_TIMEOUT = httpx.Timeout(100, connect=5)
_PATH = re.compile(r"(?:/(?!\.\.)[^/\\]++)++/?")
_FAILED = {"Exception", "Killed", "Cancelled"}
# The states of a Dell job that goes on only when the node restarts.
_STAGED = ("Scheduled", "PendingActivation", "UserIntervention")
_MAX_REPLY_BYTES, _MAX_MEMBERS, _RECENT_TASKS = 64 * 1024, 10_000, 10


@dataclass(frozen=True)
class Task:
    state: str
    failed: bool
    staged: bool
    percent: int | None
    said: str
    target: str  # the URI of the request that started the task, if the BMC gives it

    @property
    def ended(self) -> bool:
        return self.state in ("Completed", *_FAILED)


@dataclass(frozen=True)
class Upload:
    """Where and how a BMC accepts a firmware image."""

    path: str
    max_bytes: int | None
    # An iDRAC flashes while the node restarts. Unless told to wait, it may restart the node itself.
    on_reset: bool


@dataclass(frozen=True)
class Reset:
    resource: str  # the Manager, ComputerSystem or Chassis
    path: str
    type: str


@dataclass(frozen=True)
class Updater:
    """`Invalid` means that the BMC refused. After `HostError`, it is unknown whether it acted."""

    bmc: Server

    def upload(self) -> Upload:
        service = self.bmc.get(UPDATE_SERVICE)
        if service.get("ServiceEnabled") is False or not service.get("MultipartHttpPushUri"):
            raise Invalid("Its BMC takes no upload: it has no MultipartHttpPushUri, or it is off.")
        path = self._checked_path(service["MultipartHttpPushUri"])
        dell = path.endswith("/MultipartUpload") and self._is_dell()
        return Upload(path, integer(service.get("MaxImageSizeBytes")) or None, on_reset=dell)

    def tasks(self) -> list[str]:
        return self._members(TASKS)

    def task(self, path: str) -> Task:
        found = self.bmc.get(path)
        state, percent = str(found.get("TaskState")), found.get("PercentComplete")
        said = [str(each.get("Message") or "") for each in objects(found.get("Messages"))]
        return Task(
            state=state[:40],
            failed=state in _FAILED or found.get("TaskStatus") == "Critical",
            staged=dig(found, "Oem", "Dell", "JobState") in _STAGED,
            percent=percent if isinstance(percent, int) else None,
            said=" ".join(said[-2:])[:300],
            target=str(dig(found, "Payload", "TargetUri") or ""),
        )

    def unfinished(self, tasks: list[str]) -> str | None:
        return next((path for path in tasks[-_RECENT_TASKS:] if not self.task(path).ended), None)

    def push(self, upload: Upload, image: IO[bytes], name: str, targets: list[str]) -> str | None:
        """Uploads an image, and returns its task's path if the BMC names one.

        A BMC may tell the image's type by the extension of `name`.
        """
        # Without ForceUpdate a BMC may decline an older image, and so a rollback.
        options: Object = {"Targets": targets, "ForceUpdate": True}
        if upload.on_reset:
            options = {"Targets": targets, "@Redfish.OperationApplyTime": "OnReset", "Oem": {}}
        parts = {
            "UpdateParameters": (None, json.dumps(options), "application/json"),
            "UpdateFile": (name, image, "application/octet-stream"),
        }
        answer, location = self._post(upload.path, files=parts)
        # Location may be a task monitor, which tells nothing of progress.
        named = (str(answer.get("@odata.id")), urlsplit(location).path.removesuffix("/Monitor"))
        return next((each for each in named if each.startswith(f"{TASKS}/")), None)

    def find_reset(self, kind: str, reset_types: Sequence[str]) -> Reset:
        """The first of these types that the node's Manager or ComputerSystem offers."""
        if len(own := self._resources(kind)) != 1:
            raise Invalid(f"Its BMC lists {len(own)} of {kind}, so which to reset is not clear.")
        action = dig(self.bmc.get(own[0]), "Actions", f"#{kind}.Reset")
        if not (reset := self._offered(own[0], action, reset_types)):
            raise Invalid(f"Its BMC offers no {' or '.join(reset_types)} of its {kind}.")
        return reset

    def find_aux_power_cycle(self) -> Reset:
        """NVIDIA's action that cuts standby power. It is on the chassis that has the BMC's name."""
        named = [f"{_CHASSIS}/{path.rpartition('/')[2]}" for path in self._resources("Manager")]
        for chassis in (path for path in self._members(_CHASSIS) if path in named):
            action = dig(self.bmc.get(chassis), "Actions", "Oem", "#NvidiaChassis.AuxPowerReset")
            if reset := self._offered(chassis, action, ("AuxPowerCycle", "AuxPowerCycleForce")):
                return reset
        raise Invalid("Its BMC offers no auxiliary power cycle (NvidiaChassis.AuxPowerReset).")

    def background_copy(self) -> str | None:
        """The name of an NVIDIA root of trust that is copying an image to its spare slot."""
        for path in self._members(_CHASSIS):
            if "erot" in (name := path.rpartition("/")[2]).lower():
                status = dig(self.bmc.get(path), "Oem", "Nvidia", "BackgroundCopyStatus")
                if status == "InProgress":
                    return name[:60]
        return None

    def is_off(self, system: str) -> bool:
        return self.bmc.get(system).get("PowerState") == "Off"

    def identity(self) -> list[str]:
        """The system's UUID, serial number and SKU. Each is empty unless the BMC gives just one."""
        own = self._resources("ComputerSystem")
        found = self.bmc.get(own[0]) if len(own) == 1 else {}
        return [str(found.get(key) or "") for key in ("UUID", "SerialNumber", "SKU")]

    def last_restart(self) -> str:
        """The BMC's own `LastResetTime`, unparsed. Empty if it gives none."""
        own = self._resources("Manager")
        return str(self.bmc.get(own[0]).get("LastResetTime") or "")[:40] if len(own) == 1 else ""

    def reset(self, path: str, reset_type: str) -> None:
        self._post(path, json={"ResetType": reset_type})

    def _is_dell(self) -> bool:
        root = self.bmc.get("/redfish/v1/")
        return root.get("Vendor") == "Dell" or dig(root, "Oem", "Dell") is not None

    def _resources(self, kind: str) -> list[str]:
        """The paths of the node's Managers or Systems, without those of its HGX board."""
        listed = self._members(f"/redfish/v1/{'Managers' if kind == 'Manager' else 'Systems'}")
        return [path for path in listed if not path.rpartition("/")[2].startswith("HGX")]

    def _offered(self, resource: str, action: object, types: Sequence[str]) -> Reset | None:
        allowed, target = self._allowed_resets(action), dig(action, "target")
        usable = [each for each in types if allowed is None or each in allowed]
        return Reset(resource, self._checked_path(target), usable[0]) if usable and target else None

    def _allowed_resets(self, action: object) -> list[object] | None:
        """None if the BMC lists them neither on the action nor in its ActionInfo."""
        allowed = dig(action, "ResetType@Redfish.AllowableValues")
        if allowed is None and (info := dig(action, "@Redfish.ActionInfo")):
            parameters = objects(self.bmc.get(self._checked_path(info)).get("Parameters"))
            reset_type = next((each for each in parameters if each.get("Name") == "ResetType"), {})
            allowed = reset_type.get("AllowableValues")
        return allowed if isinstance(allowed, list) else None

    def _members(self, path: str) -> list[str]:
        members = list_members(self.bmc, path, f"members of {path}", _MAX_MEMBERS)
        return [self._checked_path(each.get("@odata.id")).rstrip("/") for each in members]

    def _checked_path(self, path: object) -> str:
        """Checks that a link from the BMC is a plain path on that same BMC.

        This keeps the credential from another server, and from another BMC behind the same proxy.
        It cannot require /redfish, because Lenovo takes uploads at /mfwupdate.
        """
        if not (isinstance(path, str) and path.isprintable() and _PATH.fullmatch(unquote(path))):
            raise self.bmc.error("links to something that is not its own")
        return path

    def _post(self, path: str, **content: Any) -> tuple[Object, str]:
        try:
            with (
                waiting_for_host(),
                self.bmc.client.stream("POST", path, timeout=_POST_TIMEOUT, **content) as reply,
            ):
                body = next(reply.iter_bytes(_MAX_REPLY_BYTES), b"")
        except (httpx.HTTPError, httpx.InvalidURL):
            raise self.bmc.error("did not answer the request") from None
        if reply.is_client_error:
            # The BMC's message is left out, because it may echo the credential.
            raise Invalid(f"Its BMC refused the request (status {reply.status_code}).")
        if not reply.is_success:
            raise self.bmc.error(f"answered with status {reply.status_code}")
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        return answer if isinstance(answer, dict) else {}, reply.headers.get("Location", "")
