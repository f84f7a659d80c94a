from django.urls import include, path

from seatrial.console.views import attention, dashboard, search
from seatrial.console.views.healthz import healthz
from seatrial.console.views.metrics import metrics
from seatrial.core.middleware import error_responses

urlpatterns = [
    path("", dashboard.first_page, name="dashboard"),
    path("attention/", attention.everything, name="attention"),
    path("search/", search.results, name="search"),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("api/v1/", include("seatrial.console.api.urls")),
    path("", include("seatrial.core.urls")),
    path("", include("seatrial.notifications.urls")),
    path("", include("seatrial.inventory.urls")),
    path("", include("seatrial.changes.urls")),
    path("", include("seatrial.monitoring.urls")),
    path("", include("seatrial.capacity.urls")),
    path("", include("seatrial.repairs.urls")),
    path("", include("seatrial.incidents.urls")),
]

handler400 = error_responses.bad_request
handler404 = error_responses.not_found
handler500 = error_responses.server_error
