from django.urls import path

from seatrial.console.pages.diagnosis import alerts, diagnosing, silences

urlpatterns = [
    path("diagnosis/", diagnosing.diagnosis, name="diagnosis"),
    path("alerts/", alerts.alert_list, name="alerts"),
    path("alerts/<int:pk>/", alerts.alert_detail, name="alert"),
    path("alerts/<int:pk>/close/", alerts.close, name="alert-close"),
    path("alerts/silences/", silences.silence_list, name="silences"),
    path("alerts/silences/new/", silences.new, name="silence-new"),
    path("alerts/silences/<int:pk>/end/", silences.end, name="silence-end"),
]
