"""Backups and restores, in this process. Each copies every table, so a test holds many refusals."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.management.color import no_style
from django.db import connection
from django.test import Client
from django.utils import timezone
from django_otp.oath import totp as code_for
from django_otp.plugins.otp_totp.models import TOTPDevice

from seatrial.capacity.models import Account
from seatrial.capacity.services import job_accounts
from seatrial.changes.formats.plan import Period
from seatrial.changes.models import Window
from seatrial.changes.services import (
    approval,
    planning,
    policy,
    rollout_controls,
    team_needs,
    windows,
)
from seatrial.changes.verification import runs
from seatrial.console.backup import restoring
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden
from seatrial.core.models import AuditEntry, GroupRole, Role, Token, User
from seatrial.core.services import people, recovery_codes, sso, token_suspension, tokens, totp
from seatrial.incidents import services as incidents
from seatrial.inventory.corrections import renaming, retiring
from seatrial.inventory.faults import automatic_holds
from seatrial.inventory.models import Allocation, Asset, HoldPolicy, Pool, Reconciler, Source
from seatrial.inventory.services import allocations, holds, nodes, sources
from seatrial.monitoring.models import Silence
from seatrial.monitoring.services import alerts
from seatrial.notifications import destinations
from seatrial.repairs import services as repairs
from seatrial.repairs.models import RepairPolicy
from tests.changes.lab import APPLY, MINUTE
from tests.world import PASSWORD

pytestmark = pytest.mark.slow

SHELL, DAY = Actor.shell(), timedelta(days=1)
NEW_PASSWORD = "another horse entirely"


@pytest.fixture
def backup(shell, monkeypatch):
    """Restores then empty the tables, where real ones make them anew by running every migration."""
    monkeypatch.setattr(restoring, "_recreate_tables", lambda *_: empty_the_database())
    return lambda: shell.ok("backup").strip()


def empty_the_database():
    connection.check_constraints()  # PostgreSQL empties no table that has checks pending
    names = connection.introspection.django_table_names()
    connection.ops.execute_sql_flush(
        connection.ops.sql_flush(no_style(), names, reset_sequences=True)
    )


def log():
    return list(AuditEntry.objects.order_by("pk").values_list("pk", "at", "actor", "summary"))


@pytest.mark.django_db(transaction=True)
def test_a_cancelled_change_a_held_node_and_a_revoked_token_stay_so(lab, shell):
    """With the tables really made anew."""
    lab.fleet("gpu1")
    change, (token, secret) = lab.approved("gpu1"), tokens.issue(SHELL, lab.admin.user, name="a")
    file = shell.ok("backup").strip()
    rollout_controls.cancel(lab.operator, change)
    holds.place(lab.operator, lab.node("gpu1"), "Bad fan")
    tokens.revoke(SHELL, token)

    shell.ok("restore", file, "--replace")

    assert (lab.work(change), lab.history("gpu1")) == ("cancelled", [])
    assert (lab.held(), tokens.authenticate(secret)) == ([("gpu1", "person")], None)


def test_nobody_gets_back_in(lab, shell, backup, monkeypatch):
    monkeypatch.setattr(recovery_codes._Hasher, "iterations", 1)
    ada, back = lab.person("ada", Role.OPERATOR, Role.VIEWER), lab.person("back", Role.VIEWER)
    issued = {
        name: tokens.issue(SHELL, actor.user, name=name)
        for name, actor in {"kept": ada, "revoked": ada, "gone": lab.viewer, "back": back}.items()
    }
    secret = totp.new_secret()
    codes = totp.enrol(ada, secret, f"{code_for(totp._device(ada.user, secret).bin_key):06}")
    rule = sso.map_group(SHELL, "ops", Role.OPERATOR)
    sso.map_group(SHELL, "staff", Role.VIEWER)
    member = sso.admit(sso.Claims("https://id.test", "1", "grace", "", ["ops", "staff"]))
    Client().force_login(lab.operator.user)
    file = backup()
    tokens.revoke(SHELL, issued["revoked"][0])
    people.revoke_role(SHELL, ada.user.grants.get(role=Role.OPERATOR))
    people.grant_role(SHELL, ada.user, Role.APPROVER)
    people.set_password(SHELL, lab.operator.user, NEW_PASSWORD)
    for actor, is_active in [(lab.viewer, False), (back, False), (back, True)]:
        people.update_user(SHELL, actor.user, is_active=is_active)
    totp.verify(ada, codes[0])
    sso.unmap_group(SHELL, rule)
    entries = log()

    said = shell.ok("restore", file, "--replace")

    working = [name for name, (_, secret) in issued.items() if tokens.authenticate(secret)]
    assert working == ["kept"]
    assert [grant.role for grant in ada.user.grants.all()] == ["viewer"]
    assert [grant.role for grant in member.grants.all()] == ["viewer"]
    assert [each.group for each in GroupRole.objects.all()] == ["staff"]
    assert [each.username for each in User.objects.filter(is_active=False)] == ["viewer"]
    operator = User.objects.get(username="operator")
    assert [operator.check_password(each) for each in (PASSWORD, NEW_PASSWORD)] == [False, True]
    assert [recovery_codes.spend(ada.user, code) for code in codes[:2]] == [False, True]
    assert (TOTPDevice.objects.count(), Session.objects.count()) == (1, 0)
    assert log()[:-1] == entries
    for words in ("of ada stays revoked", "ada stays without the role: Operator", "viewer stays"):
        assert words in said
    assert "Not all" not in said


def test_work_that_was_refused_stays_refused_and_the_rest_waits(lab, shell, backup):
    lab.fleet("gpu[1-7]")
    cancelled, edited, untouched = map(lab.approved, ["gpu1", "gpu3", "gpu[4-5]"])
    rejected = lab.submitted("gpu2")
    run = runs.start(lab.operator, lab.cluster, "gpu6", "tiny")
    file = backup()
    rollout_controls.cancel(lab.operator, cancelled, "Bad driver")
    approval.reject(lab.approver, rejected, revision=1, comment="Not now")
    planning.edit(lab.operator, edited, lab.plan("gpu3", "590.1.1"))
    rollout_controls.decide(lab.operator, lab.unit(untouched, "gpu5"), "skip", "It has a long job")
    holds.place(lab.operator, lab.node("gpu1"), "Bad fan")
    holds.place_quarantine(lab.node("gpu7"), "change", 99, "It failed")
    holds.release(lab.operator, holds.place(lab.operator, lab.node("gpu2"), "For a moment"))
    holds.place(lab.operator, lab.fleet("new1")[0], "Just racked")
    later = timezone.now() + timedelta(days=7)
    period = Period(start=later, end=later + timedelta(days=1))
    windows.create(lab.admin, lab.cluster, "Launch", period, kind="freeze")

    # The second finds all that the first has carried.
    for _ in range(2):
        said = shell.ok("restore", file, "--replace")

        assert f"{cancelled.reference} stays cancelled. Cancelled by operator: Bad driver" in said
        assert "gpu1 stays held: Bad fan" in said
        assert f"{run} had not ended" in said
    lab.work()
    lab.work(later=60 * MINUTE)

    states = [lab.work(change) for change in (cancelled, rejected, edited, untouched)]
    assert states == ["cancelled", "draft", "draft", "paused"]
    assert rejected.note == "Rejected by approver: Not now"
    assert lab.held() == [("gpu1", "person"), ("gpu7", "quarantine"), ("new1", "person")]
    assert Window.objects.filter(kind="freeze").get().name == "Launch"
    assert [lab.history(f"gpu{number}") for number in range(1, 8)] == [[]] * 7
    rollout_controls.resume(lab.operator, untouched)
    assert (untouched.state, lab.work(untouched)) == ("approved", "completed")
    assert (lab.steps("gpu4"), lab.steps("gpu5")) == (APPLY, [])


def test_a_running_change_that_was_cancelled_gives_its_nodes_back(lab, shell, backup):
    change = lab.begun("gpu[1-2]", "draining")
    file = backup()
    rollout_controls.cancel(lab.operator, change)
    lab.work()

    shell.ok("restore", file, "--replace")
    lab.work()

    assert lab.work(change, later=MINUTE) == "cancelled"
    assert (lab.history("gpu1"), lab.held()) == ([], [])


def test_a_rollback_that_was_ordered_of_a_finished_change_is_named_and_not_run(lab, shell, backup):
    lab.fleet("gpu1")
    lab.work(change := lab.approved("gpu1"))
    file = backup()
    rollout_controls.roll_back(lab.operator, change, "Jobs crash")

    said = shell.ok("restore", file, "--replace")

    assert f"{change.reference} was to be rolled back" in said
    assert (lab.work(change), lab.steps("gpu1")) == ("completed", APPLY)


def test_of_two_settings_the_stricter_holds(lab, shell, backup):
    def require(risk, approvers, owners):
        policy.configure(SHELL, lab.cluster, risk, approvers=approvers, owners_must_agree=owners)

    def limit(name, max_out, suite=""):
        pool = Pool.objects.get_or_create(cluster=lab.cluster, name=name)[0]
        nodes.configure_pool(SHELL, pool, max_out=max_out, standards={}, acceptance_suite=suite)

    def source(kind, **terms):
        return sources.add(SHELL, lab.cluster, kind, **terms)

    require("low", 3, False), require("high", 2, True)
    limit("tightened", None), limit("loosened", 2, "tiny")
    automatic_holds.configure(SHELL, lab.cluster, enabled=True, max_per_hour=3, max_held=10)
    slurm, jobs = source("slurm", settings={"drain": True}), source("slurm-jobs")
    removed, turned_on = source("telemetry"), source("infiniband", enabled=False)
    silence = alerts.silence(SHELL, lab.cluster, reason="Works", until=timezone.now() + DAY)
    file = backup()
    require("low", 1, True), require("medium", 2, False), require("high", 1, False)
    limit("tightened", 0, "tiny"), limit("loosened", None)
    automatic_holds.configure(SHELL, lab.cluster, enabled=False, max_per_hour=1, max_held=20)
    HoldPolicy.objects.update(tripped_at=timezone.now())
    sources.edit(SHELL, slurm, settings={}), sources.edit(SHELL, jobs, enabled=False)
    sources.remove(SHELL, removed), sources.edit(SHELL, turned_on, enabled=True)
    alerts.end_silence(SHELL, silence)
    team_needs.avoid(lab.owner, lab.team, first_day=timezone.localdate() + DAY, reason="A deadline")

    # The second finds all that the first has carried.
    for _ in range(2):
        said = shell.ok("restore", file, "--replace")

        rules = [(x.approvers, x.owners_must_agree) for x in policy.of(lab.cluster).values()]
        assert rules == [(3, True), (2, False), (2, True)]
        assert list(Pool.objects.values_list("max_out", "acceptance_suite")) == [
            (2, "tiny"),
            (0, "tiny"),
        ]
        auto = HoldPolicy.objects.exclude(tripped_at=None).get()
        assert (auto.enabled, auto.max_per_hour, auto.max_held) == (False, 1, 10)
        assert [(each.name, each.enabled, each.may_write) for each in Source.objects.all()] == [
            ("infiniband", False, False),
            ("slurm", True, False),
            ("slurm-jobs", False, False),
            ("telemetry", False, False),
        ]
        assert [each.name for each in Source.objects.exclude(due_at=None)] == ["slurm"]
        assert Reconciler.objects.get().due_at is None
        assert (Silence.objects.active().count(), lab.team.avoided_dates.count()) == (0, 1)
        assert len([line for line in said.splitlines() if line.startswith("  ")]) == 13


def test_a_repair_waits_and_its_policy_stays_as_strict(lab, shell, backup):
    lab.fleet("gpu1")
    repairs.set_policy(SHELL, lab.cluster, alone_up_to="reboot")
    repair = repairs.open_repair(SHELL, lab.node("gpu1"), "It hangs")
    file = backup()
    repairs.set_policy(SHELL, lab.cluster, alone_up_to="reset")

    shell.ok("restore", file, "--replace")

    lab.work()
    repair.refresh_from_db()
    assert (repair.state, lab.history("gpu1")) == ("waiting", [])
    assert RepairPolicy.of(lab.cluster).alone_up_to == "reset"


def test_a_team_gets_back_no_node_and_no_job(lab, shell, backup):
    lab.fleet("gpu[1-3]")
    soon = timezone.now() + DAY
    terms = {"gpu1": {}, "gpu2": {"starts_at": soon}, "gpu3": {"ends_at": soon}}
    had, booked, extended = (
        allocations.grant(SHELL, lab.cluster, lab.team, hosts=name, **dates)[0]
        for name, dates in terms.items()
    )
    account = Account.objects.create(cluster=lab.cluster, name="research", team=lab.team)
    file = backup()
    allocations.end(SHELL, had), allocations.end(SHELL, booked)
    allocations.move_end(SHELL, extended, None)
    job_accounts.assign(SHELL, account, "Speech")

    said = shell.ok("restore", file, "--replace")

    assert [node.name for node in Asset.objects.visible_to(lab.owner)] == ["gpu3"]
    assert (Allocation.objects.last().ends_at, Account.objects.get().team) == (soon, None)
    assert ("gpu1 for Vision keeps its end" in said, "taken from Vision" in said) == (True, True)


def test_a_destination_that_was_taken_out_hears_nothing_again(lab, shell, backup, data_dir):
    def listing(*names):
        return "".join(f'[notices.{name}]\nkind = "slack"\nsecret_env = "A"\n' for name in names)

    site = data_dir / "seatrial.toml"
    site.write_text(listing("ours", "vendor"))
    file = backup()
    site.write_text(listing("ours"))

    assert "the backup's [notices.vendor]" in shell.ok("restore", file, "--replace")

    assert list(destinations.configured()[0]) == ["ours"]
    assert (data_dir / "seatrial.toml.from-backup").read_text() == listing("ours", "vendor")
    for refuses_nothing in (site.unlink, lambda: site.write_text("[broken")):
        refuses_nothing()
        shell.ok("restore", file, "--replace")
        assert site.read_text() == listing("ours", "vendor")


def test_into_an_empty_database_tokens_wait_for_an_administrator(lab, shell, backup):
    (first, one), (_, two) = (tokens.issue(SHELL, lab.viewer.user, name=name) for name in "ab")
    Client().force_login(lab.admin.user)
    file = backup()
    empty_the_database()

    said = shell.ok("restore", file)

    assert ("Suspended: 2 tokens" in said, "Not all" in said) == (True, True)
    assert (tokens.authenticate(one), Session.objects.count()) == (None, 0)
    refused = Client().get("/api/v1/nodes/", headers={"Authorization": f"Bearer {one}"})
    assert (refused.status_code, "suspended" in refused.text) == (401, True)
    with pytest.raises(Forbidden):
        token_suspension.confirm(lab.viewer, [first])
    admin = Client()
    admin.force_login(lab.admin.user)
    assert "A restore has suspended 2 tokens" in admin.get("/tokens/").text
    admin.post(f"/tokens/{first.pk}/confirm/")
    assert [bool(tokens.authenticate(each)) for each in (one, two)] == [True, False]
    # Restoring over this console is no way round the wait.
    shell.ok("restore", file, "--replace")
    assert [bool(tokens.authenticate(each)) for each in (one, two)] == [True, False]
    assert "Confirmed the token b" in shell.ok("user", "confirm-tokens")
    assert tokens.authenticate(two)


def test_a_move_keeps_tokens_working_in_one_step(lab, shell, backup):
    _, secret = tokens.issue(SHELL, lab.viewer.user, name="grafana")
    file = backup()
    empty_the_database()

    assert "Suspended" not in shell.ok("restore", file, "--confirm-tokens")

    assert tokens.authenticate(secret)
    assert lab.audited("token.confirm")[0][0] == "(command line)"


def test_another_consoles_refusals_are_not_taken_for_this_ones(lab, shell, backup):
    tokens.issue(SHELL, lab.admin.user, name="ours")
    file, entries = backup(), log()
    empty_the_database()
    stranger = people.create_first_administrator(username="admin", password=PASSWORD)
    people.set_password(SHELL, stranger, NEW_PASSWORD)

    assert "Carried over" not in shell.ok("restore", file, "--replace")

    assert User.objects.get(username="admin").check_password(PASSWORD)
    assert (Token.objects.get().state, log()[:-2]) == ("suspended", entries)


def test_a_newer_backup_after_an_older_one_loses_no_role_and_revives_no_token(lab, shell, backup):
    older = backup()
    people.grant_role(SHELL, lab.viewer.user, Role.OPERATOR)
    late = lab.person("late", Role.ADMIN)
    token, _ = tokens.issue(SHELL, late.user, name="leaked")
    newer = backup()
    tokens.revoke(SHELL, token)
    people.set_password(SHELL, late.user, NEW_PASSWORD)
    shell.ok("restore", older, "--replace")

    said = shell.ok("restore", newer, "--replace")

    assert (lab.viewer.user.grants.count(), Token.objects.get().state) == (2, "revoked")
    assert not User.objects.get(username="late").has_usable_password()
    assert ("late needs a new password" in said, "Not all" in said) == (True, True)


def test_a_newer_deletion_of_a_bundle_holds(lab, shell, backup):
    incident = incidents.open_incident(lab.operator, title="Slow", nodes=lab.fleet("gpu1"))
    lab.work(later=MINUTE)
    bundle = incident.bundles.get()
    assert bundle.files.exists()
    file = backup()
    incidents.delete_bundle(lab.admin, bundle, "Its log has a key")

    assert "stays deleted" in shell.ok("restore", file, "--replace")

    assert (bundle.files.count(), incident.bundles.get().deleted_by) == (0, "admin")


def test_holds_and_retirements_reach_their_nodes_whatever_those_are_called(lab, shell, backup):
    renamed, sold, planned, earlier = lab.fleet("gpu[1-4]")
    retiring.retire(lab.operator, [earlier], "Scrapped")
    change = lab.approved("gpu3")
    file = backup()
    lab.work(change)
    holds.place(lab.operator, renaming.rename(lab.operator, renamed, "a1"), "Bad fan")
    retiring.retire(lab.operator, [sold, planned], "Sold")

    said = shell.ok("restore", file, "--replace")

    assert "gpu2 stays retired: Sold" in said
    assert [node.name for node in Asset.objects.nodes()] == ["gpu1", "gpu3"]
    assert sorted(lab.held()) == [("gpu1", "person"), ("gpu3", "person")]
    retiring.bring_back(lab.operator, [earlier])
