"""Queries that are built once in a process, and planned once on each connection to PostgreSQL.

Django takes several times as long to build a small query as to run it, and the engine runs the same
few for every node. Only the SQL is kept: each call asks the database.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections
from django.db.backends.postgresql.base import ServerBindingCursor
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, Field, Model, QuerySet
from django.utils.dateparse import parse_datetime

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")
Fields = list["Field[Any, Any]"]

# For each connection. A worker uses about a hundred.
_MAX_STATEMENTS = 400


def cursor() -> CursorWrapper:
    """For SQL whose text never varies. PostgreSQL keeps it as a prepared statement."""
    database = connections[DEFAULT_DB_ALIAS]
    # Django cannot log a prepared statement's text.
    if database.vendor != "postgresql" or database.queries_logged:
        return database.cursor()
    database.ensure_connection()
    driver = database.connection
    # Django's usual cursor writes the values into the text, and so prepares nothing.
    usual, driver.cursor_factory = driver.cursor_factory, ServerBindingCursor
    driver.prepare_threshold, driver.prepared_max = 0, _MAX_STATEMENTS
    try:
        return database.cursor()
    finally:
        driver.cursor_factory = usual


def rows(build: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, list[Row]]:
    """Decorates a function that makes a queryset, so that it returns the rows.

    The function is called once, with placeholders, so it may only pass its arguments to lookups.
    They are positional, and are numbers, text or times.
    """
    built = cache(lambda count: _Query(build, count))

    @wraps(build)
    def run(*arguments: Arguments.args, **_: Arguments.kwargs) -> list[Row]:
        return built(len(arguments)).run(arguments)

    return run


def first(build: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, Row | None]:
    """As `rows`, for the first row alone."""
    limited: Callable[..., list[Row]] = rows(lambda *arguments: build(*arguments)[:1])  # type: ignore[call-arg]

    @wraps(build)
    def run(*arguments: Arguments.args, **_: Arguments.kwargs) -> Row | None:
        return next(iter(limited(*arguments)), None)

    return run


def insert(row: Model) -> None:
    """As `row.save()` for a new row, but it sends no signal."""
    sql, fields = _insert(type(row))
    database = connections[DEFAULT_DB_ALIAS]
    stored = [each.get_db_prep_save(getattr(row, each.attname), database) for each in fields]
    with cursor() as inserting:
        inserting.execute(sql, stored)
        [(row.pk,)] = inserting.fetchall()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, names: Iterable[str]) -> None:
    """As `row.save(update_fields=names)`, but it sends no signal."""
    values = {name: getattr(row, name) for name in names}
    if values and not update_by_id(type(row), row.pk, values):
        raise DatabaseError(f"The {row._meta.verbose_name} to be updated no longer exists.")


def update_by_id(
    model: type[Model], pk: int, values: Mapping[str, object], increment: str = ""
) -> bool:
    """Sets the values, and adds one to the field `increment`. False if there is no such row."""
    sql, fields = _update(model, frozenset(values), increment)
    database = connections[DEFAULT_DB_ALIAS]
    stored = [each.get_db_prep_save(_or_its_id(values[each.name]), database) for each in fields]
    with cursor() as updating:
        updating.execute(sql, [*stored, pk])
        return bool(updating.rowcount)


class _Placeholder(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(output_field=Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]


class _Query:
    """Django's own code still makes the rows, so they are what the queryset would have given."""

    def __init__(self, build: Callable[..., Any], arguments: int) -> None:
        self._queryset = build(*map(_Placeholder, range(arguments)))
        self._compiler = compiler = self._queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._parameters = compiler.as_sql()
        if any(map(_is_a_time, self._parameters)):
            raise TypeError("A prepared query would keep this time for ever. Pass it in.")
        columns = [column for column, *_ in compiler.select[: compiler.col_count]]
        converters = compiler.get_converters(columns)
        compiler.get_converters = lambda columns: converters

    def run(self, arguments: Sequence[object]) -> list[Any]:
        adapt = connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value
        given = [adapt(each) if isinstance(each, datetime) else each for each in arguments]
        values: list[Any] = [
            given[each.position] if isinstance(each, _Placeholder) else each
            for each in self._parameters
        ]
        with cursor() as reading:
            reading.execute(self._sql, values)
            found = reading.fetchall()
        if not found:
            return []
        compiler, queryset = _clone(self._compiler), _clone(self._queryset)
        compiler.execute_sql = lambda *_, **__: [found]
        queryset._query = _clone(queryset.query)
        queryset._query.get_compiler = lambda *_, **__: compiler
        return list(queryset._iterable_class(queryset))


def _clone(original: Any) -> Any:
    """Shallow. `copy` would evaluate a queryset, as pickling does."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original))
    return clone


def _or_its_id(value: object) -> object:
    return value.pk if isinstance(value, Model) else value


def _is_a_time(value: object) -> bool:
    """SQLite's times are text by now."""
    return isinstance(value, date) or bool(isinstance(value, str) and parse_datetime(value))


@cache
def _insert(model: type[Model]) -> tuple[str, Fields]:
    fields = [each for each in model._meta.concrete_fields if not each.primary_key]
    columns = ", ".join(f'"{each.column}"' for each in fields)
    values = ", ".join(["%s"] * len(fields))
    return (
        f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({values}) RETURNING id',
        fields,
    )


@cache
def _update(model: type[Model], names: frozenset[str], increment: str) -> tuple[str, Fields]:
    by_name = {each.name: each for each in model._meta.concrete_fields}
    fields = [by_name[name] for name in sorted(names)]
    columns = [f'"{each.column}" = %s' for each in fields]
    columns += [f'"{increment}" = "{increment}" + 1'] if increment else []
    return f'UPDATE "{model._meta.db_table}" SET {", ".join(columns)} WHERE id = %s', fields
