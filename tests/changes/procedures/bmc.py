"""A BMC that takes updates. An image's content is its version, and tasks end when a test says."""

import json
from email import message_from_bytes

from seatrial.inventory.connectors.redfish_updates import TASKS, UPDATE_SERVICE
from tests.rigs.redfish import HGX, Bmcs

PUSH = f"{UPDATE_SERVICE}/update-multipart"
CHASSIS = "/redfish/v1/Chassis"
AUX_POWER_RESET = f"{CHASSIS}/0/Actions/Oem/NvidiaChassis.AuxPowerReset"


class UpdatingBmc(Bmcs):
    def __init__(self, certificate):
        super().__init__(certificate)
        self.firmware = {"gpu1": dict(HGX)}
        self.uploads, self.resets, self.tasks, self.staged = [], [], {}, None
        self.answers_upload_with, self.on_reboot = 202, lambda: None
        self.slow, self.bad_images = False, set()
        self.root, self.service = {}, {"ServiceEnabled": True, "MultipartHttpPushUri": PUSH}
        self.offers, self.in_action_info = ["GracefulRestart"], False
        self.reset_types, self.power, self.refusals_of_on = [], "On", 0
        self.last_restart, self.restarts_itself = "2026-03-01T08:00:00Z", False
        self.identity = {}

    def _page_of_tasks(self, skip, size=50):
        links = [{"@odata.id": each} for each in self.tasks]
        more = {"Members@odata.nextLink": f"{TASKS}?$skip={skip + size}"}
        return {"Members": links[skip : skip + size], **(more if links[skip + size :] else {})}

    def answer(self, path, query):
        path = path.removeprefix("/gpu1")
        documents = {
            "/redfish/v1/": self.root,
            UPDATE_SERVICE: self.service,
            TASKS: self._page_of_tasks(int(query.get("$skip", ["0"])[0])),
            **self.tasks,
        }
        for collection, kind in {"Managers": "Manager", "Systems": "ComputerSystem"}.items():
            base = f"/redfish/v1/{collection}"
            documents[base] = {"Members": [{"@odata.id": f"{base}/{n}"} for n in ("HGX_0", "0")]}
            reset = {"target": f"{base}/0/Actions/{kind}.Reset"}
            if self.in_action_info:
                info = reset["@Redfish.ActionInfo"] = f"{base}/0/ResetActionInfo"
                types = {"Name": "ResetType", "AllowableValues": self.offers}
                documents[info] = {"Parameters": [{"Name": "Delay", "AllowableValues": []}, types]}
            else:
                reset["ResetType@Redfish.AllowableValues"] = self.offers
            state = {"PowerState": self.power, "LastResetTime": self.last_restart}
            state |= self.identity
            documents[f"{base}/0"] = {"Actions": {f"#{kind}.Reset": reset}, **state}
        return (
            (200, documents[path]) if path in documents else super().answer(f"/gpu1{path}", query)
        )

    def accept(self, path, headers, body):
        if path.endswith(".Reset"):
            return self._reset(path.rpartition("/")[2], json.loads(body)["ResetType"]), {}
        if path != f"/gpu1{self.service['MultipartHttpPushUri']}":
            return 404, {}
        form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
        options, image = (part.get_payload() for part in form.get_payload())
        self.uploads.append(image)
        self.options, self.file_name = json.loads(options), form.get_payload(1).get_filename()
        if self.answers_upload_with == 400:
            self.answers_upload_with = 202
            return 400, {}
        task = f"{TASKS}/{len(self.uploads)}"
        self.tasks[task] = {
            "@odata.id": task,
            "TaskState": "Running",
            "PercentComplete": 40,
            "Payload": {"TargetUri": PUSH},
        }
        answer = self.tasks[task]
        if self.options.get("@Redfish.OperationApplyTime") == "OnReset":
            answer |= {"TaskState": "Starting", "Oem": {"Dell": {"JobState": "Scheduled"}}}
        elif self.restarts_itself:
            self.firmware["gpu1"]["HostBMC_0"], self.tasks = image, {}
            self.last_restart = f"2026-03-02T08:00:0{len(self.uploads)}Z"
        elif not self.slow:
            self.end_task()
        return self.answers_upload_with, answer

    def _reset(self, action, reset_type):
        if reset_type not in self.offers:
            return 400
        if reset_type == "On" and self.refusals_of_on:
            self.refusals_of_on -= 1
            return 409
        self.resets.append(action)
        self.reset_types.append(reset_type)
        if action == "ComputerSystem.Reset":
            self.power = "Off" if reset_type in ("GracefulShutdown", "ForceOff") else "On"
            if self.power == "On":
                self._boot()
        return 200

    def _boot(self):
        for task in self.tasks.values():
            if task.pop("Oem", None):
                self.end_task()
        self.firmware["gpu1"]["HostBIOS_0"] = self.staged or HGX["HostBIOS_0"]
        self.on_reboot()

    def end_task(self):
        task = self.tasks[f"{TASKS}/{len(self.uploads)}"]
        if self.uploads[-1] in self.bad_images:
            task |= {"TaskState": "Exception", "Messages": [{"Message": "Bad signature."}]}
        else:
            task["TaskState"], self.staged = "Completed", self.uploads[-1]


class TrayBmc(UpdatingBmc):
    """A GB200's. It stages each bundle by its targets, and starts both when its power is cut.

    It takes the request for that at once, and the power goes when the test calls `lose_power`.
    """

    def __init__(self, certificate):
        super().__init__(certificate)
        self.firmware = {"gpu1": {"FW_BMC_0": "bmc-1", "HGX_FW_BMC_0": "hmc-1"}}
        self.offers, self.in_action_info = ["On", "GracefulShutdown", "PowerCycle"], True
        self.writes, self.bundles, self.copying, self.cycles = [], {}, "Completed", 0
        self.offers_cycle, self.answers_cycle_with, self.has_clock = True, [], True

    def answer(self, path, query):
        cycle = {"#NvidiaChassis.AuxPowerReset": {"target": AUX_POWER_RESET}}
        chassis = {
            f"{CHASSIS}/0": {"Actions": {"Oem": cycle if self.offers_cycle else {}}},
            f"{CHASSIS}/HGX_ERoT_BMC_0": {
                "Oem": {"Nvidia": {"BackgroundCopyStatus": self.copying}}
            },
        }
        documents = chassis | {CHASSIS: {"Members": [{"@odata.id": each} for each in chassis]}}
        found = documents.get(path.removeprefix("/gpu1"))
        return (200, found) if found else super().answer(path, query)

    def accept(self, path, headers, body):
        if path.endswith("Reset"):
            self.writes.append(json.loads(body)["ResetType"])
        if path.endswith(AUX_POWER_RESET):
            status = self.answers_cycle_with.pop(0) if self.answers_cycle_with else 200
            status = status if self.power == "Off" else 400
            self.cycles += status != 400
            return status, {}
        answer = super().accept(path, headers, body)
        if path.endswith(PUSH):
            self.writes.append(self.uploads[-1])
        return answer

    def end_task(self):
        super().end_task()
        if self.uploads[-1] not in self.bad_images and self.options["ForceUpdate"]:
            of_hmc = self.options["Targets"] == [f"{CHASSIS}/HGX_Chassis_0"]
            self.bundles["HGX_FW_BMC_0" if of_hmc else "FW_BMC_0"] = self.uploads[-1]

    def lose_power(self):
        self.cycles, self.tasks = 0, {}
        self.firmware["gpu1"] |= self.bundles
        if self.has_clock:
            self.last_restart = f"2026-03-02T{len(self.uploads):02}:00:00+00:00"

    def _boot(self):
        self.on_reboot()
