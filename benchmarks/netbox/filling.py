"""Runs inside NetBox, and writes the fleet straight into its tables: its API would take hours.

The rows are those that the API makes, less the change log. Only nodes and GPUs go into the search
index, which makes NetBox's search faster than it would be.
"""

from typing import Any

from core.models import ObjectType
from dcim import models as dcim
from dcim.utils import object_to_path_node
from django.core.management import call_command
from django.db import connection, transaction
from extras.models import CustomField
from netbox.search.backends import search_backend

from benchmarks import fleet

RAILS = range(fleet.GPUS)
_AT_ONCE = 256


@transaction.atomic
def fill(size: int) -> None:
    """The racks and leaves of one more group of nodes are left empty, for the API to fill."""
    catalogue, searchable = _Catalogue(), []
    for first in range(0, size, _AT_ONCE):
        searchable += catalogue.add_nodes(fleet.nodes(_AT_ONCE, first))
        print(f"{first + _AT_ONCE:,} of {size:,} nodes", flush=True)
    spare = fleet.nodes(fleet.NODES_PER_LEAF, first=size)
    leaves = catalogue.add_places(spare)
    _save(_port(leaves[node.leaf(n)], str(node.leaf_port)) for node in spare for n in RAILS)
    for model in (dcim.Device, dcim.Module):
        rows = [row for row in searchable if isinstance(row, model)]
        search_backend.cache(rows, remove_existing=False)
    with connection.cursor() as cursor:
        cursor.execute("""
            UPDATE dcim_interface SET _path_id = path.id FROM dcim_cablepath path
            WHERE dcim_interface.id = split_part(path._nodes[1], ':', 2)::bigint
        """)
        cursor.execute("ANALYZE")
    call_command("calculate_cached_counts")


class _Catalogue:
    def __init__(self) -> None:
        self.site = dcim.Site.objects.create(name="main", slug="main")
        maker = dcim.Manufacturer.objects.create(name="NVIDIA", slug="nvidia")
        self.gpu = dcim.ModuleType.objects.create(manufacturer=maker, model=fleet.MODEL)
        self.kinds = {
            name: {
                "site": self.site,
                "role": dcim.DeviceRole.objects.create(name=name, slug=name),
                "device_type": dcim.DeviceType.objects.create(
                    manufacturer=maker, model=name, slug=name, u_height=height
                ),
            }
            for name, height in (("node", 5), ("leaf", 1))
        }
        of_node = {"device_type": self.kinds["node"]["device_type"]}
        for rail in RAILS:
            dcim.ModuleBayTemplate.objects.create(name=f"GPU {rail}", **of_node)
            dcim.InterfaceTemplate.objects.create(
                name=f"mlx5_{rail}", type="infiniband-ndr", **of_node
            )
        for name, model in (("driver", dcim.Device), ("vbios", dcim.Module), ("uuid", dcim.Module)):
            field = CustomField.objects.create(name=name, type="text", filter_logic="exact")
            field.object_types.add(ObjectType.objects.get_for_model(model))

    def add_places(self, group: list[fleet.Node]) -> dict[str, Any]:
        """Gives the nodes' racks and leaves, by name."""
        racks = sorted({node.rack for node in group})
        leaves = sorted({node.leaf(rail) for node in group for rail in RAILS})
        made = _save(dcim.Rack(site=self.site, name=name) for name in racks)
        made += _save(dcim.Device(name=name, **self.kinds["leaf"]) for name in leaves)
        return {each.name: each for each in made}

    def add_nodes(self, group: list[fleet.Node]) -> list[Any]:
        """Gives the nodes and their GPUs."""
        places = self.add_places(group)
        devices = _save(
            dcim.Device(
                name=node.name,
                rack=places[node.rack],
                position=node.height_in_rack,
                face="front",
                custom_field_data={"driver": node.driver},
                **self.kinds["node"],
            )
            for node in group
        )
        seats = [(*pair, rail) for pair in zip(group, devices, strict=True) for rail in RAILS]
        bays = _save(dcim.ModuleBay(name=f"GPU {n}", **_in(device)) for _, device, n in seats)
        modules = _save(
            dcim.Module(
                device=device,
                module_bay=bay,
                module_type=self.gpu,
                serial=node.serial(n),
                custom_field_data={"vbios": node.vbios, "uuid": node.uuid(n)},
            )
            for (node, device, n), bay in zip(seats, bays, strict=True)
        )
        cables = _save(dcim.Cable() for _ in seats)
        near = _save(
            _port(device, f"mlx5_{n}", cable=cable, cable_end="A")
            for (_, device, n), cable in zip(seats, cables, strict=True)
        )
        far = _save(
            _port(places[node.leaf(n)], str(node.leaf_port), cable=cable, cable_end="B")
            for (node, _, n), cable in zip(seats, cables, strict=True)
        )
        _save(
            dcim.CableTermination(
                cable=port.cable,
                cable_end=port.cable_end,
                termination=port,
                _device=port.device,
                _rack=port.device.rack,
                _site=self.site,
            )
            for port in near + far
        )
        _save(_path(a, a.cable, b) for a, b in zip(near + far, far + near, strict=True))
        return devices + modules


def _in(device: Any) -> dict[str, Any]:
    return {"device": device, "_site": device.site, "_rack": device.rack}


def _port(device: Any, name: str, **cabling: Any) -> Any:
    return dcim.Interface(name=name, type="infiniband-ndr", **_in(device), **cabling)


def _path(*hops: Any) -> Any:
    nodes = [object_to_path_node(each) for each in hops]
    path = [[each] for each in nodes]
    return dcim.CablePath(path=path, _nodes=nodes, is_active=True, is_complete=True)


def _save(rows: Any) -> list[Any]:
    rows = list(rows)
    return list(type(rows[0]).objects.bulk_create(rows))
