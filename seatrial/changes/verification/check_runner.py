"""Runs a suite's checks on a host, one step each."""

import hashlib
import json
from contextlib import suppress
from datetime import timedelta
from functools import partial
from statistics import median

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.checks import probe_requests
from seatrial.changes.formats.suite import CheckSpec
from seatrial.changes.host_session import GiveUp, HostSession
from seatrial.changes.models import Measurement, Participant, PartTrial, Step
from seatrial.changes.step_runner import StepRunner
from seatrial.changes.verification import platforms, required_results, sample_intake
from seatrial.core import prepared
from seatrial.core.leases import Wait
from seatrial.inventory.models import Device

# A turn reads only at its start whether it is called off, so after this it starts no more checks.
LONG_TURN = timedelta(seconds=10)
_FAULT_OF_STEP = {
    Step.Status.FAILED: "error",
    Step.Status.TIMED_OUT: "hang",
    Step.Status.LOST: "unavailable",
    Step.Status.NOT_STARTED: "unavailable",
}


def begin(session: HostSession, participant: Participant, stage: str, turn: int) -> Measurement:
    node = session.node
    number = len(_rounds_begun(participant.pk, stage)) + 1
    if number > 1:
        # Someone may have repaired it since. If it is unreachable, the checks will say so.
        with suppress(GiveUp):
            session.snapshot()
    devices = platforms.devices_of(node.pk)
    gpus = [device for device in devices if device.kind == Device.Kind.GPU]
    hardware = sorted(
        (each.uid, each.model, bool(each.mig_enabled))
        for each in devices
        if each.kind != Device.Kind.NIC
    )
    measurement = Measurement(
        participant=participant,
        stage=stage,
        turn=turn,
        round=number,
        gpus={gpu.uid: gpu.label for gpu in gpus},
        gpu_count=max(node.gpu_count, len(gpus)),
        key=_digest([hardware, node.simulated]),  # `close` adds the checks that ran
    )
    if stage == Measurement.Stage.PART:
        measurement.part_trial = PartTrial.objects.get(unit__targets=participant.target, outcome="")
    platforms.describe(measurement, devices)
    with session.lease.commit():
        prepared.insert(measurement)
        session.say(f"Measuring: {measurement.heading.lower()}, round {measurement.round}")
    return measurement


@prepared.rows
def _rounds_begun(participant_id: int, stage: str) -> QuerySet[Measurement, int]:
    own = Measurement.objects.filter(participant=participant_id, stage=stage)
    return own.values_list("round", flat=True)


@prepared.rows
def _steps_of(measurement_id: int) -> QuerySet[Step]:
    return Step.objects.filter(measurement=measurement_id)


def run_checks(session: HostSession, measurement: Measurement) -> None:
    """Returns once every check has ended; until then, raises `Wait`."""
    steps = {step.position: step for step in _steps_of(measurement.pk)}
    run, node = measurement.participant.run, required_results.platform(measurement)
    start_until = timezone.now() + LONG_TURN
    for position, check in required_results.checks(measurement).items():
        step = steps.get(position)
        if (step and step.status not in Step.OPEN) or not node.devices(check):
            continue
        if step is None:
            if session.called_off:
                return
            if timezone.now() > start_until:
                raise Wait(session.lease.row.activity, 0)
            step = Step(measurement=measurement, position=position, name=check.heading[:100])
        label = f"{run}/{measurement.stage}/{measurement.round}/{check.key}"
        command = probe_requests.command(run.suite, check, node, label)
        on_lines = sample_intake.taker(measurement, check, resumed=step.offset > 0)
        StepRunner(
            session, step, command, partial(_gate, session), on_lines=on_lines, live=True
        ).run()


def _gate(session: HostSession) -> None:
    if session.called_off:
        raise GiveUp(session.called_off)
    session.require_empty(reuse=True)


def close(measurement: Measurement) -> None:
    """After `run_checks`: turn steps that went wrong into faults or skips. The caller saves."""
    checks = required_results.checks(measurement)
    for step in _steps_of(measurement.pk):
        if check := checks.get(step.position):
            _record_step_outcome(measurement, check, step)
            _enforce_bounds(measurement, check)
    measurement.key = _digest([measurement.key, tests_of(measurement)])
    measurement.ended_at = timezone.now()


def _record_step_outcome(measurement: Measurement, check: CheckSpec, step: Step) -> None:
    keys = {check.key, *check.metrics}
    own = [fault for fault in measurement.faults if fault["metric"] in keys]
    kinds, kind = {fault["kind"] for fault in own}, _FAULT_OF_STEP.get(Step.Status(step.status))
    if kinds == {"unavailable"} and kind in (None, "error") and _may_skip(measurement, check):
        measurement.skipped[check.key] = own[0]["detail"]
        measurement.faults = [fault for fault in measurement.faults if fault not in own]
    elif kind and (not own or (kind == "hang" and kind not in kinds)):
        # Why a check could not start may name someone's job, and team owners read verdicts.
        detail = "it could not be run; see the log" if kind == "unavailable" else step.detail
        detail = f"it hung. {detail}" if kind == "hang" else detail
        measurement.faults += [
            {"metric": check.key, "device": device, "kind": kind, "detail": detail}
            for device in required_results.platform(measurement).devices(check)
        ]


def _may_skip(measurement: Measurement, check: CheckSpec) -> bool:
    """Whether the check is optional here. One that ran before a change is required after it."""
    began = measurement.samples.filter(metric__in=check.metrics).exists()
    return not (check.required or began or required_results.before(measurement))


def _enforce_bounds(measurement: Measurement, check: CheckSpec) -> None:
    """Compares the median with the metric's bounds, so that one slow sample fails no node.

    Only host metrics have bounds.
    """
    for key, metric in check.metrics.items():
        if (metric.at_least, metric.at_most) != (None, None):
            values = measurement.samples.filter(metric=key).values_list("value", flat=True)
            if values and (why := metric.why_out_of_bounds(median(values))):
                fault = {"metric": key, "device": "host", "kind": "wrong", "detail": why}
                measurement.faults.append(fault)


def tests_of(measurement: Measurement) -> object:
    """Describes the checks that ran. Samples are comparable where this is equal as JSON."""
    suite, node = measurement.participant.run.suite, required_results.platform(measurement)

    def test_of(check: CheckSpec) -> dict[str, object]:
        was_cut = node.size(check) != node.asked_size(check)
        return suite.test_of(check) | ({"size": node.size(check)} if was_cut else {})

    measured = [
        check for check in required_results.checks(measurement).values() if not check.is_gate
    ]
    return sorted(json.dumps(test_of(check), sort_keys=True) for check in measured)


def _digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
