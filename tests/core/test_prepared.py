from datetime import timedelta

import pytest
from django.db import DatabaseError, connection
from django.utils import timezone

from seatrial.core import prepared
from seatrial.core.models import Stream, StreamEntry

pytestmark = pytest.mark.django_db


def entry(stream, sequence, **fields):
    return StreamEntry.objects.create(
        **{"stream": stream, "sequence": sequence, "kind": "log", "data": {}} | fields
    )


def test_it_is_built_once_and_gives_what_the_queryset_would():
    built = []

    @prepared.rows
    def since(key, at):
        built.append(key)
        found = StreamEntry.objects.filter(stream__key=key, at__gt=at, kind="log")
        return found.select_related("stream").order_by("sequence")

    now, text = timezone.now(), "it's 100%s"
    one, other = (Stream.objects.create(key=key) for key in (text, "other"))
    entry(one, 1, at=now), entry(other, 1, at=now)
    assert since(text, now) == []

    later = entry(one, 2, at=now + timedelta(seconds=1), data={"lines": ["a"]})
    [found] = since(text, now)

    assert (found, found.at, found.data, found.stream.key) == (later, later.at, later.data, text)
    assert [each.stream for each in since("other", now - timedelta(seconds=1))] == [other]
    assert since(text, now)[0] is not found
    assert len(built) == 1


def test_the_first_row_or_none():
    head = prepared.first(lambda key: Stream.objects.filter(key=key).values_list("head", flat=True))
    Stream.objects.create(key="a", head=7)

    assert (head("a"), head("b")) == (7, None)


def test_a_query_that_would_keep_the_time_at_which_it_was_built_is_refused():
    past = prepared.rows(lambda: StreamEntry.objects.filter(at__lt=timezone.now()))

    with pytest.raises(TypeError, match="Pass it in"):
        past()


def test_a_row_is_inserted_whole_and_updated_only_where_named():
    row = StreamEntry(stream=Stream.objects.create(key="a"), sequence=1, kind="log", data={"a": 1})
    prepared.insert(row)
    row.kind, row.data = "note", [None]
    prepared.update(row, ["data"])

    stored = StreamEntry.objects.get(pk=row.pk)
    assert (stored.at, stored.kind, stored.data) == (row.at, "log", [None])
    stored.delete()
    with pytest.raises(DatabaseError, match="no longer exists"):
        prepared.update(row, ["data"])


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite's driver keeps its own")
def test_postgresql_prepares_these_and_no_others():
    prepared.rows(lambda head: Stream.objects.filter(head__gt=head))(1)
    list(Stream.objects.filter(head__lt=1))

    with connection.cursor() as cursor:
        cursor.execute("SELECT statement FROM pg_prepared_statements")
        kept = " ".join(statement for (statement,) in cursor)
    assert '"head" > ($1)' in kept
    assert '"head" <' not in kept
