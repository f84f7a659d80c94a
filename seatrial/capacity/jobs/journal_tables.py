"""How the journal of imports keeps jobs and their accounts."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef

from seatrial.capacity.models import Account, Job, JobNode
from seatrial.inventory.journal.tables import Table, Values, all_fields


class _Jobs(Table):
    def write(self, pk: int, values: Values) -> None:
        super().write(pk, values)
        if values.get("node_list") == "":  # it is waiting again
            JobNode.objects.filter(job=pk).delete()


class _Accounts(Table):
    def in_use(self, pks: Collection[int]) -> dict[int, str]:
        jobs = Job.objects.filter(
            cluster=OuterRef("cluster"), scheduler=OuterRef("scheduler"), account=OuterRef("name")
        )
        used = Account.objects.filter(Exists(jobs), pk__in=pks)
        return dict.fromkeys(used.values_list("pk", flat=True), "jobs")


JOBS = _Jobs(
    "job",
    Job,
    "job",
    all_fields(Job, but="cluster scheduler key team simulated"),
    witnesses=("seen_at",),
    parts=(JobNode,),
)
ACCOUNTS = _Accounts("account", Account, "account", ("team_id",), witnesses=("team_id",))
