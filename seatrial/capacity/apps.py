from django.apps import AppConfig


class CapacityConfig(AppConfig):
    name = "seatrial.capacity"

    def ready(self) -> None:
        """Registers job sources, file imports and the alerts' job lookup.

        The inventory and monitoring apps are lower layers, so they cannot import these.
        """
        from seatrial.capacity import corrections
        from seatrial.capacity.jobs import files, for_alerts, journal_tables, sources
        from seatrial.inventory.corrections.features import FEATURES
        from seatrial.inventory.imports.stores import STORES
        from seatrial.inventory.journal import tables
        from seatrial.inventory.models import Source
        from seatrial.inventory.sources.kinds import KINDS, SINGLE
        from seatrial.monitoring.alerts import job_lookup

        KINDS[Source.Kind.SLURM_JOBS] = sources.SlurmJobsSettings
        KINDS[Source.Kind.PODS] = sources.PodsSettings
        SINGLE.update([Source.Kind.SLURM_JOBS, Source.Kind.PODS])
        STORES["slurm-sacct"] = files.store_accounting
        STORES["k8s-pods"] = files.store_pods
        tables.OTHERS += [journal_tables.JOBS, journal_tables.ACCOUNTS]
        job_lookup.jobs = for_alerts
        FEATURES.append(corrections.Capacity())
