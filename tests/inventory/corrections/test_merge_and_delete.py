from datetime import timedelta

import pytest
from django.db.models import F, UniqueConstraint
from django.utils import timezone

from seatrial.capacity.models import Job, JobNode
from seatrial.changes.models import Baseline, Run
from seatrial.changes.services import rollout_controls
from seatrial.changes.verification import runs
from seatrial.core.errors import Conflict
from seatrial.core.models import AuditEntry
from seatrial.incidents import services as incidents
from seatrial.inventory.corrections import deleting, features, merging, twins
from seatrial.inventory.models import Allocation, Asset, Device, Placement
from seatrial.inventory.services import allocations, holds, nodes
from seatrial.monitoring.models import Minute


def unique_together_with(key, model):
    """The other fields of each unconditional constraint that includes the key."""
    found = [set(each) for each in model._meta.unique_together]
    for each in model._meta.constraints:
        if isinstance(each, UniqueConstraint) and not each.condition:
            parts = (part for whole in each.expressions for part in parts_of(whole))
            found.append({*each.fields, *(part.name for part in parts if isinstance(part, F))})
    found += [{key}] * model._meta.get_field(key).unique
    return [fields - {key} for fields in found if key in fields]


def parts_of(expression):
    return [expression] if isinstance(expression, F) else expression.flatten()


def test_every_foreign_key_to_a_node_has_a_rule_that_fits_its_constraints():
    """If this fails, add the model to the `rules` in its feature's `corrections`."""
    rules, relations = features.rules(), features.relations_to(Asset)
    assert sorted(each.related_model._meta.label for each in relations) == sorted(
        model._meta.label for model in rules
    )
    for relation in relations:
        once_per = rules[relation.related_model].once_per
        unique = unique_together_with(relation.field.name, relation.related_model)
        assert unique == ([] if once_per is None else [set(once_per)]), relation


def row_counts(*assets):
    return {rows.model.__name__: rows.count() for *_, rows in features.rows_of(assets)}


def test_the_twins_of_a_release_are_offered_and_become_one_whole_node(world, site, api):
    kept = site.node("gpu7")
    upper, twin = site.twin("GPU7", "gpu7"), site.twin("gpu7.example.com", "gpu7")
    site.node("gpu8.east")
    site.node("gpu8.west")
    nodes.organise(world.operator, world.cluster, "gpu7.example.com", rack="a1")
    job = Job.objects.create(cluster=world.cluster, key="1", seen_at=timezone.now())
    incident = incidents.open_incident(world.operator, title="Slow", nodes=[kept, twin])
    for node, days in ((kept, 1), (twin, 2)):
        end = timezone.now() + timedelta(days=days)
        allocations.grant(world.operator, world.cluster, world.team, hosts=node.name, ends_at=end)
        holds.place(world.operator, node, f"On {node}")
        JobNode.objects.create(job=job, asset=node, gpus=1)
        Minute.objects.create(asset=node, at=job.seen_at, span=60, values=b"")
    offered = [(each["twin"], each["kept"]) for each in api.read("nodes/twins/")["results"]]
    assert offered == [("GPU7", "gpu7"), ("gpu7.example.com", "gpu7")]
    assert api.read("attention/", kind="twins")["count"] == 2
    events = row_counts(kept, upper, twin)["Event"]
    for each in (twin, upper):
        merged = api.call("post", f"nodes/{kept.pk}/merge/", {"twin": each.pk})
    assert (merged["gpu_count"], merged["impairment"], merged["rack"]) == (2, "", "a1")
    assert merged["aliases"] == ["gpu7.example.com", "GPU7"]
    after = row_counts(kept)
    assert (after["Event"], after["Hold"], after["JobNode"]) == (events + 2, 2, 1)
    assert after["Placement"] == after["Device"]
    assert Allocation.objects.unended().get().ends_at == end
    assert list(incident.nodes.all()) == [kept]
    assert (twins.find(world.operator), site.node("GPU7", "gpu7")) == ([], kept)
    assert AuditEntry.objects.filter(action="node.merge").count() == 4


def test_a_typo_that_took_the_gpus_is_a_twin_and_a_moved_board_is_not(world, site):
    node, typo = site.node("gpu1"), site.twin("gup1", "gpu1")
    site.node("gpu2")
    site.node("gpu3")
    site.node("gpu3", "gpu2", nics=site.snapshot("gpu3").nics)
    assert [(each.kept, each.twin) for each in twins.find(world.viewer)] == [(node, typo)]


def test_reports_stop_moving_gpus_between_twins_that_are_not_merged_yet(site):
    site.node("gpu7")
    twin = site.twin("GPU7", "gpu7")
    assert site.node("gpu7") == twin


@pytest.mark.slow
def test_the_way_to_reach_it_and_its_baselines_come_along(world):
    [twin] = world.fleet("gpu1")
    runs.start(world.operator, world.cluster, "gpu1")
    world.work()
    kept = merging.merge(
        world.operator, Asset.objects.create(cluster=world.cluster, name="a1"), twin
    )
    assert (kept.reached_as, kept.simulated, kept.pool.name) == ("gpu1", True, "main")
    assert {each.asset for each in Baseline.objects.all()} == {kept}
    assert world.discover("a1").hosts.get().state == "read"


def test_two_machines_are_not_merged(world, site):
    one, other = site.node("gpu1"), site.node("gpu2")
    with pytest.raises(Conflict, match="other hardware and other names"):
        merging.merge(world.operator, one, other)
    site.slurm(a1="IDLE", a2="IDLE")
    for name, team in (("a1", world.team), ("a2", world.other_team)):
        allocations.grant(world.operator, world.cluster, team, hosts=name)
    with pytest.raises(Conflict, match=r"Slurm lists both.*Vision has a1, and Speech has a2"):
        merging.merge(world.operator, *nodes.named(world.cluster, "a[1-2]"))


@pytest.mark.slow
def test_an_administrator_deletes_a_node_with_all_that_it_had(world, api, with_token):
    node, other = world.fleet("gpu[1-2]", team=world.team)
    alone = runs.start(world.operator, world.cluster, "gpu1")
    world.work()
    shared = runs.start(world.operator, world.cluster, "gpu[1-2]")
    admin = with_token(world.admin)
    assert str(shared) in str(admin.call("delete", f"nodes/{node.pk}/", expect=409))
    world.work()
    holds.place(world.operator, node, "A fan")
    before = row_counts(other)
    api.call("delete", f"nodes/{node.pk}/", expect=403)
    admin.call("delete", f"nodes/{node.pk}/", expect=204)
    assert (list(Asset.all_objects.nodes()), row_counts(other)) == ([other], before)
    assert not Run.objects.filter(pk=alone.pk).exists()
    admin.read(f"runs/{shared.pk}/")
    assert AuditEntry.objects.get(action="node.delete").summary.startswith("Deleted gpu1, with")


def test_deleting_leaves_another_nodes_history_whole(world, site):
    node, typo = site.node("gpu1"), site.twin("gup1", "gpu1")
    assert "merge the two instead" in deleting.preview(typo).warnings[0]
    deleting.delete(world.admin, typo)
    assert (
        Device.objects.gpus().count() == Placement.objects.filter(device__kind="gpu").count() == 2
    )
    assert (site.node("gpu1").impairment, node.devices.gpus().fitted().count()) == ("", 2)


@pytest.mark.slow
def test_a_node_that_a_change_has_touched_stays_and_one_that_it_skipped_may_go(world, signed_in):
    node, skipped = world.fleet("gpu[1-2]")
    cancelled = world.submitted("gpu2")
    rollout_controls.cancel(world.operator, cancelled, "A mistake")
    change = world.approved("gpu[1-2]")
    rollout_controls.decide(world.operator, change.units.get(name="gpu2"), "skip", "Not there")
    assert world.work(change) == "completed"
    with pytest.raises(Conflict, match=r"worked on by CHG-\d+.*Retire it instead"):
        deleting.delete(world.admin, node)
    deleting.delete(world.admin, skipped)
    rollout_controls.roll_back(world.operator, change, "Not wanted")
    client = signed_in(world.operator)
    for each in (cancelled, change):
        for path in ("/changes/{}/", "/changes/{}/evidence/", "/api/v1/changes/{}/", "/changes/"):
            assert client.get(path.format(each.pk)).status_code == 200
    assert world.work(change) == "rolled_back"


def test_a_machine_that_gave_its_board_away_is_not_merged_with_the_one_that_has_it(world, site):
    giver, taker = site.node("gpu1"), site.node("gpu2")
    site.node("gpu2", "gpu1", nics=site.snapshot("gpu2").nics)
    with pytest.raises(Conflict, match="two machines"):
        merging.merge(world.operator, taker, giver)
