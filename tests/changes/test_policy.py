from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.db.models import F

from seatrial.changes import preflight
from seatrial.changes.formats.plan import Period
from seatrial.changes.models import Approval, Change, Revision
from seatrial.changes.services import approval, comments, planning, policy, windows
from seatrial.core.actors import Actor
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import Role
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, people, sso
from tests.world import GOOD, SLOW

HOUR = timedelta(hours=1)


@pytest.fixture
def strict(lab):
    """High risk needs two approvers, and each team's owner."""
    lab.fleet("gpu1", team=lab.team)
    lab.procedure(risk="high")
    policy.configure(lab.admin, lab.cluster, "high", approvers=2, owners_must_agree=True)
    lab.second = lab.person("second", Role.APPROVER)
    return lab


def approve(change, *actors):
    for actor in actors:
        approval.approve(actor, change, revision=change.submitted.number)


def test_nothing_starts_until_everyone_that_the_policy_names_has_agreed(strict):
    change = strict.submitted("gpu1")

    approve(change, strict.approver)
    with pytest.raises(Conflict, match="already approved"):
        approve(change, strict.approver)
    assert str(approval.missing(change)) == "1 more approver, an owner of Vision"
    assert not Change.objects.awaiting(strict.approver)
    assert list(Change.objects.awaiting(strict.owner)) == [change]

    approve(change, strict.owner)
    assert strict.work(change) == "in_review", "an owner is no approver"
    approve(change, strict.second)
    assert strict.work(change) == "completed"


def test_a_lower_risk_needs_less_and_asks_no_owner(strict):
    strict.procedure(risk="low")
    change = strict.submitted("gpu1")

    with pytest.raises(Forbidden):
        approve(change, strict.owner)
    approve(change, strict.approver)
    assert change.state == "approved"


def test_only_an_affected_team_s_owner_counts_and_only_while_they_own_it(strict):
    change = strict.submitted("gpu1")
    with pytest.raises(Forbidden):
        approve(change, strict.person("other", Role.TEAM_OWNER, team=strict.other_team))
    approve(change, strict.approver, strict.second, strict.owner)

    people.revoke_role(strict.admin, strict.owner.grants[0])

    assert strict.work(change) == "in_review"
    assert strict.history("gpu1") == []
    with pytest.raises(Invalid, match="An owner of Vision must agree"):
        strict.submitted("gpu1")


@pytest.mark.parametrize("why", ["deactivated", "tokens only", "elsewhere", "edited", "submits"])
def test_a_plan_that_too_few_could_approve_is_blocked(strict, why):
    change = planning.create(strict.operator, strict.plan("gpu1"))
    assert not preflight.of_change(change).blockers
    people.grant_role(strict.admin, strict.second.user, Role.OPERATOR)
    second, submitter = Actor.of(strict.second.user), strict.operator
    if why == "deactivated":
        people.update_user(strict.admin, second.user, is_active=False)
    elif why == "tokens only":
        people.set_password(strict.admin, second.user, None)
    elif why == "elsewhere":
        second.user.grants.update(cluster=clusters.create(strict.admin, "west"))
    elif why == "edited":
        planning.edit(second, change, change.plan)
    else:
        submitter = second

    with pytest.raises(Invalid, match="needs 2 approvers, and only approver could approve"):
        planning.submit(submitter, change)

    planning.edit(strict.operator, change, strict.plan("gpu1", emergency="A known exploit"))
    assert planning.submit(submitter, change).approvers_needed == 1


def test_members_of_a_group_count_once_they_have_signed_in(strict):
    people.update_user(strict.admin, strict.second.user, is_active=False)
    people.update_user(strict.admin, strict.owner.user, is_active=False)
    sso.map_group(strict.admin, "cab", Role.APPROVER)
    sso.map_group(strict.admin, "vision", Role.TEAM_OWNER, team=strict.team)
    change = planning.create(strict.operator, strict.plan("gpu1"))
    west = clusters.create(strict.admin, "west")
    sso.map_group(strict.admin, "west-cab", Role.APPROVER, cluster=west)

    approvers, owners = preflight.of_change(change).blockers
    assert approvers.endswith("A member of cab counts once they have signed in.")
    assert owners.endswith("A member of vision counts once they have signed in.")

    sso.admit(sso.Claims("https://id.example.org", "1", "newcomer", "", ["cab", "vision"]))
    assert not preflight.of_change(change).blockers


def test_a_change_in_review_warns_once_too_few_are_left_to_approve_it(strict, signed_in):
    change, client = strict.submitted("gpu1"), signed_in(strict.operator)

    def warnings():
        found = [it for it in client.read(f"changes/{change.pk}/")["warnings"] if "nobody" in it]
        assert ("nobody who is left" in client.get(f"/changes/{change.pk}/").text) == bool(found)
        return " ".join(found)

    approve(change, strict.approver)
    people.set_password(strict.admin, strict.approver.user, None)
    assert not warnings(), "an approval that was given still counts"
    people.update_user(strict.admin, strict.second.user, is_active=False)
    people.revoke_role(strict.admin, strict.owner.grants[0])
    assert "1 more approver, an owner of Vision" in warnings()
    strict.person("third", Role.APPROVER)
    strict.person("heir", Role.TEAM_OWNER, team=strict.team)
    assert not warnings()


def test_an_owner_who_wrote_the_plan_cannot_be_the_one_to_agree(strict):
    people.grant_role(strict.admin, strict.owner.user, Role.OPERATOR)
    change = planning.create(Actor.of(strict.owner.user), strict.plan("gpu1"))
    [blocker] = preflight.of_change(change).blockers
    assert blocker.startswith("An owner of Vision must agree")


def test_an_owner_can_refuse(strict, client):
    change = strict.submitted("gpu1")
    client.force_login(strict.owner.user)
    answer = {"answer": "reject", "revision": 1, "comment": "A deadline that week"}

    assert client.post(f"/changes/{change.pk}/answer/", answer, follow=True).status_code == 200
    assert strict.work(change) == "draft"


def test_an_emergency_needs_one_other_person_passes_a_freeze_and_is_reviewed(strict):
    windows.create(
        strict.operator,
        strict.cluster,
        "Launch",
        Period(**strict.window(-HOUR, 48 * HOUR)),
        kind="freeze",
    )
    both = strict.person("both", Role.OPERATOR, Role.APPROVER)
    change = planning.create(both, strict.plan("gpu1", emergency="A driver exploit is in use"))
    planning.submit(both, change)

    with pytest.raises(Forbidden):
        approve(change, both)
    approve(change, strict.approver)
    assert (strict.work(change), change.needs_review) == ("completed", True)

    with pytest.raises(Forbidden):
        approval.review_emergency(both, change, "Fine")
    approval.review_emergency(strict.second, change, "It was justified")
    assert not Change.objects.get().needs_review


def test_a_clone_is_a_draft_that_the_first_author_cannot_approve(lab):
    lab.fleet("gpu1")
    author = lab.person("both", Role.OPERATOR, Role.APPROVER)
    first = planning.create(author, lab.plan("gpu1", emergency="Now"))

    copy = planning.clone(lab.operator, first)

    assert (copy.state, copy.plan.targets, copy.plan.emergency) == ("draft", first.plan.targets, "")
    assert "someone else must review" in approval.why_cannot_review(author, copy)


def test_the_diff_shows_parameters_nodes_and_scripts(lab):
    lab.fleet("gpu[1-2]")
    window = lab.window(HOUR, 9 * HOUR)
    change = lab.submitted("gpu1", window=window)
    lab.procedure(
        restore=[{"name": "Tidy", "run": "simctl service start a\nsimctl service start b\n"}]
    )
    planning.edit(lab.operator, change, lab.plan("gpu[1-2]", SLOW, window=window))
    planning.submit(lab.operator, change)

    lines = {" ".join(line.split()) for line in comments.difference(*change.revisions.all())}

    assert {f"- driver_version: {GOOD}", f"+ driver_version: {SLOW}", "+- gpu2"} <= lines
    assert "+ simctl service start b" in lines
    assert any("@@ procedure." in line for line in lines)


def test_an_owner_reads_only_their_own_comments(lab):
    lab.fleet("gpu1", team=lab.team)
    change = lab.submitted("gpu1")
    comments.comment(lab.approver, change, "Speech has a deadline too")
    comments.comment(lab.owner, change, "Can it wait?")

    assert [each.text for each in comments.comments(lab.owner, change)] == ["Can it wait?"]
    assert comments.comments(lab.viewer, change).count() == 2
    with pytest.raises(Forbidden):
        comments.comment(lab.viewer, change, "Hello")


@pytest.mark.parametrize("model", [Revision, Approval])
def test_the_database_refuses_to_rewrite_what_was_approved(lab, model):
    lab.fleet("gpu1")
    lab.approved("gpu1")

    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        model.objects.update(id=F("id"))


def test_more_reviewers_take_no_more_queries(world, django_assert_num_queries):
    for name in ("ada", "bo"):
        world.person(name, Role.APPROVER)
    with django_assert_num_queries(2):
        found = policy.reviewers(world.cluster.pk, [], [])
    assert sorted(each.name for each in found) == ["ada", "approver", "bo"]
    assert all(each.can(Permission.APPROVE, world.cluster.pk) for each in found)
