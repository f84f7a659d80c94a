from seatrial.inventory.models.allocations import Allocation
from seatrial.inventory.models.assets import Alias, Asset, NvLinkDomain, Pool, Rack, Transport
from seatrial.inventory.models.devices import Device, Placement, Standard, Version
from seatrial.inventory.models.discoveries import Discovery, DiscoveryHost
from seatrial.inventory.models.draining import Drain, Reconciler, Reservation
from seatrial.inventory.models.exposures import ExposureRecord
from seatrial.inventory.models.fabric import Link, NodeLayout, PlannedLink, Port, Switch
from seatrial.inventory.models.faults import Fault, HoldPolicy
from seatrial.inventory.models.imports import Import, ImportStep, JournalEntry
from seatrial.inventory.models.records import Event, Hold
from seatrial.inventory.models.reports import Report
from seatrial.inventory.models.scheduling import Scheduler, SchedulerState
from seatrial.inventory.models.settings import Setting
from seatrial.inventory.models.sources import Source

__all__ = [
    "Alias",
    "Allocation",
    "Asset",
    "Device",
    "Discovery",
    "DiscoveryHost",
    "Drain",
    "Event",
    "ExposureRecord",
    "Fault",
    "Hold",
    "HoldPolicy",
    "Import",
    "ImportStep",
    "JournalEntry",
    "Link",
    "NodeLayout",
    "NvLinkDomain",
    "Placement",
    "PlannedLink",
    "Pool",
    "Port",
    "Rack",
    "Reconciler",
    "Report",
    "Reservation",
    "Scheduler",
    "SchedulerState",
    "Setting",
    "Source",
    "Standard",
    "Switch",
    "Transport",
    "Version",
]
