import json
import re
from string import Template
from typing import NamedTuple

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, is_valid_path

from seatrial.console.sockets import routing
from seatrial.core.models import AuditEntry, Stream
from tests.console.web import matrix, sockets
from tests.console.web import scene as scenes
from tests.console.web.areas import AREAS

CAST = sorted(matrix.GROUPS["anyone"])


class Line(NamedTuple):
    method: str
    path: str
    who: set
    body: str

    def address(self, rows):
        return self.path.format(**{name: row.pk for name, row in rows.items()})

    def names_any(self, rows):
        return any(name in rows for name in re.findall(r"\{(\w+)\}", self.path))

    def __str__(self):
        return f"{self.method} {self.path}"


def lines(table, prefix=""):
    split = (line.split(maxsplit=3) for line in table.splitlines() if line)
    return [
        Line(method, prefix + path, matrix.GROUPS[who], "".join(body) or "{}")
        for method, path, who, *body in split
    ]


PAGES = [line for area in (matrix, *AREAS) for line in lines(area.PAGES)]
API = [line for area in (matrix, *AREAS) for line in lines(area.API, "/api/v1")]
SOCKETS = lines(matrix.SOCKETS)


@pytest.fixture
def scene(world):
    return scenes.build(world)


@pytest.fixture
def client_of(world, scene, signed_in):
    return lambda name: Client() if name == "anonymous" else signed_in(getattr(world, name))


def send(client, line, rows):
    """Returns the answer, and whether anything was done. Whatever was is undone."""
    body = json.loads(Template(line.body).safe_substitute(rows))
    as_json = {"content_type": "application/json"} if line in API and line.method != "GET" else {}
    cookies, entries = client.cookies.copy(), AuditEntry.objects.count()
    with transaction.atomic():
        answer = getattr(client, line.method.lower())(line.address(rows), body, **as_json)
        wrote = AuditEntry.objects.count() > entries
        transaction.set_rollback(True)
    client.cookies.update(cookies)
    return answer, wrote


def got_in(answer):
    assert answer.status_code < 500
    assert answer.status_code != 405, "the matrix names a method that the route lacks"
    turned_away = answer.get("Location", "").startswith("/sign-in/?next=")
    return answer.status_code not in (401, 403, 404) and not turned_away


@pytest.mark.slow
@pytest.mark.postgresql
@pytest.mark.timeout(900)
def test_each_role_gets_past_the_doors_that_the_matrix_gives_it(scene, client_of):
    wrong = []
    for name in CAST:
        client = client_of(name)
        for line in PAGES + API:
            if line.path.endswith("/schema/") and name in line.who - {"nobody"}:
                continue  # it is slow to make, and the same for everyone
            answer, wrote = send(client, line, scene.shared | scene.ours)
            if got_in(answer) != (name in line.who) or (wrote and not got_in(answer)):
                wrong.append(f"{name}: {line}: {answer.status_code}")
            if wrote and line.method == "GET":
                wrong.append(f"{name}: {line} changed something")
    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
@pytest.mark.postgresql
@pytest.mark.timeout(900)
def test_an_owner_learns_nothing_of_another_team(world, scene, client_of):
    owner, viewer, leaks, shown_to_viewer = client_of("owner"), client_of("viewer"), [], 0
    for line in PAGES + API:
        if line.path.endswith("/schema/"):
            continue
        answer, _ = send(owner, line, scene.shared | scene.ours)
        if scenes.SECRET in answer.getvalue().decode(errors="replace").lower():
            leaks.append(f"{line} shows it")
        if line.names_any(scene.theirs):
            answer, _ = send(owner, line, scene.shared | scene.theirs)
            unreal = {name: type(row)(pk=10**9) for name, row in scene.theirs.items()}
            absent, _ = send(owner, line._replace(body="{}"), scene.shared | unreal)
            if answer.status_code not in (403, 404) or answer.status_code != absent.status_code:
                leaks.append(f"{line} tells that it exists")
        elif line.method == "GET" and line in API and answer.status_code == 200:
            if answer["Content-Type"].startswith("text/csv"):
                continue  # it has no count
            for query in ({"q": scenes.SECRET}, {"node": f"{scenes.SECRET}1"}):
                address = line.address(scene.shared)
                found = owner.get(address, query).json()
                nothing = owner.get(address, dict.fromkeys(query, "no-such-thing")).json()
                if found.get("count") != nothing.get("count"):
                    leaks.append(f"{line} counts it")
                shown_to_viewer += scenes.SECRET in viewer.get(address, query).content.decode()
    assert not leaks, "\n".join(leaks)
    assert shown_to_viewer > 10


def test_sockets_open_for_the_same_people(world, scene, client_of):
    async def opens(client, key):
        async with sockets.connect(client, key) as socket:
            return socket.accepted

    wrong = []
    for name in CAST:
        client = client_of(name)
        for line in SOCKETS:
            if async_to_sync(opens)(client, line.address(scene.shared | scene.ours)) != (
                name in line.who
            ):
                wrong.append(f"{name}: {line}")
            theirs = line.address(scene.shared | scene.theirs)
            if name == "owner" and async_to_sync(opens)(client, theirs):
                wrong.append(f"{name}: another team's {line}")
    assert not wrong, "\n".join(wrong)
    kinds_in_use = {key.split(".")[0] for key in Stream.objects.values_list("key", flat=True)}
    assert kinds_in_use <= {line.path.split(".")[0] for line in SOCKETS}
    assert len(routing.urlpatterns) == 1, "the matrix knows only /ws/streams/"


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, route)
        else:
            yield route, each.callback


def test_the_matrix_has_every_route_and_method():
    listed = set()
    for line in PAGES + API:
        match = is_valid_path(re.sub(r"\{\w+\}", "1", line.path))
        assert match, f"{line} is in tests/console/web/matrix.py, and is no route"
        listed.add((match.route.removeprefix("^"), line.method))
    for route, view in routes(get_resolver().url_patterns):
        methods = getattr(view, "actions", None) or getattr(view, "methods", None) or ()
        wanted = {(route, method.upper()) for method in methods if method.upper() != "HEAD"}
        assert wanted <= listed
        assert any(route == each for each, _ in listed), (
            f"{route} is not in tests/console/web/matrix.py"
        )
