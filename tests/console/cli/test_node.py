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


def test_a_name_may_be_in_any_case_unless_that_leaves_a_doubt(world, shell):
    for name in ("gpu1", "GPU1", "gpu2", "gpu3"):
        Asset.objects.create(cluster=world.cluster, name=name)
    assert "Gpu1 could be" in shell.refusal("node", "delete", "Gpu1")
    assert shell.ok("nodes", "GPU[1-2]", "--format", "hosts") == "GPU1,gpu2\n"
    assert shell.ok("node", "merge", "GPU1", "gpu1") == "GPU1 is now part of gpu1.\n"
    assert "GPU1 is another name of gpu1" in shell.refusal("node", "delete", "GPU1")
    assert shell.ok("node", "rename", "GPU2", "a2") == "gpu2 is now a2.\n"
    assert shell.ok("node", "merge", "GPU2", "Gpu1") == "a2 is now part of gpu1.\n"
    shell.ok("hold", "GPU3", "--reason", "A fan")
    assert "A fan" in shell.ok("holds", "GPU3")
    shell.ok("release", "GPU3", "--reason", "Mended")
    assert shell.ok("node", "delete", "GPU3") == "Deleted gpu3.\n"
