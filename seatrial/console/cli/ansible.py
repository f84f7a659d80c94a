"""Nodes in the JSON that Ansible takes from an inventory script."""

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from seatrial.console.cli.base import fold, note
from seatrial.core.errors import Invalid
from seatrial.core.text import some

if TYPE_CHECKING:
    from seatrial.console.cli.client import Row

VARIABLES = (
    *("id", "cluster", "pool", "rack", "nvlink_domain", "teams", "status", "gpu_model"),
    *("gpu_count", "driver_version", "architecture", "transport", "simulated"),
)
# By the prefix of a group's name, the field that gives the rest.
_GROUPS = {
    "cluster": "cluster",
    "pool": "pool",
    "rack": "rack",
    "team": "teams",
    "gpu": "gpu_model",
    "state": "status",
}


def inventory(nodes: "list[Row]") -> dict[str, Any]:
    if twice := [name for name, seen in Counter(n["name"] for n in nodes).items() if seen > 1]:
        raise Invalid(f"Several clusters have {fold(twice)}. Choose one with --cluster.")
    members: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        for prefix, field in _GROUPS.items():
            values = node[field] if isinstance(node[field], list) else [node[field]]
            for value in filter(None, values):
                name = re.sub(r"\W+", "_", f"{prefix}_{value}".lower()).rstrip("_")
                members[name][value].append(node["name"])
        if node["simulated"]:
            members["simulated"][""].append(node["name"])
    groups = {}
    for name, by_value in sorted(members.items()):
        if len(by_value) > 1:
            # Together, a play that is meant for one would reach the other.
            note(f"The group {name} is left out: it could mean any of {some(sorted(by_value))}.")
        else:
            groups[name] = {"hosts": by_value.popitem()[1]}
    return {
        "_meta": {"hostvars": {node["name"]: _variables(node) for node in nodes}},
        "all": {"hosts": [node["name"] for node in nodes]},
        **groups,
    }


def _variables(node: "Row") -> dict[str, object]:
    own = {f"seatrial_{field}": _as_text(node[field]) for field in VARIABLES}
    return own | ({"ansible_host": _as_text(node["address"])} if node["address"] else {})


def _as_text(value: object) -> object:
    """Ansible would run a template that it found in a value, and nodes write some of these."""
    if isinstance(value, list):
        return [_as_text(each) for each in value]
    if isinstance(value, str) and not re.fullmatch(r"[\w .:/+-]*", value):
        return {"__ansible_unsafe": value}
    return value
