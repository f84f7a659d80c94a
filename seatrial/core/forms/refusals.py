"""Puts a service's refusal on a form: each problem beside its field, and without the API's key."""

from collections.abc import Iterable

from django.forms import BaseForm
from django.forms.utils import pretty_name
from django.utils.text import capfirst

from seatrial.core.errors import Problem

# What a form may call a field that services know by another name.
_SYNONYMS = {"hosts": ["nodes", "node", "name"], "url": ["address"], "address": ["bmc_address"]}


def show(form: BaseForm, problems: Iterable[str]) -> None:
    """A problem that is about none of the form's fields goes above it."""
    for problem in problems:
        if not show_beside_field(form, problem):
            form.add_error(None, labelled(problem))


def show_beside_field(form: BaseForm, problem: str) -> bool:
    if not (isinstance(problem, Problem) and (name := field_for(form, problem.field))):
        return False
    # Words that followed a key have no capital. Others may begin with a node's name.
    form.add_error(name, problem if problem == problem.words else capfirst(problem.words))
    return True


def field_for(form: BaseForm, path: str) -> str | None:
    """The field for `waves.size` is `waves-size`, and for an item of a list it is the list's."""
    keys = path.split(".")
    names = ["-".join(keys[:length]) for length in range(len(keys), 0, -1)]
    visible = {name for name, field in form.fields.items() if not field.widget.is_hidden}
    return next((name for name in names + _SYNONYMS.get(path, []) if name in visible), None)


def labelled(problem: str, label: str = "") -> str:
    """For a place that has no field, with a word in place of any key."""
    if not isinstance(problem, Problem) or problem == problem.words:
        return problem
    keys = [key for key in problem.field.split(".") if not key.isdigit()]
    return f"{label or pretty_name(keys[-1])}: {problem.words}"
