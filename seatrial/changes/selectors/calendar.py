"""Windows, freezes and changes on one calendar, as a viewer may know them."""

from dataclasses import dataclass

from django.utils import timezone

from seatrial.changes.models import Change, Window
from seatrial.changes.models.plans import last_end
from seatrial.changes.recurrence import Span
from seatrial.core.actors import Actor

YEARS = range(2000, 2100)


@dataclass(frozen=True)
class Entry:
    subject: Window | Change
    span: Span

    @property
    def kind(self) -> str:
        return self.subject.kind if isinstance(self.subject, Window) else "change"

    @property
    def title(self) -> str:
        if isinstance(self.subject, Window):
            return f"{self.subject.get_kind_display()}: {self.subject}"
        state = self.subject.get_state_display().lower()
        return f"{self.subject} ({state}{', simulated' if self.subject.simulated else ''})"


def entries(actor: Actor, stretch: Span) -> list[Entry]:
    found = [
        Entry(window, span)
        for window in Window.objects.visible_to(actor).shared()
        for span in window.spans_in(stretch)
    ]
    submitted = Change.objects.visible_to(actor).exclude(revision=None)
    long_over = submitted.alias(end=last_end()).filter(
        state__in=Change.ENDED, end__lt=stretch.start
    )
    unended = submitted.exclude(pk__in=long_over.values("pk")).select_related("revision")
    for change in unended.defer("revision__content", "revision__layout"):
        found += [Entry(change, span) for span in _spans_of(change) if span.overlaps(stretch)]
    return sorted(found, key=lambda entry: (entry.span.start, entry.title))


def _spans_of(change: Change) -> list[Span]:
    """The times that it took, if it has ended; else those that it may take."""
    if change.ended_at:
        taken = [
            (change.started_at, change.ended_at),
            (change.rollback_ordered_at, change.rollback_ended_at or timezone.now()),
        ]
        return [Span(start, end) for start, end in taken if start]
    earliest = change.started_at or change.submitted.submitted_at
    spans = change.submitted.spans
    return [Span(max(span.start, earliest), span.end) for span in spans if span.end > earliest]
