from seatrial.health.models.jobs import Account, Job, JobNode
from seatrial.health.models.telemetry import Hour, Minute

__all__ = ["Account", "Hour", "Job", "JobNode", "Minute"]
