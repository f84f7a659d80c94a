"""A review locks the nodes that there are. One that is discovered meanwhile does not wait."""

from seatrial.core.services import clusters
from seatrial.inventory.fabric import link_roles
from seatrial.inventory.models import Link
from seatrial.inventory.models.fabric import LinkQuerySet


def discover_before(world, monkeypatch, owner, name):
    real = getattr(owner, name)

    def late(*arguments):
        monkeypatch.setattr(owner, name, real)
        world.fleet("late")
        return real(*arguments)

    world.fleet("early")
    monkeypatch.setattr(owner, name, late)


def test_a_node_that_comes_while_the_fabric_is_read_does_not_break_it(world, monkeypatch):
    discover_before(world, monkeypatch, LinkQuerySet, "current")

    link_roles.review(world.cluster.pk)

    assert Link.objects.filter(a__asset__name="late").exists()
    assert not Link.objects.filter(a__asset__name="early", reviewed=False).exists()


def test_a_sweep_that_waited_for_another_review_does_not_repeat_it(world, monkeypatch):
    world.fleet("gpu1")
    lock, reviews = clusters.lock, []

    def after_an_import(cluster_id):
        Link.objects.update(reviewed=True)
        reviews.append("the import's")
        lock(cluster_id)

    monkeypatch.setattr(clusters, "lock", after_an_import)
    monkeypatch.setattr(link_roles, "review", reviews.append)

    link_roles.sweep()

    assert reviews == ["the import's"]


def test_a_node_that_comes_after_the_fabric_was_read_is_left_for_the_next(world, monkeypatch):
    discover_before(world, monkeypatch, link_roles, "infer_roles_and_rates")

    link_roles.review(world.cluster.pk)

    assert set(Link.objects.filter(reviewed=False).values_list("a__asset__name")) == {("late",)}
