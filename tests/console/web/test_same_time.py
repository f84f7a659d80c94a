"""Two people on one page, and one person's form sent twice."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from seatrial.changes.models import Change
from seatrial.changes.services import approval, planning
from seatrial.console import retention
from seatrial.core.forms.people import TeamForm
from seatrial.core.models import Submission, Team, Token
from seatrial.core.services import submissions
from tests.console.web.page_forms import form_on
from tests.threads import lingering, together
from tests.world import PASSWORD

REVIEW = "\n".join(["x" * 45] * 42 + ["y" * 52 + "The end"])


@pytest.fixture
def change(world):
    world.fleet("gpu1")
    return world.submitted("gpu1", description="One\nTwo")


def edit_form(client, change):
    return form_on(client.get(f"/changes/{change.pk}/edit/"), "change-edit")


def test_a_stale_plan_comes_back_with_both_peoples_changes(world, change, signed_in):
    one, other = signed_in(world.operator), signed_in(world.person("second", "operator"))
    first, second = edit_form(one, change), edit_form(other, change)
    first.send(one, intent="save", description="One\r\nThree", **{"waves-size": "9"})

    refusal = second.send(other, intent="save", title="Mine")

    assert set(refusal.context["form"].differences) == {
        ("Description", "One\nTwo", "One\nThree", False),
        ("Nodes in a wave", "2", "9", False),
        ("State", "In review", "Draft", False),
    }
    form_on(refusal, "change-edit").send(other, intent="save")
    plan = Change.objects.get().plan
    assert (plan.title, plan.description, plan.waves.size) == ("Mine", "One\nThree", 9)


def test_a_save_does_not_undo_an_approval_unseen(world, change, signed_in):
    client = signed_in(world.operator)
    form = edit_form(client, change)
    approval.approve(world.approver, change, revision=1)

    refusal = form.send(client, intent="save", title="Mine")

    assert refusal.context["form"].differences == [("State", "In review", "Approved", False)]
    assert Change.objects.get().state == "approved"


def test_a_script_does_not_submit_a_plan_that_it_has_not_read(world, change, with_token):
    client, path = with_token(world.operator), f"/api/v1/changes/{change.pk}/"
    planning.edit(world.operator, change, world.plan("gpu1", title="Read"))
    read = {"If-Match": client.get(path)["ETag"]}
    planning.edit(world.operator, change, world.plan("gpu1", title="Unread"))

    assert client.post(f"{path}submit/", headers=read).status_code == 412
    assert client.post("/api/v1/tokens/", {"name": "x"}, headers=read).status_code == 412
    assert Change.objects.get().state == "draft"


def test_of_two_saves_at_the_same_moment_one_is_refused(
    transactional_db, world, signed_in, monkeypatch
):
    clients = [signed_in(world.admin), signed_in(world.admin)]
    one, other = (form_on(each.get(f"/teams/{world.team.pk}/"), "team") for each in clients)
    monkeypatch.setattr(TeamForm, "clean", lingering(TeamForm.clean))

    answers = together(
        lambda: one.send(clients[0], name="One"), lambda: other.send(clients[1], name="Other")
    )

    statuses = dict(zip(("One", "Other"), (each.status_code for each in answers), strict=True))
    assert sorted(statuses.values()) == [200, 302]
    assert statuses[Team.objects.get(pk=world.team.pk).name] == 302


def test_a_copy_that_arrives_during_the_first_waits_for_its_answer(
    transactional_db, world, signed_in, monkeypatch
):
    draft = planning.create(world.operator, world.plan("gpu1"))
    one, other = signed_in(world.operator), signed_in(world.operator)
    form = form_on(one.get(f"/changes/{draft.pk}/"), "change-clone")
    monkeypatch.setattr(planning, "clone", lingering(planning.clone))

    first, second = together(lambda: form.send(one), lambda: form.send(other))

    assert (Change.objects.count(), first["Location"]) == (2, second["Location"])


def test_a_form_may_be_sent_again_once_changed_refused_or_shown_anew(world, signed_in):
    client = signed_in(world.admin)
    form = form_on(client.get("/tokens/"), "tokens")
    form.send(client, name="One")
    repeat = client.get(form.send(client, name="One")["Location"])
    form.send(client, name="Other")
    form_on(client.get("/tokens/"), "tokens").send(client, name="One")
    assert sorted(Token.objects.values_list("name", flat=True)) == ["One", "One", "Other"]
    assert "cannot be shown again" in repeat.text

    client, draft = signed_in(world.operator), planning.create(world.operator, world.plan("gpu1"))
    form = form_on(client.get(f"/changes/{draft.pk}/"), "change-submit")
    form.send(client)
    assert Change.objects.get().state == "draft"
    world.fleet("gpu1")
    form.send(client)
    assert Change.objects.get().state == "in_review"


def test_a_copy_of_a_form_that_was_never_answered_is_refused(world, signed_in, monkeypatch):
    client = signed_in(world.admin)
    form = form_on(client.get("/tokens/"), "tokens")
    form.send(client, name="One")
    Submission.objects.update(status=None)  # as if the server had died
    monkeypatch.setattr(submissions, "POLLS", 1)

    assert (form.send(client, name="One").status_code, Token.objects.count()) == (409, 1)

    world.clock.move_to(timezone.now() + timedelta(days=2))
    retention.delete_expired_batch()
    assert not Submission.objects.exists()


def test_a_review_is_stored_whole_or_refused(world, change, signed_in):
    client = signed_in(world.approver)
    form = form_on(client.get(f"/changes/{change.pk}/"), "change-answer")
    sent = REVIEW.replace("\n", "\r\n")
    assert (len(REVIEW), len(REVIEW.splitlines())) == (1991, 43)

    refusal = client.get(form.send(client, answer="approve", comment=sent + "z" * 10)["Location"])
    form.send(client, answer="approve", comment=sent)

    assert "The comment has 2,001 characters, and may have 2,000." in refusal.text
    assert change.revision.approvals.get().comment == REVIEW


def test_a_reason_is_stored_whole_or_refused(world, signed_in):
    (node,), client = world.fleet("gpu1"), signed_in(world.operator)

    client.post(f"/nodes/{node.pk}/hold/", {"reason": "z" * 2001})
    client.post(f"/nodes/{node.pk}/hold/", {"reason": REVIEW.replace("\n", "\r\n")})

    assert node.holds.get().reason.split() == REVIEW.split()


def test_a_review_sent_after_the_session_ended_leads_back_to_its_page(world, change, client):
    page = f"http://testserver/changes/{change.pk}/"
    turned_away = client.post(reverse("change-answer", args=[change.pk]), HTTP_REFERER=page)
    credentials = {"username": "approver", "password": PASSWORD}
    assert client.post(turned_away["Location"], credentials)["Location"] == page
