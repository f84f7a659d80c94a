"""Stores and streams what a check reports, as it comes."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import ValidationError

from seatrial.changes.checks import health_gates, report_lines
from seatrial.changes.checks.report_lines import Failed, HealthLine, Passed, SampleLine
from seatrial.changes.checks.report_parser import Reader
from seatrial.changes.formats.suite import CheckSpec
from seatrial.changes.models import Measurement, Sample
from seatrial.changes.verification import required_results
from seatrial.core import prepared, streams

_MAX_FAULTS = 1000
_STORE = """
    INSERT INTO changes_sample (measurement_id, metric, device, value, throttled, conditions)
    SELECT %s, %s, * FROM json_to_recordset(%s::json)
        AS sample (device text, value float8, throttled boolean, conditions jsonb)
"""

# How many samples there have been, by metric and device.
Tally = Counter[tuple[str, str]]


def taker(
    measurement: Measurement, check: CheckSpec, *, resumed: bool
) -> Callable[[list[str]], list[str]]:
    """For one turn. Call it inside a commit, and it returns the lines that belong in the log.

    It is `resumed` if an earlier turn has taken some of the check's output.
    """
    stored = measurement.sample_rows() if resumed else []
    return partial(_take, measurement, check, Counter(row[:2] for row in stored))


def _take(
    measurement: Measurement, check: CheckSpec, taken: Tally, printed: list[str]
) -> list[str]:
    intake = _Intake(measurement, check, taken)
    for text in printed:
        try:
            if line := report_lines.read(text):
                intake.take(line)
            else:
                intake.log.append(text)
        except ValidationError:
            intake.log.append(f"Unreadable result: {text}")
    intake.save()
    return intake.log


class _Intake:
    def __init__(self, measurement: Measurement, check: CheckSpec, taken: Tally) -> None:
        self.measurement, self.check, self._taken = measurement, check, taken
        self.log: list[str] = []
        self._platform = required_results.platform(measurement)
        self._reader = Reader(check, self._platform, self._keep_health)
        self._devices = self._platform.devices(check)
        self._repeats = measurement.participant.run.suite.repeats_of(check)
        self._samples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._changed: set[str] = set()

    def take(self, line: report_lines.Line) -> None:
        for result in self._reader.results(line):
            key = self.check.key_of(result.metric)
            match result:
                case SampleLine():
                    self._sample(key, result)
                case Failed():
                    self._fault(key, result)
                case Passed():
                    self._pass(key, result)

    def _sample(self, key: str, line: SampleLine) -> None:
        self._taken[key, line.device] += 1
        if self._taken[key, line.device] <= self._repeats:
            self._samples[key].append(line.model_dump(exclude={"metric"}, exclude_none=True))

    def _fault(self, key: str, failed: Failed) -> None:
        name = self._platform.title(self.check, key) if failed.metric else None
        self.log.append(f"{name or self._devices[failed.device]}: {failed.detail}")
        if len(self.measurement.faults) < _MAX_FAULTS:
            self.measurement.faults.append(failed._asdict() | {"metric": key})
            self._changed.add("faults")

    def _pass(self, key: str, passed: Passed) -> None:
        passes = self.measurement.passes
        if not any((each["metric"], each["device"]) == (key, passed.device) for each in passes):
            self.log.append(f"{self._platform.title(self.check, key)}: {passed.detail}")
            passes.append(passed._asdict() | {"metric": key})
            self._changed.add("passes")

    def _keep_health(self, now: HealthLine) -> health_gates.Past:
        measurement = self.measurement
        measurement.health = now.model_dump(mode="json", exclude_defaults=True)
        self._changed.add("health")
        earlier = required_results.before(measurement)
        before = _health_of(earlier and earlier.health)
        return health_gates.Past(
            measuring_for_s=(timezone.now() - measurement.started_at).total_seconds(),
            before=now if measurement.stage == Measurement.Stage.BEFORE else before,
            latest=_health_of(_latest_health(measurement.participant_id, measurement.pk)),
            new_layout=_follows_a_new_mig_layout(measurement),
        )

    def save(self) -> None:
        measurement = self.measurement
        prepared.update(measurement, self._changed)
        for key, samples in self._samples.items():
            _store(measurement, key, samples)
            entry = {
                "stage": measurement.stage,
                "round": measurement.round,
                "metric": key,
                "title": self._platform.title(self.check, key),
                "unit": self.check.metrics[key].unit,
                "samples": [each | {"label": self._devices[each["device"]]} for each in samples],
            }
            if trial := measurement.part_trial:
                entry["part"] = trial.part + 1
            streams.publish(measurement.participant.stream, "samples", entry)


def _store(measurement: Measurement, metric: str, samples: list[dict[str, Any]]) -> None:
    if connection.vendor != "postgresql":
        rows = (Sample(measurement=measurement, metric=metric, **each) for each in samples)
        Sample.objects.bulk_create(rows)
        return
    # As one parameter: quoting each value was the largest single cost of a change.
    with prepared.cursor() as cursor:
        cursor.execute(_STORE, [measurement.pk, metric, json.dumps(samples)])


def _follows_a_new_mig_layout(measurement: Measurement) -> bool:
    participant = measurement.participant
    if measurement.stage not in Measurement.CHANGED:
        return False
    # A target has its change at hand. A control has none but its run's.
    change = (participant.target or participant.run).change
    return bool(change and "mig_layout" in change.submitted.frozen.stack.changes)


@prepared.first
def _latest_health(participant_id: int, but: int) -> QuerySet[Measurement, Any]:
    others = Measurement.objects.filter(participant=participant_id).exclude(pk=but)
    return others.filter(health__isnull=False).reverse().values_list("health", flat=True)


def _health_of(kept: object) -> HealthLine | None:
    return HealthLine.model_validate(kept) if kept else None
