"""Measures a node until the judge has a final answer, and stores each verdict."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from django.db.models import QuerySet

from seatrial.changes.host_session import HostSession
from seatrial.changes.models import Measurement, Participant, Verdict
from seatrial.changes.verification import (
    acceptance_check,
    baselines,
    check_runner,
    history,
    judge,
    required_results,
    side_by_side,
    stored_samples,
    team_check_visibility,
)
from seatrial.changes.verification.multinode import participation
from seatrial.core import prepared, streams
from seatrial.core.leases import Wait
from seatrial.inventory.models import Asset, Event

Stage = Measurement.Stage
FIRST_RUN = "The results are correct, with nothing earlier to compare: they are now its baseline."
NOTHING_TO_COMPARE_WITH = (
    "The results are correct, but it takes two measured peers in its pool, or a reference "
    "figure, to show that it is fast enough."
)


def measure(session: HostSession, participant: Participant, stage: Stage, turn: int) -> Measurement:
    """That turn's measurement, begun or carried on. Raises `Wait` until it has ended."""
    measurement = _of_turn(participant, turn)
    return _carry_out(session, measurement or check_runner.begin(session, participant, stage, turn))


def _of_turn(participant: Participant, turn: int) -> Measurement | None:
    if found := _last_of_turn(participant.pk, turn):
        found.participant = participant
    return found


@prepared.first
def _last_of_turn(participant_id: int, turn: int) -> QuerySet[Measurement]:
    return Measurement.objects.filter(participant=participant_id, turn=turn).reverse()


def measure_before(session: HostSession, participant: Participant, turn: int) -> str | None:
    """Take the baseline for a change. Returns why it cannot serve as one, if it cannot."""
    measurement = measure(session, participant, Stage.BEFORE, turn)
    if why := stored_samples.why_incomplete(measurement) or participation.doubt(measurement):
        return why
    if not session.called_off and _needs_second_baseline(measurement):
        check_runner.begin(session, participant, Stage.BEFORE, turn)
        raise Wait("Measuring again", 0)
    with session.lease.commit():
        baselines.pin_if_first(measurement)
    return None


def _needs_second_baseline(measurement: Measurement) -> bool:
    retries = measurement.participant.run.suite.retries
    if not retries or stored_samples.number_of_rounds(measurement) > 1:
        return False
    series = [
        replace(s, before=s.after, after=()) for s in stored_samples.series(measurement, None)
    ]
    node = judge.Node(measurement.participant.asset.name, series)
    return judge.needs_second_baseline(node, history.beside([measurement]), retries)


def verify(session: HostSession, participant: Participant, stage: Stage, turn: int) -> Verdict:
    """Measure and judge, again while that might help. Raises `Wait` until it has the answer."""
    measurement = _of_turn(participant, turn)
    last: Verdict | None = getattr(measurement, "verdict", None)
    if last and (last.final or participant.run.cancelled_at):
        return last
    if measurement is None or last:
        measurement = check_runner.begin(session, participant, stage, turn)
        side_by_side.wake_controls(measurement)
    _carry_out(session, measurement)
    if reason := side_by_side.why_wait(measurement):
        raise Wait(reason)
    with session.lease.commit():
        verdict = record_verdict(measurement)
        session.say(f"Verdict: {verdict.outcome}. {verdict.summary} {verdict.detection}".strip())
        if verdict.final:
            _conclude(participant, verdict)
        entry = {"stage": stage, "outcome": verdict.outcome, "summary": verdict.summary}
        streams.publish(participant.stream, "verdict", entry | {"final": verdict.final})
    if not verdict.final:
        raise Wait("Measuring again", 0)
    return verdict


def was_broken_before(participant: Participant) -> bool:
    return is_broken(participant.measurements.filter(stage=Stage.BEFORE).last())


def is_broken(measurement: Measurement | None) -> bool:
    faults = measurement.faults if measurement else []
    return any(each["kind"] in ("wrong", "hang") for each in faults)


def record_verdict(measurement: Measurement) -> Verdict:
    participant, before = measurement.participant, stored_samples.earlier(measurement)
    gap = stored_samples.gap(measurement) or (before and _why_not_comparable(measurement, before))
    gap = gap or participation.doubt(measurement) or acceptance_check.doubt(measurement)
    series = stored_samples.with_baseline_and_references(
        measurement, stored_samples.series(measurement, before)
    )
    control = participant.part == Participant.Part.CONTROL
    wave_id = side_by_side.wave_of(measurement)
    controls = side_by_side.latest_of_controls(wave_id, since=measurement.pk) if wave_id else []
    judgement, again = judge.judge_round(
        judge.Node(participant.asset.name, series, control, gap or ""),
        number=stored_samples.number_of_rounds(measurement),
        retries=participant.run.suite.retries,
        history=history.beside([measurement, *controls]),
        controls=[stored_samples.as_node(each) for each in controls],
        peers=stored_samples.peer_distributions(before or measurement, series),
        peers_alone=before is None,
        in_wave=measurement.stage == Stage.AFTER,
    )
    judgement = acceptance_check.overrule(
        measurement, participation.overrule(measurement, judgement)
    )
    summary = team_check_visibility.summary(participant.run, judgement)
    doubts = [each for each in judgement.findings if each.outcome == "inconclusive"]
    if (
        not before
        and judgement.outcome != "fail"
        and not stored_samples.why_incomplete(measurement)
    ):
        unjudged = bool(doubts) and all(each.against == "nothing" for each in doubts)
        if unjudged and participant.accepting:
            summary = NOTHING_TO_COMPARE_WITH
        elif unjudged or not doubts:
            baselines.pin_if_first(measurement)
            summary = FIRST_RUN if unjudged else summary
    final = not again or judgement.outcome == "fail" or participant.run.cancelled_at is not None
    if final and judgement.outcome == "pass" and measurement.stage != Stage.PART:
        Asset.objects.filter(pk=participant.asset_id).update(proven_at=measurement.ended_at)
    return Verdict.objects.create(
        measurement=measurement,
        compared_with=before,
        outcome=judgement.outcome,
        summary=summary,
        findings=with_samples(measurement, judgement, series),
        judge_version=judge.VERSION,
        final=final,
    )


def _carry_out(session: HostSession, measurement: Measurement) -> Measurement:
    if not measurement.ended_at:
        check_runner.run_checks(session, measurement)
        fit = not (is_broken(measurement) or stored_samples.gap(measurement))
        participation.take_part(session, measurement, fit=fit)
        with session.lease.commit():
            stored_samples.close(measurement)
        side_by_side.announce_results(measurement.participant)
    return measurement


def with_samples(
    measurement: Measurement, judgement: judge.Judgement, series: Sequence[judge.Series]
) -> list[dict[str, Any]]:
    units = {each.metric: each.unit for each in required_results.series(measurement)}
    by_key = {(each.metric, each.device): each for each in series}
    return [
        asdict(finding)
        | {
            "label": (own := by_key[finding.metric, finding.device]).label,
            "title": own.title,
            "unit": units[finding.metric],
            "before": [each.value for each in own.before],
            "after": [each.value for each in own.after],
            "throttled": [index for index, each in enumerate(own.after) if each.throttled],
            "pinned": judge.steady(own.pinned),
        }
        for finding in judgement.findings
    ]


def _why_not_comparable(measurement: Measurement, before: Measurement) -> str | None:
    if before.key != measurement.key:
        return "Its GPUs, or their MIG layout, differ from those that were measured before."
    if why := stored_samples.why_incomplete(before):
        return f"Its baseline was waived, so nothing can show that it is as fast as before. {why}"
    return None


def _conclude(participant: Participant, verdict: Verdict) -> None:
    measurement = verdict.measurement
    if measurement.stage == Stage.ROLLBACK:
        title = "Rollback verdict"
    elif measurement.stage == Stage.PART:
        title = f"Verdict after {measurement.part_trial}"
    else:
        title = "Verdict"
        participant.outcome, participant.summary = verdict.outcome, verdict.summary
        prepared.update(participant, ["outcome", "summary"])
    Event.objects.create(
        asset_id=participant.asset_id,
        kind=Event.Kind.VERDICT,
        summary=f"{title}: {verdict.outcome}. {verdict}",
        cause_kind="run",
        cause_id=participant.run_id,
    )
