from typing import Any

from django import forms

from seatrial.core.forms.edit import EditForm
from seatrial.inventory import acceptance
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Pool, Rack


class NameForm(EditForm):
    name = forms.CharField(label="New name", max_length=63)

    def stored(self, group: Pool | Rack) -> dict[str, Any]:
        return {"name": group.name}


class PoolForm(EditForm):
    max_out = forms.IntegerField(
        label="Most nodes out at once",
        required=False,
        min_value=0,
        help_text="Counts nodes that are out for any reason. Empty for no limit.",
    )
    acceptance_suite = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "None"), *((name, name) for name in acceptance.suite_names())],
        help_text="A node that joins, gets another GPU or is quarantined is held until it passes.",
    )
    idle_check_hours = forms.IntegerField(
        label="Check idle nodes every (hours)",
        required=False,
        min_value=1,
        max_value=8760,
        help_text="A check takes about a minute, and gives way to any job. Empty for never.",
    )
    idle_check_nodes = forms.IntegerField(
        label="Most nodes in idle checks at once", required=False, min_value=1, max_value=1000
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for component, label in COMPONENTS.items():
            self.fields[component] = forms.CharField(label=f"Standard: {label}", required=False)

    def stored(self, pool: Pool) -> dict[str, Any]:
        standards = dict(pool.standards.values_list("component", "desired"))
        return {name: getattr(pool, name) for name in self.declared_fields} | standards
