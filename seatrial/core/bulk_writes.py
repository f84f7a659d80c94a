"""Writes many rows of one model. On PostgreSQL they go as JSON, thousands to a statement.

`bulk_create` prepares each value in Python, which takes several times as long as storing it. Use
these only for models whose fields JSON can hold as they are: text, numbers, times and JSON.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection
from django.db.models import Model
from pydantic_core import to_json

_ROWS_AT_ONCE = 5000


def insert(new: Iterable[Model]) -> None:
    """As `bulk_create`, for rows that have no ID yet. Each gets its own."""
    if not (rows := list(new)):
        return
    if connection.vendor != "postgresql":
        type(rows[0])._base_manager.bulk_create(rows)
        return
    key = rows[0]._meta.pk
    fields = [each for each in rows[0]._meta.concrete_fields if each is not key]
    for row, (pk,) in zip(rows, _write(rows, fields), strict=True):
        row.pk, row._state.adding, row._state.db = pk, False, connection.alias


def update(changed: Iterable[Model]) -> None:
    """Saves every field. It is an upsert, since `bulk_update`'s CASEs are far slower."""
    if not (rows := list(changed)):
        return
    meta = rows[0]._meta
    others = [each for each in meta.concrete_fields if each is not meta.pk]
    if connection.vendor != "postgresql":
        names = [each.name for each in others]
        type(rows[0])._base_manager.bulk_create(
            rows, update_conflicts=True, update_fields=names, unique_fields=["pk"]
        )
        return
    values = ", ".join(f'"{each.column}" = EXCLUDED."{each.column}"' for each in others)
    _write(rows, meta.concrete_fields, f'ON CONFLICT ("{meta.pk.column}") DO UPDATE SET {values}')


def _write(rows: list[Any], fields: Sequence[Any], on_conflict: str = "") -> list[tuple[Any, ...]]:
    for row in rows:
        # Takes the IDs of related rows that were saved after they were assigned.
        row._prepare_related_fields_for_save("bulk_create")
    names = [(each.column, each.attname) for each in fields]
    meta, columns = rows[0]._meta, ", ".join(f'"{column}"' for column, _ in names)
    sql = (
        f'INSERT INTO "{meta.db_table}" ({columns}) SELECT {columns} '
        f'FROM json_populate_recordset(NULL::"{meta.db_table}", %s) '
        f'{on_conflict} RETURNING "{meta.pk.column}"'
    )
    ids = []
    with connection.cursor() as cursor:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            document = [{column: getattr(row, name) for column, name in names} for row in some]
            cursor.execute(sql, [to_json(document, inf_nan_mode="strings").decode()])
            ids += cursor.fetchall()
    return ids
