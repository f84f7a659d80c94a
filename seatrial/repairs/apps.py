from django.apps import AppConfig


class RepairsConfig(AppConfig):
    name = "seatrial.repairs"

    def ready(self) -> None:
        """Registers with the inventory, a lower layer, to hear of faults that are withdrawn."""
        from seatrial.inventory.journal import removal
        from seatrial.repairs import withdrawn_faults

        removal.fault_listeners.append(withdrawn_faults.let_go)
