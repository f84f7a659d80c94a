"""Changes: writing, approving and steering them."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.changes import preflight
from seatrial.changes.api.cause_search import CauseSerializer
from seatrial.changes.api.comments import Discussion
from seatrial.changes.api.draining import Deferral, KillOrder, SituationSerializer
from seatrial.changes.api.parts import PartProgress
from seatrial.changes.api.rehearsals import Checked, Rehearsing
from seatrial.changes.api.windows import WindowSerializer
from seatrial.changes.filters import ChangeFilter
from seatrial.changes.formats.plan import Plan
from seatrial.changes.models import Approval, Change, Target
from seatrial.changes.selectors import (
    cause_search,
    change_overview,
    drain_status,
    evidence,
    outcomes,
    part_progress,
)
from seatrial.changes.services import approval, planning, rollout_controls, stuck_drains
from seatrial.changes.services.cause_search import draft as draft_cause_search
from seatrial.changes.stream_access import state_streams
from seatrial.core.actors import Actor
from seatrial.core.api.base import Collection, Input, Reason, Shape, command, name_of
from seatrial.core.errors import Invalid
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters


class _Discreet(serializers.ModelSerializer[Any]):
    """Leaves out, for a team owner, the fields that could tell of others' nodes."""

    private: tuple[str, ...]

    @property
    def actor(self) -> Actor:
        actor: Actor = self.context["request"].actor
        return actor

    def to_representation(self, row: Change | Target) -> dict[str, Any]:
        shown = super().to_representation(row)
        if change_overview.sees_all(self.actor, row if isinstance(row, Change) else row.change):
            return shown
        return {name: value for name, value in shown.items() if name not in self.private}


class ChangeSerializer(_Discreet):
    private = (
        "note",
        "waiting_for",
        "waiting_since",
        "plan",
        "frozen",
        "approvals",
        "blockers",
        "warnings",
        "missing",
        "cause",
    )

    reference = serializers.CharField()
    cluster = name_of("cluster")
    author = serializers.StringRelatedField[Change]()
    revision = serializers.IntegerField(source="revision.number", allow_null=True)
    window = WindowSerializer(source="revision.window", allow_null=True)
    times = serializers.ListField(
        source="revision.times", allow_null=True, help_text="Each window's start and end."
    )
    streams = serializers.SerializerMethodField()

    class Meta:
        model = Change
        fields = [
            *("id", "reference", "title", "cluster", "author", "state", "simulated", "revision"),
            *(
                "window",
                "times",
                "needs_approval",
                "needs_review",
                "note",
                "waiting_for",
                "waiting_since",
                "streams",
            ),
            *("created_at", "started_at", "ended_at", "ended_as"),
            *("rollback_ordered_at", "rollback_ended_at"),
        ]

    def get_streams(self, change: Change) -> list[str]:
        return state_streams(self.actor, change)


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    user = serializers.StringRelatedField[Approval]()
    sentence = serializers.CharField(source="__str__")

    class Meta:
        model = Approval
        fields = [
            *("user", "approved", "as_approver", "comment", "exception", "shared_sponsor", "at"),
            "sentence",
        ]


class ChangeDetailSerializer(ChangeSerializer):
    plan = serializers.DictField(source="draft", required=False)
    frozen = serializers.DictField(
        source="revision.content", allow_null=True, help_text="What is approved and run."
    )
    approvals = ApprovalSerializer(source="revision.approvals", many=True, allow_null=True)
    periods = serializers.ListField(
        source="revision.periods", allow_null=True, help_text="`times`, in words."
    )
    blockers = serializers.SerializerMethodField(help_text="Why it cannot start as things stand.")
    warnings = serializers.SerializerMethodField()
    missing = serializers.SerializerMethodField(help_text="Who has yet to approve.")
    tally = serializers.SerializerMethodField(help_text="How many nodes have each status.")
    outcome = serializers.SerializerMethodField(
        help_text="Its state in words: how it was rolled back, and how many nodes kept it."
    )
    cause = serializers.SerializerMethodField(
        help_text="What it has found, or what was found about its failure."
    )

    class Meta(ChangeSerializer.Meta):
        fields = [
            *ChangeSerializer.Meta.fields,
            "plan",
            "frozen",
            "periods",
            "approvals",
            "missing",
            "blockers",
            "warnings",
            "tally",
            "outcome",
            "cause",
        ]

    def to_representation(self, row: Change | Target) -> dict[str, Any]:
        assert isinstance(row, Change)
        open_to_review = row.revision is not None and row.state in Change.EDITABLE
        shown = open_to_review and change_overview.sees_all(self.actor, row)
        self._preflight = preflight.of_change(row) if shown else preflight.Preflight()
        return super().to_representation(row)

    def get_blockers(self, change: Change) -> list[str]:
        return self._preflight.blockers

    def get_warnings(self, change: Change) -> list[str]:
        sees_all = change_overview.sees_all(self.actor, change)
        return [*(approval.warnings(change) if sees_all else []), *self._preflight.warnings]

    def get_missing(self, change: Change) -> str:
        return str(approval.missing(change)) if change.needs_approval else ""

    @extend_schema_field(CauseSerializer(allow_null=True))
    def get_cause(self, change: Change) -> object:
        search = cause_search.about(change)
        return search and CauseSerializer(search).data

    def get_outcome(self, change: Change) -> str:
        return str(outcomes.of(self.actor, change))

    def get_tally(self, change: Change) -> dict[str, int]:
        tally = change_overview.tally(change_overview.targets(self.actor, change))
        return {str(status): number for status, number in tally.items()}


class TargetSerializer(_Discreet):
    private = ("unit", "parts", "note", "activity", "activity_since", "log_stream")

    node = name_of("asset")
    unit = name_of("unit")
    wave = serializers.IntegerField(source="unit.wave.number", help_text="0 is the canary.")
    status = serializers.CharField(source="unit.status")
    status_label = serializers.CharField(source="unit.status.label")
    note = serializers.CharField(source="unit.note", required=False)
    run = serializers.IntegerField(source="participant.run_id", allow_null=True)
    log_stream = serializers.CharField(required=False)
    teams = serializers.SerializerMethodField()
    versions = serializers.SerializerMethodField(help_text="What it is changed from, and to.")
    parts = serializers.SerializerMethodField(help_text="Empty for a plan of one procedure.")

    class Meta:
        model = Target
        fields = [
            *("node", "unit", "wave", "status", "teams", "versions", "before", "after", "run"),
            *("status_label", "parts", "note", "activity", "activity_since", "log_stream"),
        ]

    def get_teams(self, target: Target) -> list[str]:
        return [team.name for team in self.context["impacts"][target.asset_id].teams]

    @extend_schema_field(serializers.DictField(child=serializers.DictField()))
    def get_versions(self, target: Target) -> object:
        versions = self.context["impacts"][target.asset_id].versions
        return {name: {"from": was, "to": wanted} for name, (was, wanted) in versions.items()}

    @extend_schema_field(PartProgress(many=True))
    def get_parts(self, target: Target) -> object:
        return PartProgress(self.context["parts"][target.pk], many=True).data


class Answer(Input):
    revision = serializers.IntegerField(help_text="The number of the revision that you read.")
    comment = serializers.CharField(default="", allow_blank=True, max_length=2000)


class ApprovingAnswer(Answer):
    exception = serializers.BooleanField(
        default=False,
        help_text="If an author lately set up your account, and nobody else can approve. "
        "The comment gives the reason.",
    )
    last_comment = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=2**63 - 1,
        help_text="The highest ID among the comments that you read, or 0. If someone has "
        "commented since, the answer is 409.",
    )


class RollbackOrder(Reason):
    override_freezes = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="The names of freezes not to wait for. The change is then flagged for review.",
    )


class Decision(Reason):
    node = serializers.CharField()
    decision = serializers.ChoiceField(["skip", "retry", "waive", "roll_back"])


class Submitting(Shape):
    submit = serializers.BooleanField(
        default=False, help_text="Submit it too. If that is refused, nothing is stored."
    )


class Changes(Discussion, Rehearsing, Collection):
    filterset_class = ChangeFilter
    serializer_class = ChangeSerializer

    def visible(self) -> QuerySet[Change]:
        related = ("cluster", "author", "revision__window__cluster")
        return Change.objects.visible_to(self.actor).select_related(*related)

    def get_serializer_class(self) -> type[ChangeSerializer]:
        return ChangeSerializer if self.action == "list" else ChangeDetailSerializer

    @extend_schema(
        request=Plan,
        parameters=[Submitting],
        responses={200: ChangeDetailSerializer, 201: ChangeDetailSerializer},
    )
    def create(self, request: Request) -> Response:
        """Make a draft from a plan. With `submit`, a plan that is a change already gives 200."""
        if not self._submits():
            return self.show(planning.create(self.actor, self._plan()), 201)
        change, is_new = planning.submit_once(self.actor, self._plan())
        return self.show(change, 201 if is_new else 200)

    @extend_schema(request=Plan, parameters=[Submitting])
    def update(self, request: Request, pk: str) -> Response:
        """Replace the plan. The change is a draft again, with no approvals."""
        self.actor.require(Permission.OPERATE, self.get_object().cluster_id)
        service = planning.edit_and_submit if self._submits() else planning.edit
        return self._do(service, plan=self._plan())

    @command(Plan, detail=False, responses=Checked)
    def check(self, request: Request) -> Response:
        """What a plan would do, and why it could not be submitted. Nothing is stored."""
        plan = self._plan()
        cluster = clusters.choose(self.actor, plan.cluster)
        return Response(Checked(preflight.check(cluster, plan, self.actor.people)).data)

    @extend_schema(responses=TargetSerializer(many=True), filters=False)
    @action(detail=True)
    def targets(self, request: Request, pk: str) -> Response:
        change = self.get_object()
        page = self.paginate_queryset(change_overview.targets(self.actor, change)) or []
        impacts = change_overview.impact_of(self.actor, change, page)
        context = {
            "request": request,
            "impacts": {each.node.pk: each for each in impacts},
            "parts": part_progress.of(change, page),
        }
        return self.get_paginated_response(TargetSerializer(page, many=True, context=context).data)

    @extend_schema(responses=dict, filters=False)
    @action(detail=True)
    def evidence(self, request: Request, pk: str) -> Response:
        """The plan, its approvals, and each wave's and node's verdicts with their samples."""
        return Response(evidence.report(self.actor, self.get_object()))

    @command()
    def submit(self, request: Request, pk: str) -> Response:
        return self._do(planning.submit)

    @command(ApprovingAnswer)
    def approve(self, request: Request, pk: str) -> Response:
        """Needs a signed-in person who had no hand in the plan. A token cannot approve."""
        return self._answer(approval.approve, ApprovingAnswer)

    @command(Answer)
    def reject(self, request: Request, pk: str) -> Response:
        return self._answer(approval.reject)

    @command(Reason)
    def pause(self, request: Request, pk: str) -> Response:
        return self._do(rollout_controls.pause, **self.given(Reason))

    @command()
    def resume(self, request: Request, pk: str) -> Response:
        return self._do(rollout_controls.resume)

    @command(Reason)
    def cancel(self, request: Request, pk: str) -> Response:
        return self._do(rollout_controls.cancel, **self.given(Reason))

    @command(RollbackOrder)
    def roll_back(self, request: Request, pk: str) -> Response:
        """If a freeze holds it up, `waiting_for` names it. Order it again to override that."""
        return self._do(rollout_controls.roll_back, **self.given(RollbackOrder))

    @command(responses={201: ChangeDetailSerializer})
    def clone(self, request: Request, pk: str) -> Response:
        return self.show(planning.clone(self.actor, self.get_object()), 201)

    @command(responses={201: ChangeDetailSerializer})
    def find_cause(self, request: Request, pk: str) -> Response:
        """After a stack has failed: a new draft that judges its parts one by one on that node."""
        return self.show(draft_cause_search(self.actor, self.get_object()), 201)

    @command(Reason)
    def review(self, request: Request, pk: str) -> Response:
        """Close the flag of an emergency or an overridden freeze. Needs a signed-in approver."""
        return self._do(approval.review_emergency, **self.given(Reason))

    @command(Decision)
    def decide(self, request: Request, pk: str) -> Response:
        """Skip, retry, waive or roll back the unit that a node is in."""
        change, given = self.get_object(), self.given(Decision)
        self.actor.require(Permission.OPERATE, change.cluster_id)
        if (unit := change.units.filter(targets__asset__name=given["node"]).first()) is None:
            raise Invalid(f"{given['node']} is not a target of {change.reference}.")
        rollout_controls.decide(self.actor, unit, given["decision"], given["reason"])
        return self.show(change)

    @extend_schema(responses=SituationSerializer, filters=False)
    @action(detail=True)
    def draining(self, request: Request, pk: str) -> Response:
        """The jobs, pods and budgets that it waits for, its stragglers and its reservation."""
        return Response(SituationSerializer(drain_status.of(self.actor, self.get_object())).data)

    @command(Deferral)
    def defer(self, request: Request, pk: str) -> Response:
        """Skip the stragglers here. Answers with a new draft of the same plan for them."""
        change, given = self.get_object(), self.given(Deferral)
        return self.show(
            stuck_drains.defer(self.actor, change, given["hosts"], given["reason"]), 201
        )

    @command(KillOrder)
    def kill(self, request: Request, pk: str) -> Response:
        """Order the end of one job or pod that it waits for."""
        return self._do(stuck_drains.kill, **self.given(KillOrder))

    def _submits(self) -> bool:
        asked = Submitting(data=self.request.query_params.dict())
        asked.is_valid(raise_exception=True)
        return bool(asked.validated_data["submit"])

    def _plan(self) -> Plan:
        self.actor.require_somewhere(Permission.OPERATE)
        return Plan.from_data(self.request.data)

    def _answer(self, service: Any, takes: type[Answer] = Answer) -> Response:
        # Checked before the body, so that a token is told that it cannot review at all.
        approval.require_reviewer(self.actor, self.get_object())
        return self._do(service, **self.given(takes))

    def _do(self, service: Any, **arguments: object) -> Response:
        change = self.get_object()
        service(self.actor, change, **arguments)
        # Not looked up again: an owner who has rejected a change can no longer see it.
        return Response(self.get_serializer(change).data)
