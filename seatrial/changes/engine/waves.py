"""A wave's verdict: its nodes judged together, which shows a drop too small for any one of them.

A unit that has passed stays held for that verdict while the rest of its wave is on the way to it.
If the rest need its room, or wait for a job or a person, it goes back to its users on its own
verdict, and is drained again should the wave fail. A wave of a few nodes, such as the
canary, is judged again with the next. The caller holds the change's lock.
"""

from dataclasses import asdict

from django.db.models import Count, Prefetch, Q, QuerySet
from django.utils import timezone

from seatrial.changes import states
from seatrial.changes.engine import units
from seatrial.changes.models import Change, Measurement, Target, Unit, Wave, WaveVerdict
from seatrial.changes.models.runs import Outcome
from seatrial.changes.unit_transitions import APPLYING, Phase, Result, Signal
from seatrial.changes.verification import history, judge, side_by_side, stored_samples
from seatrial.changes.wave_transitions import WaveSignal
from seatrial.core import prepared
from seatrial.core.actors import Actor

_BEFORE_VERDICT = {
    *(Phase.RECORDING, Phase.BASELINING, *APPLYING, Phase.CONFIRMING, Phase.VERIFYING)
}
_READY_FOR_VERDICT = {Phase.AWAITING, Phase.RESTORING, Phase.DONE}


def phases(wave: Wave) -> set[str]:
    return set(_phases(wave.pk))


@prepared.rows
def _phases(wave_id: int) -> QuerySet[Unit, str]:
    return Unit.objects.filter(wave=wave_id).order_by().values_list("phase", flat=True).distinct()


def _all_on_their_way(wave: Wave, present: set[str]) -> bool:
    """A unit that is draining is on its way too, unless it has been found not to be empty."""
    if not present <= _READY_FOR_VERDICT | _BEFORE_VERDICT | {Phase.DRAINING}:
        return False
    held_up = wave.units.filter(phase=Phase.DRAINING, targets__straggler=True)
    return Phase.DRAINING not in present or not held_up.exists()


def review(change: Change, wave: Wave) -> None:
    """Judges the wave once all its units are verified, and releases those that need not wait."""
    present, awaiting, verdict = phases(wave), wave.units.filter(phase=Phase.AWAITING), None
    if present <= _READY_FOR_VERDICT and not change.ending:
        verdict = _judge(change, wave)
    elif not change.ending and _all_on_their_way(wave, present):
        awaiting = awaiting.filter(deadline__lt=timezone.now())
    failed = verdict is not None and verdict.outcome == Outcome.FAIL
    if verdict and failed:
        units.halt(change, wave, f"{wave} failed as a whole. {verdict}")
    elif verdict and verdict.outcome == Outcome.INCONCLUSIVE:
        states.move_waves([wave], WaveSignal.INCONCLUSIVE)
        ask(change, wave)
    signal, note = (Signal.FAILED, "Its wave failed") if failed else (Signal.OK, "")
    members = Prefetch("targets", Target.objects.select_related("asset"))
    for unit in awaiting.prefetch_related(members) if Phase.AWAITING in present else []:
        unit.change = change
        units.move(unit, signal, note, list(unit.targets.all()))


def ask(change: Change, wave: Wave) -> None:
    """Pauses the change for a person to decide about an inconclusive wave."""
    note = (
        f"{wave} is inconclusive as a whole. {wave.verdict} "
        "Resume to accept that on the record, or roll back."
    )
    states.pause(change, note)


def closing_signal(wave: Wave) -> WaveSignal:
    """An inconclusive wave closes only after a person has accepted it, which is no pass."""
    accepted = WaveVerdict.objects.filter(wave=wave, outcome=Outcome.INCONCLUSIVE).exists()
    return WaveSignal.CLOSE_WAIVED if accepted else WaveSignal.CLOSE_PASSED


def in_failed_wave() -> Q:
    """A filter for the units of a wave that failed as a whole."""
    return Q(wave__verdict__outcome=Outcome.FAIL)


def _judge(change: Change, wave: Wave) -> WaveVerdict | None:
    """Judges the wave once. None if it has a verdict, or too few nodes passed to judge together."""
    if WaveVerdict.objects.filter(wave=wave).exists():
        return None
    if not (latest := _passed(wave)):
        return None
    small = _small_waves_before(wave)
    latest += [each for passed in small.values() for each in passed]
    if len(latest) < 2:
        return None
    latest += [each for own in (*small, wave) for each in side_by_side.latest_of_controls(own.pk)]
    nodes = [stored_samples.as_node(each) for each in latest]
    judgement = judge.judge_together(nodes, history.beside(latest))
    if not judgement.findings:
        return None
    ruling = {
        "outcome": judgement.outcome,
        "summary": judgement.summary,
        "findings": [asdict(finding) for finding in judgement.findings],
        "judge_version": judge.VERSION,
        "at": timezone.now(),
    }
    for earlier in small if judgement.outcome == "fail" else ():
        summary = f"Judged again with “{wave}”. {judgement.summary}"
        WaveVerdict.objects.update_or_create(wave=earlier, defaults=ruling | {"summary": summary})
        states.move_waves([earlier], WaveSignal.FAIL_WITH_LATER)
        states.record(Actor.system(), change, "rejudge", f"“{earlier}” fails after all. {summary}")
    return WaveVerdict.objects.create(wave=wave, **ruling)


def _small_waves_before(wave: Wave) -> dict[Wave, list[Measurement]]:
    """Earlier waves not yet judged among enough nodes, except those that a person accepted."""
    earlier = Wave.objects.filter(change=wave.change_id, number__lt=wave.number)
    passed = Count("units__targets", filter=Q(units__result=Result.PASSED))
    small, nodes = [], 0
    for each in earlier.annotate(nodes=passed).order_by("number"):
        small.append(each)
        nodes += each.nodes
        if nodes >= judge.ENOUGH_NODES or each.state == Wave.State.WAIVED:
            small, nodes = [], 0
    return {each: found for each in small if (found := _passed(each))}


def _passed(wave: Wave) -> list[Measurement]:
    """The last measurement of each of its nodes that passed."""
    passed = Unit.objects.filter(Q(phase=Phase.AWAITING) | Q(result=Result.PASSED), wave=wave)
    found = Measurement.objects.filter(
        participant__target__unit__in=passed, stage=Measurement.Stage.AFTER
    ).select_related("participant__run")
    return list({each.participant_id: each for each in found}.values())
