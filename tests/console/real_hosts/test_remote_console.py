"""The guides to pipelines and to other tools: their own scripts, against a served console.

The hosts are behind a real sshd. The laptop has a token, and nothing of the console's.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.console.real_hosts.test_tutorial import SUITE, add_host
from tests.inventory.formats import SAMPLES
from tests.paths import ROOT
from tests.rigs.console import COMMAND, PATIENCE, Console, Process
from tests.rigs.sshd import Sshd
from tests.world import PASSWORD

pytestmark = pytest.mark.slow

PIPELINES = (ROOT / "docs/how-to/keep-plans-in-git.md").read_text()
TOOLS = (ROOT / "docs/how-to/use-the-inventory.md").read_text()
PLAN = """\
# yaml-language-server: $schema=plan.schema.json
title: Swap less
targets: {{hosts: node1}}
procedure: sysctl
parameters: {{key: vm.swappiness, value: 10}}
rollback: {{scope: failed}}
window: {{start: {start:%F %H:%M}, end: {end:%F %H:%M}}}
"""
TEMPLATE = "{{ 6 * 7 }}"


def block(page, words):
    [found] = [each for each in re.findall(r"(?s)```\w+\n(.*?)```", page) if words in each]
    return found


class Laptop:
    def __init__(self, folder, url, token):
        self.folder, self.home = folder / "work", folder / "home"
        for each in (self.folder, self.home, folder / "bin"):
            each.mkdir(parents=True)
        self.script(folder / "bin/seatrial", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
        self.env = {
            "PATH": f"{folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT),
            "SEATRIAL_URL": url,
            "SEATRIAL_TOKEN": token,
            "BASE": "base",
        }

    def script(self, name, text):
        (path := self.folder / name).write_text(text)
        path.chmod(0o755)

    def run(self, commands):
        done = subprocess.run(
            ["bash", "-euc", commands],
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def test_a_whole_change_from_a_pipeline_and_its_nodes_in_ansible(tmp_path, program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    program("ansible-inventory"), program("git")
    with Sshd(tmp_path / "ssh", program) as sshd:
        setting = add_host(sshd, "node1")
        add_host(sshd, "node2")
        access = {
            "SEATRIAL_SSH_CONFIG": sshd.config,
            "SEATRIAL_PROBE_DIR": "~/probe",
            # sudo would drop SEATRIAL_ROOT, which is what keeps the steps off this machine.
            "SEATRIAL_SUDO": "false",
        }
        with Console(tmp_path / "data", access) as console:
            (console.data_dir / "suites").mkdir(parents=True)
            (console.data_dir / "suites/quick.yaml").write_text(SUITE)
            console.cli("user", "add", "ada", "--role=approver", "--password-stdin", input=PASSWORD)
            for line in block(PIPELINES, "user add").splitlines():
                token = console.cli(*line.split()[1:]).stdout.strip()
            laptop = Laptop(tmp_path / "laptop", console.serve().url, token)
            assert laptop.run("seatrial discover 'node[1-2]' --rack A1").count(": Read.") == 2

            roll_out(console, laptop)

            assert setting.read_text() == "10\n"
            assert list(laptop.home.iterdir()) == []
            use_in_ansible(laptop)


def roll_out(console, laptop):
    check, submit, watch = re.findall(r"^\| [^|]+ \| `((?:bash|xargs) .*?)` \|", PIPELINES, re.M)
    laptop.script("plans.sh", block(PIPELINES, "#!/bin/bash"))
    commit = "git add -A; git -c user.name=Test -c user.email=test@localhost commit -qm Test"
    laptop.run(f"git init -q; {commit}; git tag base; mkdir plans")
    now = datetime.now(UTC)
    plan = PLAN.format(start=now - timedelta(minutes=1), end=now + timedelta(hours=6))
    (laptop.folder / "plans/swap less.yaml").write_text(plan)

    assert "Swap less: ready to submit, for 1 node." in laptop.run(f"{commit}; {check}")
    assert laptop.run(f"{submit}; {submit}") == "CHG-1 in_review: Swap less\n" * 2

    watching = Process(["bash"], ["-c", watch], laptop.env, laptop.folder)
    try:
        watching.wait_for("It waits for 1 more approver")
        console.server.stop(signal.SIGKILL)
        watching.wait_for("Trying again")
        approver = console.serve(urlsplit(console.url).port).signed_in("ada", PASSWORD)
        approver.post("/api/v1/changes/1/approve/", json={"revision": 1}).raise_for_status()
        assert watching.popen.wait(3 * PATIENCE) == 0, watching.stdout + watching.stderr
    finally:
        watching.stop()
    states = re.findall(
        r"UTC CHG-1: (in review|approved|running|completed)$", watching.stdout, re.M
    )
    assert states == ["in review", "approved", "running", "completed"]
    assert watching.stdout.endswith("Nodes: 1 passed\n")


def use_in_ansible(laptop):
    laptop.script("seatrial.sh", block(TOOLS, "#!/bin/sh"))
    # A node says for itself which GPU it has.
    report = SAMPLES["nvidia-smi-xml.xml"].replace("NVIDIA B200", f"B200 {TEMPLATE}")
    (laptop.folder / "gpu1.xml").write_text(report)
    laptop.run("seatrial import gpu1.xml --node gpu1")

    listed = json.loads(laptop.run("ansible-inventory -i seatrial.sh --list"))
    # `debug` runs here, and connects to no host.
    shown = laptop.run("ansible -i seatrial.sh gpu1 -c local -m debug -a var=seatrial_gpu_model")

    assert listed["rack_a1"]["hosts"] == ["node1", "node2"]
    assert {"node1", "node2"} <= set(listed["state_in_service"]["hosts"])
    assert listed["gpu_b200_6_7"]["hosts"] == ["gpu1"]
    assert listed["_meta"]["hostvars"]["node2"]["seatrial_rack"] == "A1"
    assert f"B200 {TEMPLATE}" in shown
