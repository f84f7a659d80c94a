from seatrial.health.models.jobs import Account, Job, JobNode
from seatrial.health.models.requests import CapacityRequest
from seatrial.health.models.telemetry import Hour, Minute

__all__ = ["Account", "CapacityRequest", "Hour", "Job", "JobNode", "Minute"]
