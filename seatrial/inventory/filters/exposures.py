"""Selects exposures from a query string: the filters of the list of nodes, a bulletin, a state."""

from typing import Any

from seatrial.core.errors import Invalid
from seatrial.inventory.bulletins.exposure import ExposureState
from seatrial.inventory.filters.node_selection import chosen_nodes
from seatrial.inventory.selectors.exposures import FleetExposure


def chosen_exposure(request: Any) -> FleetExposure:
    return FleetExposure(chosen_nodes(request), request.GET.get("bulletin", "").strip())


def chosen_state(request: Any) -> str:
    state: str = request.GET.get("state", "")
    if state and state not in ExposureState.values:
        raise Invalid(f"state: Choose from {', '.join(ExposureState.values)}.")
    return state
