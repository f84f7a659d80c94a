from seatrial.health.models.alerts import Alert, AlertNode, AlertRule, AlertState, Silence, Watch
from seatrial.health.models.incidents import Bundle, BundleFile, Hypothesis, Incident, Observation
from seatrial.health.models.jobs import Account, Job, JobNode
from seatrial.health.models.requests import CapacityRequest
from seatrial.health.models.telemetry import Hour, Minute, RackBudget

__all__ = [
    "Account",
    "Alert",
    "AlertNode",
    "AlertRule",
    "AlertState",
    "Bundle",
    "BundleFile",
    "CapacityRequest",
    "Hour",
    "Hypothesis",
    "Incident",
    "Job",
    "JobNode",
    "Minute",
    "Observation",
    "RackBudget",
    "Silence",
    "Watch",
]
