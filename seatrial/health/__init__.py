"""Between changes: telemetry, alerts, diagnosis, incidents, jobs and capacity."""
