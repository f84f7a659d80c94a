"""What every form promises, held by walking the URL table with the role matrix."""

import json
from datetime import timedelta
from string import Template

import pytest
from django.db import transaction
from django.urls import get_resolver, resolve
from django.utils import timezone

from seatrial.core.models import AuditEntry, Team
from tests.console.web import scene as scenes
from tests.console.web.page_forms import form_on, forms_on
from tests.console.web.test_roles import API, PAGES, routes

PEOPLE = ("operator", "admin", "approver", "owner")
TOKEN = "csrfmiddlewaretoken"
# Nobody is signed in yet. They create nothing but the first administrator, which can be done once.
BEFORE_SIGN_IN = {"setup/", "sign-in/", "sign-in/code/", "sign-out/"}

# Each edit form, with a field and two values for it that the scene does not have.
EDITS = {
    "change-edit": ("title", "First title", "Second title"),
    "pool": ("max_out", "71", "72"),
    "source-edit": ("interval_minutes", "71", "72"),
    "rack-budget": ("power_kw", "71.5", "72.5"),
    "hold-policy": ("max_held", "71", "72"),
    "repair-policy": ("alone_up_to", "reset", "reboot"),
    "repair-ticket": ("ticket", "First", "Second"),
    "team": ("name", "First", "Second"),
    "team-needs": ("cuda", "12.7", "12.8"),
    "policy-set": ("low-approvers", "7", "8"),
    "person-update": ("email", "first@example.org", "second@example.org"),
    "job-account-assign": ("team", "", "Third"),
    "pool-rename": ("name", "First", "Second"),
    "rack-rename": ("name", "First", "Second"),
    "link-role": ("role", "storage", "compute"),
    "node-rename": ("name", "first", "second"),
}
# These are about one row and come filled in, but with suggestions and not with what is stored.
NOT_EDITS = {"capacity-grant", "capacity-ask", "incident-close", "repair-allow"}
# Each editable row of the API: where it is read, and a write that changes it.
API_EDITS = {
    "changes/{change}/": ("put", "", None),
    "pools/{pool}/": ("put", "", {"max_out": 71, "standards": {}}),
    "racks/{rack}/": ("put", "", {"power_kw": 71, "inlet_c": 27}),
    "racks/{empty_rack}/": ("patch", "", {"name": "First"}),
    "nodes/{node}/": ("patch", "", {"name": "first"}),
    "hold-policies/{cluster}/": ("put", "", {"enabled": True, "max_per_hour": 7, "max_held": 7}),
    "repair-policies/{cluster}/": ("put", "", {"alone_up_to": "reboot", "power_control": "none"}),
    "repairs/{repair}/": ("post", "set-ticket/", {"ticket": "First"}),
    "team-homes/{home}/": ("post", "state-needs/", {"cuda": "12.7"}),
    "job-accounts/{job_account}/": ("post", "assign/", {"team": None}),
    "policies/": ("post", "", {"cluster": "main", "risk": "low", "approvers": 7}),
    "sources/{source}/": ("patch", "", {"interval_minutes": 71}),
    "teams/{team}/": ("put", "", {"name": "First"}),
    "users/{user}/": ("patch", "", {"email": "first@example.org"}),
}


def creations(node, team):
    """What to type in the forms that create. Any other is sent as it comes, with a reason."""
    start, end = (f"{timezone.now() + timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (7, 8))
    plan = {"title": "New", "targets-hosts": node, "procedure": "simulated-driver"}
    return {
        "/changes/new/": plan | {"intent": "save"},
        "/changes/{change}/clone/": {},
        "/changes/{change}/comment/": {"text": "Why?"},
        "/windows/new/": {"name": "New", "start": start, "end": end},
        "/runs/new/": {"hosts": node},
        "/nodes/{node}/hold/": {},
        "/nodes/{node}/read/": {},
        "/nodes/{node}/benchmark/": {},
        "/discover/": {"hosts": node},
        "/allocations/new/": {"hosts": "spare1", "team": team},
        "/sources/new/slurm/": {"name": "second", "cluster": "elsewhere"},
        "/incidents/new/": {"title": "New"},
        "/incidents/{incident}/": {"evidence": "Seen"},
        "/alerts/silences/new/": {"until": end, "nodes": node},
        "/capacity/teams/{home}/ask/": {"gpus": 8},
        "/capacity/teams/{home}/avoid/": {"first_day": start[:10]},
        "/people/new/": {"username": "new", "role": "viewer", "cluster": ""},
        "/people/{user}/": {"role": "operator", "cluster": ""},
        "/people/groups/": {"group": "new", "cluster": ""},
        "/clusters/new/": {"name": "new"},
        "/teams/new/": {"name": "New"},
        "/tokens/": {"name": "New"},
    }


@pytest.fixture
def rows(world):
    scene = scenes.build(world)
    return scene.shared | scene.ours


@pytest.fixture
def client_for(world, signed_in):
    clients = {name: signed_in(getattr(world, name)) for name in PEOPLE}
    return lambda line: next((clients[name] for name in PEOPLE if name in line.who), None)


@pytest.fixture
def shown(world, rows, signed_in):
    """Each form on each page, with the client and address that show it."""
    found, client = [], signed_in(world.person("everything", *PEOPLE[:3]))
    addresses = [line.address(rows) for line in PAGES if line.method == "GET"]
    [free] = world.fleet("free1")  # the scene's node is in an open change, so cannot be renamed
    for address in [*addresses, f"/nodes/{free.pk}/rename/"]:
        answer = client.get(address)
        if answer.status_code == 200 and "html" in answer["Content-Type"]:
            found += [(client, address, form) for form in forms_on(answer)]
    return found


@pytest.mark.slow
def test_every_form_that_is_sent_twice_is_carried_out_once(world, rows, client_for):
    world.fleet("spare1")
    typed, wrong = creations(rows["node"].name, world.team.pk), []
    for line in PAGES:
        if line.method != "POST" or line.path[1:] in BEFORE_SIGN_IN or not client_for(line):
            continue
        client, address = client_for(line), line.address(rows)
        on_page = forms_on(page) if (page := client.get(address)).status_code == 200 else []
        fields = next((each.fields for each in on_page if each.action == address), {})
        fields = {name: value for name, value in fields.items() if value is not None}
        fields |= {TOKEN: "of one page", "cluster": "main", "reason": "Why"}
        fields |= typed.get(line.path, {})
        fields |= json.loads(Template(line.body).safe_substitute(rows))
        with transaction.atomic():
            before = AuditEntry.objects.count()
            first = client.post(address, fields)
            after = AuditEntry.objects.count()
            second = client.post(address, fields)
            if AuditEntry.objects.count() > after:
                wrong.append(f"{line} was carried out twice")
            elif after > before and second.get("Location") != first.get("Location", address):
                wrong.append(f"{line} did not lead where its first copy did")
            elif after == before and (line.path in typed or "/new/" in line.path):
                errors = first.context and "form" in first.context and first.context["form"].errors
                wrong.append(f"{line} created nothing, so it was not put to the test: {errors}")
            transaction.set_rollback(True)
    assert not wrong, "\n".join(wrong)


def test_no_page_takes_a_form_without_the_shared_guard():
    guarded = {
        f"/{route}"
        for route, view in routes(get_resolver().url_patterns)
        if hasattr(view, "methods")
    }
    for line in PAGES:
        route = resolve(line.path.format_map(_AnyRow())).route
        assert line.method != "POST" or f"/{route}" in guarded or route in BEFORE_SIGN_IN, line


class _AnyRow(dict):
    def __missing__(self, name):
        return 1


@pytest.mark.slow
def test_every_form_keeps_its_text_and_every_edit_form_refuses_a_stale_save(world, shown):
    edits = {}
    for client, address, form in shown:
        assert TOKEN in form.fields, f"{form.route} cannot be told from its own repeat"
        # A page that is one form comes back from a refusal as it was sent, and never reloads.
        if form.action != address:
            assert all("data-draft" in each for each in form.textareas), form.route
        if "seen" in form.fields:
            edits.setdefault(form.route, (client, address))
        elif form.filled_in and "pk" in resolve(form.action.partition("?")[0]).kwargs:
            assert form.route in NOT_EDITS, f"{form.route} may replace what was not seen"
    assert edits.keys() == EDITS.keys()

    Team.objects.create(name="Third")
    for route, (client, address) in edits.items():
        name, first, second = EDITS[route]

        def opened(client=client, address=address, route=route):
            return form_on(client.get(address), route, "seen")

        one, other = opened(), opened()
        assert one.send(client, intent="save", **{name: first}).status_code == 302, route
        refusal = other.send(client, intent="save", **{name: second})

        assert refusal.status_code == 200, route
        assert "Someone changed this" in refusal.text, route
        # A page may have several forms.
        sent = next(it["form"] for it in refusal.context if "form" in it and it["form"].is_bound)
        assert [each.contested for each in sent.differences][:1] == [True], route
        assert opened().fields[name] == first, route
        again = form_on(refusal, route, "seen")
        assert again.fields[name] == second, route
        assert again.send(client, intent="save").status_code == 302, route
        assert opened().fields[name] == second, route


@pytest.mark.slow
def test_every_edit_in_the_api_takes_if_match_and_does_without_it(world, rows, with_token):
    replacing = {line.path for line in API if line.method in ("PUT", "PATCH")}
    assert replacing <= {f"/api/v1/{path}" for path in API_EDITS}
    both = world.person("both", "operator", "admin")
    client = with_token(both)
    [rows["node"]] = world.fleet("free1")  # one that no open change keeps from being renamed

    for path, (method, command, body) in API_EDITS.items():
        address = "/api/v1/" + path.format(**{name: row.pk for name, row in rows.items()})
        read = client.get(address)
        body = body or read.json()["plan"] | {"title": "First"}

        def write(headers, method=method, to=address + command, body=body):
            send = getattr(client, method)
            return send(to, body, content_type="application/json", headers=headers)

        assert write({"If-Match": read["ETag"]}).status_code == 200, path
        entries = AuditEntry.objects.count()
        stale = write({"If-Match": read["ETag"]})
        assert (stale.status_code, AuditEntry.objects.count()) == (412, entries), path
        assert "changed since you read it" in stale.json()["detail"]
        fresh = client.get(address)["ETag"]
        for headers in ({"If-Match": f"W/{fresh}"}, {"If-Match": "*"}, {}):
            assert write(headers).status_code == 200, (path, headers)
