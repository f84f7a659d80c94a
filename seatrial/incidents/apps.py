from django.apps import AppConfig


class IncidentsConfig(AppConfig):
    name = "seatrial.incidents"

    def ready(self) -> None:
        """Registers a hook that saves evidence before a change disrupts an incident's node."""
        from seatrial.changes import disruptions
        from seatrial.incidents import bundles, corrections
        from seatrial.inventory.corrections.features import FEATURES

        disruptions.listeners.append(bundles.before_disruption)
        FEATURES.append(corrections.Incidents())
