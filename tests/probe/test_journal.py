"""`start` and `follow`, against real processes and a real journal."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from seatrial.inventory.connectors import probe_sessions
from seatrial.inventory.connectors.protocol import HostError
from seatrial.probe import following, system
from tests.rigs.console import eventually

COUNT = 'echo ran >> "$SEATRIAL_ROOT/runs"'
# Ends by itself if the test fails before it opens the gate.
WAIT = 'for _ in $(seq 1200); do [ -e "$SEATRIAL_ROOT/gate" ] && break; sleep 0.1; done'


def runs(root):
    return (system.read(root.path / "runs") or "").count("ran")


def open_gate(root):
    (root.path / "gate").touch()


def is_alive(pid):
    status = system.read(Path(f"/proc/{pid}/stat"))
    return status is not None and status.rpartition(")")[2].split()[0] != "Z"


def journal_folder(data_dir):
    return next(data_dir.glob("probe/*/journal"))


def test_a_step_gives_its_output_and_stops_at_its_first_failure(caller):
    value = "$(echo x) 'å\" ; *"
    script = 'echo "$PARAM_X"; echo warned >&2; printf "1%%\\r99%%\\rdone"; (exit 7); echo never'
    ended = caller.run(script, environment={"PARAM_X": value})
    assert (ended.status, ended.exit_code, ended.timed_out) == ("exited", 7, False)
    assert ended.text == f"{value}\nwarned\ndone\n"


def test_a_step_on_this_machine_gets_none_of_the_consoles_settings(monkeypatch, request):
    monkeypatch.setenv("DATABASE_URL", "made-up")
    assert request.getfixturevalue("caller").run('echo "${DATABASE_URL:-none}"').text == "none\n"


def test_the_same_id_runs_once_however_it_is_repeated(caller, root):
    request = caller.request(COUNT)
    with ThreadPoolExecutor(4) as pool:
        assert {each.result for each in pool.map(caller.host.start, [request] * 4)} == {"started"}
    caller.finish(request)
    root.new_boot()
    assert caller.host.start(request).result == "started"
    assert (caller.finish(request).exit_code, runs(root)) == (0, 1)


def test_of_racing_steps_one_runs_and_the_rest_find_the_host_busy(caller, root):
    requests = [caller.request(f"{COUNT}; {WAIT}") for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = [each.result for each in pool.map(caller.host.start, requests)]
    assert sorted(results) == ["busy", "busy", "started"]
    open_gate(root)
    caller.finish(requests[results.index("started")])
    assert runs(root) == 1
    refused = requests[results.index("busy")]
    assert caller.follow(refused).status == "absent"
    assert caller.host.start(refused).result == "started"
    caller.finish(refused)


def test_a_follow_fences_off_a_start_that_is_still_on_its_way(caller, root):
    late = caller.request(COUNT, generation=1)
    assert caller.host.follow(late.id, 0, 2).status == "absent"
    assert caller.host.start(late).result == "stale"
    assert caller.follow(late).status == "absent"


def test_a_host_that_has_rebooted_refuses(caller, root):
    root.new_boot()
    request = caller.request(COUNT)
    answer = caller.host.start(request)
    assert (answer.result, answer.detail) == ("moved", "The host has rebooted.")
    assert caller.follow(request).boot_id == root.boot_id


def test_a_wiped_journal_does_not_run_a_step_again(caller, root, data_dir):
    request = caller.start(COUNT)
    caller.finish(request)
    probe_sessions.close()
    shutil.rmtree(data_dir / "probe")
    answer = caller.host.start(request)
    assert (answer.result, answer.detail) == ("moved", "The host has lost its journal.")
    assert caller.follow(request).epoch != request.epoch
    assert runs(root) == 1


def test_a_step_is_lost_only_once_nothing_of_it_runs(caller, root):
    request = caller.start(f"{COUNT}; echo $PPID; {WAIT}")
    supervisor = int(caller.until(request, lambda seen: seen.text).text)
    os.kill(supervisor, signal.SIGKILL)
    eventually(lambda: not is_alive(supervisor))
    assert caller.follow(request).status == "running"
    open_gate(root)
    ended = caller.finish(request)
    assert (ended.status, ended.exit_code) == ("lost", None)
    caller.host.start(request)
    assert (caller.follow(request).status, runs(root)) == ("lost", 1)


def test_a_time_out_ends_the_steps_children_too(caller):
    # `timeout` moves to a process group of its own.
    ended = caller.run("sleep 100 & echo $!; timeout 100 sleep 100 & echo $!; wait", timeout_s=2)
    assert (ended.status, ended.timed_out) == ("exited", True)
    assert [is_alive(int(pid)) for pid in ended.text.split()] == [False, False]


def test_a_service_that_a_step_starts_does_not_keep_the_host_busy(caller, root):
    assert caller.run(f"({WAIT}) &").exit_code == 0
    assert caller.run().exit_code == 0
    open_gate(root)


def test_half_a_line_waits_for_its_end(caller, root):
    request = caller.start(f"printf 'one\\ntw'; {WAIT}; echo o")
    first = caller.until(request, lambda seen: seen.text)
    assert (first.status, first.text) == ("running", "one\n")
    open_gate(root)
    caller.finish(request)
    assert caller.follow(request, first.offset).text == "two\n"


def test_follow_may_wait_for_the_next_line_but_no_longer_than_it_is_told(caller, root):
    request = caller.start(f"{WAIT}; sleep 0.5; echo news")
    assert caller.host.follow(request.id, 0, request.generation, 0.1).status == "running"
    open_gate(root)
    assert caller.host.follow(request.id, 0, request.generation, 20).text == "news\n"


def test_long_output_comes_in_pieces_with_no_character_cut(caller):
    length = following.MAX_BYTES // 3 + 1000
    request = caller.start(f"yes € | head -n {length} | tr -d '\\n'; printf '\\n\\377\\n'")
    first = caller.finish(request)
    rest = caller.follow(request, first.offset)
    assert (first.more, rest.more) == (True, False)
    assert (first.text + rest.text).replace("\n", "") == "€" * length + "\ufffd"


def test_old_output_is_dropped_and_its_claim_is_kept(caller, root, data_dir):
    old = caller.start(f"{COUNT}; echo said")
    caller.finish(old)
    os.utime(journal_folder(data_dir) / f"step-{old.id}/output", (0, 0))
    caller.run()
    caller.run()
    caller.host.start(old)
    seen = caller.follow(old)
    assert (seen.status, seen.text, runs(root)) == ("exited", "", 1)
    left = (journal_folder(data_dir) / f"step-{old.id}").iterdir()
    assert not any("said" in path.read_text() for path in left)
    assert caller.host.claims(0, 1).steps[0].id == old.id


def test_an_id_cannot_name_another_folder(caller):
    with pytest.raises(HostError, match="is not a step ID"):
        caller.host.follow("../other", 0, 0)
