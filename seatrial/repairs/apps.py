from django.apps import AppConfig


class RepairsConfig(AppConfig):
    name = "seatrial.repairs"

    def ready(self) -> None:
        """Registers with the inventory, a lower layer, to hear of withdrawals and corrections."""
        from seatrial.inventory.corrections.features import FEATURES
        from seatrial.inventory.journal import removal
        from seatrial.repairs import corrections, withdrawn_faults

        removal.fault_listeners.append(withdrawn_faults.let_go)
        FEATURES.append(corrections.Repairs())
