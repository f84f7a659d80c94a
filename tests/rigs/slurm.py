"""Real Slurm daemons: a controller and four nodes, gpu[1-4], with two GPUs each.

def test_it(slurm, data_dir):          # the fixture: no jobs, no reservations, every node idle
    slurm.configure(data_dir)          # adds slurm_bin and slurm_conf to seatrial.toml
    slurm.run("scontrol", "update", "nodename=gpu1", "state=drain", "reason=fan")

The daemons listen on all addresses, so they have a network namespace of their own. The commands
in `slurm.bin` enter it, and work as well over the `sshd` rig.
"""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from seatrial.core.site_config import FILE_NAME
from tests.rigs.console import eventually
from tests.rigs.servers import running

NODES = ["gpu1", "gpu2", "gpu3", "gpu4"]
_COMMANDS = ["sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"]
_SETTINGS = """\
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
SlurmdParameters=config_overrides
ReturnToService=2
{nodes}
PartitionName=main Nodes=ALL Default=YES State=UP
"""


class SlurmRig:
    nodes = (
        "NodeName=gpu[1-4] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7004] CPUs=8 "
        "Gres=gpu:h100:2"
    )

    def __init__(self, program):
        self._program = program

    def __enter__(self):
        for name in ("slurmctld", "slurmd", "munged", "ip", "nsenter", *_COMMANDS):
            self._program(name)
        if subprocess.run([self._program("unshare"), "-n", "true"], capture_output=True).returncode:
            pytest.skip("missing program: an unshare -n that is allowed, as it is for root")
        with ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._stack:
            self._cancel_jobs()

    def _start(self):
        # Not under pytest's folder: munged wants a path that everyone may walk.
        folder = self.folder = Path(tempfile.mkdtemp(prefix="seatrial-slurm-"))
        self._stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.chmod(0o755)
        self.bin, self.conf = folder / "bin", folder / "slurm.conf"
        self.bin.mkdir()
        self.conf.write_text(_SETTINGS.format(folder=folder, nodes=self.nodes))
        (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/nvidia[0-1]\n")
        for number in (0, 1):
            (folder / f"nvidia{number}").symlink_to("/dev/null")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

        # Without a second address, getaddrinfo finds no network.
        ip = self._program("ip")
        script = f'{ip} link set lo up && {ip} addr add 127.0.0.2/8 dev lo && exec "$@"'
        munge = self._daemon(
            "munged",
            *("unshare", "-n", "sh", "-c", script, "sh", self._program("munged"), "-F"),
            *(f"--{each}-file={folder}/munge.{each}" for each in ("key", "pid", "seed")),
            f"--socket={folder}/munge.sock",
        )
        eventually((folder / "munge.sock").exists, "munged", seconds=30)
        enter = [self._program("nsenter"), f"--target={munge.pid}", "--net"]
        for name in _COMMANDS:
            (self.bin / name).write_text(
                f'#!/bin/sh\nexec {" ".join(enter)} {self._program(name)} "$@"\n'
            )
            (self.bin / name).chmod(0o755)
        self._daemon("slurmctld", *enter, self._program("slurmctld"), "-D")
        self._slurmd = [*enter, self._program("slurmd"), "-D"]
        self._start_nodes()

    def _start_nodes(self):
        self._nodes = {node: self._daemon(node, *self._slurmd, "-N", node) for node in NODES}
        self._await_idle()

    def _daemon(self, name, *command):
        log = self.folder / f"{name}.log"
        return self._stack.enter_context(running(command, log, env=self.environment))

    @property
    def environment(self):
        return {"PATH": os.environ["PATH"], "SLURM_CONF": str(self.conf)}

    def run(self, name, *arguments, check=True):
        done = subprocess.run(
            [self.bin / name, *arguments],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def states(self):
        """Such as {"gpu1": "drained"}."""
        printed = self.run("sinfo", "-h", "-N", "-o", "%N %T", check=False)
        return dict(line.split() for line in printed.splitlines())

    def job(self, node, script="sleep 600", *options):
        """Start a job on a GPU of the node, and return its ID once it runs."""
        asked = ("--parsable", "--gres=gpu:1", "-o", "/dev/null", "-w", node, *options)
        job = self.run("sbatch", *asked, "--wrap", script).strip()
        eventually(lambda: self.run("squeue", "-h", "-t", "running", "-j", job), f"job {job}")
        return job

    def restart(self, node):
        """Its daemon ends, and the next tells the controller that the node has just booted."""

        def booted():
            return re.search(r"BootTime=(\S+)", self.run("scontrol", "show", "node", node))[1]

        before = booted()
        self._nodes[node].terminate()
        self._nodes[node].wait()
        self._nodes[node] = self._daemon(node, *self._slurmd, "-b", "-N", node)
        eventually(lambda: booted() not in (before, "None"), f"{node} to register")

    def configure(self, data_dir):
        """Call it after `sshd.configure`, which rewrites the file."""
        path = data_dir / FILE_NAME
        text = path.read_text() if path.exists() else ""
        ours = f'[hosts]\nslurm_bin = "{self.bin}"\nslurm_conf = "{self.conf}"\n'
        path.write_text(text.replace("[hosts]\n", ours) if "[hosts]\n" in text else f"{text}{ours}")

    def reset(self):
        self._cancel_jobs()
        for word in self.run("scontrol", "-o", "show", "reservation").split():
            if word.startswith("ReservationName="):
                self.run("scontrol", "delete", word)
        for node, state in self.states().items():
            if state != "idle":
                self.run("scontrol", "update", f"nodename={node}", "state=resume", check=False)
        self._await_idle()

    def _cancel_jobs(self):
        if jobs := self.run("squeue", "-h", "-o", "%i", check=False).split():
            self.run("scancel", *jobs, check=False)
            eventually(lambda: not self.run("squeue", "-h", check=False), "the jobs to end")

    def _await_idle(self):
        eventually(lambda: self.states() == dict.fromkeys(NODES, "idle"), "Slurm's nodes")


class ControllerAlone(SlurmRig):
    """Any number of idle nodes, gpu[1-N], with no slurmd. They can be drained, and run no job."""

    def __init__(self, program, count):
        super().__init__(program)
        self._count = count
        # With no timeout, the controller takes no node for dead.
        self.nodes = (
            f"SlurmdTimeout=0\nNodeName=gpu[1-{count}] NodeHostname=localhost NodeAddr=127.0.0.1 "
            f"Port=[7001-{7000 + count}] CPUs=8 Gres=gpu:h100:8"
        )

    def _start_nodes(self):
        eventually(lambda: len(self.states()) == self._count, "Slurm's nodes")
        # A node that has never registered becomes idle, though not responding, only by way of down.
        for state in (("state=down", "reason=new"), ("state=resume",)):
            self.run("scontrol", "update", f"nodename=gpu[1-{self._count}]", *state)
