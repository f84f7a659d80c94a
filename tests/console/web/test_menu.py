import re
from urllib.parse import urlsplit

import pytest

from seatrial.console import menu
from seatrial.core.actors import Actor
from seatrial.core.models import Role
from seatrial.core.services import clusters
from tests.console.web import matrix
from tests.console.web.test_roles import PAGES
from tests.paths import ROOT

CAST = sorted(matrix.GROUPS["signed-in"])
TABS = [tab for tabs in menu.MENU.values() for tab in tabs]
# Pages for those who are not signed in, and addresses that are no pages.
OUTSIDE = ("/sign-in/", "/setup/", "/healthz")
FILES = (".csv", ".ics")
WHO_MAY_SEE = {
    line.path: line.who
    for line in PAGES
    if line.method == "GET" and line.who
    if not line.path.startswith(OUTSIDE) and not line.path.endswith(FILES)
}
# A row's own pages are linked from its list, so the menu need lead only to the others.
ALLOWED = {path: who for path, who in WHO_MAY_SEE.items() if "{" not in path}
# These are offered only when the list is cut short, there is a plan to clear, or there are twins.
ON_OCCASION = {"/attention/", "/fabric/plan/clear/", "/nodes/twins/"}
# Forms lead to these, and no link: the buttons for ticked rows, and the plan form's matches.
BY_FORM = {
    "/changes/matches/",
    *(f"/nodes/{each}/" for each in ("selected", "hold", "release", "retire", "bring-back")),
}


@pytest.fixture
def cast(world):
    world.nobody = world.person("nobody")
    elsewhere = clusters.create(Actor.shell(), "elsewhere")
    roles = (Role.OPERATOR, Role.APPROVER, Role.VIEWER)
    world.stranger = world.person("stranger", *roles, cluster=elsewhere)
    return {name: getattr(world, name) for name in CAST}


def marked(answer):
    return re.findall(r'aria-current="(\w+)">([^<]+)</a>', answer.text.partition("<main")[0])


def test_the_menu_is_short():
    assert len(menu.MENU) <= 11
    assert max(map(len, menu.MENU.values())) <= 7


def test_the_manual_names_the_tabs_as_they_are():
    pages = {path.name: path.read_text() for path in (ROOT / "docs").rglob("*.md")}
    labels = {entry: [tab.label for tab in tabs] for entry, tabs in menu.MENU.items()}
    for entry, tabs in labels.items():
        assert len(tabs) == 1 or f"| {entry} | {', '.join(tabs)} |" in pages["dashboard.md"]
    named = re.findall(r"\*\*(\w+) → ([^*→]+?)(?: →|\*\*)", "".join(pages.values()))
    assert named
    assert [(entry, tab) for entry, tab in named if tab not in labels.get(entry, [])] == []


def test_a_tab_is_shown_to_exactly_those_who_may_open_it(cast):
    for tab in TABS:
        assert {name for name in CAST if tab.shown_to(cast[name])} == ALLOWED[tab.url], tab.label


def test_every_page_lies_under_a_tab():
    apart = [path for path in WHO_MAY_SEE if not any(tab.closeness(path) for tab in TABS)]
    assert apart == ["/search/"]


def test_a_page_marks_its_section_and_the_closest_tab(world, signed_in):
    client = signed_in(world.operator)
    assert marked(client.get("/")) == [("true", "Dashboard")]
    assert marked(client.get("/alerts/")) == [("true", "Monitoring"), ("page", "Alerts")]
    assert marked(client.get("/alerts/silences/new/"))[1] == ("true", "Silences")
    assert marked(client.get("/faults/recurring/"))[0] == ("true", "Incidents")
    assert marked(client.get("/search/")) == []


def test_a_section_opens_the_first_tab_that_one_may_see(world):
    def opens(actor):
        return {each.label: each.tabs[0].url for each in menu.sections(actor, "/")}["Settings"]

    assert (opens(world.viewer), opens(world.owner)) == ("/sources/", "/tokens/")


@pytest.mark.slow
@pytest.mark.parametrize("name", CAST)
def test_links_lead_each_role_to_every_page_that_it_may_see(world, cast, signed_in, name):
    wiring = {"management": {"chassis": "02:aa", "name": "tor1", "port": "1"}}
    world.fleet("gpu1", team=world.team, gpus=1, wiring=wiring)
    client, reached, ahead = signed_in(cast[name]), set(), {"/"}

    while ahead:
        reached.add(path := ahead.pop())
        answer = client.get(path, follow=True)
        assert answer.status_code == 200, f"{name} is offered {path}"
        links = re.findall(r'(?:href|method="get" action)="(/[^"]*)"', answer.text)
        offered = {urlsplit(link).path for link in links} | {answer.request["PATH_INFO"]}
        ahead |= offered & ALLOWED.keys() - reached

    allowed = {path for path, who in ALLOWED.items() if name in who}
    assert allowed - reached - ON_OCCASION - BY_FORM == set()
