"""Telling a node's own BMC from another machine's."""

import pytest
from django.utils import timezone

from seatrial.changes.actions.bmc_identity import require_own
from seatrial.core.errors import Invalid
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import Asset

OWN = "e7b45c00-8909-11eb-8000-7cc255106afe"
OTHER = "bdc26000-8930-11eb-8000-7cc255106b08"
NODE = Asset(name="gpu1", system_uuid=OWN, system_serial="S417X01")


@pytest.mark.parametrize(
    ("given", "refused"),
    [
        ({"uuid": OTHER}, True),
        ({"serial": "S417X02", "also": ["B1"]}, True),
        ({"uuid": "005CB4E7-0989-EB11-8000-7CC255106AFE", "serial": "S417X02"}, False),
        ({"uuid": OTHER, "serial": "s417x01 "}, False),
        ({"serial": "CN7475", "also": ["S417X01"]}, False),
        ({"uuid": "00000000-0000-0000-0000-000000000000", "serial": "0123456789"}, False),
        ({"uuid": "N/A", "serial": "To be filled by O.E.M.", "also": ["B1"]}, False),
    ],
)
def test_only_a_known_mismatch_is_refused(given, refused):
    require_own(Asset(name="unread"), **given)
    if refused:
        with pytest.raises(Invalid, match="another machine's"):
            require_own(NODE, **given)
    else:
        require_own(NODE, **given)


def test_a_reading_without_root_forgets_nothing(world):
    node = Asset.objects.create(cluster=world.cluster, name="gpu1")
    for snapshot in (Snapshot(system_uuid=OWN, system_serial="S417X01"), Snapshot()):
        ingest(node, snapshot, at=timezone.now())
    assert Asset.objects.values_list("system_uuid", "system_serial").get() == (OWN, "S417X01")
