from datetime import MAXYEAR, MINYEAR, UTC, datetime
from functools import reduce
from operator import or_
from typing import Any, ClassVar

import django_filters as filters
from django import forms
from django.db.models import Q, QuerySet

MAX_SEARCH_LENGTH = 200


class _MomentField(forms.DateTimeField):
    def validate(self, value: datetime | None) -> None:
        super().validate(value)
        # In these years, a zone's offset can take a time out of `datetime`'s range.
        if value and value.year in (MINYEAR, MAXYEAR):
            raise forms.ValidationError("That year is out of range.")

    def clean(self, value: Any) -> datetime | None:
        # ISO 8601 allows offsets that PostgreSQL refuses.
        moment: datetime | None = super().clean(value)
        return moment and moment.astimezone(UTC)


class MomentFilter(filters.DateTimeFilter):  # type: ignore[misc]
    field_class = _MomentField


class Searchable(filters.FilterSet):  # type: ignore[misc]
    """Adds `q`: every word must occur in one of `search_fields`."""

    search_fields: ClassVar[list[str]]

    q = filters.CharFilter(method="search", label="Search", max_length=MAX_SEARCH_LENGTH)

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        for word in text.split():
            rows = rows.filter(self.matching(word))
        return rows

    def matching(self, word: str) -> Q:
        return reduce(or_, (Q(**{f"{field}__icontains": word}) for field in self.search_fields))


def distinct(rows: QuerySet[Any], field: str) -> list[str]:
    """The values that a field takes, for a menu."""
    values = rows.prefetch_related(None).order_by(field).values_list(field, flat=True).distinct()
    return [value for value in values if value]
