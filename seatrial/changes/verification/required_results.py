"""The results that a measurement must produce, given its suite and platform, and their faults."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from seatrial.changes.checks.platform import Platform
from seatrial.changes.checks.report_lines import Kind
from seatrial.changes.formats.benchmarks import Metric
from seatrial.changes.formats.suite import CheckSpec
from seatrial.changes.models import Measurement

_WORST_FIRST = ["wrong", "hang", "error", "unavailable"]


class MissingResult(NamedTuple):
    kind: Kind
    detail: str


@dataclass(frozen=True)
class RequiredResult:
    """One metric on one device. A gate has no samples: it has a fault, or it passed."""

    check: CheckSpec
    metric: str
    device: str
    label: str
    title: str
    unit: str
    better: Literal["higher", "lower"]
    detect_pct: float
    reference_gate: bool
    size: int | None
    ranks: int | None
    gate: bool
    fault: MissingResult | None

    @property
    def key(self) -> tuple[str, str]:
        return self.metric, self.device


def before(measurement: Measurement) -> Measurement | None:
    """The same node before the change, for a measurement that follows one."""
    if measurement.stage in (Measurement.Stage.BEFORE, Measurement.Stage.ALONE):
        return None
    return measurement.last_before


def checks(measurement: Measurement) -> dict[int, CheckSpec]:
    """The checks that apply to this node and were not skipped, by position in the suite."""
    return {
        position: check
        for position, check in enumerate(measurement.participant.run.suite.checks)
        if check.applies_to(measurement.platform) and check.key not in measurement.skipped
    }


def platform(measurement: Measurement) -> Platform:
    def in_order(labels: dict[str, str]) -> dict[str, str]:
        # PostgreSQL does not keep the order of a JSON object.
        return dict(sorted(labels.items(), key=lambda each: (len(each[1]), each[1])))

    gpus, nics = in_order(measurement.gpus), in_order(measurement.nics)
    return Platform(measurement.platform, gpus, measurement.gpu_count, nics)


@dataclass(frozen=True)
class Gate:
    """A check that has no figures to show: it passed or failed, or was skipped."""

    check: str
    title: str
    outcome: Literal["pass", "fail", "inconclusive", "skipped"]
    detail: str


def gates(measurement: Measurement) -> list[Gate]:
    """The gate results of an ended measurement. Devices with the same result share a row."""
    passes = {(each["metric"], each["device"]): each for each in measurement.passes}
    found = []
    for each in everything(measurement):
        if each.gate and each.fault:
            failed = each.fault.kind != "unavailable"
            detail = each.fault.detail
            detail = f"{each.label}: {detail}" if each.check.benchmark.scope == "gpu" else detail
            found.append(
                Gate(each.metric, each.title, "fail" if failed else "inconclusive", detail)
            )
        elif each.gate and passes[each.key].get("applies", True):
            found.append(Gate(each.metric, each.title, "pass", passes[each.key]["detail"]))
    return [*dict.fromkeys(found)] + [
        Gate(check.key, check.heading, "skipped", measurement.skipped[check.key])
        for check in measurement.participant.run.suite.checks
        if check.key in measurement.skipped
    ]


def series(measurement: Measurement) -> list[RequiredResult]:
    """What the judge is to weigh: every metric on every device, and gates that did not pass."""
    return [each for each in everything(measurement) if each.fault or not each.gate]


def everything(measurement: Measurement) -> list[RequiredResult]:
    suite, node = measurement.participant.run.suite, platform(measurement)
    faults = {
        (fault["metric"], fault["device"]): MissingResult(fault["kind"], fault["detail"])
        for fault in sorted(measurement.faults, key=lambda each: -_WORST_FIRST.index(each["kind"]))
    }
    passed = {(each["metric"], each["device"]) for each in measurement.passes}

    def fault_of(check: CheckSpec, metric: str, device: str) -> MissingResult | None:
        fault = faults.get((metric, device)) or faults.get((check.key, device))
        if check.is_gate and not fault and (metric, device) not in passed:
            return MissingResult("unavailable", "it gave no result")
        # Work that starts and breaks has failed, with or without an earlier run that worked.
        if fault and fault.kind == "error" and (check.is_gate or check.benchmark.scope == "group"):
            return MissingResult("wrong", fault.detail)
        return fault

    return [
        RequiredResult(
            check=check,
            metric=key,
            device=device,
            label=label,
            title=node.title(check, key),
            unit=metric.unit,
            better=metric.better,
            detect_pct=check.detect_pct or suite.detect_pct,
            reference_gate=(
                suite.reference_gate if check.reference_gate is None else check.reference_gate
            ),
            size=node.size(check),
            ranks=node.ranks(check),
            gate=check.is_gate,
            fault=fault_of(check, key, device),
        )
        for check in checks(measurement).values()
        for key, metric in (check.metrics or {check.key: Metric(unit="")}).items()
        for device, label in node.devices(check).items()
    ]
