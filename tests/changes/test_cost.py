"""What a rollout costs in queries. It must not grow with the wave."""

from collections import Counter, deque

from django.db import connection
from django.test.utils import CaptureQueriesContext

from seatrial.changes import host_session
from seatrial.changes.engine import phases, rollout
from seatrial.changes.models import Target
from seatrial.changes.verification import check_runner, runs
from seatrial.core import leases, workers
from tests.changes.lab import MINUTE


def queries(action):
    """Less those that stand for a transaction inside a test."""
    with CaptureQueriesContext(connection) as captured:
        action()
    return sum("SAVEPOINT" not in each["sql"] for each in captured)


def test_a_node_costs_few_queries_when_each_message_is_worked_in_turn(lab):
    lab.fleet("gpu[1-4]")
    change = lab.approved("gpu[1-4]", waves={"canary": 4})
    tasks = {Target.task: phases.work_on_target, phases.SIGNAL_TASK: rollout.handle_signal}
    messages = deque()
    lab.monkeypatch.setattr(
        leases, "enqueue", lambda task, pk, at=None: messages.append((task, pk))
    )

    lab.monkeypatch.setattr(workers, "may_go_on", lambda: True)
    lab.monkeypatch.setattr(host_session, "A_MOMENT", 10 * MINUTE)
    lab.monkeypatch.setattr(check_runner, "LONG_TURN", 10 * MINUTE)
    turns = Counter()

    def work():
        rollout.advance(change.pk)
        while messages:
            task, pk = messages.popleft()
            turns[task] += 1
            tasks.get(task, lambda pk: None)(pk)

    assert queries(work) / 4 < 345
    assert (turns[Target.task], turns[phases.SIGNAL_TASK]) == (2 * 4, 2 * 4)
    assert lab.results(change) == ["passed"] * 4


def test_nodes_that_wait_for_their_peers_are_woken_once(lab):
    lab.fleet("gpu[1-4]")
    run = runs.start(lab.operator, lab.cluster, "gpu[1-4]", "tiny")
    *waiting, last = run.participants.values_list("pk", flat=True)
    woken = []
    lab.monkeypatch.setattr(leases, "wake", lambda rows: woken.extend(rows.values_list("pk")))

    for pk in (*waiting, last):
        runs.work_on_participant(pk)

    assert sorted(woken) == [(pk,) for pk in waiting]


def test_signals_that_a_pass_has_taken_cost_one_query_each(lab):
    change = lab.begun("gpu[1-3]", "draining", waves={"canary": 3})
    first, *others = change.targets.values_list("pk", flat=True)
    for pk in (first, *others):
        phases.work_on_target(pk)

    rollout.handle_signal(first)

    assert lab.results(change) == ["recording"] * 3
    assert [queries(lambda pk=pk: rollout.handle_signal(pk)) for pk in others] == [1, 1]


def test_a_pass_loads_no_unit_that_is_still_at_work(lab):
    change = lab.begun("gpu[1-3]", "draining", waves={"canary": 3})
    loaded, load = [], Target.from_db
    lab.monkeypatch.setattr(Target, "from_db", lambda *row: loaded.append(row) or load(*row))

    assert queries(lambda: rollout.advance(change.pk)) <= 8
    assert loaded == []
