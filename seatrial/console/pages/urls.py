from django.urls import include, path

urlpatterns = [
    path("", include("seatrial.console.pages.fabric.urls")),
    path("", include("seatrial.console.pages.fleet.urls")),
    path("", include("seatrial.console.pages.people.urls")),
    path("", include("seatrial.console.pages.changes.urls")),
    path("", include("seatrial.console.pages.runs.urls")),
    path("", include("seatrial.console.pages.telemetry.urls")),
    path("", include("seatrial.console.pages.faults.urls")),
    path("", include("seatrial.console.pages.diagnosis.urls")),
    path("", include("seatrial.console.pages.capacity.urls")),
]
