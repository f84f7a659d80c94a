"""Every form shows a refusal beside its field, in its own words, and keeps what was typed."""

import re
from html import unescape

import pytest
from django.contrib.messages import ERROR, get_messages
from django.db import transaction
from django.urls import reverse

from tests.console.web.page_forms import forms_on
from tests.console.web.test_every_form import creations, rows, shown  # noqa: F401

WRONG = {
    "text": ["gpu[" + "?" * 120],
    "email": ["nobody"],
    "password": ["short"],
    "radio": [],
    "number": ["99999999999"],
    "date": ["1999-01-01"],
    "datetime-local": ["1999-01-01T00:00"],
}
# As the API and files name things: `gpus: …`, `waves.size`, `gpu_model`.
KEY = re.compile(r"^[a-z_.]+: |\b(?:waves|limits|targets|window|parameters)\.[a-z]|\bgpu_model\b")
BESIDE = re.compile(r'<small (?:id="[^"]*" )?class="error" role="alert">(.+?)</small>', re.S)
ABOVE = re.compile(r'class="notice bad" role="alert">(.+?)</div>', re.S)


def said(pattern, answer):
    return [unescape(re.sub("<.*?>", "", each)).strip() for each in pattern.findall(answer.text)]


def faults_of(answer, form, name, value):
    """What is wrong with the way in which the answer refuses the value, if it does."""
    if answer.status_code == 302:
        for message in get_messages(answer.wsgi_request):
            if message.level == ERROR:
                if KEY.search(message.message):
                    yield f"names a key: {message}"
                # A dialog stays on the page, with no button, once its change has ended.
                if message.extra_tags not in form.boxes and "cannot be" not in message.message:
                    yield f"is beside no field: {message}"
        return
    beside, above = said(BESIDE, answer), said(ABOVE, answer)
    yield from (f"names a key: {each}" for each in beside + above if KEY.search(each))
    if above and not beside:
        yield f"is beside no field: {above}"
    kept = [each.fields.get(name) for each in forms_on(answer)]
    if beside and form.boxes[name] != "password" and value not in kept:
        yield "is not kept"


@pytest.mark.slow
def test_every_form_and_dialog_refuses_beside_the_field(world, rows, shown):  # noqa: F811
    world.fleet("spare1")
    keys = {name: row.pk for name, row in rows.items()}
    valid = {path.format(**keys): it for path, it in creations("spare1", world.team.pk).items()}
    distinct = {(form.route, *form.boxes): (client, form) for client, _, form in shown}
    wrong, tried = [], set()
    for client, form in distinct.values():
        right = {"reason": "Why", "answer": "reject", "intent": "save"} | valid.get(form.action, {})
        right = {k: v for k, v in right.items() if k in form.fields or k in ("answer", "intent")}
        for name, kind in form.boxes.items():
            # A reason may be anything but blank.
            for value in [" "] if name in ("reason", "comment", "text") else WRONG[kind]:
                with transaction.atomic():
                    client.cookies.pop("messages", None)
                    answer = form.send(client, **right | {name: value})
                    transaction.set_rollback(True)
                tried.add(form.route)
                faults = faults_of(answer, form, name, value)
                wrong += [f"{form.route}, {name}={value[:12]!r}: {each}"[:250] for each in faults]
    assert {"change-new", "capacity-ask", "node-hold", "window-new", "source-new"} <= tried
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("address", "field", "words"),
    [
        ("/telemetry/?nodes=gpu9", "nodes", "Not in the inventory: gpu9."),
        ("/diagnosis/?nodes=gpu1&start=2999-01-01T00:00", "start", "The period must start"),
        ("/history/?since=2021-01-02T00:00&until=2021-01-01T00:00", "until", "The period must"),
        ("/history/compare/?left=gpu1&right=gpu9", "right", "There is no node “gpu9”."),
        (
            "/history/compare/?left=gpu1&left_at=2001-01-01T00:00",
            "left_at",
            "gpu1 was first seen on",
        ),
        ("/nodes/{node}/merge/?twin=gpu9", "twin", "Not in the inventory of main: gpu9."),
        ("/usage/?first_day=2021-01-02&last_day=2021-01-01", "last_day", "The last day is before"),
        ("/runs/compare/?first=7&second=8", "first", "There is no RUN-7."),
    ],
)
def test_a_question_is_refused_beside_its_field_too(world, signed_in, address, field, words):
    world.fleet("gpu1")
    answer = signed_in(world.person("both", "operator", "admin")).get(
        address.format(node=world.node("gpu1").pk)
    )
    assert f'id="id_{field}_error" class="error" role="alert">{words}' in answer.text
    assert not said(ABOVE, answer)


def test_a_limit_of_the_model_is_told_in_plain_words(world, signed_in):
    world.fleet("gpu1")
    asked = {"cluster": "main", "kind": "dedicated", "gpus": 2_000_000, "reason": "Training"}
    answer = signed_in(world.owner).post(reverse("capacity-ask", args=[world.team.pk]), asked)
    assert said(BESIDE, answer) == ["It can be at most 1,000,000."]


def test_the_api_keeps_its_keys(world, with_token):
    api, plan = with_token(world.operator), world.plan("gpu1").to_data()
    plan |= {"targets": {}, "waves": {"size": 0}, "window": {"start": "2999-01-01 22:00"}}
    assert api.call("post", "changes/", plan, expect=400)["problems"] == [
        "targets: give hosts, or a pool, rack, team, gpu_model or driver.",
        "waves.size: Input should be greater than or equal to 1.",
        "window: give a window's name, or a start and an end.",
    ]
