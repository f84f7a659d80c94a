from django.apps import AppConfig


class MonitoringConfig(AppConfig):
    name = "seatrial.monitoring"

    def ready(self) -> None:
        """Registers telemetry sources with the inventory, a lower layer that cannot import them."""
        from seatrial.inventory.corrections.features import FEATURES
        from seatrial.inventory.journal import undoing
        from seatrial.inventory.models import Source
        from seatrial.inventory.sources.kinds import KINDS, SINGLE
        from seatrial.monitoring import corrections
        from seatrial.monitoring.telemetry.sources import exporters, probe, prometheus

        KINDS[Source.Kind.TELEMETRY] = probe.ProbeSettings
        KINDS[Source.Kind.DCGM] = exporters.ExporterSettings
        KINDS[Source.Kind.PROMETHEUS] = prometheus.PrometheusSettings
        SINGLE.add(Source.Kind.TELEMETRY)
        FEATURES.append(corrections.Monitoring())
        undoing.sampled_since = corrections.sampled_since
