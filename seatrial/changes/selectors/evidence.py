"""A change's evidence report, as plain data that can be read without the console.

A team owner's holds their own nodes, and nothing that tells of any other.
"""

from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from seatrial.changes.models import Change, CrossCheck, Participant, Step, Target, Verdict, Wave
from seatrial.changes.models.runs import Outcome
from seatrial.changes.selectors import (
    cause_search,
    change_overview,
    cve_evidence,
    outcomes,
    part_progress,
)
from seatrial.changes.verification import setup_differences, team_check_visibility
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict
from seatrial.core.models import AuditEntry

FORMAT = 1
Data = dict[str, Any]


def report(actor: Actor, change: Change) -> Data:
    if change.revision is None:
        raise Conflict(f"{change.reference} is a draft, so there is no evidence yet.")
    frozen, targets = change.revision.frozen, change_overview.targets(actor, change)
    sees_all = change_overview.sees_all(actor, change)
    known = Participant.objects.visible_to(actor).filter(run__change=change)
    verdicts = _verdicts(actor, known)
    for_staff = _staff_sections_of_nodes(change, targets) if sees_all else {}
    shared = {
        "format": FORMAT,
        "made_by": f"Seatrial {version('seatrial')}",
        "made_at": timezone.now(),
        "change": change.reference,
        "title": change.title,
        "cluster": change.cluster.name,
        "simulated": change.simulated,
        "state": change.state,
        "outcome": str(outcomes.of(actor, change)),
        "started_at": change.started_at,
        "ended_at": change.ended_at,
        "ended_as": change.ended_as,
        "rollback_ordered_at": change.rollback_ordered_at,
        "rollback_ended_at": change.rollback_ended_at,
        "revision": change.revision.number,
        "window": "; ".join(change.revision.periods),
        "procedure": frozen.stack.title,
        "suite": (frozen.suite if sees_all else frozen.suite.without_team_checks()).to_data(),
        "only_your_nodes": not sees_all,
        "tally": {str(status): number for status, number in change_overview.tally(targets).items()},
        "cves": cve_evidence.of(change, targets),
        "nodes": [_node(target, verdicts) | for_staff.get(target.pk, {}) for target in targets],
    }
    return shared | (_staff_sections(change, known, verdicts) if sees_all else {})


def _staff_sections(
    change: Change, known: QuerySet[Participant], verdicts: dict[int, list[Data]]
) -> Data:
    history = AuditEntry.objects.filter(subject_kind="change", subject_id=change.pk)
    controls = known.filter(part=Participant.Part.CONTROL).select_related("asset", "run__wave")
    ended = CrossCheck.objects.filter(run__change=change).exclude(ended_at=None)
    cross_checks = ended.prefetch_related("entries__participant__asset", "trials__ranks")
    return {
        "note": change.note,
        "cause": asdict(search) if (search := cause_search.about(change)) else None,
        "author": str(change.author),
        "approved_plan": change.submitted.content,
        "parts": [
            {"name": str(part), "title": part.procedure.title, "parameters": part.parameters}
            for part in change.submitted.frozen.parts
        ],
        "approvals": [
            {
                "by": str(each.user),
                "approved": each.approved,
                "comment": each.comment,
                "exception": each.exception,
                "shared_sponsor": each.shared_sponsor,
                "at": each.at,
            }
            for each in change.submitted.approvals.select_related("user")
        ],
        "across_nodes": [_cross_check(each) for each in cross_checks.order_by("pk")],
        "waves": [_wave(wave) for wave in change.waves.select_related("verdict")],
        "controls": [
            {
                "name": each.asset.name,
                "wave": str(each.run.wave),
                "outcome": each.outcome,
                "summary": each.summary,
                "verdicts": verdicts[each.pk],
            }
            for each in controls
        ],
        "history": list(history.order_by("pk").values("at", "actor", "summary")),
    }


def _staff_sections_of_nodes(change: Change, targets: list[Target]) -> dict[int, Data]:
    steps, parts = _steps(change), part_progress.of(change, targets)
    return {
        target.pk: {
            "note": target.unit.note,
            "parts": [each._asdict() for each in parts[target.pk]],
            "steps": steps[target.pk],
        }
        for target in targets
    }


def _cross_check(cross_check: CrossCheck) -> Data:
    entries = cross_check.entries.all()
    subjects = [entry for entry in entries if not entry.is_partner]
    names = {entry.pk: entry.node.name for entry in entries}
    fields = ("check_key", "round", "rail", "grade", "values", "expected", "detail")
    return {
        "run": cross_check.run_id,
        "stage": cross_check.stage,
        "part": str(cross_check.part_trial or ""),
        "nodes": [entry.node.name for entry in subjects],
        "partners": [entry.node.name for entry in entries if entry.is_partner],
        "outcome": Outcome.worst(entry.outcome for entry in subjects),
        "summary": cross_check.summary,
        "findings": cross_check.findings,
        "trials": [
            {"nodes": [names[rank.entry_id] for rank in trial.ranks.all()]}
            | {name: getattr(trial, name) for name in fields}
            for trial in cross_check.trials.all()
        ],
        "ended_at": cross_check.ended_at,
    }


def _wave(wave: Wave) -> Data:
    verdict = getattr(wave, "verdict", None)
    fields = (
        "outcome",
        "summary",
        "detectable_pct",
        "detection",
        "findings",
        "judge_version",
        "at",
    )
    return {
        "name": str(wave),
        "state": wave.state,
        "verdict": verdict and {name: getattr(verdict, name) for name in fields},
    }


def _node(target: Target, verdicts: dict[int, list[Data]]) -> Data:
    participant = getattr(target, "participant", None)
    return {
        "name": target.asset.name,
        "wave": str(target.unit.wave),
        "status": str(target.unit.status),
        "versions_before": target.before,
        "versions_after": target.after,
        "verdicts": verdicts[participant.pk] if participant else [],
    }


def _verdicts(actor: Actor, participants: QuerySet[Participant]) -> dict[int, list[Data]]:
    """The final verdicts. Each holds the samples of all the rounds that led up to it."""
    found = defaultdict(list)
    given = Verdict.objects.filter(measurement__participant__in=participants, final=True)
    given = given.select_related(
        "measurement__participant", "measurement__part_trial", "compared_with"
    )
    for whole in given.prefetch_related("measurement__participant__run"):
        verdict = team_check_visibility.shown(actor, whole)
        measurement, before = verdict.measurement, verdict.compared_with
        differences = (
            setup_differences.between(measurement.circumstances, before.circumstances)
            if before
            else []
        )
        found[measurement.participant_id].append(
            {
                "stage": measurement.stage,
                "part": str(measurement.part_trial or ""),
                "outcome": verdict.outcome,
                "summary": verdict.summary,
                "detectable_pct": verdict.detectable_pct,
                "detection": verdict.detection,
                "notes": verdict.notes,
                "at": verdict.at,
                "judge_version": verdict.judge_version,
                "differences": [
                    {"name": name, "before": there, "after": here}
                    for name, here, there in differences
                ],
                "findings": verdict.findings,
                "gates": [asdict(gate) for gate in team_check_visibility.gates(actor, measurement)],
            }
        )
    return found


def _steps(change: Change) -> dict[int, list[Data]]:
    found = defaultdict(list)
    fields = ("name", "status", "detail", "sent_at", "ended_at")
    steps = Step.objects.filter(attempt__target__change=change)
    for target_id, purpose, *values in steps.values_list(
        "attempt__target", "attempt__purpose", *fields
    ):
        found[target_id].append({"purpose": purpose, **dict(zip(fields, values, strict=True))})
    return found
