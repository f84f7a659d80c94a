from django.apps import AppConfig


class HealthConfig(AppConfig):
    name = "seatrial.health"
