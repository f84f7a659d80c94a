"""Compares two runs as an experiment: what differed in their setup, and the effect on results."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from statistics import median
from typing import Any

from seatrial.changes.models import Measurement, Participant, Run
from seatrial.changes.verification import (
    check_runner,
    history,
    judge,
    setup_differences,
    stored_samples,
    team_check_visibility,
    verdicts,
)
from seatrial.changes.verification.setup_differences import Difference
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS

Stage = Measurement.Stage
# These always change with the driver, so they do not count as a second difference.
_WITH_THE_DRIVER = {COMPONENTS[name] for name in ("cuda", "fabric_manager", "imex")}


@dataclass
class Pair:
    name: str
    outcome: str
    summary: str
    findings: list[dict[str, Any]]


@dataclass
class Experiment:
    """The second run is judged as if the first were its baseline. Nothing is stored."""

    first: Run
    second: Run
    outcome: str
    summary: str
    # `here` is the second run, and `there` the first.
    differences: list[Difference]
    warning: str
    pairs: list[Pair]


def compare(actor: Actor, first: Run, second: Run) -> Experiment:
    if first == second:
        raise Invalid("Choose two different runs.", field="second")
    if first.simulated != second.simulated:
        raise Invalid("A simulated run is no evidence about a real one.", field="second")
    old, new = _results(actor, first), _results(actor, second)
    # The same node where there is one. Otherwise in order, and the nodes are one more difference.
    couples = [(old[name], new[name]) for name in new if name in old]
    couples = couples or list(zip(old.values(), new.values(), strict=False))
    hidden = team_check_visibility.hidden(actor, first) | team_check_visibility.hidden(
        actor, second
    )
    nodes = [_as_node(*couple, hidden) for couple in couples]
    if not any(series.before for node in nodes for series in node.series):
        raise Invalid(f"{first} and {second} have no result in common.", field="second")
    wave = judge.judge_wave(nodes, history.beside([each for both in couples for each in both]))
    pairs = []
    for node, (_, later) in zip(nodes, couples, strict=True):
        judged = wave.nodes[node.name]
        findings = verdicts.with_samples(later, judged, node.series)
        pairs.append(Pair(node.name, judged.outcome, judged.summary, findings))
    differences = _differences(couples)
    summary = _largest_effect(pairs) if wave.outcome == "pass" else wave.summary
    return Experiment(first, second, wave.outcome, summary, differences, _warn(differences), pairs)


def _largest_effect(pairs: list[Pair]) -> str:
    """Names the metric that moved most, since a pass alone would not show an improvement."""
    changes = defaultdict(list)
    for pair in pairs:
        for finding in pair.findings:
            changes[finding["title"]].append(finding["change_pct"] or 0)
    effects = {title: median(each) for title, each in changes.items()}
    title = max(effects, key=lambda each: abs(effects[each]))
    return (
        f"No drop that matters. {title} moved most: {effects[title]:+z.1f}% on the median device."
    )


def _results(actor: Actor, run: Run) -> dict[str, Measurement]:
    found = Measurement.objects.filter(
        participant__in=Participant.objects.visible_to(actor).filter(run=run),
        stage__in=[Stage.AFTER, Stage.ALONE],
    ).exclude(ended_at=None)
    related = found.select_related("participant__asset", "participant__run")
    if latest := {each.participant.asset.name: each for each in related}:
        if any(each.samples_removed_at for each in latest.values()):
            raise Invalid(f"The raw samples of {run} are no longer kept, so it cannot be compared.")
        return dict(sorted(latest.items()))
    raise Invalid(f"{run} has no results yet.")


def _as_node(old: Measurement, new: Measurement, hidden: set[str]) -> judge.Node:
    earlier = stored_samples.series(old, None)
    by_device = {(each.metric, each.device): each.after for each in earlier}
    by_label = {(each.metric, each.label): each.after for each in earlier}
    metrics = {each.metric for each in earlier} - hidden
    age = abs(new.started_at - old.started_at) / timedelta(days=1)
    series = [
        replace(
            each,
            before=by_device.get((each.metric, each.device))
            or by_label.get((each.metric, each.label), []),
            before_age_days=age,
        )
        for each in stored_samples.series(new, None)
        if each.metric in metrics
    ]
    names = dict.fromkeys(each.participant.asset.name for each in (new, old))
    return judge.Node(" against ".join(names), series)


def _differences(couples: list[tuple[Measurement, Measurement]]) -> list[Difference]:
    found: dict[str, list[Difference]] = defaultdict(list)
    for old, new in couples:
        for difference in setup_differences.between(new.circumstances, old.circumstances):
            found[difference.name].append(difference)
    differences = [
        Difference(name, *(", ".join(sorted({each[side] for each in alike})) for side in (1, 2)))
        for name, alike in found.items()
    ]
    old, new = couples[0]
    if old.participant.asset != new.participant.asset:
        names = (hostlist.fold(c[side].participant.asset.name for c in couples) for side in (1, 0))
        differences.insert(0, Difference("Nodes", *names))
    elif any(old.gpus.keys() != new.gpus.keys() for old, new in couples):
        differences.insert(0, Difference("GPUs", "some were replaced", "as they were"))
    suites = new.participant.run.suite, old.participant.run.suite
    if check_runner.tests_of(new) != check_runner.tests_of(old):
        edited = " (edited)" if suites[0].name == suites[1].name else ""
        differences.append(Difference("Suite", suites[0].name + edited, suites[1].name))
    return differences


def _warn(differences: list[Difference]) -> str:
    names = [each.name for each in differences]
    if COMPONENTS["driver"] in names:
        names = [name for name in names if name not in _WITH_THE_DRIVER]
    if len(names) < 2:
        return ""
    return (
        f"{len(names)} things differ ({', '.join(names)}), so no effect can be put down to any "
        "one of them. Change one thing at a time."
    )
