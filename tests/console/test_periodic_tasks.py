from datetime import UTC, datetime, timedelta

from seatrial.console import periodic_tasks


def test_each_chore_is_started_once_a_period(db, time_machine):
    time_machine.move_to(datetime(2026, 3, 2, 12, tzinfo=UTC), tick=False)
    slow_worker = periodic_tasks.claim_due()
    first = next(slow_worker)
    assert {first, *periodic_tasks.claim_due()} == set(periodic_tasks.SCHEDULES)
    assert [*slow_worker, *periodic_tasks.claim_due()] == []
    time_machine.shift(timedelta(seconds=10))
    assert set(periodic_tasks.claim_due()) == {
        "sync_sources",
        "hold_for_faults",
        "tell_of_exposures",
        "tell_of_holds",
        "tell_of_repairs",
    }
