"""A wave's verdict: its nodes judged together, which shows a drop too small for any one of them.

A unit that has passed stays held for that verdict while the rest of its wave is on the way to it.
If the rest need its room, or wait for a job or a person, it goes back to its users on its own
verdict, and is drained again should the wave fail. The caller holds the change's lock.
"""

from dataclasses import asdict

from django.db.models import Q
from django.utils import timezone

from seatrial.changes import states
from seatrial.changes.engine import units
from seatrial.changes.models import Change, Measurement, Unit, Wave, WaveVerdict
from seatrial.changes.models.runs import Outcome
from seatrial.changes.transitions import Phase, Result, Signal
from seatrial.changes.verification import company, judge, stored

_ON_THE_WAY = {
    *(Phase.RECORDING, Phase.BASELINING, Phase.APPLYING, Phase.CONFIRMING, Phase.VERIFYING)
}
_ARRIVED = {Phase.AWAITING, Phase.RESTORING, Phase.DONE}


def phases(wave: Wave) -> set[str]:
    return set(wave.units.order_by().values_list("phase", flat=True).distinct())


def review(change: Change, wave: Wave) -> None:
    """Judge the wave if all its units have arrived, and let go of those that need not wait."""
    present, awaiting, verdict = phases(wave), wave.units.filter(phase=Phase.AWAITING), None
    if present <= _ARRIVED and not change.ending:
        verdict = _judge(wave)
    elif not change.ending and present <= _ARRIVED | _ON_THE_WAY:
        awaiting = awaiting.filter(deadline__lt=timezone.now())
    failed = verdict is not None and verdict.outcome == Outcome.FAIL
    if verdict and failed:
        units.halt(change, wave.pk, f"{wave} failed as a whole. {verdict}")
        wave.state = Wave.State.FAILED
    elif verdict and verdict.outcome == Outcome.INCONCLUSIVE:
        wave.state = Wave.State.UNDECIDED
        wave.save(update_fields=["state"])
        ask(change, wave)
    for unit in awaiting if Phase.AWAITING in present else []:
        unit.change = change
        units.move(unit, *((Signal.FAILED, "Its wave failed") if failed else (Signal.OK, "")))


def ask(change: Change, wave: Wave) -> None:
    note = (
        f"{wave} is inconclusive as a whole. {wave.verdict} "
        "Resume to accept that on the record, or roll back."
    )
    states.pause(change, note)


def closing_state(wave: Wave) -> Wave.State:
    """An inconclusive wave closes only after a person has accepted it, which is no pass."""
    accepted = WaveVerdict.objects.filter(wave=wave, outcome=Outcome.INCONCLUSIVE).exists()
    return Wave.State.WAIVED if accepted else Wave.State.PASSED


def condemned() -> Q:
    """Units of a wave that failed as a whole."""
    return Q(wave__verdict__outcome=Outcome.FAIL)


def _judge(wave: Wave) -> WaveVerdict | None:
    """Once. None if that has been done, or if too few nodes passed to be taken together."""
    if WaveVerdict.objects.filter(wave=wave).exists():
        return None
    passed = Unit.objects.filter(Q(phase=Phase.AWAITING) | Q(result=Result.PASSED), wave=wave)
    found = Measurement.objects.filter(
        participant__target__unit__in=passed, stage=Measurement.Stage.AFTER
    ).select_related("participant__run")
    latest = {each.participant_id: each for each in found}
    if len(latest) < 2:
        return None
    measurements = [*latest.values(), *company.latest_of_controls(wave.pk)]
    judgement = judge.judge_together([stored.as_node(each) for each in measurements])
    if not judgement.findings:
        return None
    return WaveVerdict.objects.create(
        wave=wave,
        outcome=judgement.outcome,
        summary=judgement.summary,
        findings=[asdict(finding) for finding in judgement.findings],
        judge_version=judge.VERSION,
    )
