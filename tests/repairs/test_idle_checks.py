"""Checks on idle nodes: on a schedule, within a budget, and giving way to jobs."""

from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.changes.models import Baseline, Participant, Run, Verdict
from seatrial.changes.verification import runs
from seatrial.inventory.models import Asset, Pool, SchedulerState
from seatrial.inventory.scheduling import driver_for_source
from seatrial.inventory.services import holds, nodes
from seatrial.repairs import idle_checks, opening
from seatrial.repairs.models import IdleChecker, Repair
from tests.changes.lab import JOB, SUITE
from tests.inventory.scheduling import conftest as scheduling
from tests.rigs.console import eventually
from tests.rigs.kubernetes import PODS

# No commit wakes Slurm's reconciler in a test, so each round must outlast its interval.
SECONDS, HOUR = timedelta(seconds=11), timedelta(hours=1)
memory, site = scheduling.memory, scheduling.site


@pytest.fixture(autouse=True)
def _quicker(site, monkeypatch):
    site.add_to_library("suites", SUITE | {"name": "quick", "retries": 2})
    # So that a turn asks the host once, and does not follow a check to its end.
    monkeypatch.setattr("seatrial.changes.step_runner.workers.has_room", lambda: False)


def turn_on(site, at_once=1, hours=24, max_out=None):
    nodes.configure_pool(
        site.admin,
        Pool.objects.get(),
        max_out=max_out,
        standards={},
        idle_check_hours=hours,
        idle_check_nodes=at_once,
    )
    idle_checks.sweep()


def prove(site, names):
    """Twice, since a first run has nothing to be compared with."""
    for _ in range(2):
        runs.start(site.operator, site.cluster, names)
        site.settle()


def checked():
    ours = Participant.objects.filter(run__gives_way=True)
    return list(ours.values_list("asset__name", "outcome"))


def activity():
    return IdleChecker.objects.get().activity


def in_a_long_check(site, name="gpu1"):
    site.alter(name, pace=30)
    turn_on(site)
    for _ in range(3):
        site.work(later=SECONDS)
    with site.host(name).state() as state:
        assert state.running.kind == "check"


def test_the_stalest_go_first_within_the_budget_and_each_is_proven(site, memory):
    prove(site, "gpu[1-3]")
    for name, hours in {"gpu1": 1, "gpu2": 30, "gpu3": 40}.items():
        Asset.objects.filter(name=name).update(proven_at=timezone.now() - hours * HOUR)
    most = []
    memory.before = lambda *_: most.append(len(memory.drained()))

    turn_on(site)
    site.settle(rounds=8)

    assert checked() == [("gpu3", "pass"), ("gpu2", "pass")]
    assert (max(most), memory.drained(), activity()) == (1, {}, "No idle node is due")
    assert timezone.now() - site.node("gpu3").proven_at < HOUR


def test_a_node_that_is_busy_held_or_cannot_be_drained_is_left_alone(site, memory):
    site.fleet("gpu4")  # which Slurm does not list
    memory.job("gpu1")
    holds.place(site.operator, site.node("gpu2"), "Recabling")
    site.poll()

    turn_on(site, at_once=4)
    site.settle()

    assert [name for name, _ in checked()] == ["gpu3"]


def test_a_node_on_which_a_second_scheduler_could_start_a_job_is_left_alone(site, memory):
    site.alter("gpu1", scheduler_daemons=["slurmd", "kubelet"])
    site.discover("gpu1")
    turn_on(site, at_once=4)
    site.settle()
    assert sorted(name for name, _ in checked()) == ["gpu2", "gpu3"]


@pytest.mark.parametrize(
    ("reason", "starts"), [("Resources", False), ("Something new", False), ("Dependency", True)]
)
def test_none_starts_while_a_job_waits_for_a_node(site, memory, reason, starts):
    memory.pending = [reason]
    turn_on(site)
    site.work()

    assert Run.objects.exists() == starts
    assert starts or activity() == "The job 900 is waiting for a node"


@pytest.mark.parametrize("silent", [False, True], ids=["a job waits", "the queue is unknown"])
def test_a_check_gives_way_and_is_no_verdict(site, memory, signed_in, silent):
    in_a_long_check(site)
    assert list(memory.drained()) == ["gpu1"]

    memory.pending = ["ReqNodeNotAvail, UnavailableNodes:gpu1"] * (not silent)
    memory.fail("--states=pending" if silent else "never")
    site.settle(rounds=3)

    with site.host("gpu1").state() as state:
        assert state.running is None
    assert (memory.drained(), site.held(), checked()) == ({}, [], [("gpu1", "")])
    assert (Verdict.objects.count(), Baseline.objects.count()) == (0, 0)
    assert site.node("gpu1").proven_at is None
    page = signed_in(site.operator).get(f"/runs/{Run.objects.get().pk}/?node=gpu1")
    assert "cut short, so there is no verdict" in page.text


def test_a_worker_that_follows_a_check_notices_that_it_must_give_way(site, memory, monkeypatch):
    in_a_long_check(site)
    monkeypatch.setattr("seatrial.changes.step_runner.workers.has_room", lambda: True)
    polls = []

    def cancel_meanwhile(call, *_):
        polls.append(Run.objects.filter(cancelled_at=None).update(cancelled_at=timezone.now()))
        return call()

    site.intercept("follow", cancel_meanwhile)
    site.work(later=SECONDS)

    assert (polls, site.held()) == ([1, 0], [])


def test_a_node_whose_check_cannot_be_stopped_gets_no_job(site, memory):
    in_a_long_check(site)
    site.alter("gpu1", reachable=False)
    memory.pending = ["Resources"]

    site.settle(rounds=2)
    assert site.held() == [("gpu1", "run")]
    site.work(later=HOUR)
    assert site.held() == [("gpu1", "quarantine")]


def test_a_node_that_has_just_become_busy_is_given_back_at_once(site, memory):
    site.alter("gpu1", processes=JOB)
    turn_on(site)
    site.settle()

    assert checked()[0] == ("gpu1", "inconclusive")
    assert "gpu1" not in memory.drained()
    assert site.history("gpu1") == []


def test_a_drop_is_confirmed_then_opens_a_repair_and_uses_up_the_budget(site, memory):
    prove(site, "gpu[1-3]")
    Asset.objects.update(proven_at=None)
    for name in ("gpu1", "gpu2"):
        site.alter_gpu(name, speed=0.8)

    turn_on(site)
    site.settle()
    opening.sweep()

    assert checked() == [("gpu1", "fail")]
    assert Participant.objects.get(run__gives_way=True).measurements.count() > 1
    assert (Repair.objects.get().asset.name, site.node("gpu1").proven_at) == ("gpu1", None)
    assert "use up its budget" in activity()


def test_the_pools_limit_holds_and_turning_them_off_ends_the_work(site, memory):
    turn_on(site, max_out=0)
    site.work()
    assert (checked(), activity()) == ([], "Pool main has 0 nodes out, and allows 0")

    turn_on(site, hours=None)
    site.settle(rounds=2)
    assert (checked(), IdleChecker.objects.get().due_at) == ([], None)


def test_with_real_slurm_a_job_gets_the_node(site, slurm):
    slurm.configure(site.data_dir)
    site.fleet("gpu1")
    site.connect("slurm")
    submit = ("sbatch", "--parsable", "-o", "/dev/null", "-w", "gpu1", "--wrap", "sleep 600")
    slurm.run(*submit, "--hold")
    in_a_long_check(site)
    assert slurm.states()["gpu1"] == "drained"

    job = slurm.run(*submit).strip()
    site.settle(rounds=3)

    assert (site.held(), checked()) == ([], [("gpu1", "")])
    eventually(lambda: slurm.run("squeue", "-h", "-t", "running", "-j", job), "the job to run")


def test_with_real_kubernetes_only_an_unplaced_pod_with_gpus_wants_a_gpu_node(site, kubernetes):
    kubernetes.configure(site.data_dir)
    site.fleet("gpu1")
    kubernetes.node("gpu1", gpus=1)
    site.connect("kubernetes", credential="rig")
    pods = {
        "wants": (1, {}),
        "no-gpu": (0, {}),
        "placed": (1, {"nodeName": "gpu1"}),
        "gated": (1, {"schedulingGates": [{"name": "example.com/quota"}]}),
    }
    for name, (gpus, spec) in pods.items():
        main = {"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
        kubernetes.post(PODS, {"metadata": {"name": name}, "spec": {"containers": [main]} | spec})

    with driver_for_source.connect(site.source) as driver:
        queue = driver.waiting()

    node = SchedulerState.objects.get()
    assert [each.name for each in queue if each.could_use(node)] == ["pod default/wants"]
