import csv
import json
import subprocess

import pytest
from ClusterShell.NodeSet import NodeSet

from seatrial.console.cli import ansible, nodes
from seatrial.core.actors import Actor
from seatrial.core.services import clusters
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Asset, Hold
from seatrial.inventory.models.assets import Status
from tests.paths import ROOT
from tests.world import GOOD, OLD


@pytest.fixture
def fleet(world):
    world.fleet("gpu[08-09]", rack="A1", team=world.team, gpus=1)
    world.fleet("gpu10", pool="new", rack="A2", driver=GOOD, gpus=1)


def test_the_statuses_are_those_of_the_model():
    assert Status.values == nodes.STATUSES


def test_each_filter_narrows_the_list(shell, fleet):
    model = Asset.objects.first().gpu_model
    clusters.create(Actor.shell(), "west")
    expected = {
        (): "gpu[08-10]",
        ("gpu09", "gpu[10-20]"): "gpu[09-10]",
        ("--pool", "new"): "gpu10",
        ("--rack", "A1", "gpu[09-10]"): "gpu09",
        ("--team", "Vision"): "gpu[08-09]",
        ("--driver", "<580"): "gpu[08-09]",
        ("--running", "driver>=570", "--running", "driver<580"): "gpu[08-09]",
        ("--running", "driver=580", "--gpu-model", model): "gpu10",
        ("--search", "A2"): "gpu10",
        ("--status", "held"): "",
        ("--cluster", "west"): "",
    }

    found = {line: shell.ok("nodes", *line, "--format", "hosts").strip() for line in expected}

    assert found == expected


def test_scontrol_and_clush_read_the_folded_list(shell, world, program, tmp_path):
    names = hostlist.expand("gpu[08-11],r[1-2]n[1,3],s[1-2]n1,a[1-2]-ib,b[1-2].example.com,login")
    Asset.objects.bulk_create(Asset(cluster=world.cluster, name=name) for name in names)
    (config := tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")

    folded = shell.ok("nodes", "--format", "hosts").strip()

    # It only expands the list, and asks no daemon.
    line = [program("scontrol"), "show", "hostnames", folded]
    expanded = subprocess.check_output(line, env={"SLURM_CONF": str(config)}, text=True)
    assert sorted(expanded.split()) == sorted(NodeSet(folded)) == sorted(names)
    assert "gpu[08-11]" in folded
    assert "r[1-2]n[1,3]" in folded


def test_the_formats(shell, fleet):
    Asset.objects.filter(name="gpu10").update(gpu_model="=1+1\x1b[2J")

    table = shell.ok("nodes")
    rows = list(csv.DictReader(shell.ok("nodes", "--format", "csv").splitlines()))

    assert table.splitlines()[1].split()[:5] == [
        "gpu08",
        "(simulated)",
        "main",
        "in_service",
        "main",
    ]
    assert "\x1b" not in table
    assert [rows[0][key] for key in ("teams", "driver_version", "simulated")] == [
        "Vision",
        OLD,
        "true",
    ]
    assert rows[2]["gpu_model"] == "'=1+1"
    assert [node["rack"] for node in json.loads(shell.ok("nodes", "--json"))] == ["A1", "A1", "A2"]


def test_a_filter_that_would_be_ignored_is_refused(shell, db):
    assert "A filter is empty" in shell.refusal("nodes", "--pool", "", status=2)
    assert "Choose a component" in shell.refusal("nodes", "--running", "kernal<6")
    assert "at least one host" in shell.refusal("nodes", "")


def test_hold_and_release(either_shell, world, fleet):
    shell = either_shell
    assert "gpu11" in shell.refusal("hold", "gpu[10-11]", "--reason", "PDU")
    assert "Give a --reason" in shell.refusal("hold", "gpu10", status=2)
    assert world.held() == []

    assert shell.ok("hold", "gpu08", "gpu09", "--reason", "PDU") == "Held gpu[08-09].\n"
    assert "Nobody holds gpu10" in shell.refusal("hold", "gpu[09-10]", "--until", "2999-01-01")
    moved = shell.ok("hold", "gpu09", "--until", "2999-01-01T12:00+01:00")
    assert moved == "Held gpu09, until about 2999-01-01 11:00 UTC.\n"
    assert "2999-01-01 11:00 UTC  PDU" in shell.ok("holds", "gpu09")
    assert shell.ok("nodes", "--status", "held", "--format", "hosts") == "gpu[08-09]\n"

    Hold.objects.filter(asset__name="gpu09").update(kind=Hold.Kind.QUARANTINE)
    done = shell.run("release", "gpu[08-09]", "--reason", "Done")
    assert (done.stdout, done.stderr[:18]) == ("Released gpu08.\n", "Still held: gpu09.")
    assert shell.ok("release", "gpu09", "--force", "--reason", "Mended") == "Released gpu09.\n"
    assert world.held() == []


def test_ansible_gets_no_group_or_host_that_could_mean_two_things(shell, world):
    world.fleet("gpu1", rack="A-1", gpus=1)
    world.fleet("gpu2", rack="A.1", gpus=1)

    done = shell.run("ansible-inventory", "--list")
    assert "rack_a_1" not in json.loads(done.stdout)
    assert "any of A-1, A.1" in done.stderr
    assert json.loads(shell.ok("ansible-inventory", "--host", "gpu2"))["seatrial_rack"] == "A.1"
    assert shell.ok("ansible-inventory", "--host", "gpu9") == "{}\n"

    Asset.objects.create(cluster=clusters.create(Actor.shell(), "west"), name="gpu1")
    assert "Several clusters have gpu1" in shell.refusal("ansible-inventory")
    shell.ok("ansible-inventory", "--cluster", "west")


def test_the_manual_names_every_variable():
    page = (ROOT / "docs/how-to/use-the-inventory.md").read_text()

    assert [name for name in ansible.VARIABLES if f"`seatrial_{name}`" not in page] == []


@pytest.mark.parametrize("command", ["nodes", "holds", "ansible-inventory"])
def test_a_misspelt_cluster_does_not_pass_for_an_empty_one(shell, world, command):
    assert "There is no cluster “mian”" in shell.refusal(command, "--cluster", "mian")
    shell.use_token_of(world.owner)
    shell.ok(command, "--cluster", "main")
