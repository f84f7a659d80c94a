"""Which tables have rows for one object, so that a page need not ask those that have none.

Django takes several times as long to build a card's query as the database takes to answer it, and
most cards on a healthy node's page are empty.
"""

from collections.abc import Mapping
from functools import cache

from django.apps import apps
from django.db import connection
from django.db.models import Model

from seatrial.core import prepared


def present(row: Model, models: Mapping[str, str]) -> dict[str, bool]:
    """For each name, whether its "app.Model" has a row that points at this one. Takes one query.

    It knows nothing of rights, so use it only to skip a query, and never show the answer.
    """
    tests = [_exists(label, row._meta.label) for label in models.values()]
    with prepared.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(tests)}", [row.pk] * len(tests))
        return dict(zip(models, map(bool, cursor.fetchone()), strict=True))


@cache
def _exists(label: str, target_label: str) -> str:
    model, target = apps.get_model(label), apps.get_model(target_label)
    [key] = (field for field in model._meta.fields if field.related_model is target)
    table, column = map(connection.ops.quote_name, (model._meta.db_table, str(key.column)))
    return f"EXISTS (SELECT 1 FROM {table} WHERE {column} = %s)"
