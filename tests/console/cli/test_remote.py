"""With a token, commands say and do what they do on the server."""

import os
import subprocess
import sys
from functools import partial

import httpx
import pytest

from seatrial.changes.models import Change
from seatrial.console import inline_worker
from seatrial.console.cli import changes, files, following
from seatrial.core.models import AuditEntry, User
from seatrial.core.services import token_suspension, tokens
from seatrial.inventory.models import Asset, Source
from seatrial.inventory.sources import from_config, polling
from tests.inventory.formats import SAMPLES
from tests.world import PASSWORD, SLOW


@pytest.fixture
def remote(shell, world, monkeypatch):
    """The console's worker has a turn whenever the command would wait."""
    shell.use_token_of(world.person("root", "admin", "operator"))
    monkeypatch.setattr(following, "pause", inline_worker.work_until_idle)
    return shell


def outcome(done):
    return done.exit_code, done.stdout, done.stderr


def test_output_and_status_are_the_same_both_ways(shell, world, tmp_path, time_machine):
    world.fleet("gpu[1-2]", team=world.team, rack="A1")
    change = world.approved("gpu[1-2]", rehearse=True).reference
    time_machine.move_to(Change.objects.get().created_at, tick=False)
    good, blocked, saved = tmp_path / "good.yaml", tmp_path / "blocked.yaml", tmp_path / "saved"
    good.write_text(world.plan("gpu1").to_yaml())
    blocked.write_text(world.plan("gpu9").to_yaml())
    (saved / "gpu7").mkdir(parents=True)
    (saved / "gpu7/report.xml").write_text(SAMPLES["nvidia-smi-xml.xml"])
    (saved / "junk.txt").write_text("Nothing that a tool prints")
    repair = shell.ok("repair", "open", "gpu2", "--reason", "Slow").split()[0]
    shell.ok("source", "list")
    statuses = {
        "change list": 0,
        f"change show {change}": 0,
        f"change show {change} --plan": 0,
        f"change check {good}": 0,
        f"change check {blocked}": 1,
        f"change watch {change} --timeout 0": 3,
        f"change pause {change}": 1,
        "change show 999999": 1,
        "change roll-back 1": 2,
        "nodes": 0,
        "nodes --format csv --driver <1": 0,
        "nodes --driver <": 1,
        "ansible-inventory --list": 0,
        "holds": 0,
        "hold gpu9 --reason Fan": 1,
        "repair list": 0,
        f"repair show {repair}": 0,
        "repair report": 0,
        "repair policy": 0,
        "source list": 0,
        "source add pbs": 1,
        "export racks": 0,
        f"import {saved} --name-by folder --dry-run --taken-at 2020-01-01T10:00": 1,
        f"import {saved}/junk.txt": 1,
        f"import {saved}/absent {saved}/gpu7 --node new --dry-run": 1,
        "discover gpu[1-": 1,
        "verify gpu9": 1,
    }

    local = {line: outcome(shell.run(*line.split())) for line in statuses}
    shell.use_token_of(world.person("root", "admin", "operator"))

    assert {line: status for line, (status, _, _) in local.items()} == statuses
    assert {line: outcome(shell.run(*line.split())) for line in statuses} == local
    assert not any("SEATRIAL_LOG_LEVEL" in errors for _, _, errors in local.values())


def test_a_token_gives_its_name_and_only_its_rights(shell, world):
    world.fleet("gpu1")
    plan = world.plan("gpu1").to_yaml()

    shell.use_token_of(world.viewer)
    assert "viewer may not" in shell.refusal("change", "create", "-", input=plan)
    assert "viewer may not" in shell.refusal("token", "viewer")
    assert "acts as viewer, not as operator" in shell.refusal(
        "change", "create", "-", "--as", "operator", input=plan
    )
    shell.use_token_of(world.operator)
    shell.ok("change", "create", "-", "--as", "Operator", input=plan)
    reference = shell.ok("change", "create", "-", input=plan).split()[0]
    assert "in_review" in shell.ok("change", "edit", reference, "-", "--submit", input=plan)

    entries = AuditEntry.objects.filter(action__startswith="change.")
    assert set(entries.values_list("actor", "via")) == {("operator", "token")}


def test_on_the_server_a_plan_needs_a_named_author(shell):
    assert "Missing option '--as'" in shell.refusal("change", "create", "-", status=2)


def test_an_owner_is_shown_only_their_own(shell, world):
    world.fleet("gpu1", team=world.team)
    world.fleet("gpu2", team=world.other_team)
    reference = world.submitted("gpu[1-2]").reference
    shell.use_token_of(world.owner)

    shown = shell.ok("change", "show", reference) + shell.ok("nodes")
    watched = shell.run("change", "watch", reference, "--timeout", 0)

    assert (shown.count("gpu1"), shown.count("gpu2")) == (2, 0)
    assert (watched.exit_code, watched.stdout.splitlines()[-1]) == (3, "Nodes: 1 pending")
    assert "may not read" in shell.refusal("change", "show", reference, "--plan")


@pytest.mark.parametrize(
    "line",
    ["serve", "demo", "worker", "beat", "doctor", "backup", "user password a", "discover --local"],
)
def test_what_needs_the_server_says_so(shell, monkeypatch, line):
    monkeypatch.setenv("SEATRIAL_TOKEN", "st_any")

    assert "works only on the console's server" in shell.refusal(*line.split())


def test_a_revoked_token_is_refused(remote, world):
    tokens.revoke_all(world.admin, User.objects.get(username="root"))

    assert "refused SEATRIAL_TOKEN. This token is unknown, expired" in remote.refusal("nodes")


def test_a_portals_page_is_not_saved_as_a_download(remote, monkeypatch, tmp_path):
    page = httpx.Response(200, html="<p>Sign in</p>")
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda *_: page)

    assert "not as Seatrial's API" in remote.refusal("export", "racks", "-o", tmp_path / "a.csv")
    assert not (tmp_path / "a.csv").exists()


def test_discover_and_poll_wait_for_the_consoles_workers(remote, world, monkeypatch):
    world.fleet("gpu[1-2]")
    remote.ok("source", "add", "telemetry", "enabled=false", "interval_minutes=7")
    assert Source.objects.get(name="telemetry").interval_minutes == 7
    from_config.sync()
    with monkeypatch.context() as patch:
        patch.setattr(
            following, "pause", partial(polling.poll, Source.objects.get(name="nodes").pk)
        )
        assert remote.ok("source", "poll", "nodes") == "Read 2 of 2 nodes (simulated).\n"
    world.alter("gpu2", reachable=False)

    done = remote.run("discover", "gpu[1-2]", "--pool", "new")

    assert [line.split(".")[0] for line in done.stdout.splitlines()] == [
        "gpu1: Read",
        "gpu2: Failed",
    ]
    assert done.exit_code == 1
    assert done.stderr.startswith("Error: Could not read 1 of 2 hosts: gpu2.")


def test_verify_exits_with_its_verdict(remote, world):
    world.fleet("gpu1")

    assert remote.run("verify", "gpu1").exit_code == 3
    world.alter("gpu1", driver=SLOW, driver_costs={SLOW: 0.3})
    failed = remote.run("verify", "gpu1")

    assert (failed.exit_code, failed.stdout[:11]) == (1, "gpu1: fail.")
    assert "The smallest drop that these results can detect" in failed.stdout


def test_an_interrupted_verify_cancels_its_run(remote, world, monkeypatch):
    world.fleet("gpu1")

    def interrupt():
        monkeypatch.setattr(following, "pause", world.work)
        raise KeyboardInterrupt

    monkeypatch.setattr(following, "pause", interrupt)
    monkeypatch.setattr(os, "_exit", sys.exit)
    done = remote.run("verify", "gpu1")

    assert (done.exit_code, done.stdout) == (130, "gpu1: inconclusive. It was not measured.\n")
    assert world.held() == []


def test_many_files_go_in_several_requests_and_spreadsheets_last(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "UPLOAD_FILES", 1)
    (folder := tmp_path / "saved").mkdir()
    (folder / "a.csv").write_text("Host,Rack\ngpu7,A1\n")
    (folder / "gpu7.xml").write_text(SAMPLES["nvidia-smi-xml.xml"])

    said = remote.ok("import", folder, "--name-by", "file")

    assert said.index("gpu7.xml") < said.index("a.csv")
    assert list(Asset.objects.values_list("name", "rack__name", "gpu_count")) == [("gpu7", "A1", 2)]


def test_an_administrators_token_manages_people(remote, world):
    line = "user add ada --role team_owner --team Robotics --password-stdin"
    assert remote.ok(*line.split(), input=PASSWORD) == "Added ada: Owner of Robotics.\n"
    secret = remote.ok("token", "ADA").strip()
    assert remote.ok("user", "unlock", "ada") == "Unlocked ada.\n"
    assert "has no authenticator" in remote.refusal("user", "remove-totp", "ada")

    token_suspension.suspend_all(world.admin)
    remote.use_token_of(world.admin)
    assert tokens.authenticate(secret) is None
    assert remote.ok("user", "confirm-tokens", "ada").count("Confirmed") == 1
    assert tokens.authenticate(secret).name == "ada"


def test_the_states_are_those_of_the_model():
    assert changes.UNSTARTED == Change.EDITABLE
    assert {"draft", *changes.UNDER_WAY} == set(Change.State.values) - set(Change.ENDED)


def test_a_remote_command_loads_no_django_and_makes_no_directory(tmp_path):
    code = """
import sys
from seatrial.console.cli import ansible, client, main, progress
import seatrial.changes.formats.json_schemas, seatrial.inventory.formats.file_reader
import seatrial.changes.detectable_drop, seatrial.inventory.sheets.grid
try:
    main()
finally:
    print([name for name in sys.modules if name.startswith("django")])
"""
    env = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"], "SEATRIAL_TOKEN": "st_any"}

    done = subprocess.run(
        [sys.executable, "-c", code, "nodes"], env=env, capture_output=True, text=True, check=False
    )

    assert (done.returncode, done.stdout) == (1, "[]\n")
    assert "but not SEATRIAL_URL" in done.stderr
    assert not (tmp_path / "home").exists()
