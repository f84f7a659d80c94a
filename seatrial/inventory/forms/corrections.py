"""The forms that correct a node, and those that act on a host list."""

from typing import Any

from django import forms

from seatrial.core.forms.base import ClusterForm, hosts_field, moment_field
from seatrial.core.forms.edit import EditForm
from seatrial.inventory.models import Asset, Transport


def _reason_field(**options: Any) -> forms.CharField:
    return forms.CharField(widget=forms.Textarea({"rows": 2}), max_length=2000, **options)


class HostListForm(ClusterForm):
    hosts = hosts_field()


class HoldForm(forms.Form):
    reason = _reason_field()
    expected_end = moment_field(
        required=False, help_text="Optional, and an estimate. Nothing is released at that time."
    )


class ReleaseForm(forms.Form):
    reason = _reason_field(required=False, help_text="Needed unless every hold is your own.")
    force = forms.BooleanField(
        label="Release holds for faults, quarantine and acceptance too, without proof",
        required=False,
    )


class RetireForm(forms.Form):
    reason = _reason_field()


class BringBackForm(forms.Form):
    reason = _reason_field(required=False, help_text="Optional.")


class RenameForm(EditForm):
    name = forms.CharField(max_length=253, widget=forms.TextInput({"class": "mono"}))
    address = forms.CharField(
        label="Reach it as",
        max_length=253,
        required=False,
        widget=forms.TextInput({"class": "mono"}),
        help_text="For SSH, exporters and BMC addresses. Empty it once the machine answers to its "
        "new name.",
    )

    def __init__(self, node: Asset, data: Any) -> None:
        super().__init__(data, row=node)
        if node.transport not in Transport.remote():
            del self.fields["address"]

    def stored(self, node: Asset) -> dict[str, str]:
        return {"name": node.name, "address": node.reached_as}


class TwinForm(forms.Form):
    twin = forms.CharField(
        label="The other record",
        max_length=253,
        widget=forms.TextInput({"class": "mono"}),
        help_text="The name of the node that is the same machine.",
    )
