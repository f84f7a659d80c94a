"""The configuration audit, of the fleet and of one node."""

from collections import defaultdict
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from seatrial.core.views.base import Request, is_partial, page
from seatrial.core.views.lists import Menu
from seatrial.inventory.configuration.rules import RULES, Rule, RuleOutcome
from seatrial.inventory.filters.node_selection import chosen_nodes
from seatrial.inventory.models import Asset
from seatrial.inventory.selectors import configuration_audit
from seatrial.inventory.views.node_menus import node_menus


class Case(NamedTuple):
    outcome: RuleOutcome
    evidence: str
    nodes: list[Asset]


def _cases(checks: list[configuration_audit.Check]) -> list[tuple[Rule, list[Case]]]:
    """By rule, with the nodes that have the same evidence together."""
    nodes: dict[str, dict[tuple[RuleOutcome, str], list[Asset]]] = {
        name: defaultdict(list) for name in RULES
    }
    for check in checks:
        nodes[check.rule.name][check.outcome, check.evidence].append(check.node)
    return [
        (RULES[name], [Case(*key, alike) for key, alike in found.items()])
        for name, found in nodes.items()
        if found
    ]


@page
def fleet(request: Request) -> HttpResponse:
    rule, outcome = request.GET.get("rule", ""), request.GET.get("outcome", "")
    checks = configuration_audit.of_nodes(request.actor, chosen_nodes(request))
    shown = configuration_audit.narrow(checks, rule, outcome or configuration_audit.FINDINGS)
    nodes = {check.node for check in checks}
    context = {
        "menus": [
            *node_menus(request),
            Menu("rule", "Rule", [(name, each.title) for name, each in RULES.items()], rule),
        ],
        "outcomes": list(RuleOutcome),
        "outcome": RuleOutcome(outcome) if outcome in list(RuleOutcome) else None,
        "cases": _cases(shown),
        "tallies": configuration_audit.tally(checks),
        "audited": len(nodes),
        "stale": sum(node.is_stale for node in nodes),
        "affected": len({check.node for check in checks if check.outcome.is_finding}),
    }
    return render(request, "inventory/configuration.html", context)


@page
def of_node(request: Request, pk: int) -> HttpResponse:
    """The node's page loads this card separately, since the audit has to read the whole pool."""
    node = get_object_or_404(Asset.all_objects.nodes().visible_to(request.actor), pk=pk)
    checks = configuration_audit.of_node(request.actor, node)
    outcomes = [check.outcome for check in checks]
    context = {
        "node": node,
        "checks": checks,
        "findings": configuration_audit.narrow(checks, outcome=configuration_audit.FINDINGS),
        "counts": [(each, outcomes.count(each)) for each in RuleOutcome if each in outcomes],
        "settings": node.settings.all(),
    }
    template = "node/configuration" if is_partial(request) else "node_configuration"
    return render(request, f"inventory/{template}.html", context)
