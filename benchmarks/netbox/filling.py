"""Runs inside NetBox, and writes the fleet straight into its tables: its API would take hours.

The rows are those that the API makes, less the change log. Only nodes and GPUs go into the search
index, which makes NetBox's search faster than it would be.
"""

from typing import Any

from core.models import ObjectType
from dcim import models as dcim
from dcim.utils import object_to_path_node
from django.core.management import call_command
from django.db import connection
from extras.models import CustomField
from netbox.search.backends import search_backend

from benchmarks import fleet

RAILS = range(fleet.GPUS)


def fill(size: int) -> None:
    """The racks and leaves of one more group of nodes are left empty, for the API to fill."""
    catalogue = _Catalogue()
    for first in range(0, size, fleet.NODES_PER_LEAF):
        group = fleet.nodes(fleet.NODES_PER_LEAF, first)
        catalogue.add_nodes(group, *catalogue.prepare_for(group))
        print(f"{group[-1].number + 1:,} of {size:,} nodes", flush=True)
    catalogue.prepare_for(fleet.nodes(fleet.NODES_PER_LEAF, first=size))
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

    def prepare_for(self, group: Any) -> tuple[dict[str, Any], dict[tuple[str, int], Any]]:
        """Gives the group's racks by name, and its leaves' ports by leaf and number."""
        names = sorted({node.rack for node in group})
        racks = _save(dcim.Rack(site=self.site, name=name) for name in names)
        leaves = _save(dcim.Device(name=group[0].leaf(n), **self.kinds["leaf"]) for n in RAILS)
        ports = _save(_port(leaf, str(node.leaf_port)) for leaf in leaves for node in group)
        by_socket = {(port.device.name, int(port.name)): port for port in ports}
        return {rack.name: rack for rack in racks}, by_socket

    def add_nodes(self, group: Any, racks: Any, sockets: Any) -> None:
        devices = _save(
            dcim.Device(
                name=node.name,
                rack=racks[node.rack],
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
        far = [sockets[node.leaf(n), node.leaf_port] for node, _, n in seats]
        for port, cable in zip(far, cables, strict=True):
            port.cable, port.cable_end = cable, "B"
        dcim.Interface.objects.bulk_update(far, ["cable", "cable_end"])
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
        search_backend.cache(devices, remove_existing=False)
        search_backend.cache(modules, remove_existing=False)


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
