"""Live streams: each entry is stored as a row, and then readers are notified.

A reader's cursor is the last sequence number that it has.
"""

import logging
from datetime import datetime
from functools import partial
from typing import Any, Protocol, cast

from channels.layers import get_channel_layer
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from seatrial.core import prepared
from seatrial.core.models import Stream, StreamEntry

logger = logging.getLogger(__name__)

BATCH = 200

# In SQL, since every log line and state change comes through here.
_ADVANCE = """
    INSERT INTO core_stream ("key", head) VALUES (%s, 1)
    ON CONFLICT ("key") DO UPDATE SET head = core_stream.head + 1
"""
_APPEND = """
    INSERT INTO core_streamentry (stream_id, sequence, at, kind, data)
    SELECT id, head, %s, %s, %s FROM core_stream WHERE "key" = %s
"""
_BOTH = f"""
    WITH stream AS ({_ADVANCE} RETURNING id, head)
    INSERT INTO core_streamentry (stream_id, sequence, at, kind, data)
    SELECT id, head, %s, %s, %s FROM stream
"""


class Layer(Protocol):
    def tell(self, group: str, message: dict[str, Any]) -> None:
        """`group_send`, from a thread that has no event loop."""


@transaction.atomic(savepoint=False)
def publish(key: str, kind: str, data: dict[str, Any]) -> None:
    # The stream's row stays locked until commit, so sequences become visible in order.
    # A table's own IDs do not, on PostgreSQL.
    at = connection.ops.adapt_datetimefield_value(timezone.now())
    document = StreamEntry._meta.get_field("data").get_db_prep_save(data, connection)
    with prepared.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(_BOTH, [key, at, kind, document])
        else:
            cursor.execute(_ADVANCE, [key])
            cursor.execute(_APPEND, [at, kind, document, key])
    transaction.on_commit(partial(_notify_readers, key))


def head(key: str) -> int:
    return Stream.objects.filter(key=key).values_list("head", flat=True).first() or 0


def read(key: str, cursor: int) -> list[dict[str, Any]]:
    """The next batch of entries after the cursor."""
    return [
        {"sequence": sequence, "at": at.isoformat(), "kind": kind, "data": data}
        for sequence, at, kind, data in _after(key, cursor)
    ]


@prepared.rows
def _after(key: str, cursor: int) -> QuerySet[StreamEntry, tuple[int, datetime, str, Any]]:
    # Not a join, so that the index gives the entries in order.
    stream = Stream.objects.filter(key=key).values("pk")[:1]
    entries = StreamEntry.objects.filter(stream=stream, sequence__gt=cursor).order_by("sequence")
    return entries.values_list("sequence", "at", "kind", "data")[:BATCH]


def _notify_readers(key: str) -> None:
    try:
        cast(Layer, get_channel_layer()).tell(key, {"type": "stream.grew"})
    except Exception as error:
        logger.warning("Readers of %s were not notified, and will poll: %s", key, error)
