from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import DefaultRouter

from seatrial.console.api import (
    changes,
    diagnosis,
    fabric,
    fleet,
    governance,
    hardware,
    insight,
    library,
    people,
    reports,
    runs,
    sheets,
    sign_in,
    snapshots,
    sources,
    streams,
    telemetry,
    verdicts,
)

app_name = "api"

router = DefaultRouter()
router.include_format_suffixes = False
for prefix, endpoint in {
    "nodes": hardware.Nodes,
    "gpus": hardware.Gpus,
    "nics": hardware.Nics,
    "links": fabric.Links,
    "switches": fabric.Switches,
    "planned-links": fabric.PlannedLinks,
    "layouts": fabric.Layouts,
    "versions": hardware.Versions,
    "drift": insight.Drift,
    "configuration": insight.Configuration,
    "host-settings": insight.HostSettings,
    "differences": insight.Differences,
    "comparison": insight.Comparison,
    "search": insight.Search,
    "pools": fleet.Pools,
    "racks": telemetry.Racks,
    "telemetry": telemetry.Telemetry,
    "heat-map": telemetry.HeatMap,
    "holds": fleet.Holds,
    "allocations": fleet.Allocations,
    "events": fleet.Events,
    "discoveries": fleet.Discoveries,
    "snapshots": snapshots.Snapshots,
    "reports": reports.Reports,
    "sheets": sheets.Sheets,
    "sources": sources.Sources,
    "changes": changes.Changes,
    "windows": library.Windows,
    "calendar": governance.Calendar,
    "policies": governance.Policies,
    "notices": governance.Notices,
    "procedures": library.Procedures,
    "suites": library.Suites,
    "references": verdicts.References,
    "runs": runs.Runs,
    "verdicts": verdicts.Verdicts,
    "trends": verdicts.Trends,
    "diagnosis": diagnosis.Diagnosis,
    "alerts": diagnosis.Alerts,
    "silences": diagnosis.Silences,
    "streams": streams.Streams,
    "users": people.Users,
    "grants": people.Grants,
    "group-roles": sign_in.GroupRoles,
    "teams": people.Teams,
    "clusters": people.Clusters,
    "tokens": people.Tokens,
    "audit": people.Audit,
}.items():
    router.register(prefix, endpoint, basename=prefix)

urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("", include(router.urls)),
]
