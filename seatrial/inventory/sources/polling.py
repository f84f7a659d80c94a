"""Runs one poll of a source. Whatever happens, it saves the outcome and schedules the next."""

import logging
import traceback

from django.utils import timezone

from seatrial.core import leases
from seatrial.core.errors import Refused
from seatrial.core.leases import Lease, LeaseLost, Wait
from seatrial.core.text import printable, some_lines
from seatrial.inventory import restore_differences
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.models import Event, Source
from seatrial.inventory.sources.base import MAX_LINES, Poll, PollResult
from seatrial.inventory.sources.kinds import KINDS, settings_of

logger = logging.getLogger(__name__)


def poll(pk: int) -> None:
    leases.work(Source.objects.select_related("cluster"), pk, _turn)


def _turn(lease: Lease[Source]) -> None:
    source = lease.row
    try:
        found = _poll(Poll(lease))
    except (HostError, Refused) as error:
        _fail(lease, str(error))
    except (LeaseLost, Wait):
        raise
    except Exception as error:
        # Log the traceback without the message, which may quote a request's header.
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Polling %s raised %s\n%s", source, type(error).__name__, frames)
        _fail(lease, f"An internal error ({type(error).__name__}); see the log.")
    else:
        _end(
            lease,
            succeeded_at=timezone.now(),
            summary=printable(found.summary),
            notes=_shortened(found.notes),
            problems=_shortened(found.problems),
            error="",
            failing_since=None,
        )


def _poll(poll: Poll) -> PollResult:
    source = poll.lease.row
    # Not for the nodes source: after a restore, each node is read again separately.
    last = None if source.kind == Source.Kind.NODES else source.succeeded_at
    after_restore = last is not None and restore_differences.restored_since(last)
    try:
        return settings_of(source).poll(poll)
    finally:
        if after_restore:
            restore_differences.explain(
                Event.objects.filter(asset__cluster=poll.cluster, at=poll.at)
            )


def _fail(lease: Lease[Source], error: str) -> None:
    since = lease.row.failing_since or timezone.now()
    _end(lease, error=printable(error)[:1000], failing_since=since)


def _end(lease: Lease[Source], **values: object) -> None:
    due = KINDS[lease.row.kind].next_poll(lease.row.interval)
    with lease.commit():
        lease.finish(round={}, **values)
        # The sweep will find it, so no message has to wait hours in the broker.
        Source.objects.filter(pk=lease.row.pk).update(due_at=due, enqueued_at=None)


def _shortened(lines: list[str]) -> list[str]:
    return [printable(line)[:500] for line in some_lines(lines, MAX_LINES)]
