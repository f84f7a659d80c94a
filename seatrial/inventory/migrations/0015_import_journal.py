from datetime import timedelta
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

# The reports of one file were made one right after the other.
ONE_FILE = timedelta(seconds=1)


def group_reports(apps: Any, schema_editor: object) -> None:
    """Gives each earlier file an import, with a step for each of its reports."""
    Import, ImportStep, Report = (
        apps.get_model("inventory", name) for name in ("Import", "ImportStep", "Report")
    )
    files: list[list[Any]] = []
    last, parts = None, set[tuple[int | None, str]]()
    for report in Report.objects.select_related("asset").defer("content").order_by("pk"):
        if (
            last is None
            or (last.cluster_id, last.file_name, last.imported_by)
            != (report.cluster_id, report.file_name, report.imported_by)
            or report.imported_at - last.imported_at > ONE_FILE
            or (report.asset_id, report.kind) in parts
        ):
            files.append([])
            parts = set()
        files[-1].append(last := report)
        parts.add((report.asset_id, report.kind))
    for reports in files:
        first, nodes = reports[0], {each.asset.name for each in reports if each.asset}
        imported = Import.objects.create(
            cluster_id=first.cluster_id,
            file_name=first.file_name,
            kind=first.kind,
            summary=f"{len(nodes):,} nodes" if len(nodes) > 1 else min(nodes or [first.summary]),
            imported_by=first.imported_by,
            imported_at=first.imported_at,
        )
        ImportStep.objects.bulk_create(
            ImportStep(imported=imported, report=each, at=each.imported_at, journalled=False)
            for each in reports
        )


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0008_time_zones"),
        ("inventory", "0014_corrections"),
    ]

    operations = [
        migrations.CreateModel(
            name="Import",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file_name", models.CharField(max_length=255)),
                ("kind", models.CharField(max_length=30)),
                (
                    "summary",
                    models.TextField(blank=True, help_text="The nodes or the sheets that it has."),
                ),
                (
                    "digest",
                    models.CharField(
                        db_index=True, help_text="Of the file and its nodes.", max_length=64
                    ),
                ),
                ("imported_by", models.CharField(max_length=150)),
                ("imported_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("withdrawn_by", models.CharField(blank=True, max_length=150)),
                ("withdrawn_at", models.DateTimeField(blank=True, null=True)),
                ("reason", models.TextField(blank=True, help_text="Why it was withdrawn.")),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="core.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="ImportStep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "outdated",
                    models.BooleanField(default=False, help_text="Something newer was in its way."),
                ),
                (
                    "journalled",
                    models.BooleanField(
                        default=True, help_text="False for those of version 0.1.0."
                    ),
                ),
                (
                    "imported",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="inventory.import",
                    ),
                ),
                (
                    "report",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="steps",
                        to="inventory.report",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="JournalEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("table", models.CharField(max_length=20)),
                ("row", models.PositiveBigIntegerField(help_text="Its ID. The row may be gone.")),
                ("added", models.BooleanField(default=False)),
                (
                    "seen",
                    models.BooleanField(
                        default=False, help_text="The file says that the row exists."
                    ),
                ),
                ("before", models.JSONField(default=dict)),
                (
                    "after",
                    models.JSONField(
                        default=dict, help_text="For an added row, what is not the default."
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="entries",
                        to="inventory.importstep",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "journal entries",
                "ordering": ["id"],
                "indexes": [
                    models.Index(fields=["table", "row"], name="inventory_j_table_397147_idx")
                ],
            },
        ),
        migrations.RunPython(group_reports, migrations.RunPython.noop),
    ]
