from seatrial.health.models.alerts import Alert, AlertNode, AlertRule, AlertState, Silence, Watch
from seatrial.health.models.jobs import Account, Job, JobNode
from seatrial.health.models.requests import CapacityRequest
from seatrial.health.models.telemetry import Hour, Minute

__all__ = [
    "Account",
    "Alert",
    "AlertNode",
    "AlertRule",
    "AlertState",
    "CapacityRequest",
    "Hour",
    "Job",
    "JobNode",
    "Minute",
    "Silence",
    "Watch",
]
