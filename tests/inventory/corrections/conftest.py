import json
from datetime import timedelta

import pytest
from django.utils import timezone

from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import Asset
from seatrial.inventory.services import file_imports, snapshots


class Site:
    """Real nodes, known from what is sent and imported. A machine's name fixes its UUIDs."""

    def __init__(self, world):
        self.world = world

    def snapshot(self, machine, gpus=2, **changes):
        return Machine.hgx(machine, gpus=gpus).snapshot().model_copy(update=changes)

    def send(self, name, machine=None, **changes):
        self._tick()
        sent = snapshots.Sent(name, self.snapshot(machine or name, **changes))
        [(node, outcome)] = snapshots.receive(self.world.operator, self.world.cluster, [sent])
        return Asset.all_objects.get(pk=node.pk), outcome

    def node(self, name, machine=None, **changes):
        return self.send(name, machine, **changes)[0]

    def twin(self, name, machine):
        """A second record, as the release made one."""
        self._tick()
        node = Asset.objects.create(cluster=self.world.cluster, name=name)
        ingest(node, self.snapshot(machine), at=timezone.now(), contacted=False)
        return node

    def bring(self, text, file_name="report.txt", **options):
        self._tick()
        files = [(file_name, text.encode)]
        return file_imports.import_files(self.world.operator, self.world.cluster, files, **options)[
            0
        ]

    def smi(self, name, *uuids):
        rows = [
            f"{n}, GPU-{uuid * 8}-1111-2222-3333-444444444444, H100, 00000000:{n + 1:02}:00.0"
            for n, uuid in enumerate(uuids)
        ]
        return self.bring("\n".join(["index, uuid, name, pci.bus_id", *rows, ""]), node=name)

    def slurm(self, **states):
        nodes = [
            {"name": name, "state": state.split("+"), "gres": "gpu:2", "partitions": ["gpu"]}
            for name, state in states.items()
        ]
        result = self.bring(json.dumps({"nodes": nodes}))
        assert not result.problems
        return result.parts[0]

    def names(self):
        return sorted(Asset.all_objects.nodes().values_list("name", flat=True))

    def _tick(self):
        self.world.clock.move_to(timezone.now() + timedelta(minutes=1))


@pytest.fixture
def site(world):
    return Site(world)


@pytest.fixture
def api(world, with_token):
    return with_token(world.operator)
