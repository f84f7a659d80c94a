"""What forms share. They only read input: services check what it means."""

from typing import Any

from django import forms

from seatrial.core import time_zones
from seatrial.core.actors import Actor
from seatrial.core.forms.moments import MomentField
from seatrial.core.forms.widgets import OpenSelect
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters


class ClusterForm(forms.Form):
    """Asks for the cluster only where the actor has several."""

    cluster = forms.ChoiceField()

    def __init__(
        self, actor: Actor, *args: Any, need: Permission = Permission.OPERATE, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        actor.require_somewhere(need)
        self.actor, self.need = actor, need
        names = [cluster.name for cluster in clusters.where(actor, need)]
        if len(names) > 1:
            self.offer("cluster", [(name, name) for name in names])
        else:
            del self.fields["cluster"]

    def offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = choices

    def take_cluster(self) -> Cluster:
        """Leaves `cleaned_data` with the rest, ready to hand to a service."""
        return clusters.choose(self.actor, self.cleaned_data.pop("cluster", None), self.need)


def hosts_field(label: str = "Nodes", **options: Any) -> forms.CharField:
    widget = forms.TextInput({"placeholder": "gpu[001-128]", "class": "mono"})
    return forms.CharField(label=label, widget=widget, **options)


def moment_field(**options: Any) -> MomentField:
    return MomentField(**options)


def zone_field(empty: str | None = None, **options: Any) -> forms.CharField:
    """A menu of time zones. `empty` is what to call the choice of none."""
    none = [("", empty)] if empty else []
    widget = OpenSelect(choices=lambda: none + time_zones.choices())
    options.setdefault("required", not empty)
    return forms.CharField(label="Time zone", widget=widget, **options)


def prose_field(rows: int = 2, **options: Any) -> forms.CharField:
    return forms.CharField(widget=forms.Textarea({"rows": rows}), required=False, **options)


def password_field(**options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(widget=widget, strip=False, **options)
