"""Imported files, and withdrawing one."""

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.api.base import Collection, Reason, Shape, command, name_of
from seatrial.inventory.filters.reports import ImportFilter
from seatrial.inventory.journal.outcome import Fate
from seatrial.inventory.models import Import
from seatrial.inventory.services import withdrawals


class ImportSerializer(serializers.ModelSerializer[Import]):
    cluster = name_of("cluster")

    class Meta:
        model = Import
        fields = [
            *("id", "cluster", "file_name", "kind", "summary", "imported_by", "imported_at"),
            *("withdrawn_by", "withdrawn_at", "reason"),
        ]


class WithdrawalTerms(Reason):
    dry_run = serializers.BooleanField(default=False)


class WithdrawnGroup(Shape):
    fate = serializers.ChoiceField([fate.value for fate in Fate])
    kind = serializers.CharField(help_text="Such as node, GPU, version or fault.")
    why = serializers.CharField(help_text="For what is kept.")
    summary = serializers.CharField()
    items = serializers.ListField(child=serializers.CharField())


class Withdrawal(Shape):
    groups = WithdrawnGroup(many=True)
    notes = serializers.ListField(child=serializers.CharField())


class Imports(Collection):
    filterset_class = ImportFilter
    serializer_class = ImportSerializer

    def visible(self) -> QuerySet[Import]:
        return Import.objects.visible_to(self.actor).select_related("cluster")

    @command(WithdrawalTerms, responses=Withdrawal)
    def withdraw(self, request: Request, pk: str) -> Response:
        """Take back what came only from this file, and leave what has been seen since."""
        outcome = withdrawals.withdraw(self.actor, self.get_object(), **self.given(WithdrawalTerms))
        return Response(Withdrawal(outcome).data)
