from django.urls import path

from seatrial.inventory.api.allocations import Allocations
from seatrial.inventory.api.configuration import Configuration, HostSettings
from seatrial.inventory.api.discovery import Discoveries
from seatrial.inventory.api.drift import Drift
from seatrial.inventory.api.fabric import Layouts, Links, PlannedLinks, Switches
from seatrial.inventory.api.faults import Faults, HoldPolicies
from seatrial.inventory.api.history import Comparison, Differences
from seatrial.inventory.api.holds import Holds
from seatrial.inventory.api.imports import Imports
from seatrial.inventory.api.nodes import Gpus, Nics, Nodes, Versions
from seatrial.inventory.api.reports import Reports
from seatrial.inventory.api.sheets import Sheets
from seatrial.inventory.api.snapshots import Snapshots
from seatrial.inventory.api.sources import Sources
from seatrial.inventory.api.timeline import Events
from seatrial.inventory.models import Pool, Rack
from seatrial.inventory.views import (
    allocations,
    configuration,
    corrections,
    discovery,
    drift,
    exposures,
    faults,
    gpus,
    groups,
    history,
    holds,
    host_lists,
    imports,
    nodes,
    pools,
    reports,
    sheets,
    sources,
    timeline,
    withdrawals,
)
from seatrial.inventory.views.fabric import cabling, links, switches

urlpatterns = [
    path("fabric/", switches.overview, name="fabric"),
    path("fabric/switches/<int:pk>/", switches.switch_detail, name="switch"),
    path("fabric/links/", links.link_list, name="links"),
    path("fabric/links/role/", links.set_role_of_list, name="links-role"),
    path("fabric/links/<int:pk>/", links.link_detail, name="link"),
    path("fabric/links/<int:pk>/role/", links.set_role, name="link-role"),
    path("fabric/links/<int:pk>/accept/", links.accept, name="link-accept"),
    path("fabric/plan/", cabling.plan_list, name="cabling"),
    path("fabric/plan/adopt/", cabling.adopt, name="cabling-adopt"),
    path("fabric/plan/clear/", cabling.clear, name="cabling-clear"),
    path("faults/", faults.fault_list, name="faults"),
    path("faults/<int:pk>/", faults.detail, name="fault"),
    path("faults/<int:pk>/resolve/", faults.resolve, name="fault-resolve"),
    path("faults/holds/<int:pk>/reset/", faults.reset_breaker, name="hold-policy-reset"),
    path("nodes/", nodes.node_list, name="nodes"),
    path("nodes/organise/", nodes.organise, name="organise"),
    path("nodes/selected/", host_lists.selected, name="nodes-selected"),
    *(
        path(f"nodes/{name}/", host_lists.act, {"name": name}, name=f"nodes-{name}")
        for name in host_lists.VERBS
    ),
    path("nodes/twins/", corrections.twin_list, name="twins"),
    path("nodes/<int:pk>/rename/", corrections.rename, name="node-rename"),
    path("nodes/<int:pk>/merge/", corrections.merge, name="node-merge"),
    path("nodes/<int:pk>/delete/", corrections.delete, name="node-delete"),
    path("nodes/<int:pk>/", nodes.node_detail, name="node"),
    path("nodes/<int:pk>/hold/", nodes.hold, name="node-hold"),
    path("nodes/<int:pk>/accept-empty/", nodes.accept_empty_slots, name="node-accept-empty"),
    path("nodes/<int:pk>/read/", nodes.read_again, name="node-read"),
    path("gpus/", gpus.gpu_list, name="gpus"),
    path("gpus/<int:pk>/", gpus.gpu_detail, name="gpu"),
    path("devices/<int:pk>/retire/", gpus.retire, name="device-retire"),
    path("holds/", holds.hold_list, name="holds"),
    path("holds/<int:pk>/release/", holds.release, name="hold-release"),
    path("holds/<int:pk>/end/", holds.set_expected_end, name="hold-expected-end"),
    path("timeline/", timeline.timeline, name="timeline"),
    path("allocations/", allocations.allocation_list, name="allocations"),
    path("allocations/new/", allocations.allocate, name="allocation-new"),
    path("allocations/<int:pk>/end/", allocations.end, name="allocation-end"),
    path("configuration/", configuration.fleet, name="configuration"),
    path("nodes/<int:pk>/configuration/", configuration.of_node, name="node-configuration"),
    path("history/", history.what_changed, name="history"),
    path("history/compare/", history.compare, name="compare"),
    path("drift/", drift.drift, name="drift"),
    path("exposures/", exposures.overview, name="exposures"),
    path("exposures/export.csv", exposures.export, name="exposures-csv"),
    path("pools/<int:pk>/adopt/", drift.adopt, name="pool-adopt"),
    path("pools/", pools.pool_list, name="pools"),
    path("pools/<int:pk>/", pools.edit_pool, name="pool"),
    path("pools/<int:pk>/rename/", groups.rename, {"model": Pool}, name="pool-rename"),
    path("pools/<int:pk>/remove/", groups.remove, {"model": Pool}, name="pool-remove"),
    path("racks/<int:pk>/rename/", groups.rename, {"model": Rack}, name="rack-rename"),
    path("racks/<int:pk>/remove/", groups.remove, {"model": Rack}, name="rack-remove"),
    path("spreadsheets/", sheets.sheets, name="sheets"),
    path("spreadsheets/<slug:name>.<slug:file_format>", sheets.export, name="sheet-export"),
    path("sources/", sources.source_list, name="sources"),
    path("sources/new/<slug:kind>/", sources.add, name="source-new"),
    path("sources/<int:pk>/", sources.source_detail, name="source"),
    path("sources/<int:pk>/edit/", sources.edit, name="source-edit"),
    path("sources/<int:pk>/poll/", sources.poll, name="source-poll"),
    path("sources/<int:pk>/remove/", sources.remove, name="source-remove"),
    path("discover/", discovery.discover, name="discover"),
    path("discover/<int:pk>/", discovery.progress, name="discovery"),
    path("import/", imports.import_report, name="import"),
    path("imports/", withdrawals.import_list, name="imports"),
    path("imports/<int:pk>/withdraw/", withdrawals.withdraw, name="import-withdraw"),
    path("reports/", reports.report_list, name="reports"),
    path("reports/<int:pk>/", reports.report_detail, name="report"),
]

# Under /api/v1/.
endpoints = {
    "nodes": Nodes,
    "gpus": Gpus,
    "nics": Nics,
    "links": Links,
    "switches": Switches,
    "planned-links": PlannedLinks,
    "layouts": Layouts,
    "versions": Versions,
    "drift": Drift,
    "configuration": Configuration,
    "host-settings": HostSettings,
    "differences": Differences,
    "comparison": Comparison,
    "holds": Holds,
    "faults": Faults,
    "hold-policies": HoldPolicies,
    "allocations": Allocations,
    "events": Events,
    "discoveries": Discoveries,
    "snapshots": Snapshots,
    "imports": Imports,
    "reports": Reports,
    "sheets": Sheets,
    "sources": Sources,
}
