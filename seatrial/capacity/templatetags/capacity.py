"""Template filters for the badges and figures of jobs, capacity requests and usage."""

from datetime import timedelta

from django import template
from django.utils.html import format_html

from seatrial.capacity.granted import Given
from seatrial.capacity.jobs import pending_reasons
from seatrial.capacity.models import CapacityRequest, Job
from seatrial.core.templatetags import ui
from seatrial.core.text import duration_in_words

register = template.Library()

_UNKNOWN = format_html('<span class="muted" title="Not known">{}</span>', "–")
_BADGE_STYLES = {
    **dict.fromkeys([*Job.FAILURES, Job.State.TIMEOUT], "failed"),
    **dict.fromkeys([Job.State.PREEMPTED, Job.State.REQUEUED], "rolled_back"),
    Job.State.PENDING: "held",
}


@register.filter
def job_state(job: Job) -> str:
    if job.is_stale:
        return ui.badge("stale", f"Last seen {job.get_state_display().lower()}")
    return ui.badge(_BADGE_STYLES.get(Job.State(job.state), job.state), job.get_state_display())


@register.filter
def meaning(job: Job) -> str:
    return ui.with_code(pending_reasons.meaning(job.reason))


@register.filter
def request_state(asked: CapacityRequest) -> str:
    if (granted := Given.of(asked)) and granted.is_short:
        return ui.badge("partial", "Granted in part")
    tone = {"open": "in_review", "granted": "approved"}.get(asked.state, "")
    return ui.badge(tone, asked.get_state_display())


@register.filter
def given(asked: CapacityRequest) -> Given | None:
    return Given.of(asked)


@register.filter
def duration(time: timedelta | float | None) -> str:
    if time is None:
        return _UNKNOWN
    return duration_in_words(time.total_seconds() if isinstance(time, timedelta) else time)


@register.filter
def amount(value: float | None) -> str:
    if value is None:
        return _UNKNOWN
    return f"{value:z,.0f}" if abs(value) >= 10 else f"{value:z.1f}".removesuffix(".0")


@register.filter
def share(part: float) -> str:
    return "<1%" if 0 < part < 0.01 else f"{part:.0%}"
