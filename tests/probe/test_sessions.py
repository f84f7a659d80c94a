"""The probe that stays for the next call, behind a real sshd."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from seatrial.core.site_config import Access
from seatrial.inventory.connectors import probe_sessions, probe_zipapp, real_host
from seatrial.inventory.connectors.protocol import Check, HostError, HostTimeout
from seatrial.probe.nvml.reader import PROCESS_NAME
from tests.probe.conftest import Caller
from tests.probe.test_journal import WAIT, open_gate
from tests.rigs.console import eventually
from tests.rigs.nvml import HANG


class Logins:
    """A host whose `host_python` notes the process of each call that logs in."""

    def __init__(self, sshd, data_dir):
        self.node = sshd.host("node1", gpus=2)
        self._log, self.python = self.node.home / "logins", self.node.home / "python"
        self.python.write_text(f'#!/bin/sh\necho $$ >> {self._log}\nexec {sys.executable} "$@"\n')
        self.python.chmod(0o755)
        self.host = real_host.ssh_host("node1", sshd.access(host_python=str(self.python)), data_dir)
        self.host.kernel_log()  # sends the probe
        self._log.write_text("")

    @property
    def pids(self):
        return [int(each) for each in self._log.read_text().split()]


@pytest.fixture
def logins(sshd, data_dir):
    return Logins(sshd, data_dir)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_nodes_work_takes_one_login_and_a_read_leaves_nothing_running(logins):
    alone = logins.host.snapshot()
    assert has_ended(logins.pids[0])

    caller = Caller(logins.host)
    check = Check(name="health", devices=logins.node.nvml.uuids, repeats=1, seconds=0)
    assert caller.run("echo one").text == "one\n"
    assert caller.run(kind="check", check=check).exit_code == 0
    assert logins.host.snapshot() == alone
    assert len(logins.pids) == 2

    request = caller.start(f"{WAIT}; echo done")
    probe_sessions.close()
    eventually(lambda: has_ended(logins.pids[1]), "the session to end")
    open_gate(logins.node.root)
    assert caller.finish(request).text == "done\n"


def test_each_snapshot_of_a_session_loads_the_driver_afresh(logins):
    Caller(logins.host)
    assert len(logins.host.snapshot().gpus) == 2
    shutil.copy(logins.python, logins.node.home / "lib/libnvidia-ml.so.1")  # no library now
    assert logins.host.snapshot().problems[0].kind == "no_nvml"
    assert len(logins.pids) == 1


@pytest.mark.parametrize("file", ["ld.so.cache", "environment", "security/limits.d/rdma.conf"])
def test_what_a_step_does_to_logins_holds_for_the_next(logins, file):
    caller, path = Caller(logins.host), logins.node.root.path / "etc" / file
    caller.run(f"mkdir -p {path.parent}; echo changed > {path}")
    assert caller.run("echo next").text == "next\n"
    assert len(logins.pids) > 1


def test_a_session_whose_library_has_been_replaced_ends(root, data_dir, tmp_path):
    loaded = next(each.path for each in psutil.Process().memory_maps() if "/libm." in each.path)
    library = shutil.copy(loaded, tmp_path / "libold.so")
    host = real_host.local_host(Access(), data_dir)
    variables = {**host.sessions.environment, "LD_PRELOAD": str(library)}
    caller = Caller(replace(host, sessions=replace(host.sessions, environment=variables)))
    maps = "grep libold /proc/$PPID/maps | grep -c deleted || true"

    caller.run(f"cp {library} {library}.new; mv {library}.new {library}")

    assert caller.run(maps).text == "0\n"


def test_a_session_that_was_killed_or_lost_its_probe_is_replaced(logins):
    caller = Caller(logins.host)
    os.kill(logins.pids[0], signal.SIGKILL)
    assert caller.run("echo once >> $HOME/ran; cat $HOME/ran").text == "once\n"

    shutil.rmtree(logins.node.home / "probe")
    assert len(logins.host.snapshot().gpus) == 2


def test_a_refusal_proves_nothing_if_an_earlier_session_may_have_started_the_step(logins):
    caller, home = Caller(logins.host), logins.node.home
    request = caller.request(f"echo once >> {home}/ran")
    say = probe_sessions.Conversation.say

    def lose_reply_and_journal(session, *arguments, **options):
        outcome = say(session, *arguments, **options)
        patch.undo()
        caller.finish(request)
        session.close()
        shutil.rmtree(home / "probe")
        return replace(outcome, stdout="")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe_sessions.Conversation, "say", lose_reply_and_journal)
        with pytest.raises(HostError, match="may have started"):
            logins.host.start(request)
    assert (home / "ran").read_text() == "once\n"


def test_a_host_that_has_just_been_sent_the_probe_can_refuse_a_step(root, data_dir):
    caller = Caller(real_host.local_host(Access(), data_dir))
    request = caller.request().model_copy(update={"boot_id": "another"})
    assert caller.host.start(request).result == "moved"


def test_a_new_session_answers_although_a_step_changes_logins_as_it_opens(root, data_dir):
    host = real_host.local_host(Access(), data_dir)
    host.kernel_log()
    (root.path / "etc").mkdir(exist_ok=True)
    # The session sets its alarm just before it reads a request.
    change = f"open({str(root.path / 'etc/ld.so.cache')!r}, 'w').close()"
    meanwhile = f"import signal; signal.alarm = lambda s: {change}; exec(input())"
    python = [sys.executable, *probe_zipapp.FIRST_LINE[:-1], meanwhile]
    host = replace(host, sessions=replace(host.sessions, python=python))
    assert host.follow("none", 0, 0).status == "absent"


def test_a_late_reply_is_never_taken_for_the_next(logins, monkeypatch):
    caller = Caller(logins.host)
    request = caller.start(WAIT)
    with monkeypatch.context() as short:
        short.setattr(real_host, "STEP_S", 0.2)
        with pytest.raises(HostTimeout):
            logins.host.follow(request.id, 0, 1, wait_s=20)
    open_gate(logins.node.root)
    assert logins.host.follow("none", 0, 1).status == "absent"


def test_past_the_limit_each_call_logs_in(logins, monkeypatch):
    monkeypatch.setattr(probe_sessions, "MAX_IDLE", 0)
    for _ in range(2):
        assert logins.host.follow("none", 0, 0).status == "absent"
    assert len(logins.pids) == 2


def test_a_session_that_hears_nothing_ends_itself(root, data_dir):
    host = real_host.local_host(Access(), data_dir)
    host.kernel_log()
    # The same alarm, sooner.
    sooner = "import signal; signal.alarm = lambda s: signal.setitimer(0, s / 20); exec(input())"
    python = [sys.executable, *probe_zipapp.FIRST_LINE[:-1], sooner]
    before = set(psutil.Process().children())
    replace(host, sessions=replace(host.sessions, python=python)).follow("none", 0, 0)
    opened = set(psutil.Process().children()) - before
    eventually(lambda: all(has_ended(each.pid) for each in opened), "the session to end")


def test_a_session_that_floods_is_cut_off(root, data_dir):
    host = real_host.local_host(Access(), data_dir)
    with pytest.raises(HostError, match="more than 8 MiB"):
        replace(host, sessions=replace(host.sessions, python=["yes"])).follow("none", 0, 0)


def test_the_nvml_reader_has_the_name_by_which_other_snapshots_know_it(logins):
    logins.node.nvml.fail("count", HANG)
    Caller(logins.host)
    session = psutil.Process(logins.pids[0])

    def readers():
        named = psutil.process_iter(["name"])
        ours = session.children(recursive=True)
        return [each for each in named if each.info["name"] == PROCESS_NAME and each in ours]

    with ThreadPoolExecutor() as beside:
        snapshot = beside.submit(logins.host.snapshot)
        eventually(readers, "the reader")[0].kill()
    assert snapshot.result().problems
