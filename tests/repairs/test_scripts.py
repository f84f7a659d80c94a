"""A repair's own scripts, run by a real shell on a node that is only a folder."""

import base64
import gzip
import os
import subprocess

import pytest

from seatrial.changes import library
from seatrial.repairs import rungs
from seatrial.repairs.bug_reports import DATA
from tests.changes.procedures.trial import Node

# As the real one does, it adds .gz to the name, and appends to the file as it goes.
WRITES = 'echo "first part" | gzip >> "$2.gz"\n'


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "node")


def run(node, script):
    included = "\n".join(map(library.included, rungs.INCLUDE))
    done = subprocess.run(
        ["/bin/sh", "-euc", f"{included}\n{script}"],
        env={"PATH": os.environ["PATH"], "SEATRIAL_ROOT": str(node.path), "SEATRIAL_KEY": "RPR-1"},
        cwd=node.path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = done.stdout.splitlines()
    sent = [base64.b64decode(line.removeprefix(DATA)) for line in lines if line.startswith(DATA)]
    return done.returncode, lines, b"".join(sent)


@pytest.mark.parametrize(
    ("tool", "status", "last_line", "report"),
    [
        (WRITES, 0, "The report is also in", b"first part\n"),
        (f"{WRITES}exec /bin/sleep 60", 1, "hung", b"first part\n"),
        ("echo 'ERROR: Please run as root.'; exit 1", 1, "no report: ERROR: Please run", b""),
        (None, 1, "nvidia-bug-report.sh is not installed", b""),
    ],
)
def test_a_bug_report_is_sent_as_far_as_it_got(node, tool, status, last_line, report):
    if tool:
        node.stand_in("nvidia-bug-report.sh", tool)
    code, lines, sent = run(node, f"REPORT_S={2 if last_line == 'hung' else 600}; bug_report")
    assert (code, gzip.decompress(sent)) == (status, report)
    assert last_line in lines[-1]


@pytest.mark.parametrize("status", [0, 255])
def test_the_services_that_a_reset_stops_are_started_again_however_it_ends(node, status):
    node.stand_in("nvidia-smi", f'[ "$1" != --gpu-reset ] || exit {status}')
    node.stand_in("systemctl", '[ "$1" != is-active ] || [ "$3" = nvidia-fabricmanager.service ]')
    assert run(node, "reset_gpus")[0] == status
    wanted = ("systemctl stop", "nvidia-smi --gpu-reset", "systemctl start")
    assert node.calls(wanted) == [
        "systemctl stop nvidia-fabricmanager.service",
        "nvidia-smi --gpu-reset",
        "systemctl start nvidia-fabricmanager.service",
    ]


@pytest.mark.parametrize(
    ("tool", "printed"),
    [('[ "$1" = -i ] && echo Disabled || echo 0', ["mig-layout: off"]), ("exit 15", [])],
)
def test_a_mig_layout_that_cannot_be_read_stops_nothing(node, tool, printed):
    node.stand_in("nvidia-smi", tool)
    node.stand_in("sleep", "exec /bin/sleep 0.5")
    assert run(node, "with_mig_layout echo next")[:2] == (0, [*printed, "next"])


@pytest.mark.parametrize(("modinfo", "loaded"), [("", ["modprobe nvidia_peermem"]), ("exit 1", [])])
def test_peer_memory_is_loaded_again_unless_it_is_the_operators(node, modinfo, loaded):
    node.stand_in("modinfo", modinfo)
    node.stand_in("modprobe", 'mkdir -p "sys/module/$1"')
    for _ in range(2):
        assert run(node, "reload_installed nvidia_peermem")[0] == 0
    assert node.calls("modprobe") == loaded
