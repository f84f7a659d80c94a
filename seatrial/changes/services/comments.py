"""Comments on a change, and how its revisions differ."""

import difflib
import re
from collections import Counter
from typing import Any

import yaml
from django.db import transaction
from django.db.models import QuerySet

from seatrial.changes import states
from seatrial.changes.models import Change, Comment, Revision
from seatrial.changes.selectors import change_overview
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden, Invalid
from seatrial.core.permissions import Permission
from seatrial.core.text import required
from seatrial.inventory.formats import hostlist

MAX_COMMENT = 5000
_HUNK = re.compile(r"@@ \S+ \+(\d+)")


def may_comment(actor: Actor, change: Change) -> bool:
    """Those who run or approve changes, and the owners of a team that this one touches."""
    if any(actor.can(each, change.cluster_id) for each in (Permission.OPERATE, Permission.APPROVE)):
        return True
    return Change.objects.touching_teams_of(actor).filter(pk=change.pk).exists()


@transaction.atomic
def comment(actor: Actor, change: Change, text: str) -> Comment:
    if actor.user is None or not may_comment(actor, change):
        raise Forbidden(f"{actor.name} may not comment on {change.reference}.")
    if len(text) > MAX_COMMENT:
        raise Invalid(f"A comment may have {MAX_COMMENT:,} characters.", field="text")
    states.lock(change)  # so that an approval comes either before this comment or after it
    made = change.comments.create(
        user=actor.user, revision=change.revision, text=required(text, "a comment", field="text")
    )
    states.record(actor, change, "comment", f"Commented: {made.text}")
    return made


def comments(actor: Actor, change: Change) -> QuerySet[Comment]:
    """A team owner sees only their own comments, since others may mention other teams."""
    every = change.comments.select_related("user", "revision")
    return every if change_overview.sees_all(actor, change) else every.filter(user=actor.user)


def difference(old: Revision, new: Revision) -> list[str]:
    """As a unified diff of all that an approval covers."""
    by_part = len(old.frozen.parts) > 1 or len(new.frozen.parts) > 1
    before, after = _lines(old, by_part), _lines(new, by_part)
    lines = difflib.unified_diff(before, after, str(old), str(new), lineterm="")
    return [
        f"{line} {_path(after, int(hunk[1]) - 1)}".strip() if (hunk := _HUNK.match(line)) else line
        for line in lines
    ]


def _path(lines: list[str], position: int) -> str:
    """The key path of a line of YAML, which tells a reader more than its line number."""

    def depth(line: str) -> int:
        return len(line) - len(line.lstrip(" -"))

    keys: list[str] = []
    within = depth(lines[position])
    for line in filter(str.strip, reversed(lines[:position])):
        if depth(line) < within:
            keys.insert(0, line.lstrip(" -").partition(":")[0])
            within = depth(line)
    return ".".join(keys)


def _lines(revision: Revision, by_part: bool) -> list[str]:
    covered = {
        "windows": revision.periods,
        "waves": [
            hostlist.fold(name for unit in wave for name in unit) for wave in revision.layout
        ],
        **(_by_part(revision) if by_part else revision.content),
    }
    return yaml.dump(covered, Dumper=_ScriptsByLine, allow_unicode=True, width=200).splitlines()


def _by_part(revision: Revision) -> dict[str, Any]:
    """The parts by name and their order apart, so that moving one does not show all its scripts."""
    content, parts, seen = revision.frozen.to_data(), {}, Counter[str]()
    for part in revision.frozen.parts:
        seen[name := str(part)] += 1
        parts[name if seen[name] == 1 else f"{name} ({seen[name]})"] = part.to_data()
    for key in ("procedure", "parameters", "procedures"):
        content.pop(key, None)
        del content["plan"][key]
    return content | {"order": list(parts), "parts": parts}


class _ScriptsByLine(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
