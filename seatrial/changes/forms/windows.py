from django import forms

from seatrial.core.forms.base import ClusterForm, zone_field
from seatrial.core.forms.moments import WallClockField


class WindowForm(ClusterForm):
    kind = forms.ChoiceField(
        choices=[("window", "Window: changes may run"), ("freeze", "Freeze: only emergencies may")]
    )
    name = forms.CharField(max_length=100)
    start = WallClockField("timezone", label="From")
    end = WallClockField("timezone", label="Until")
    timezone = zone_field(help_text="Of these times. What repeats keeps to its clocks.")
    repeat = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Never"),
            ("daily", "Daily"),
            ("weekly", "Weekly"),
            ("fortnightly", "Every two weeks"),
            ("monthly", "Monthly, on the same weekday"),
        ],
    )
    until = forms.DateField(
        label="Last day that it repeats", required=False, widget=forms.DateInput({"type": "date"})
    )
