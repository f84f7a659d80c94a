"""A list page: search and filters in the URL, a sortable table, and pages."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import django_tables2 as tables
from django.core.paginator import EmptyPage
from django.db.models import QuerySet
from django.http import QueryDict
from django.template import Context
from django.template.base import render_value_in_context
from django.utils.safestring import SafeString, mark_safe
from django_filters import FilterSet
from django_tables2.columns import BoundColumn
from django_tables2.rows import BoundRow, BoundRows

from seatrial.core.templatetags.ui import unbroken
from seatrial.core.text import is_number
from seatrial.core.views.base import Request

PAGE_SIZE = 50

Options = Iterable[str | tuple[str, str]]


class Table(tables.Table):  # type: ignore[misc]
    # Not in Meta, which django-tables2 does not let a subclass inherit.
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, template_name="core/parts/table.html", default="–", **kwargs)

    def records(self, page: QuerySet[Any]) -> Iterable[Any]:
        """What to show for one page of the list. A table may read more, or less, of each row."""
        return page

    def body(self) -> str:
        """Renders the rows in Python: a template would recompute attributes for every cell."""
        columns = [
            (self._cell(each), f"<td {each.attrs['td'].as_html()}>") for each in self.columns
        ]
        html = []
        for row in BoundRows(self.records(self.paginated_rows.data), self):
            cells = (f"{tag}{_escaped(cell(row))}</td>" for cell, tag in columns)
            html.append(f"<tr>{''.join(cells)}</tr>")
        return mark_safe("\n".join(html))

    def _cell(self, column: BoundColumn) -> Callable[[BoundRow], object]:
        """`get_cell` inspects the model and `render` each time. Plain columns need that once."""
        accessor = tables.A(column.accessor)
        wanted = list(signature(column.render).parameters)
        has_choices = getattr(accessor.get_field(self.data.model), "choices", None)
        is_plain = wanted == ["record"] or (wanted == ["value"] and not has_choices)
        if column.link or not is_plain:
            return lambda row: row.get_cell(column.name)
        render, empty, default = column.render, column.column.empty_values, column.default

        def cell(row: BoundRow) -> object:
            if (value := accessor.resolve(row.record, quiet=True)) in empty:
                return default
            return render(value if wanted == ["value"] else row.record)

        return cell


def _escaped(value: object) -> str:
    """Escaped, as `{{ value }}` would be. In plain text, versions and ranges are kept whole."""
    if isinstance(value, SafeString):
        return value
    if isinstance(value, str):
        return unbroken(value)
    return str(value) if isinstance(value, int) else render_value_in_context(value, Context())


@dataclass
class Menu:
    name: str
    label: str
    options: list[tuple[str, str]]
    chosen: str


@dataclass
class Listing:
    """What `core/parts/listing.html` shows."""

    table: Table
    search: str
    menus: list[Menu]
    # Filters that came by a link and have no menu, as (name, label, value).
    others: list[tuple[str, str, str]]
    problems: list[str]
    is_filtered: bool


def listing(
    request: Request,
    rows: QuerySet[Any],
    filter_class: type[FilterSet],
    table_class: type[Table],
    menus: Mapping[str, Options] | None = None,
    defaults: Mapping[str, str] | None = None,
) -> Listing:
    """`menus` gives the options of the filters to offer, from rows that the viewer may see."""
    query = QueryDict(mutable=True)
    query.update({**(defaults or {}), **request.GET.dict()})
    found = filter_class(query, rows, request=request)
    labels = {name: str(each.label or name) for name, each in found.filters.items()}
    problems = [f"{labels[name]}: {errors[0]}" for name, errors in found.errors.items()]
    table = table_class(rows.none() if problems else found.qs)
    tables.RequestConfig(request, paginate=False).configure(table)
    number = request.GET.get("page", "")
    wanted = int(number) if is_number(number, max_digits=9) else 1
    # The paginator counts in the database. Before there is one, `len` would fetch every row.
    try:
        table.paginate(page=max(wanted, 1), per_page=PAGE_SIZE)
    except EmptyPage:
        table.page = table.paginator.page(table.paginator.num_pages)
    given = {name: str(value) for name, value in query.dict().items() if value and name in labels}
    offered = [
        Menu(name, labels[name], _pairs(options, given.get(name, "")), given.get(name, ""))
        for name, options in (menus or {}).items()
    ]
    return Listing(
        table=table,
        search=given.get("q", ""),
        menus=[menu for menu in offered if len(menu.options) > 1 or menu.chosen],
        others=[
            (name, labels[name], str(value))
            for name, value in given.items()
            if name != "q" and name not in (menus or {})
        ],
        problems=problems,
        is_filtered=given != dict(defaults or {}) and bool(given),
    )


def _pairs(options: Options, chosen: str) -> list[tuple[str, str]]:
    pairs = [(each, each) if isinstance(each, str) else each for each in options if each]
    return pairs if not chosen or chosen in dict(pairs) else [*pairs, (chosen, chosen)]
