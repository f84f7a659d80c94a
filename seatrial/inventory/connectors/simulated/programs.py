"""What steps do on a simulated host. Nothing is executed.

A script is lines of `simctl` verbs, or calls of those shipped shell functions that are simulated.
"""

import base64
import gzip
import json
import shlex
from dataclasses import dataclass, field
from string import Template

from seatrial.inventory.connectors.protocol import STEP_BEGINS, Command
from seatrial.inventory.connectors.simulated import benchmarks, network
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.probe.checks.results import PROBLEM_PREFIX

REBOOT_S = 2


@dataclass
class Output:
    """Lines, each with the simulated second at which it is printed."""

    lines: list[tuple[float, str]] = field(default_factory=list)
    seconds: float = 0
    exit_code: int = 0

    def say(self, line: str, after: float = 0) -> None:
        self.seconds += after
        self.lines.append((self.seconds, line))


def run(machine: Machine, command: Command) -> Output:
    output = Output()
    if command.check:
        across = command.check.group and command.check.group.across
        lines = network.lines if across else benchmarks.lines
        for after, line in lines(machine.drifted(command.label), command.check, command.label):
            output.say(line, after)
            output.exit_code |= line.startswith(PROBLEM_PREFIX)
    elif wanted := command.prerequisites:
        image = (wanted.image.runtime, wanted.image.name) if wanted.image else ()
        for name in sorted({wanted.needs, wanted.program, *image} & set(machine.not_installed)):
            output.say(f"[simulated] {name} is not installed")
            output.exit_code = 1
    elif command.kind == "reboot":
        output.say("[simulated] Rebooting")
        output.seconds += REBOOT_S
    else:
        for line in command.script.rpartition(STEP_BEGINS)[2].splitlines():
            words = shlex.split(line, comments=True)
            words = [Template(word).safe_substitute(command.environment) for word in words]
            if words and not output.exit_code:
                (_simctl if words[0] == "simctl" else _function)(machine, words, output)
    return output


def _simctl(machine: Machine, words: list[str], output: Output) -> None:
    match words:
        case ["simctl", "install-driver", version]:
            for package in ("nvidia-open", "nvidia-fabricmanager", "libnvidia-nscq"):
                output.say(f"[simulated] Setting up {package} ({version})", after=0.5)
            machine.driver_installed = version
        case ["simctl", "install-kernel", release]:
            output.say(f"[simulated] Setting up linux-image-{release}", after=1)
            machine.kernel_installed = release
        case ["simctl", "install-ofed", version]:
            output.say(f"[simulated] Setting up mlnx-ofed-kernel-dkms ({version})", after=1)
            machine.ofed_installed = version
        case ["simctl", "flash-nics", version]:
            output.say(f"[simulated] Flashing {version}", after=1)
            machine.nic_firmware_flashed = version
        case ["simctl", "service", action, *services]:
            for service in services:
                output.say(f"[simulated] {action} {service}", after=0.2)
        case ["simctl", "show-driver"]:
            output.say(machine.driver)
        case ["simctl", "fail", *message]:
            output.say(f"[simulated] {' '.join(message)}")
            output.exit_code = 1
        case _:
            _refuse(words, output)


def _function(machine: Machine, words: list[str], output: Output) -> None:
    """What the function of that name in procedures/lib/ would leave behind."""
    tuning = machine.tuning
    match words:
        case ["reset_gpus"]:
            output.say("[simulated] Resetting the GPUs", after=1)
            machine.reset_gpus()
        case ["bug_report"]:
            lines = ["A simulated host's bug report", *(line for _, line in machine.xids), ""]
            packed = base64.b64encode(gzip.compress("\n".join(lines).encode())).decode()
            output.say(f"bug-report: {packed}", after=1)
        case ["with_mig_layout", *command]:
            output.say(f"mig-layout: {json.dumps([gpu.mig_mib for gpu in machine.gpus])}")
            _function(machine, command, output)
        case ["mig_set", layout]:
            output.say("[simulated] Making the MIG instances", after=0.5)
            for gpu, sizes in zip(machine.gpus, json.loads(layout), strict=False):
                gpu.mig_mib = sizes
        case ["require_host_driver"]:
            if machine.operator_has_driver:
                output.say("[simulated] The GPU Operator loads the driver too late after a reboot")
                output.exit_code = 1
        case ["note_own_peer_memory"]:
            tuning.peer_memory_noted |= tuning.peer_memory
        case ["reload_peer_memory"]:
            tuning.peer_memory |= tuning.peer_memory_noted
        case ["reload_installed", modules]:
            tuning.peer_memory |= bool(modules)
        case _:
            _refuse(words, output)


def _refuse(words: list[str], output: Output) -> None:
    output.say(f"[simulated] {words[0]}: a simulated host runs only simctl commands")
    output.exit_code = 127
