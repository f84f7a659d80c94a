"""What a plan would do, as its author and its approver read it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatrial.changes import preflight
from seatrial.changes.formats.plan import Frozen, Plan
from seatrial.changes.forms.plan import in_form_words
from seatrial.changes.models import Change, Rehearsal, Target, Wave, Window
from seatrial.changes.preflight import Preflight
from seatrial.changes.preflight.forecast import Forecast
from seatrial.changes.preflight.sensitivity import Sensitivity
from seatrial.changes.recurrence import Span
from seatrial.changes.selectors import change_overview, part_overview
from seatrial.changes.selectors.change_overview import NodeImpact, TeamImpact
from seatrial.changes.selectors.part_overview import PartOverview
from seatrial.changes.services import rehearsals
from seatrial.core.actors import Actor
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Asset


@dataclass
class Review:
    frozen: Frozen | None
    window: Window | None
    periods: list[str]
    waves: dict[str, list[Asset]]
    impacts: list[NodeImpact]
    blockers: Sequence[str] = ()
    warnings: Sequence[str] = ()
    outlook: Forecast | None = None
    detects: Sequence[Sensitivity] = ()
    rehearsal: Rehearsal | None = None
    parts: Sequence[PartOverview] = ()

    @property
    def course(self) -> list[tuple[str, list[Asset], Span | None]]:
        times = self.outlook.times if self.outlook else []
        return [(*wave, span) for wave, span in zip(self.waves.items(), times, strict=False)]

    @property
    def teams(self) -> list[TeamImpact]:
        return change_overview.by_team(self.impacts)

    @property
    def moves(self) -> list[tuple[str, str, str, list[Asset]]]:
        """Each component's step from one version to another, with the nodes that take it."""
        nodes = defaultdict(list)
        for each in self.impacts:
            for component, (was, wanted) in each.versions.items():
                # A plan of one procedure reinstalls. For a stack, `parts` says who has it already.
                if was != wanted or not self.parts:
                    nodes[COMPONENTS.get(component, component), was, wanted].append(each.node)
        return [(*move, members) for move, members in sorted(nodes.items())]


def of_preflight(actor: Actor, plan: Plan, found: Preflight, change: Change | None) -> Review:
    frozen, window = found.frozen, found.window
    rehearsal = rehearsals.latest(change, frozen) if change else None
    parts = part_overview.of(frozen, found.nodes, rehearsal)
    return Review(
        frozen=frozen,
        window=window,
        periods=[span.in_words(window.timezone) for span in found.spans] if window else [],
        waves={
            str(Wave(number=number)): [node for unit in wave for node in unit]
            for number, wave in enumerate(found.layout)
        },
        impacts=change_overview.impact(actor, found.nodes, frozen, found.spans) if frozen else [],
        blockers=list(map(in_form_words, found.blockers)),
        warnings=list(map(in_form_words, found.warnings)),
        outlook=found.outlook,
        detects=found.detects,
        rehearsal=rehearsal,
        parts=parts if frozen else part_overview.of_unfinished(plan),
    )


def of_change(actor: Actor, change: Change, targets: list[Target]) -> Review:
    """Includes pre-flight only before the change starts, and for those who see all of it."""
    sees_all = change_overview.sees_all(actor, change)
    if change.revision is None or (change.state in Change.EDITABLE and sees_all):
        found = of_preflight(actor, change.plan, preflight.of_change(change), change)
        if change.has_ended:  # a cancelled draft
            return replace(found, blockers=(), warnings=(), outlook=None)
        return found
    frozen, nodes = change.revision.frozen, [target.asset for target in targets]
    rehearsal = rehearsals.latest(change, frozen)
    return Review(
        frozen=frozen,
        window=change.revision.window,
        periods=change.revision.periods,
        waves={
            str(wave): [target.asset for target in members]
            for wave, members in change_overview.by_wave(targets).items()
        },
        impacts=change_overview.impact_of(actor, change, targets),
        rehearsal=rehearsal,
        parts=part_overview.of(frozen, nodes, rehearsal, targets) if sees_all else [],
    )
