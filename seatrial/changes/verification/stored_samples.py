"""Converts stored samples into the judge's input."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from statistics import median
from typing import Any

from django.db.models import Q, QuerySet

from seatrial.changes.formats.reference_figures import Figure
from seatrial.changes.models import Measurement, Participant, Sample
from seatrial.changes.models.runs import Outcome, SampleRow
from seatrial.changes.verification import (
    baselines,
    check_runner,
    judge,
    required_results,
    setup_differences,
)
from seatrial.core import prepared
from seatrial.core.text import count
from seatrial.inventory.formats import settings

Stage = Measurement.Stage
# This many recent measurements estimate the fleet's median as well as all of them would.
_PEER_MEASUREMENTS = 300

Readings = dict[tuple[str, str], list[judge.Reading]]


def close(measurement: Measurement) -> None:
    """Inside a commit: end the measurement, and store the levels and setup used in comparisons."""
    check_runner.close(measurement)
    node = measurement.participant.asset
    measurement.levels = {}
    for (metric, device), own in _by_series(measurement.sample_rows()).items():
        if values := judge.steady(own):
            measurement.levels.setdefault(metric, {})[device] = median(values)
    measurement.circumstances = setup_differences.circumstances(node)
    cpu = measurement.circumstances.get(settings.label("cpu"))
    hardware = [node.gpu_model, node.gpu_count, node.architecture, cpu, node.simulated]
    mig = setup_differences.has_mig(measurement.circumstances)
    kind = [check_runner.tests_of(measurement), hardware, mig]
    measurement.peer_key = hashlib.sha256(json.dumps(kind).encode()).hexdigest()
    of_checks = ("faults", "skipped", "key", "ended_at")
    prepared.update(measurement, [*of_checks, "levels", "circumstances", "peer_key"])


def earlier(measurement: Measurement) -> Measurement | None:
    """What it is compared with first: the same node before the change, or else its baseline."""
    participant = measurement.participant
    if measurement.stage != Stage.ALONE:
        return measurement.last_before
    # Against itself, a node that came slow from the factory would be accepted at the second try.
    return None if participant.accepting else baselines.earlier_than(measurement)


def rounds(measurement: Measurement) -> QuerySet[Measurement]:
    """The measurement and the earlier rounds of its turn. An operator's retry starts a new turn."""
    return measurement.participant.measurements.filter(
        stage=measurement.stage, turn=measurement.turn, round__lte=measurement.round
    )


def number_of_rounds(measurement: Measurement) -> int:
    return 1 if measurement.round == 1 else rounds(measurement).count()


def why_incomplete(measurement: Measurement) -> str | None:
    if why := gap(measurement):
        return why
    private = {metric for metric, each in metrics(measurement).items() if each.check.team}
    for each in series(measurement, None):
        lacking = each.fault or len(judge.steady(each.after)) < judge.MIN_SAMPLES
        if lacking and each.metric in private:
            # This may become the reason for a hold, which every team on the node reads.
            return "A team's own check gave no usable result; see the log."
        if each.fault:
            return f"{each.name}: {each.fault.detail.rstrip('.')}."
        if len(judge.steady(each.after)) < judge.MIN_SAMPLES:
            return f"{each.name}: {'it was throttled' if each.after else 'no results'}."
    return None


def gap(measurement: Measurement) -> str | None:
    if measurement.gpu_count and not measurement.participant.run.suite.measures_gpus:
        return "The suite measures no GPU, and a GPU node never passes on CPU results."
    if unknown := measurement.gpu_count - len(measurement.gpus):
        return f"The driver does not show {count(unknown, 'GPU')} on the PCI bus."
    return None


def series(measurement: Measurement, before: Measurement | None) -> list[judge.Series]:
    if before is None:
        old, ages = readings(None), {}
    elif measurement.stage == Stage.ALONE:
        old, ages = readings(baselines.samples_for(measurement)), baselines.ages(measurement)
    else:
        old, ages = _all_rounds(before), {}
    # A rollback may come days after the change.
    age = (measurement.started_at - before.started_at) / timedelta(days=1) if before else 0
    new = _all_rounds(measurement)
    faulty = (
        {each.key for each in required_results.series(before) if each.fault} if before else set()
    )
    return [
        judge.Series(
            device=each.device,
            metric=each.metric,
            before=old[each.key],
            after=new[each.key],
            detect_pct=each.detect_pct,
            better=each.better,
            fault=_fault(each, before_too=each.key in faulty),
            title=each.title,
            label=each.label,
            before_age_days=ages.get(each.device, age),
        )
        for each in required_results.series(measurement)
    ]


def _all_rounds(measurement: Measurement) -> Readings:
    """The readings of all rounds so far, without the earlier rounds' throttled samples."""
    found = _by_series(measurement.sample_rows())
    if measurement.round == 1:
        return found
    others = rounds(measurement).exclude(pk=measurement.pk)
    earlier = [readings(each.samples.filter(throttled=False)) for each in others]
    # Earlier rounds never stand in for a device that gave no results this time.
    for key, latest in found.items():
        runs = [*(each[key] for each in earlier), latest]
        found[key] = [each._replace(run=run) for run, own in enumerate(runs) for each in own]
    return found


def _fault(each: required_results.RequiredResult, *, before_too: bool) -> judge.CheckFailure | None:
    """Its fault. A built-in CUDA check that also failed before does not fail the change."""
    if each.fault and before_too and each.check.benchmark.needs == "cuda":
        detail = f"{each.fault.detail.rstrip('.')}. It did not work before the change either"
        return judge.CheckFailure("unavailable", detail)
    return each.fault and judge.CheckFailure(*each.fault)


def with_baseline_and_references(
    measurement: Measurement, found: list[judge.Series]
) -> list[judge.Series]:
    """Add the pinned baseline and the reference figures. A rollback need only undo the change."""
    if measurement.stage == Stage.ROLLBACK:
        return found
    # A part answers only for what it did, and not for what the node had lost before.
    changed = measurement.stage == Stage.AFTER
    pins = readings(baselines.samples_for(measurement) if changed else None)
    ages = baselines.ages(measurement) if pins else {}
    like = metrics(measurement)
    marks = {
        metric: judge.Reference(figure.value, like[metric].reference_gate)
        for metric, figure in reference_figures(measurement).items()
        if not figure.ceiling
    }
    return [
        replace(
            each,
            pinned=pins[each.metric, each.device],
            pinned_age_days=ages.get(each.device, 0),
            reference=marks.get(each.metric),
        )
        for each in found
    ]


def metrics(measurement: Measurement) -> dict[str, required_results.RequiredResult]:
    """Each metric's definition, taken from one of the devices that must report it."""
    return {each.metric: each for each in required_results.series(measurement)}


def reference_figures(measurement: Measurement) -> dict[str, Figure]:
    run, node = measurement.participant.run, measurement.participant.asset
    return {
        metric: figure
        for metric, each in metrics(measurement).items()
        if (figure := run.references.find(node.gpu_model, node.gpu_count, metric, each.size))
    }


def healthy_peers(measurement: Measurement, field: str) -> dict[int, Any]:
    """One field of each other pool node's latest comparable measurement, skipping failed ones."""
    node = measurement.participant.asset
    alike = Measurement.objects.filter(
        peer_key=measurement.peer_key,
        participant__asset__cluster=node.cluster_id,
        participant__asset__pool=node.pool_id,
    ).exclude(Q(participant__asset=node) | Q(stage=Stage.PART))
    columns = ("participant__asset", "participant__outcome", "stage", field)
    recent = alike.order_by("-pk").values_list(*columns)[:_PEER_MEASUREMENTS]
    latest: dict[int, Any] = {}
    for peer, outcome, stage, value in recent:
        if not (outcome == Outcome.FAIL and stage in (Stage.AFTER, Stage.ALONE)):
            latest.setdefault(peer, value)
    return latest


def peer_distributions(
    measurement: Measurement, found: list[judge.Series]
) -> dict[str, judge.PeerDistribution]:
    own = {measurement.participant.asset_id: measurement.levels}
    peers: dict[str, list[judge.Peer]] = defaultdict(list)
    for node, by_metric in (own | healthy_peers(measurement, "levels")).items():
        name = str(node)
        for metric, levels in by_metric.items():
            peers[metric] += [(name, value) for value in levels.values()]
    like = {each.metric: each for each in found if each.metric in peers}
    return {metric: judge.PeerDistribution(each, peers[metric]) for metric, each in like.items()}


def as_node(measurement: Measurement) -> judge.Node:
    participant = measurement.participant
    return judge.Node(
        str(participant.pk),
        series(measurement, earlier(measurement)),
        control=participant.part == Participant.Part.CONTROL,
    )


def readings(samples: QuerySet[Sample] | None) -> Readings:
    return _by_series([] if samples is None else Sample.rows(samples))


def _by_series(rows: Iterable[SampleRow]) -> Readings:
    found = defaultdict(list)
    for metric, device, value, throttled in rows:
        found[metric, device].append(judge.Reading(value, throttled))
    return found
