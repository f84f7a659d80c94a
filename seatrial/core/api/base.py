"""What every endpoint shares: the actor, scoped rows, and checked input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from django.db.models import Model, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core.actors import Actor
from seatrial.core.api.preconditions import Conditional


class Shape(serializers.Serializer[Any]):
    """Output that is not one model's row."""


class Input(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for field in fields.values():
            if isinstance(field, serializers.ChoiceField):
                choices = ", ".join(map(str, field.choices))
                words = f"{field.error_messages['invalid_choice']} Choose from {choices}."
                field.error_messages = {**field.error_messages, "invalid_choice": words}
        return fields

    def to_internal_value(self, data: Any) -> Any:
        values = super().to_internal_value(data)
        # A misspelt field must not pass for one that was left out.
        if unknown := sorted(set(data) - set(self.fields) - {"csrfmiddlewaretoken"}):
            raise serializers.ValidationError(dict.fromkeys(unknown, "There is no such field."))
        return values


class InCluster(Input):
    cluster = serializers.CharField(default="", help_text="Needed only if there are several.")


class Reason(Input):
    reason = serializers.CharField(default="", allow_blank=True, max_length=2000)


def name_of(field: str) -> serializers.CharField:
    """A related row, by its name."""
    return serializers.CharField(source=f"{field}.name", allow_null=True, read_only=True)


class Endpoint(Conditional):
    lookup_value_regex = r"\d{1,18}"
    ordering_fields: ClassVar[list[str]] = []
    actor: Actor

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        assert isinstance(request.auth, Actor)
        # The filters, which pages share, look for it on the request.
        self.actor = request.actor = request.auth  # type: ignore[attr-defined]
        self.check_if_match(request)

    def given(self, shape: type[Input]) -> dict[str, Any]:
        if self.detail:
            self.get_object()  # 404 for a hidden row comes before any error in the input
        checked = shape(data=self.request.data)
        checked.is_valid(raise_exception=True)
        return dict(checked.validated_data)

    def paged(self, rows: Any, shape: type[serializers.Serializer[Any]]) -> Response:
        context = self.get_serializer_context()
        return self.get_paginated_response(
            shape(self.paginate_queryset(rows), many=True, context=context).data
        )


class Collection(mixins.ListModelMixin, mixins.RetrieveModelMixin, Endpoint):
    """Rows that are listed and fetched. What the viewer may not see does not exist."""

    def visible(self) -> QuerySet[Any]:
        raise NotImplementedError

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):
            model = self.serializer_class.Meta.model  # type: ignore[union-attr]
            return QuerySet(model).none()
        return self.visible()

    def filter_queryset(self, queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
        # What a list leaves out by default can still be fetched by its ID.
        return queryset if self.detail else super().filter_queryset(queryset)

    def list_columns(self, **worked_out: Any) -> Response:
        """The list straight from the database, where a model for each row would cost too much.

        Each of the serializer's fields is a column that JSON can hold as it is, or is given here.
        """
        shape: type = self.get_serializer_class()
        columns = _columns_of(shape) | worked_out
        rows: Any = _Columns(self.filter_queryset(self.get_queryset()), columns)
        return self.get_paginated_response(self.paginate_queryset(rows))

    def show(self, row: Model, status: int = 200) -> Response:
        """The row as it is now, after a service has changed it."""
        return Response(self.get_serializer(self.visible().get(pk=row.pk)).data, status)


@cache
def _columns_of(shape: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    return {name: "__".join(field.source_attrs) for name, field in shape().fields.items()}


@dataclass
class _Columns:
    """What the paginator needs of a queryset. It is counted without its columns' joins."""

    rows: QuerySet[Any]
    columns: dict[str, Any]

    def count(self) -> int:
        return self.rows.count()

    def __getitem__(self, page: slice) -> list[dict[str, Any]]:
        found = self.rows.values_list(*self.columns.values())[page]
        return [dict(zip(self.columns, row, strict=True)) for row in found]


def command(
    takes: type | None = None, *, detail: bool = True, **schema: Any
) -> Callable[[Callable[..., Response]], Any]:
    """A POST to the method's name, under one row or under the whole list."""

    def decorate(method: Callable[..., Response]) -> Any:
        path = method.__name__.rstrip("_").replace("_", "-")
        routed = action(["post"], detail, url_path=path, url_name=path)(method)
        return extend_schema(request=takes, filters=False, **schema)(routed)

    return decorate
