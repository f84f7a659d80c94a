from seatrial.inventory.models import Asset


def test_nodes_are_corrected(world, either_shell):
    shell = either_shell
    for name in ("gpu1", "GPU1", "gpu2"):
        Asset.objects.create(cluster=world.cluster, name=name)
    assert "GPU1  gpu1" in shell.ok("node", "twins")
    assert shell.ok("node", "merge", "GPU1", "gpu1") == "GPU1 is now part of gpu1.\n"
    assert shell.ok("node", "retire", "gpu[1-2]", "--reason", "Sold") == "Retired gpu[1-2].\n"
    assert shell.ok("node", "rename", "gpu1", "a1") == "gpu1 is now a1.\n"
    assert shell.ok("node", "bring-back", "gpu1") == "Brought back a1.\n"
    shell.ok("hold", "gpu1", "--reason", "A fan")
    assert "A fan" in shell.ok("holds", "gpu1")
    assert shell.ok("hold", "gpu1", "--until", "2999-01-01").startswith("Held a1")
    assert shell.ok("nodes", "gpu[1-2]", "--format", "hosts") == "a1\n"
    assert "GPU1 is another name of a1" in shell.refusal("node", "delete", "GPU1")
    assert shell.ok("node", "delete", "gpu2") == "Deleted gpu2.\n"
    assert "no node “gpu2”" in shell.refusal("node", "delete", "gpu2")
    assert [node.name for node in Asset.all_objects.all()] == ["a1"]
