from datetime import timedelta

from django.utils import timezone

from seatrial.core import scoped_queries
from seatrial.core.models import Role
from seatrial.core.services import clusters
from seatrial.inventory.models import Allocation, Asset


@scoped_queries.rows
def names(actor, ids):
    return Asset.objects.visible_to(actor).filter(pk__in=ids).values_list("name", flat=True)


@scoped_queries.rows
def read_lately(actor, now):
    return Asset.objects.visible_to(actor).filter(observed_at__gt=now - timedelta(hours=1))


def test_each_viewer_gets_only_what_their_own_roles_show(world):
    far = clusters.create(world.admin, "far")
    a, b = (
        Asset.objects.create(cluster=cluster, name=cluster.name) for cluster in (far, world.cluster)
    )
    expected = [
        (world.viewer, ["far", "main"]),
        (world.person("here", Role.VIEWER, cluster=world.cluster), ["main"]),
        (world.person("there", Role.VIEWER, cluster=far), ["far"]),
        (world.person("nobody"), []),
        (world.owner, []),
    ]
    for actor, shown in expected * 2:
        assert names(actor, [a.pk, b.pk]) == shown


def test_an_owner_loses_a_node_as_its_allocation_ends(world):
    node = Asset.objects.create(cluster=world.cluster, name="gpu1")
    end = timezone.now() + timedelta(hours=1)
    Allocation.objects.create(cluster=world.cluster, team=world.team, asset=node, ends_at=end)
    assert names(world.owner, [node.pk]) == ["gpu1"]
    world.clock.move_to(end + timedelta(minutes=1))
    assert names(world.owner, [node.pk]) == []


def test_each_call_reads_the_rows_as_they_are_for_its_own_arguments(world):
    now = timezone.now()
    a, b = (Asset.objects.create(cluster=world.cluster, name=x, observed_at=now) for x in "ab")
    for ids, shown in ([a.pk], ["a"]), ([b.pk], ["b"]), ([], []), ([b.pk, 0, a.pk], ["a", "b"]):
        assert names(world.viewer, ids) == shown
    assert read_lately(world.viewer, now + timedelta(minutes=59)) == [a, b]
    assert read_lately(world.viewer, now + timedelta(minutes=61)) == []
    Asset.objects.filter(pk=a.pk).update(name="c")
    assert names(world.viewer, [a.pk]) == ["c"]
