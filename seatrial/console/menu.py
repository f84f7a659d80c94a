"""The main menu: its sections, and the tabs inside each. It hides pages, and views refuse them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse

from seatrial.core.actors import Actor
from seatrial.core.permissions import Permission


def anyone(actor: Actor) -> bool:
    return True


def readers(actor: Actor) -> bool:
    return actor.can_somewhere(Permission.READ)


def readers_and_owners(actor: Actor) -> bool:
    return bool(actor.grants)


def administrators(actor: Actor) -> bool:
    return actor.can_somewhere(Permission.ADMINISTER)


@dataclass(frozen=True, eq=False)
class Tab:
    route: str
    label: str
    shown_to: Callable[[Actor], bool] = anyone
    # A page belongs to the tab whose address begins its own. These are more such beginnings.
    also: tuple[str, ...] = ()

    @cached_property
    def url(self) -> str:
        return reverse(self.route)

    def closeness(self, path: str) -> int:
        """The length of the longest of its addresses that the path lies under, or 0."""
        if not path.startswith(starts := (self.url, *self.also)):
            return 0
        under = (each for each in starts if path == each or (each != "/" and path.startswith(each)))
        return max(map(len, under), default=0)


MENU = {
    "Dashboard": [Tab("dashboard", "Dashboard", also=("/attention/",))],
    "Fleet": [
        Tab("nodes", "Nodes", also=("/discover/",)),
        Tab("gpus", "GPUs"),
        Tab("fabric", "Fabric"),
        Tab("drift", "Versions"),
        Tab("exposures", "Security"),
        Tab("configuration", "Configuration"),
        Tab("pools", "Pools and racks", readers, also=("/racks/",)),
    ],
    "Changes": [
        Tab("changes", "Changes"),
        Tab("calendar", "Calendar"),
        Tab("windows", "Windows and freezes", readers),
        Tab("library", "Procedures", readers),
        Tab("policy", "Approval policy", readers),
    ],
    "Benchmarks": [
        Tab("runs", "Runs", also=("/verdicts/",)),
        Tab("trends", "Trends"),
    ],
    "Monitoring": [
        Tab("heat-map", "Heat map"),
        Tab("telemetry", "Charts"),
        Tab("alerts", "Alerts"),
        Tab("silences", "Silences", readers),
    ],
    "Repairs": [
        Tab("repairs", "Repairs", also=("/faults/holds/",)),
        Tab("faults", "Faults"),
        Tab("holds", "Holds"),
        Tab("failing-nodes", "Nodes that keep failing", readers),
        Tab("repair-report", "Time to repair"),
    ],
    "Incidents": [
        Tab("incidents", "Incidents", readers),
        Tab("diagnosis", "Diagnosis"),
        Tab("recurring", "What keeps coming back"),
        Tab("runbooks", "Runbooks"),
    ],
    "Capacity": [
        Tab("capacity", "Overview"),
        Tab("allocations", "Allocations"),
        Tab("capacity-requests", "Requests"),
        Tab("jobs", "Jobs"),
        Tab("usage", "Usage", readers_and_owners),
        Tab("job-accounts", "Accounts"),
    ],
    "History": [
        Tab("timeline", "Timeline"),
        Tab("history", "What changed"),
        Tab("reports", "Reports", also=("/import/",)),
        Tab("imports", "Imports", readers),
        Tab("audit", "Audit log", readers),
    ],
    "Settings": [
        Tab("sources", "Sources", readers),
        Tab("sheets", "Spreadsheets", readers),
        Tab("notices", "Notices", readers),
        Tab("people", "People", administrators, also=("/clusters/",)),
        Tab("teams", "Teams", administrators),
        Tab("tokens", "Tokens"),
        Tab("account", "Your account"),
    ],
}


@dataclass(frozen=True)
class Section:
    """An entry of the menu as one person sees it on one page. It opens its first tab."""

    label: str
    tabs: list[Tab]
    current: Tab | None

    @property
    def url(self) -> str:
        return self.tabs[0].url


def sections(actor: Actor, path: str) -> list[Section]:
    shown = {label: [tab for tab in tabs if tab.shown_to(actor)] for label, tabs in MENU.items()}
    near = (tab for tabs in shown.values() for tab in tabs if tab.closeness(path))
    here = max(near, key=lambda tab: tab.closeness(path), default=None)
    return [
        Section(label, tabs, here if here in tabs else None)
        for label, tabs in shown.items()
        if tabs
    ]
