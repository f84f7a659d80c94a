"""People, their roles, teams and clusters."""

from typing import Any

from django import forms
from django.forms import model_to_dict

from seatrial.core.actors import Actor
from seatrial.core.forms.base import password_field, prose_field, zone_field
from seatrial.core.forms.edit import EditForm
from seatrial.core.models import Cluster, Role, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, people


class GrantForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices)
    cluster = forms.ModelChoiceField(
        Cluster.objects.none(), required=False, empty_label="Every cluster"
    )
    team = forms.ModelChoiceField(
        Team.objects.all(), required=False, empty_label="None", help_text="For a team owner."
    )

    def __init__(self, actor: Actor, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        field = self.fields["cluster"]
        assert isinstance(field, forms.ModelChoiceField)
        field.queryset = clusters.where(actor, Permission.ADMINISTER)

    def give(self, actor: Actor, user: User) -> None:
        given = self.cleaned_data
        people.grant_role(actor, user, given["role"], cluster=given["cluster"], team=given["team"])


class PersonForm(GrantForm):
    username = forms.CharField(max_length=150)
    email = forms.EmailField(required=False)
    password = password_field(required=False, help_text="Empty for an account with tokens only.")
    field_order = ["username", "email", "password"]


class EmailForm(EditForm):
    email = forms.EmailField(required=False)

    def stored(self, user: User) -> dict[str, Any]:
        return {"email": user.email}


class NameForm(forms.Form):
    name = forms.SlugField(max_length=63)


class GroupRoleForm(GrantForm):
    group = forms.CharField(max_length=255, help_text="Exactly as the provider writes it.")
    field_order = ["group"]


class TeamForm(EditForm):
    name = forms.CharField(max_length=100)
    description = prose_field()
    cuda = forms.CharField(
        label="CUDA that it needs",
        required=False,
        help_text="Such as 12.8. A driver that cannot run it is refused for the team's nodes.",
    )

    def stored(self, team: Team) -> dict[str, Any]:
        return model_to_dict(team, list(self.fields))


class TimeZoneForm(forms.Form):
    time_zone = zone_field("The same as my browser")
