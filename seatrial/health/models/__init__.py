from seatrial.health.models.telemetry import Hour, Minute

__all__ = ["Hour", "Minute"]
