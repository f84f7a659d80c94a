"""Ansible and ClusterShell, each with its best ordinary settings, on the hosts of a test sshd."""

import json
import os
import resource
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import cache
from benchmarks.processes import Command, run
from benchmarks.progress import Failed
from seatrial.inventory.connectors import probe_zipapp
from seatrial.probe.launcher import REPLY_PREFIX


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # the controller's, with its ssh clients

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s with {self.cpu_seconds:.1f} s of CPU"


@dataclass(frozen=True)
class Peers:
    folder: Path
    hosts: list[str]
    ssh_config: Path
    parallel: int

    def ansible_setup(self) -> Cost:
        # Where Facter or Ohai is installed, it would ask a cloud's metadata service.
        subset = "gather_subset=all,!facter,!ohai"
        cost, output = self._ansible("ansible", "all", "-m", "setup", "-a", subset)
        self._require_of_each("Ansible", output, '"ansible_memtotal_mb"')
        return cost

    def ansible_playbook(self, steps: Mapping[str, str]) -> Cost:
        play = {
            "hosts": "all",
            "serial": self.parallel,
            "gather_facts": False,
            "tasks": [{"name": name, "shell": script} for name, script in steps.items()],
        }
        (playbook := self.folder / "playbook.yaml").write_text(json.dumps([play]))
        return self._ansible("ansible-playbook", playbook)[0]

    def clush_probe(self, probe_dir: str) -> Cost:
        """It sends what Seatrial sends, so the hosts do the same work."""
        request: dict[str, object] = {"verb": "snapshot", "arguments": {}, "probe_dir": probe_dir}
        (program := self.folder / "request.py").write_bytes(
            probe_zipapp.program(request, with_archive=False)
        )
        options = f"{self._ssh_options} -oControlPath={self.folder}/clush-%%n"
        clush: Command = [
            *(_programs() / "clush", f"--fanout={self.parallel}", f"--options={options}"),
            *("-S", "-w", ",".join(self.hosts), f"{cache.interpreter()} -I -S -"),
        ]
        cost, output = self._timed("clush", ["sh", "-c", 'exec "$@" < "$0"', program, *clush], {})
        self._require_of_each("clush", output, f'{REPLY_PREFIX}{{"answer"')
        return cost

    @property
    def _ssh_options(self) -> str:
        # Long enough that no connection closes between a warm-up and its timed run.
        return f"-F {self.ssh_config} -oControlMaster=auto -oControlPersist=900"

    def _ansible(self, program: str, *arguments: str | Path) -> tuple[Cost, str]:
        (inventory := self.folder / "inventory").write_text("\n".join(self.hosts))
        (config := self.folder / "ansible.cfg").write_text(
            f"[defaults]\ninventory = {inventory}\nforks = {self.parallel}\n"
            f"interpreter_python = {cache.interpreter()}\nremote_tmp = {self.folder}/remote\n"
            f"[ssh_connection]\npipelining = true\nssh_args = {self._ssh_options}\n"
        )
        command = [_programs() / program, *arguments]
        return self._timed(program, command, {"ANSIBLE_CONFIG": str(config)})

    def _timed(self, name: str, command: Command, settings: dict[str, str]) -> tuple[Cost, str]:
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LC_ALL": "C.UTF-8"}
        began, cpu_before = time.monotonic(), _cpu_of_children()
        output = run(name, command, self.folder, environment | settings)
        return Cost(time.monotonic() - began, _cpu_of_children() - cpu_before), output

    def _require_of_each(self, tool: str, output: str, sign: str) -> None:
        if (read := output.count(sign)) != len(self.hosts):
            raise Failed(f"{tool} read {read} of {len(self.hosts)} hosts:\n{output[-2000:]}")


def _programs() -> Path:
    pins = cache.ROOT / "requirements-dev.txt"
    wanted = ["--constraint", str(pins), "ansible-core", "clustershell"]
    return cache.virtual_environment("peers-venv", wanted, cache.digest(pins))


def _cpu_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
