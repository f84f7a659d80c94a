"""The check boxes with which rows of a list are picked for an action on their nodes."""

import django_tables2 as tables
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request
from seatrial.core.views.lists import Table
from seatrial.inventory.models import Asset, Hold


class Tick(tables.Column):  # type: ignore[misc]
    """A check box for each row's node, in the form of `inventory/parts/selection.html`."""

    def __init__(self) -> None:
        every = mark_safe('<input type="checkbox" data-tick-all aria-label="Tick every row">')
        super().__init__(every, orderable=False, empty_values=(), attrs={"cell": {"class": "tick"}})

    def render(self, record: Asset | Hold) -> str:
        node = record if isinstance(record, Asset) else record.asset
        box = '<input type="checkbox" form="selection" name="id" value="{}" aria-label="Tick {}">'
        return format_html(box, node.pk, node.name)


class Tickable(Table):
    """Has check boxes for whoever may act on nodes."""

    tick = Tick()

    def before_render(self, request: Request) -> None:
        if not request.actor.can_somewhere(Permission.OPERATE):
            self.columns.hide("tick")
