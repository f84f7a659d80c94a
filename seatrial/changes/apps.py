from django.apps import AppConfig


class ChangesConfig(AppConfig):
    name = "seatrial.changes"

    def ready(self) -> None:
        from seatrial.changes import corrections, group_names, library
        from seatrial.inventory import acceptance
        from seatrial.inventory.corrections.features import FEATURES
        from seatrial.inventory.services import groups

        acceptance.suite_names = lambda: library.suites().items
        groups.plans_naming = group_names.plans_naming
        groups.rename_in_plans = group_names.rename_in_plans
        FEATURES.append(corrections.Changes())
