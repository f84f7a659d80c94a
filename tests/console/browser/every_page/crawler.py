"""Finds a console's pages, in its URL configuration and by their links, and has each inspected."""

import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from django.urls import get_resolver, is_valid_path

from tests.console.web.test_roles import routes

# What it shows depends on the change's state, so each role opens it for every change.
CHANGE = "changes/<int:pk>/"
LEFT_OUT = {
    # For programs.
    *("healthz", "metrics", "calendar/seatrial.ics"),
    # They only lead on to another page.
    *("sign-out/", "sign-in/sso/", "sign-in/sso/callback/"),
    *("nodes/selected/", "faults/holds/<int:pk>/repairs/"),
    # A demo has its administrator, and asks nobody for a code.
    *("setup/", "sign-in/code/"),
}


def page_routes():
    return [
        route
        for route, view in routes(get_resolver().url_patterns)
        if "GET" in getattr(view, "methods", ["GET"])
        and not route.startswith("api/")
        and route not in LEFT_OUT
    ]


class Crawler:
    def __init__(self, inspector, routes):
        self.inspector, self.routes = inspector, routes
        self.unopened = set(routes)
        self._opened = set()  # the addresses that any role was shown
        self._queried = set()  # the routes that any role has opened with a query

    def crawl(self, tab, role, addresses=()):
        """Opens the addresses, and then each route once. Roles take different rows if they can."""
        links, done = defaultdict(list), set()

        def visit(address):
            route, key = _route(address), _key(address)
            status, found = self.inspector.open(tab, role, address, is_first=route in self.unopened)
            done.add(key)
            if key.has_query:
                self._queried.add(key)
            if status == 200:
                self._opened.add(address)
                self.unopened.discard(route)
            for link in filter(None, map(self._address, found)):
                links[_key(link)].append(link)
            return status

        def follow_links():
            while due := [key for key in links if key not in done and key not in self._queried]:
                status = visit(min(links[due[0]], key=lambda each: each in self._opened))
                if status != 200:
                    self.inspector.report(f"dead link: {due[0].place} gives {status}")

        for address in ("/", *addresses):
            visit(address)
        follow_links()
        # No link has led to these. Of a route with a number in it, the first row is tried.
        for route in self.routes:
            guess = "/" + re.sub(r"<int:\w+>", "1", route)
            if "<" not in guess and _key(guess) not in done and self._is_page(tab, guess):
                visit(guess)
                follow_links()

    def _is_page(self, tab, address):
        """Asks without the browser, which would cost more for a refusal or a file."""
        answer = tab.request.get(address, max_redirects=0)
        is_page = answer.body().lstrip().startswith(b"<!doctype")
        if answer.ok and not is_page:
            self.unopened.discard(_route(address))
        return is_page and answer.status not in (403, 404)

    def _address(self, link):
        """None for a link that leads out of the console, or to what is left out."""
        address = link.removeprefix(self.inspector.url).partition("#")[0]
        is_known = is_valid_path(urlsplit(address).path)
        if address.startswith("/") and (not is_known or _route(address) in self.routes):
            return address
        return None


class _Key(NamedTuple):
    """What a role opens once. Only the first role to come upon it opens one with a query."""

    place: str
    has_query: bool


def _key(address):
    route, parts = _route(address), urlsplit(address)
    has_query = bool(parse_qs(parts.query).keys() - {"sort", "page"})
    return _Key(parts.path if route == CHANGE and not has_query else route, has_query)


def _route(address):
    match = is_valid_path(urlsplit(address).path)
    return match.route if match else address
