from django import forms

from seatrial.changes.models import Run
from seatrial.core.errors import Invalid
from seatrial.core.forms.base import ClusterForm, hosts_field
from seatrial.core.views.base import Request


class RunForm(ClusterForm):
    hosts = hosts_field()
    suite = forms.ChoiceField(required=False)


class CompareForm(forms.Form):
    first = forms.RegexField(r"(?i)^(RUN-)?\d{1,18}$", label="First run")
    second = forms.RegexField(r"(?i)^(RUN-)?\d{1,18}$", label="Second run")

    def run(self, request: Request, name: str) -> Run:
        number = int(self.cleaned_data[name].rpartition("-")[2])
        if (run := Run.objects.visible_to(request.actor).filter(pk=number).first()) is None:
            raise Invalid(f"There is no RUN-{number}.", field=name)
        return run
