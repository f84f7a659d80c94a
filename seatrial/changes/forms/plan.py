"""A plan as a form. A field's name is its path in the plan: `waves-size` is `waves.size`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, get_args

from django import forms
from django.utils import timezone

from seatrial.changes import library
from seatrial.changes.formats.draining import JobSignal
from seatrial.changes.formats.plan import Limits, Plan, Waves, parts_as_data
from seatrial.changes.formats.stack import MAX_PARTS
from seatrial.changes.forms import plan_parts, plan_targets
from seatrial.changes.models import Change, Window
from seatrial.core import time_zones
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Problem
from seatrial.core.forms import refusals
from seatrial.core.forms.base import ClusterForm, hosts_field, prose_field, zone_field
from seatrial.core.forms.edit import EditForm
from seatrial.core.forms.moments import Typed, WallClockField, wall_clock
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters

_DEFAULTS = {"waves": Waves().to_data(), "limits": Limits().to_data(), "suite": "quick"}
_PARAMETER_KEY = re.compile(r"(procedures\.(?P<index>\d+)\.)?parameters\.(?P<name>\w+)")
_SETTING_KEY = re.compile(r"\b(?:limits|waves|drain)\.\w+")


def _optional(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, required=False, help_text=help_text)


def _number(label: str, help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=1, help_text=help_text)


def _choice(label: str, choices: Mapping[str, str], help_text: str = "") -> forms.ChoiceField:
    """An optional choice. If it is left out, the plan's default applies, which is listed first."""
    return forms.ChoiceField(
        label=label, choices=list(choices.items()), required=False, help_text=help_text
    )


def _limit(label: str) -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=1, required=False)


def _sections() -> dict[str, dict[str, forms.Field]]:
    return {
        "Summary": {"title": forms.CharField(max_length=200), "description": prose_field()},
        "Targets": plan_targets.fields(),
        "Procedure": {},  # its fields depend on the parts
        "Rollback": {
            "rollback-scope": forms.ChoiceField(
                label="When a node fails",
                required=False,
                choices=[
                    ("", "Choose before you submit"),
                    ("failed", "Roll back that node, and stop"),
                    ("all", "Roll back that node and all earlier waves"),
                ],
            ),
            "rollback-recovery": prose_field(
                label="Recovery plan", help_text="Needed if a step is irreversible."
            ),
        },
        "Waves and limits": {
            "waves-canary": _number(
                "Nodes in the canary", "Under four, it is judged again with the next."
            ),
            "waves-size": _number("Nodes in a wave"),
            "limits-max_out": _number("Most nodes out at once", "For any reason, in these pools."),
            "limits-per_rack": _limit("Most out in one rack"),
            "limits-per_pool": _limit("Most out in one pool"),
            "limits-per_team": _limit("Most out of one team"),
            "waves-soak_minutes": forms.IntegerField(
                label="Minutes to soak each wave",
                required=False,
                min_value=0,
                help_text="In service. A new fault stops the change.",
            ),
            "waves-gate": forms.ChoiceField(
                label="Pause for a person",
                choices=[
                    ("none", "Never"),
                    ("canary", "After the canary"),
                    ("every", "After each wave"),
                ],
            ),
            "staging_pool": plan_targets.menu(
                "Staging pool", help_text="The same must have succeeded there."
            ),
            "limits-drain_minutes": _number("Minutes to wait for jobs", "Then it is skipped."),
            "limits-decision_minutes": _number("Minutes to decide", "On an unclear verdict."),
            "limits-held_nodes": forms.ChoiceField(
                label="Nodes that others hold",
                choices=[("skip", "Skip"), ("wait", "Wait for"), ("include", "Change too")],
            ),
        },
        "Draining": {
            "drain-jobs": _choice(
                "Slurm jobs",
                {
                    "wait": "Wait for them",
                    "signal": "Signal them to checkpoint, and wait",
                    "requeue": "Requeue the interruptible, and wait",
                },
            ),
            "drain-signal": _choice(
                "Checkpoint signal",
                {name: name for name in get_args(JobSignal)},
                "To the job’s steps, or with B: to its batch shell.",
            ),
            "drain-interruptible": _optional(
                "Interruptible QOS and partitions", "Besides jobs with the comment “interruptible”."
            ),
            "drain-reserve": _choice(
                "Reserve in Slurm",
                {"none": "Nothing", "next": "The current wave and the next", "all": "Every node"},
                "No job starts that would run into the window.",
            ),
            "drain-pods": _choice(
                "Kubernetes pods", {"wait": "Wait for them", "evict": "Evict, within budgets"}
            ),
        },
        "Verification": {
            "suite": forms.ChoiceField(help_text="Run before and after, per node."),
            "controls": hosts_field(
                "Controls", required=False, help_text="Measured with each wave, never changed."
            ),
            "find_cause": forms.BooleanField(
                label="Find the cause",
                required=False,
                help_text="On one node: judge each part in turn, then put the node back.",
            ),
        },
        "Window": {
            "window-name": plan_targets.menu("Shared window", "{} (ended or deleted)"),
            "window-start": WallClockField("window-timezone", label="Or from", required=False),
            "window-end": WallClockField("window-timezone", label="Until", required=False),
            "window-timezone": zone_field(required=False, help_text="Of these two times."),
            "window-occurrences": forms.IntegerField(
                label="Occurrences it may use",
                required=False,
                min_value=1,
                help_text="Of a window that repeats. Empty for one.",
            ),
            "window-not_before": forms.DateField(
                label="Not before",
                required=False,
                widget=forms.DateInput({"type": "date"}),
                help_text="From midnight, in the window’s time zone.",
            ),
            "window-then": forms.MultipleChoiceField(
                label="If unfinished, go on in", required=False
            ),
            "emergency": _optional(
                "Emergency: why it cannot wait",
                "It then passes freezes with one approver, and is flagged for review afterwards.",
            ),
        },
    }


class PlanForm(ClusterForm, EditForm):
    def __init__(
        self, actor: Actor, data: Any, *, values: Mapping[str, Any], change: Change | None = None
    ) -> None:
        super().__init__(actor, data, initial=values, row=change)
        self.initial = {**self._defaults(), **self.initial}
        self._cluster = cluster_of(actor, self.data or self.initial)
        self.layout = _sections()
        self.layout["Summary"] |= self.fields
        for fields in self.layout.values():
            self.fields |= fields
        # A query that names a procedure has all the parts, so that a stored one can be removed.
        parts = plan_parts.read(values if "procedure" in values else self.initial)
        others = {k: v for k, v in self.initial.items() if not plan_parts.is_part_field(k)}
        self.initial = others | plan_parts.as_values(plan_parts.rearranged(parts, values))
        self._add_parts()
        suites = library.suites().items
        self.offer(
            "suite",
            [
                (name, f"{each.title}: detects {each.detect_pct:g}%")
                for name, each in suites.items()
            ],
        )
        windows = Window.objects.visible_to(actor).shared().filter(kind=Window.Kind.WINDOW)
        coming = [window for window in windows if window.upcoming]
        shared = [(window.name, f"{window.name} ({window.period})") for window in coming]
        kept = change.plan.window.then if change and change.plan.window else []
        later = [window.name for window in coming] + kept
        self.offer("window-then", [(name, name) for name in dict.fromkeys(later)])
        menus = plan_targets.choices(self._cluster) | {"window-name": [("", "None"), *shared]}
        for name, choices in menus.items():
            self.fields[name].widget.choices = choices

    def clean(self) -> dict[str, Any] | None:
        super().clean()
        given = self.cleaned_data
        if given.get("rollback-recovery") and given.get("rollback-scope") == "":
            self.add_error("rollback-scope", "Choose this too, to go with the recovery plan.")
        return given

    def stored(self, change: Change) -> dict[str, Any]:
        # Saving would undo a submission or an approval that this person has not seen.
        besides = {"cluster": change.cluster.name, "state": change.get_state_display()}
        return self._defaults() | values_of(change.plan) | besides

    def group_of(self, name: str) -> str:
        # If one person moves a part and another edits it, a mix would give it another's values.
        if plan_parts.is_part_field(name):
            return "parts"
        # Likewise, one person's times must not be read in another's zone.
        return "period" if name in ("window-start", "window-end", "window-timezone") else name

    @contextmanager
    def saving(self) -> Iterator[None]:
        try:
            with super().saving():
                yield
        except Conflict:
            self._add_parts()  # the form may have taken someone else's just now
            raise

    @property
    def has_room_for_a_part(self) -> bool:
        return len(self.parts) < MAX_PARTS

    @property
    def matches(self) -> plan_targets.Matches | None:
        return plan_targets.matches(self._cluster, self.data or self.initial)

    def mark(self, blockers: Sequence[str]) -> None:
        """Repeats each blocker that is about one field beside that field."""
        for blocker in blockers:
            refusals.show_beside_field(self, _at_its_field(blocker))

    @property
    def sections(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        for title, fields in self.layout.items():
            yield title, [self[name] for name in fields]

    def plan(self) -> Plan:
        given = {
            name: value
            for name, value in self.cleaned_data.items()
            if value not in ("", None, []) and not plan_parts.is_part_field(name)
        }
        if not given.keys() & {"window-start", "window-end"}:
            given.pop("window-timezone", None)
            if "window-name" not in given:
                given.pop("window-occurrences", None)
        data: dict[str, Any] = {"targets": {}}
        for name, value in given.items():
            section, _, key = name.rpartition("-")
            (data.setdefault(section, {}) if section else data)[key] = value
        return Plan.from_data(data | parts_as_data(plan_parts.read(self.cleaned_data)))

    def _defaults(self) -> dict[str, Any]:
        # The zone that the form was sent with, or a change of the person's would pass for an edit.
        zone = self.data.get("window-timezone") or timezone.get_current_timezone_name()
        return {"window-timezone": zone, **flatten(_DEFAULTS)}

    def _add_parts(self) -> None:
        self.fields = {k: v for k, v in self.fields.items() if not plan_parts.is_part_field(k)}
        self.parts = plan_parts.add_fields(self, plan_parts.read(self.data or self.initial))


def cluster_of(actor: Actor, values: Mapping[str, Any]) -> Cluster:
    """The cluster that a form with these values shows as chosen."""
    actor.require_somewhere(Permission.OPERATE)
    offered = list(clusters.where(actor, Permission.OPERATE)) or [clusters.default()]
    return next((each for each in offered if each.name == values.get("cluster")), offered[0])


def flatten(data: Mapping[str, Any]) -> dict[str, Any]:
    """A plan's data as the form's initial values."""
    flat: dict[str, Any] = {}
    for name, value in data.items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        flat |= {f"{name}-{key}".rstrip("-"): each for key, each in inner if each is not None}
    return flat


def values_of(plan: Plan) -> dict[str, Any]:
    values = flatten(plan.model_dump(mode="json", exclude={"procedures"}))
    values |= plan_parts.as_values(plan_parts.of_plan(plan))
    values.pop("window-timezone", None)
    if plan.window and not plan.window.name:
        # The browser's field holds a wall-clock time with no offset.
        zone = values["window-timezone"] = plan.window.timezone or "UTC"
        for name, moment in (("start", plan.window.start), ("end", plan.window.end)):
            assert moment is not None
            values[f"window-{name}"] = _as_shown(moment, zone)
    return values


def _as_shown(moment: datetime, zone: str) -> str:
    if moment.tzinfo:
        moment = time_zones.local(moment, time_zones.first_known(zone))
    return Typed(wall_clock(moment).isoformat(timespec="minutes"), zone)


def in_form_words(problem: str) -> str:
    """A blocker or a warning, with the form's labels in place of a plan file's keys."""
    if isinstance(problem, Problem) and problem != problem.words:
        found = _PARAMETER_KEY.fullmatch(problem.field)
        part = f"Part {int(found['index']) + 1}. " if found and found["index"] else ""
        return part + refusals.labelled(problem, _label(problem.field))
    if not _SETTING_KEY.search(problem):
        return problem  # as it is, since it may have a button
    return _SETTING_KEY.sub(
        lambda key: f"“{_label(key[0])}”" if _label(key[0]) else key[0], problem
    )


@cache
def _label(key: str) -> str:
    fields = {name: field for section in _sections().values() for name, field in section.items()}
    return str(getattr(fields.get(key.replace(".", "-")), "label", None) or "")


def _at_its_field(problem: str) -> str:
    """The fields of the parts are not named after their keys."""
    if found := _PARAMETER_KEY.fullmatch(getattr(problem, "field", "")):
        return Problem(problem, plan_parts.parameter_name(int(found["index"] or 0), found["name"]))
    return problem
