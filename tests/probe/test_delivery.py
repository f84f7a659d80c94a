"""Getting the probe to a host, and trusting nothing that comes back."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from seatrial.core import site_config
from seatrial.core.errors import Invalid
from seatrial.inventory.connectors import probe_zipapp, real_host
from seatrial.inventory.connectors.probe_sessions import Sessions
from seatrial.inventory.connectors.protocol import Check, HostError
from seatrial.probe import launcher
from seatrial.probe.checks.results import SAMPLE_PREFIX
from seatrial.probe.launcher import REPLY_PREFIX
from tests.probe.conftest import Caller


def old_python(version):
    found = [shutil.which(f"python{version}")]
    if pyenv := shutil.which("pyenv"):
        versions = Path(subprocess.check_output([pyenv, "root"], text=True).strip()) / "versions"
        found = [*versions.glob(f"{version}.*/bin/python"), *found]
    for python in filter(None, found):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return str(python)
    return pytest.skip(f"Python {version} is not installed")


@pytest.fixture
def host(root, data_dir):
    """With a process for each call."""
    return replace(real_host.local_host(site_config.Access(), data_dir), sessions=None)


def test_the_oldest_python_reads_gpus_and_runs_a_check(host, fit_gpus):
    python = old_python("3.8")
    sessions = Sessions([python, *probe_zipapp.FIRST_LINE], host.probe_dir)
    host = replace(host, python=[python, *probe_zipapp.WHOLE_INPUT], sessions=sessions)
    nvml = fit_gpus()
    seen = host.snapshot()
    assert ([gpu.uuid for gpu in seen.gpus], seen.problems) == (nvml.uuids, [])
    check = Check(name="disk", devices=["host"], repeats=3, seconds=0.01, size=1)
    ended = Caller(host).run(kind="check", check=check)
    assert (ended.exit_code, ended.text.count(SAMPLE_PREFIX)) == (0, 3)
    assert "in Python 3.8." in ended.text


def test_an_older_python_says_so():
    program = probe_zipapp.program({}, with_archive=False)
    done = subprocess.run([old_python("3.6"), "-"], input=program, capture_output=True)
    assert done.stderr.decode().startswith(f"{probe_zipapp.OLD_PYTHON} 3.6.")


def test_the_archive_run_by_hand_prints_a_snapshot(root, tmp_path):
    (archive := tmp_path / "probe.pyz").write_bytes(probe_zipapp.archive())
    (dmi := root.path / "sys/class/dmi/id").mkdir(parents=True, exist_ok=True)
    (dmi / "product_uuid").write_text("e7b45c00\n")
    (dmi / "product_serial").write_text("S417X01\n")
    printed = json.loads(subprocess.check_output([sys.executable, "-I", "-S", archive]))
    assert (printed["system_uuid"], printed["system_serial"]) == ("e7b45c00", "S417X01")
    assert (printed["boot_id"], printed["problems"][0]["kind"]) == (root.boot_id, "no_gpu")


def test_the_probe_is_sent_once_and_again_if_it_is_damaged(host, data_dir):
    host.follow("none", 0, 0)
    [archive] = data_dir.glob("probe/*/probe-*.pyz")
    sent = archive.stat().st_ino
    host.follow("none", 0, 0)
    assert archive.stat().st_ino == sent
    archive.write_bytes(b"cut short")
    host.follow("none", 0, 0)
    assert archive.read_bytes() == probe_zipapp.archive()


def test_the_probe_is_compiled_once_and_again_if_that_is_damaged(host, data_dir):
    host.follow("none", 0, 0)
    [compiled] = data_dir.glob("probe/*/probe-*.zip")
    made, whole = compiled.stat().st_ino, compiled.read_bytes()
    request = {"verb": "kernel_log", "arguments": {}, "probe_dir": host.probe_dir}
    program = probe_zipapp.program(request, with_archive=False)
    program += b"print(sys.modules['seatrial.probe.verbs'].__file__)"
    printed = subprocess.check_output(host.python, input=program).decode()
    assert printed.endswith(f"{compiled}/seatrial/probe/verbs.pyc\n")
    assert compiled.stat().st_ino == made

    compiled.write_bytes(whole[:-200_000] + bytes(100_000) + whole[-100_000:])
    assert host.follow("none", 0, 0).status == "absent"
    assert bytes(100_000) not in compiled.read_bytes()


def test_a_host_with_no_room_for_bytecode_still_answers(host, data_dir):
    host.follow("none", 0, 0)
    [compiled] = data_dir.glob("probe/*/probe-*.zip")
    compiled.unlink()
    no_room = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *host.python]
    assert replace(host, python=no_room).follow("none", 0, 0).status == "absent"
    assert sorted(path.suffix for path in compiled.parent.glob("probe-*")) == [".pyz"]


def test_an_old_probe_takes_its_bytecode_with_it(host, data_dir):
    state = launcher.state_dir(host.probe_dir)
    for age in range(5):
        for name in (f"probe-{age}.pyz", f"probe-{age}.cpython-38.zip"):
            (state / name).touch()
            os.utime(state / name, (9 - age, 9 - age))
    host.follow("none", 0, 0)
    kept = sorted(path.name for path in state.glob("probe-[34].*"))
    assert kept == ["probe-3.cpython-38.zip", "probe-3.pyz"]


def test_a_sites_python_of_another_version_reads_the_sources(host):
    host = replace(host, benchmark_python=old_python("3.8"))
    check = Check(name="disk", devices=["host"], repeats=3, seconds=0.01, size=1)
    ended = Caller(host).run(kind="check", check=check)
    assert (ended.exit_code, "in Python 3.8." in ended.text) == (0, True)


def test_a_folder_that_others_can_change_is_refused(host, data_dir):
    (data_dir / "probe").mkdir()
    (data_dir / "probe").chmod(0o777)
    with pytest.raises(HostError, match="can be changed by another user"):
        host.snapshot()


def test_a_banner_does_not_hide_the_reply(host):
    chatty = ["sh", "-c", 'printf Welcome; "$@"; echo Goodbye', "sh", *host.python]
    assert replace(host, python=chatty).follow("none", 0, 0).status == "absent"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo no room >&2; exit 3", r"exit status 3\). no room"),
        (f"echo; echo '{REPLY_PREFIX}nonsense'", "cannot be read"),
        (f"""echo; echo '{REPLY_PREFIX}{{"answer": {{"status": "fine"}}}}'""", "cannot be read"),
        (f"""echo; printf '{REPLY_PREFIX}{{"answer'""", "No reply"),
        (f"""echo; echo '{REPLY_PREFIX}{{"absent": true}}'""", "does not arrive intact"),
        ("exec yes", "more than 8 MiB"),
    ],
)
def test_a_bad_reply_is_an_error_that_says_what_came(host, script, words):
    with pytest.raises(HostError, match=words):
        replace(host, python=["sh", "-c", script]).follow("none", 0, 0)


def test_a_silent_host_is_given_up_on(host, monkeypatch):
    monkeypatch.setattr(real_host, "STEP_S", 0.2)
    with pytest.raises(HostError, match="did not answer"):
        replace(host, python=["sleep", "100"]).follow("none", 0, 0)


def test_a_clusters_settings_outrank_variables_which_outrank_the_defaults(data_dir, monkeypatch):
    (data_dir / site_config.FILE_NAME).write_text(
        '[hosts]\nssh_user = "ops"\nhost_python = "py"\n[clusters.lab]\nsudo = false\n'
    )
    monkeypatch.setenv("SEATRIAL_SUDO", "true")
    monkeypatch.setenv("SEATRIAL_SSH_USER", "deploy")
    lab, other = site_config.load(data_dir, "lab"), site_config.load(data_dir, "other")
    assert (lab.sudo, other.sudo, lab.ssh_user, lab.host_python) == (False, True, "deploy", "py")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_on_windows_read_the_same(data_dir, encoding):
    (data_dir / site_config.FILE_NAME).write_bytes("[hosts]\r\nsudo = true\r\n".encode(encoding))
    assert site_config.load(data_dir, "lab").sudo


@pytest.mark.parametrize(("text", "words"), [("[hosts]\nsudu = true", "sudu"), ("[x", "toml")])
def test_a_mistake_in_the_settings_is_named(data_dir, text, words):
    (data_dir / site_config.FILE_NAME).write_text(text)
    with pytest.raises(Invalid, match=words):
        site_config.load(data_dir, "lab")
