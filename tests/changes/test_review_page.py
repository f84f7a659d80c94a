"""What a change's page tells its reviewers, and how it tells one rollback from another."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from seatrial.changes.models import Change, Comment
from seatrial.changes.recurrence import Span
from seatrial.changes.selectors import calendar
from seatrial.changes.services import approval, comments, planning, policy, rollout_controls
from seatrial.core.models import Role
from tests.console.web.test_pages import words
from tests.world import GOOD, SLOW

MIGRATION = import_module("seatrial.changes.migrations.0015_both_ends_and_review_comments")
DAY = timedelta(days=1)


@pytest.fixture
def change(lab):
    """In review. It needs two approvers and an owner."""
    lab.fleet("gpu1", team=lab.team)
    lab.procedure(risk="high")
    policy.configure(lab.admin, lab.cluster, "high", approvers=2, owners_must_agree=True)
    lab.second = lab.person("second", Role.APPROVER)
    return lab.submitted("gpu1")


def section(page, name):
    found = re.search(rf'<section id="{name}".*?</section>', page.text, re.DOTALL)[0]
    return " ".join(re.sub("<[^>]*>", " ", found).split())


def test_each_reviewer_is_told_where_they_stand(lab, change, signed_in):
    path, owner = f"/changes/{change.pk}/", signed_in(lab.owner)
    assert "Your agreement is needed" in section(owner.get(path), "answer")
    assert "needs your agreement, as an owner" in words(owner.get("/"))

    approval.approve(lab.owner, change, revision=1)
    approval.approve(lab.approver, change, revision=1, comment="Mind rack 4.")

    page = signed_in(lab.approver).get(path)
    assert "You approved revision 1 just now . It still waits for 1 more" in section(page, "answer")
    assert 'value="approve"' not in page.text
    assert "Mind rack 4. Approved approver" in section(page, "comments")
    assert "Approved revision 1. It still needs 1 more approver" in section(page, "history")
    assert "You approved revision 1" in section(owner.get(path), "answer")
    assert "rack 4" not in owner.get(path).text
    colleague = lab.person("colleague", Role.TEAM_OWNER, team=lab.team)
    assert "another owner has agreed" in section(signed_in(colleague).get(path), "answer")


def test_an_approval_is_refused_if_a_comment_came_that_the_page_did_not_show(
    lab, change, signed_in
):
    path, client = f"/changes/{change.pk}/", signed_in(lab.approver)

    def answer_from(page):
        read = re.search(r'name="last_comment" value="(\d+)"', page.text)[1]
        given = {"answer": "approve", "revision": 1, "last_comment": read, "comment": "Fine"}
        return client.post(f"{path}answer/", given, follow=True)

    page = client.get(path)
    comments.comment(lab.owner, change, "Wait, we have a deadline")
    refusal = answer_from(page)

    assert "owner commented as you were answering" in words(refusal)
    assert (change.revision.approvals.count(), change.comments.count()) == (0, 1)
    answer_from(refusal)
    listed = client.read(f"changes/{change.pk}/comments/")["results"]
    assert [(it["user"], it["answer"]) for it in listed] == [
        ("owner", ""),
        ("approver", "approved"),
    ]


def test_a_change_that_has_ended_looks_ahead_to_nothing(lab, signed_in):
    lab.fleet("gpu1")
    draft, client = planning.create(lab.operator, lab.plan("gpu1")), signed_in(lab.operator)
    path = f"/changes/{draft.pk}/"
    assert "Expected course" in client.get(path).text

    rollout_controls.cancel(lab.operator, draft)
    page = client.post(f"{path}rehearse/", follow=True)

    assert (page.status_code, "cannot be rehearsed" in page.text) == (200, True)
    assert not re.search("Expected course|>Rehears", page.text)


def test_a_later_rollback_keeps_both_times(lab, signed_in):
    lab.fleet("gpu1")
    change = lab.approved("gpu1")
    lab.work(change)
    completed = change.ended_at
    lab.clock.move_to(completed + 3 * DAY + timedelta(hours=1))

    rollout_controls.roll_back(lab.operator, change, "A bug")
    assert (change.has_ended, change.ended_at) == (False, completed)
    assert lab.work(change) == "rolled_back"

    assert (change.ended_at, change.ended_as) == (completed, "completed")
    assert completed + 3 * DAY < change.rollback_ordered_at < change.rollback_ended_at
    page = words(signed_in(lab.viewer).get(f"/changes/{change.pk}/"))
    assert "Rolled back by order" in page
    assert "completed 3 days ago · rollback ended just now" in page
    today = Span(timezone.now() - DAY, timezone.now() + DAY)
    spans = [each.span for each in calendar.entries(lab.viewer, today)]
    assert spans == [Span(change.rollback_ordered_at, change.rollback_ended_at)]

    # As the release stored it.
    times = ("ended_at", "ended_as", "rollback_ordered_at", "rollback_ended_at")
    Change.objects.update(
        **dict(zip(times, (change.rollback_ended_at, "", None, None), strict=True))
    )
    MIGRATION.find_first_ends(apps, None)
    found = Change.objects.get()
    assert (found.ended_as, found.rollback_ended_at) == ("completed", change.rollback_ended_at)
    assert completed <= found.ended_at < completed + DAY < found.rollback_ordered_at


def test_an_upgrade_puts_earlier_reviews_among_the_comments(lab, change):
    approval.approve(lab.second, change, revision=1)
    approval.reject(lab.approver, change, revision=1, comment="Not now")
    fields = ("change", "revision", "user", "text", "answer", "at")
    written = list(Comment.objects.values_list(*fields))
    Comment.objects.all().delete()

    MIGRATION.copy_review_comments(apps, connection.schema_editor())

    assert len(written) == 1
    assert list(Comment.objects.values_list(*fields)) == written


@pytest.mark.parametrize(
    ("slow_node", "outcome"),
    [("gpu1", "Rolled back at the canary"), ("gpu2", "Rolled back at wave 1; 1 node kept it")],
)
def test_the_badges_say_how_far_it_came(lab, signed_in, slow_node, outcome):
    lab.fleet("gpu[1-2]", driver_costs={SLOW: 0})
    lab.alter(slow_node, driver_costs={GOOD: 0.3})
    change, client = lab.approved("gpu[1-2]"), signed_in(lab.viewer)

    lab.work(change)

    shown = client.read(f"changes/{change.pk}/")
    assert (shown["state"], shown["outcome"]) == ("rolled_back", outcome)
    for path in ("/changes/", f"/changes/{change.pk}/"):
        assert outcome.replace(";", "") in words(client.get(path))
