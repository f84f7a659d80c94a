import django_tables2 as tables
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from seatrial.capacity.filters import JobFilter
from seatrial.capacity.models import Account, Job
from seatrial.capacity.templatetags import capacity
from seatrial.core import excerpts
from seatrial.core.services import people
from seatrial.core.templatetags import ui
from seatrial.core.views import columns
from seatrial.core.views.base import Request, page
from seatrial.core.views.lists import Options, Table, listing
from seatrial.inventory.models import Asset, Scheduler

MAX_NODES, MAX_RUNS = 64, 20


class JobTable(Table):
    key = columns.Part("capacity/parts/job_link.html", "job", "Job")
    state = tables.Column("State")
    team = tables.Column("Team", order_by="team__name")
    user = tables.Column("User")
    gpus = tables.Column("GPUs", attrs=columns.NUMBER)
    submitted_at = columns.Shown(ui.when, "Submitted")
    waited = columns.Shown(capacity.duration, "Waited", orderable=False, attrs=columns.NUMBER)
    elapsed = columns.Shown(capacity.duration, "Ran", orderable=False, attrs=columns.NUMBER)
    reason = tables.Column("Reason", orderable=False)

    def render_state(self, record: Job) -> str:
        return capacity.job_state(record)

    def render_reason(self, value: str) -> str:
        return value.partition(":")[0][:40]


@page
def job_list(request: Request) -> HttpResponse:
    rows = Job.objects.visible_to(request.actor).select_related("team").defer("node_list")
    accounts = Account.objects.visible_to(request.actor).order_by()
    in_use = set(accounts.values_list("scheduler", flat=True).distinct())
    menus: dict[str, Options] = {
        "state": Job.State.choices,
        "team": [team.name for team in people.teams_visible_to(request.actor)],
        "scheduler": [choice for choice in Scheduler.choices if choice[0] in in_use],
    }
    newest = rows.order_by(F("ended_at").desc(nulls_first=True), "-pk")
    found = listing(request, newest, JobFilter, JobTable, menus)
    return render(request, "capacity/jobs.html", {"listing": found})


@page
def job_detail(request: Request, pk: int) -> HttpResponse:
    visible = Job.objects.visible_to(request.actor)
    job = get_object_or_404(visible.select_related("cluster", "team"), pk=pk)
    runs = visible.filter(cluster=job.cluster, scheduler=job.scheduler, key=job.key)
    other_runs = runs.exclude(pk=job.pk).order_by("-submitted_at", "-started_at")
    nodes = Asset.all_objects.visible_to(request.actor).filter(jobs=job).with_status()
    context = {
        "job": job,
        "nodes": excerpts.paged(request, "nodes", nodes, MAX_NODES),
        "other_runs": excerpts.paged(request, "runs", other_runs, MAX_RUNS),
    }
    return render(request, "capacity/job.html", context)
