from django.urls import path

from seatrial.changes.api.changes import Changes
from seatrial.changes.api.exposures import Exposures
from seatrial.changes.api.library import Procedures, Suites
from seatrial.changes.api.policy import Policies
from seatrial.changes.api.pools import Pools
from seatrial.changes.api.runs import Runs
from seatrial.changes.api.verdicts import References, Trends, Verdicts
from seatrial.changes.api.windows import Calendar, Windows
from seatrial.changes.views import (
    actions,
    calendar,
    calendar_feed,
    change_list,
    comments,
    detail,
    draining,
    edit_plan,
    evidence,
    library,
    policy,
    rehearsals,
    remediation,
    runs,
    verdicts,
    windows,
)

urlpatterns = [
    path("changes/", change_list.change_list, name="changes"),
    path("changes/new/", edit_plan.write, name="change-new"),
    path("changes/matches/", edit_plan.matches, name="change-matches"),
    path("changes/<int:pk>/", detail.change_detail, name="change"),
    path("changes/<int:pk>/evidence/", evidence.change_evidence, name="change-evidence"),
    path("changes/<int:pk>/edit/", edit_plan.write, name="change-edit"),
    path("changes/<int:pk>/submit/", actions.submit, name="change-submit"),
    path("changes/<int:pk>/answer/", actions.answer, name="change-answer"),
    path("changes/<int:pk>/pause/", actions.pause, name="change-pause"),
    path("changes/<int:pk>/resume/", actions.resume, name="change-resume"),
    path("changes/<int:pk>/cancel/", actions.cancel, name="change-cancel"),
    path("changes/<int:pk>/roll-back/", actions.roll_back, name="change-roll-back"),
    path("changes/<int:pk>/defer/", draining.defer, name="change-defer"),
    path("changes/<int:pk>/kill/", draining.kill, name="change-kill"),
    path("changes/<int:pk>/units/<int:unit_id>/decide/", actions.decide, name="change-decide"),
    path("changes/<int:pk>/rehearse/", rehearsals.rehearse, name="change-rehearse"),
    path("changes/<int:pk>/rehearsal/", rehearsals.results, name="change-rehearsal"),
    path("changes/<int:pk>/clone/", actions.clone, name="change-clone"),
    path("changes/<int:pk>/find-cause/", actions.find_cause, name="change-find-cause"),
    path("changes/<int:pk>/review/", actions.review_emergency, name="change-review"),
    path("changes/<int:pk>/comment/", comments.comment, name="change-comment"),
    path("changes/<int:pk>/revisions/", comments.revisions, name="change-revisions"),
    path("calendar/", calendar.month, name="calendar"),
    path("calendar/seatrial.ics", calendar_feed.feed, name="calendar-feed"),
    path("windows/", windows.window_list, name="windows"),
    path("windows/new/", windows.add_window, name="window-new"),
    path("windows/<int:pk>/delete/", windows.delete_window, name="window-delete"),
    path("policy/", policy.policies, name="policy"),
    path("policy/<int:pk>/", policy.configure, name="policy-set"),
    path("library/", library.library_page, name="library"),
    path("nodes/<int:pk>/benchmark/", runs.benchmark, name="node-benchmark"),
    path("pools/<int:pk>/draft/", remediation.draft, name="pool-draft"),
    path("exposures/draft/", remediation.draft_fix, name="exposures-draft"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/new/", runs.start, name="run-new"),
    path("runs/<int:pk>/", runs.run_detail, name="run"),
    path("runs/<int:pk>/cancel/", runs.cancel, name="run-cancel"),
    path("runs/<int:pk>/pin/<int:participant_id>/", runs.pin_baseline, name="run-pin"),
    path("runs/compare/", verdicts.compare, name="run-compare"),
    path("verdicts/<int:pk>/", verdicts.verdict_detail, name="verdict"),
    path("trends/", verdicts.trend_list, name="trends"),
]

# Under /api/v1/.
endpoints = {
    "pools": Pools,
    "exposures": Exposures,
    "changes": Changes,
    "windows": Windows,
    "calendar": Calendar,
    "policies": Policies,
    "procedures": Procedures,
    "suites": Suites,
    "references": References,
    "runs": Runs,
    "verdicts": Verdicts,
    "trends": Trends,
}
