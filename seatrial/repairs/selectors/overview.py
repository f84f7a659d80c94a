"""One repair, as far as the viewer may see it."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet

from seatrial.core.actors import Actor
from seatrial.core.models import StreamEntry
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Device, Fault, Hold
from seatrial.repairs import ladder, next_steps, rma, rungs
from seatrial.repairs.models import Attempt, BugReport, Repair, Replacement


@dataclass
class Overview:
    """A team's owners get no words of a node or a person, since those may name other teams."""

    actor: Actor
    repair: Repair

    @cached_property
    def reads(self) -> bool:
        return self.actor.can(Permission.READ, self.repair.asset.cluster_id)

    @property
    def operates(self) -> bool:
        return self.actor.can(Permission.OPERATE, self.repair.asset.cluster_id)

    @property
    def streams(self) -> list[str]:
        return [self.repair.stream, self.repair.log_stream] if self.reads else [self.repair.stream]

    @property
    def why(self) -> str:
        return self.repair.summary if self.reads else self.repair.cause

    @property
    def status(self) -> str:
        return next_steps.status(self.repair)

    @property
    def offer(self) -> next_steps.Offer | None:
        return next_steps.offer(self.repair)

    @property
    def other_offers(self) -> list[next_steps.Offer]:
        """The other steps that this node can take, each with whatever else it would change."""
        repair, found = self.repair, []
        for rung, offer in next_steps.OFFERS.items():
            if rung != repair.next_rung and not rungs.why_not(repair.asset, rung):
                effect = f"{ladder.side_effects(repair, rung)} {offer.effect}".strip()
                found.append(offer._replace(effect=effect))
        return found

    @cached_property
    def faults(self) -> list[Fault]:
        faults = Fault.objects.visible_to(self.actor).filter(repairs=self.repair)
        return list(faults.select_related("asset", "device").order_by("at", "pk"))

    @cached_property
    def criteria(self) -> list[rma.Criterion]:
        return rma.criteria_met(self.faults)

    @property
    def rma_remark(self) -> str:
        return rma.IF_MET if self.criteria else rma.IF_NONE

    @cached_property
    def attempts(self) -> list[Attempt]:
        return list(self.repair.attempts.prefetch_related("runs"))

    @cached_property
    def replacements(self) -> list[Replacement]:
        return list(self.repair.replacements.select_related("old", "new"))

    @cached_property
    def bug_reports(self) -> list[BugReport]:
        return list(self.repair.bug_reports.defer("kernel_log")) if self.reads else []

    @cached_property
    def follows(self) -> Repair | None:
        return Repair.objects.visible_to(self.actor).filter(pk=self.repair.follows_id or 0).first()

    @property
    def has_gpu_page(self) -> bool:
        return Device.objects.visible_to(self.actor).gpus().filter(repairs=self.repair).exists()

    @property
    def other_holds(self) -> QuerySet[Hold]:
        """Those that the end of this repair does not release."""
        holds = Hold.objects.visible_to(self.actor).active().filter(asset=self.repair.asset_id)
        if not (ended_at := self.repair.ended_at):
            return holds.filter(kind=Hold.Kind.PERSON)
        kinds = [Hold.Kind.PERSON, Hold.Kind.ACCEPTANCE]
        return holds.filter(kind__in=kinds, placed_at__lte=ended_at)

    @property
    def log(self) -> QuerySet[StreamEntry]:
        """Newest first."""
        entries = StreamEntry.objects.filter(stream__key=self.repair.log_stream)
        return entries.order_by("-sequence") if self.reads else entries.none()
