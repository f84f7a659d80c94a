"""All-reduce and training, for real with gloo; and what becomes of ranks that die or hang."""

import ctypes
import json
import multiprocessing
import os
import signal

import pytest

from seatrial.core.site_config import Access
from seatrial.inventory.connectors.protocol import Check, Group
from seatrial.inventory.connectors.real_host import local_host
from seatrial.probe.checks import worker
from seatrial.probe.checks.conditions import Watch
from seatrial.probe.checks.results import PROBLEM_PREFIX, SAMPLE_PREFIX, STAGE_PREFIX
from tests.changes.suites.helpers import NO_GPU, assert_ended
from tests.probe.conftest import Caller
from tests.probe.test_checks import assert_wrong, results

pytestmark = pytest.mark.slow


@pytest.fixture
def torch(torch_python):
    import torch

    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)], lr=1)  # its imports are slow, so the ranks inherit them
    return torch


@pytest.fixture
def ranks(torch, tmp_path, monkeypatch, capfd):
    """Forks two ranks, which saves importing PyTorch in each. `spoil` runs in the second."""
    monkeypatch.chdir(tmp_path)

    def run(name, size, spoil=lambda: None):
        group = Group(ranks=2, device="cpu", timeout_s=100)
        check = Check(
            name=name, devices=["cpu"] * 2, repeats=2, seconds=1e-3, size=size, group=group
        )

        def rank(place):
            if place:
                spoil()
            os._exit(worker.main(check.model_dump_json(), str(place)))

        forks = multiprocessing.get_context("fork")
        processes = [forks.Process(target=rank, args=[n], daemon=True) for n in range(2)]
        for process in processes:
            process.start()
        for process in processes:
            process.join(120)
        hung = [process.name for process in processes if process.is_alive()]
        for process in processes:
            process.kill()
        assert not hung
        said = capfd.readouterr().out
        wrong = [
            each["detail"] for each in results(said, PROBLEM_PREFIX) if each["kind"] == "wrong"
        ]
        return said, results(said, SAMPLE_PREFIX), wrong

    return run


def test_training_saves_a_checkpoint_and_resumes_on_every_rank(ranks):
    said, samples, _ = ranks("training", 16)
    assert (said.count("saved a checkpoint and resumed"), len(samples)) == (2, 2)
    assert PROBLEM_PREFIX not in said


def test_a_rank_ends_without_freeing_its_model_which_can_deadlock(ranks):
    def tell_when_freed():
        from seatrial.probe.checks.collectives import Training

        Training.__del__ = lambda self: os.write(1, b"freed\n")

    said, samples, _ = ranks("training", 16, tell_when_freed)
    assert (len(samples), said.count("leaving the group")) == (2, 2)
    assert "freed" not in said


def test_what_a_library_left_in_cs_buffer_reaches_the_log(ranks):
    def log():
        # Not C's own stdout, which has no buffer under PYTHONUNBUFFERED.
        libc = ctypes.CDLL(None)
        libc.fdopen.restype = ctypes.c_void_p
        libc.fputs(b"Using network IB\n", ctypes.c_void_p(libc.fdopen(1, b"w")))

    said, _, _ = ranks("all_reduce", 1, log)
    assert "Using network IB" in said


def test_a_checkpoint_that_loses_the_optimisers_state_fails(ranks, torch):
    def forget():
        torch.optim.SGD.load_state_dict = lambda self, state: None

    _, samples, wrong = ranks("training", 16, forget)
    assert (samples, wrong) == ([], ["training from the checkpoint went another way"])


def test_one_wrong_value_in_an_all_reduce_fails(ranks, torch):
    def flip():
        real = torch.distributed.all_reduce

        def all_reduce(values, **options):
            real(values, **options)
            values[1234:1235] += 1

        torch.distributed.all_reduce = all_reduce

    _, samples, wrong = ranks("all_reduce", 1, flip)
    assert (samples, wrong) == ([], ["1 of 262,144 values of the sum are wrong"])


@pytest.mark.parametrize("count", [2, 8, 37])
def test_the_expected_sum_and_bus_bandwidth_hold_for_any_number_of_ranks(torch, monkeypatch, count):
    from seatrial.probe.checks.collectives import AllReduce, dist

    monkeypatch.setattr(dist, "get_world_size", lambda: count)
    monkeypatch.setattr(dist, "get_rank", lambda: 0)
    workload = AllReduce(torch.device("cpu"), 1)
    others = range(1, count)
    monkeypatch.setattr(dist, "all_reduce", lambda own: own.add_(sum(map(workload._part, others))))
    workload.verify()
    assert workload.amount == pytest.approx(2**20 / 1e9 * 2 * (count - 1) / count)
    others = range(1, count - 1)
    assert_wrong(workload)


@pytest.mark.parametrize(
    ("name", "precision", "metrics"),
    [
        *(("matmul", each, [""]) for each in ("fp16", "bf16", "tf32", "fp32", "fp64")),
        ("host_copy", None, ["to_device", "to_host"]),
        ("peer_copy", None, [""]),
        ("kernel_launch", None, [""]),
    ],
)
def test_each_workload_runs_and_checks_its_results(torch, capfd, name, precision, metrics):
    from seatrial.probe.checks import tensors

    size = 48 if precision else 1
    check = {"size": size, "precision": precision, "repeats": 1, "seconds": 1e-4}
    for workload in getattr(tensors, name)(torch.device("cpu"), check):
        worker.measure(workload, check, "cpu", Watch([]))
        if name == "kernel_launch":
            workload._launched += 1
        assert_wrong(workload)  # nothing has run since the last result was cleared
    assert [each["metric"] for each in results(capfd.readouterr().out, SAMPLE_PREFIX)] == metrics


def test_a_killed_rank_is_named_and_leaves_no_process(
    root, data_dir, stand_in, torch_python, tmp_path
):
    pids = tmp_path / "pids"
    python = stand_in(
        "python",
        f'for place; do :; done; echo $$ | tee {pids}.$place >> {pids}; exec {torch_python} "$@"',
    )
    caller = Caller(local_host(Access(benchmark_python=str(python)), data_dir))
    group = Group(ranks=2, device="cpu")
    check = Check(name="all_reduce", devices=["cpu"] * 2, repeats=999, seconds=0.05, group=group)
    request = caller.start(kind="check", check=check)
    caller.until(request, lambda seen: SAMPLE_PREFIX in seen.text or seen.status != "running")
    os.kill(int((tmp_path / "pids.1").read_text()), signal.SIGKILL)
    ended = caller.finish(request)
    assert results(ended.text, PROBLEM_PREFIX) == [
        {"device": "cpu", "kind": "error", "detail": "rank 1: the check was ended by signal 9"}
    ]
    assert_ended(pids)
    assert not list(data_dir.glob("probe/*/work/*"))


def test_a_hang_says_what_each_rank_was_doing_and_leaves_no_process(check, stand_in, tmp_path):
    pids = tmp_path / "pids"
    # The last to arrive tells the coordinator that its time is up. The first ignores being told.
    python = stand_in(
        "python",
        f"""for place; do :; done; trap '' TERM; echo "{STAGE_PREFIX}at stage $place"
        sleep 600 & echo $$ $! >> {pids}
        [ $(wc -l < {pids}) -lt 2 ] || kill -TERM $PPID; wait""",
    )
    [row] = check({"name": "training"}, NO_GPU, str(python))
    assert (row.outcome, row.detail) == (
        "fail",
        "it hung: rank 0 was at stage 0; rank 1 was at stage 1",
    )
    assert_ended(pids)


def test_wrong_values_are_the_cause_and_not_the_ranks_that_lost_their_peer(check, stand_in):
    def report(kind, detail):
        return f"echo '{PROBLEM_PREFIX}{json.dumps({'kind': kind, 'detail': detail})}'; exit 1"

    python = stand_in(
        "python",
        f"for place; do :; done; if [ $place = 0 ]; then {report('error', 'peer lost')}; fi\n"
        f"{report('wrong', 'the sum is wrong')}",
    )
    [row] = check({"name": "all_reduce"}, python=str(python))
    assert row.detail == "rank 1 (GPU 1): the sum is wrong"
