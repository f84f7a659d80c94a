"""`change create --submit` and `change watch`, as a pipeline uses them."""

import httpx
import pytest

from seatrial.changes.models import Change
from seatrial.changes.services import approval, planning, rollout_controls
from seatrial.console import inline_worker
from seatrial.console.cli import following
from tests.threads import lingering, together


@pytest.fixture
def plan(world):
    world.fleet("gpu1")
    return world.plan("gpu1")


@pytest.fixture
def pipeline(shell, world):
    shell.use_token_of(world.operator)
    return shell


def submit(shell, text):
    done = shell.run("change", "create", "-", "--submit", input=text)
    assert done.exit_code == 0, done.stderr
    return done


def test_a_second_run_makes_nothing_and_undoes_nobodys_decision(pipeline, world, plan):
    first = submit(pipeline, plan.to_yaml())
    again = submit(pipeline, f"# A comment\ncluster: main\n{plan.to_yaml()}")
    assert (again.stdout, first.stderr) == (first.stdout, "")
    assert "already submitted" in again.stderr
    change = Change.objects.get()

    approval.reject(world.approver, change, revision=1, comment="Not this week")
    assert f"{change.reference} draft" in submit(pipeline, plan.to_yaml()).stdout
    planning.edit(world.operator, change, world.plan("gpu1", title="Another"))
    rollout_controls.cancel(world.operator, change, "")
    assert f"{change.reference} cancelled" in submit(pipeline, plan.to_yaml()).stdout
    assert Change.objects.get().revisions.count() == 1

    # On purpose, it can be run again.
    draft = pipeline.ok("change", "create", "-", input=plan.to_yaml()).split()[0]
    assert submit(pipeline, plan.to_yaml()).stdout.startswith(f"{draft} in_review")


def test_an_edited_plan_is_a_new_change_and_the_old_one_is_pointed_out(pipeline, plan):
    old = submit(pipeline, plan.to_yaml()).stdout.split()[0]

    done = submit(pipeline, plan.to_yaml().replace("size: 2", "size: 3"))

    assert done.stderr == f"{old} has the same title, and is still open.\n"
    assert Change.objects.filter(state="in_review").count() == 2


def test_a_reverted_edit_points_out_the_change_that_the_edit_made(pipeline, world, plan):
    old = submit(pipeline, plan.to_yaml()).stdout.split()[0]
    rollout_controls.cancel(world.operator, Change.objects.get(), "")
    edited = submit(pipeline, plan.to_yaml().replace("size: 2", "size: 3")).stdout.split()[0]

    said = submit(pipeline, plan.to_yaml()).stderr

    assert f"{edited} has the same title, and is still open." in said
    assert f"`seatrial change clone {old}`" in said


@pytest.mark.parametrize("title", ["null", "Ålesund’s “GPUs” " + "x " * 80 + "x"])
def test_a_plan_is_known_again_whatever_its_title(pipeline, world, plan, title):
    text = world.plan("gpu1", title=title).to_yaml()
    assert submit(pipeline, text).stdout == submit(pipeline, text).stdout
    assert Change.objects.count() == 1


def test_an_edit_that_cannot_be_submitted_is_not_stored(pipeline, world, plan):
    reference = submit(pipeline, plan.to_yaml()).stdout.split()[0]
    blocked = world.plan("gpu9").to_yaml()

    assert "gpu9" in pipeline.refusal("change", "edit", reference, "-", "--submit", input=blocked)
    assert Change.objects.get().state == "in_review"


@pytest.mark.django_db(transaction=True)
def test_two_pipelines_at_once_make_one_change(world, plan, monkeypatch):
    monkeypatch.setattr(planning, "create", lingering(planning.create))

    results = together(*[lambda: planning.submit_once(world.operator, plan)] * 2)

    change = Change.objects.get()
    assert sorted(results, key=lambda each: each[1]) == [(change, False), (change, True)]


def test_watch_loses_and_repeats_nothing_while_the_console_comes_and_goes(
    pipeline, world, plan, monkeypatch
):
    change = world.approved("gpu1")
    serve, requests = httpx.HTTPTransport.handle_request, []

    def unsteadily(transport, request):
        requests.append(request)
        if len(requests) % 7 == 0:
            raise httpx.ConnectError("Connection refused")
        return httpx.Response(502) if len(requests) % 11 == 0 else serve(transport, request)

    with monkeypatch.context() as patch:
        patch.setattr(httpx.HTTPTransport, "handle_request", unsteadily)
        patch.setattr(following, "pause", inline_worker.work_once)
        live = pipeline.run("change", "watch", change.reference)

    assert live.exit_code == 0
    assert live.stderr.count("Trying again.") == live.stderr.count("The console is back.") > 1
    assert live.stdout == pipeline.ok("change", "watch", change.reference)
    assert " UTC gpu1: applying\n" in live.stdout
    assert live.stdout.endswith("Nodes: 1 passed\n")

    rollout_controls.roll_back(world.operator, change, "Jobs crash")
    monkeypatch.setattr(following, "pause", world.work)
    undone = pipeline.run("change", "watch", change.reference)
    assert undone.exit_code == 1
    assert undone.stderr.endswith(f"Error: {change.reference} ended as rolled back.\n")


def test_watch_says_who_must_approve_and_fails_on_a_rejection(pipeline, world, plan, monkeypatch):
    change = world.submitted("gpu1")

    def reject():
        if change.state == "in_review":
            approval.reject(world.approver, change, revision=1, comment="Not this week")

    monkeypatch.setattr(following, "pause", reject)
    done = pipeline.run("change", "watch", change.reference)

    assert done.exit_code == 1
    assert "It waits for 1 more approver" in done.stderr
    assert "Not this week" in done.stdout


def test_watch_claims_no_outcome_if_the_console_stays_away(pipeline, world, plan, monkeypatch):
    change = world.submitted("gpu1")

    def go_away():
        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda *_: httpx.Response(503))

    monkeypatch.setattr(following, "pause", go_away)
    monkeypatch.setattr(following, "PATIENCE_S", 0)
    for _ in ("it goes away", "it is away from the start"):
        done = pipeline.run("change", "watch", change.reference)

        assert done.exit_code == 3
        assert done.stderr.endswith(f"The outcome of {change.reference} is not known.\n")
