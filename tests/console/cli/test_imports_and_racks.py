from seatrial.inventory.models import Asset, Import, Rack
from tests.inventory.formats import SAMPLES


def test_an_import_is_listed_and_withdrawn(either_shell):
    text = SAMPLES["nvidia-smi-xml.xml"]
    said = either_shell.ok("import", "-", "--node", "typo1", input=text)
    number = Import.objects.get().pk
    assert f"This is import {number}." in said
    listed = either_shell.ok("imports", "list", "typo1")
    assert "nvidia-smi-xml" in listed
    assert " UTC" in listed
    assert "Removed 1 node\n  typo1" in either_shell.ok("imports", "withdraw", number, "--dry-run")
    assert Asset.objects.exists()
    either_shell.ok("imports", "withdraw", number, "--reason", "A typo")
    assert not Asset.objects.exists()
    assert "already" in either_shell.refusal("imports", "withdraw", number)


def test_a_rack_is_renamed_and_removed(either_shell, world):
    Rack.objects.create(cluster=world.cluster, name="A1")
    either_shell.ok("rack", "rename", "A1", "B2")
    assert "B2" in either_shell.ok("rack", "list")
    assert "There is no pool “B2”" in either_shell.refusal("pool", "remove", "B2")
    either_shell.ok("rack", "remove", "B2")
    assert not Rack.objects.exists()
