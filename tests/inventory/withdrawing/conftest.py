from datetime import UTC, datetime, timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from seatrial.core.actors import Actor
from seatrial.inventory.journal.tables import all_fields
from seatrial.inventory.models import Import
from seatrial.inventory.services import withdrawals
from seatrial.inventory.services.file_imports import import_files

# What a withdrawal leaves on record.
_RECORDS = {"Import", "ImportStep", "JournalEntry", "Hold"}
# What is worked out afresh, and when a standard was set.
_IGNORED = "report_digest running_versions reviewed role expected_gbit_s expected_width set_at"


class Files:
    def __init__(self, world):
        self.world = world
        world.clock.move_to(datetime(2026, 3, 10, tzinfo=UTC))

    def bring(self, text, name="saved.txt", **options):
        self.world.clock.move_to(timezone.now() + timedelta(minutes=1))
        files = [(name, text.encode)]
        [result] = import_files(Actor.shell(), self.world.cluster, files, **options)
        assert not result.problems
        return Import.objects.get(pk=result.parts[0].import_id)

    def withdraw(self, imported, **options):
        """Returns the names of what met each fate."""
        outcome = withdrawals.withdraw(Actor.shell(), imported, **options)
        self.notes, found = outcome.notes, {}
        for group in outcome.groups:
            found.setdefault((group.fate, group.kind), []).extend(group.items)
        return found

    @staticmethod
    def everything():
        """Every row that an import could have written, whatever the journal thinks it watches."""
        models = [
            *apps.get_app_config("inventory").get_models(),
            *apps.get_app_config("capacity").get_models(),
            *apps.get_app_config("repairs").get_models(),
            apps.get_model("core.Team"),
        ]
        found = {}
        for model in (each for each in models if each.__name__ not in _RECORDS):
            rows = model._base_manager.order_by("pk")
            if model.__name__ == "Event":
                rows = rows.exclude(kind__in=["correction", "hold"])
            is_keyless = model.__name__ in ("Standard", "PlannedLink")
            for place, row in enumerate(rows.values("pk", *all_fields(model, but=_IGNORED))):
                key = place if is_keyless else row["pk"]
                found |= {(model.__name__, key, name): row[name] for name in row if name != "pk"}
        return found


@pytest.fixture
def files(world):
    return Files(world)
