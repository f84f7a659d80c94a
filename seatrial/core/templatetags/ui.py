"""Template filters and tags that every page shares. Loaded in every template."""

import re
from datetime import datetime
from itertools import cycle
from typing import Any
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import mark_safe
from django.utils.timesince import timesince, timeuntil

from seatrial.core import disk, text, time_zones
from seatrial.core.actors import Actor
from seatrial.core.excerpts import PAGE_SIZE, Excerpt
from seatrial.core.permissions import Permission

register = template.Library()

# A time up to this many seconds in the future is taken for clock skew, and shown as "just now".
CLOCK_SKEW = 5
_WORD = re.compile(r"\S+")

# Any state that is not here is neutral, so that nothing unknown looks good.
_TONES = {
    "good": """active applied approved as_planned back_in_service completed confirmed current
        delivered fixed good in_service pass passed present read resolved succeeded up verified""",
    "busy": """applying applying_next awaiting baselining changing clearing collecting confirming
        draining measuring recording repairing restoring running sent soaking verifying""",
    "warn": """awaiting_part blocked cordoned degraded differs drained empty errors flapping held
        in_review inconclusive kept miscabled narrow no_data not_as_planned open overridden partial
        partly_applied paused slow suspended unclear undecided waived warning wrong_rail""",
    "undo": "confirming_rollback reclaiming reverifying rolled_back rolling_back undoing undone",
    "bad": """bad critical down exposed fail failed failing firing lost missing not_installed
        not_ready partly_undone quarantine quarantined rejected timed_out unreachable""",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}


@register.filter
def tone(state: str) -> str:
    return _TONE_OF.get(str(state), "neutral")


@register.filter
def badge(state: str, label: str = "") -> str:
    """A state as a word and a colour."""
    word = label or getattr(state, "label", "") or str(state).replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}</span>', tone(state), word or "Unknown")


@register.filter
def simulated(is_simulated: bool) -> str:
    return format_html('<span class="simulated">{}</span>', "Simulated") if is_simulated else ""


@register.filter
def with_code(sentence: str) -> str:
    """What is between backticks, as code."""
    forms = cycle(["{}", "<code>{}</code>"])
    parts = ([format_html(next(forms), part)] for part in sentence.split("`"))
    return format_html_join("", "{}", parts)


@register.filter
def unbroken(value: object) -> str:
    """Text in which a line may end after a host list's commas, but not inside a range or version.

    A browser does the opposite: it breaks `gpu[001-004,007]` at the hyphen, and not at the comma.
    """
    # Escaping adds no space, comma or hyphen, so the words are the same after it.
    html = escape(value)
    return mark_safe(_WORD.sub(_unbroken_word, html)) if "-" in html or "," in html else html


@register.filter
def figure(value: float | None) -> str:
    """A measurement, to about four digits."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


@register.filter
def signed_percent(change: float | None) -> str:
    return "–" if change is None else f"{change:+z.1f}%"


@register.filter
def gib(mib: int | None) -> str:
    return f"{mib / 1024:,.0f} GiB" if mib else "–"


@register.filter
def on_off(setting: bool | None) -> str:
    return "–" if setting is None else "On" if setting else "Off"


@register.filter
def ago(moment: datetime | None) -> str:
    if not moment:
        return "never"
    now = timezone.now()
    if abs((now - moment).total_seconds()) < 60:
        words = "just now" if (moment - now).total_seconds() < CLOCK_SKEW else "in under a minute"
    elif moment < now:
        words = f"{timesince(moment, now, depth=1)} ago"
    else:
        words = f"in {timeuntil(moment, now, depth=1)}"
    return _time(moment, words)


@register.filter
def when(moment: datetime | None) -> str:
    return _time(moment, time_zones.in_words(moment)) if moment else "–"


@register.filter
def clock(moment: datetime | None) -> str:
    """The time of day alone, to the second."""
    return _time(moment, time_zones.in_words(moment, pattern="%H:%M:%S")) if moment else "–"


@register.filter
def with_local_times(sentence: str) -> str:
    """For text that was written for no one reader, such as a window's period."""
    return time_zones.with_local_times(str(sentence), timezone.get_current_timezone())


@register.simple_tag
def time_zone() -> str:
    return timezone.get_current_timezone_name()


@register.filter
def count(number: int, noun: str) -> str:
    return text.count(number, noun)


@register.filter
def can(actor: Actor, permission: str) -> bool:
    """For showing or hiding a control: `request.actor|can:"operate"`. Services decide."""
    return bool(actor) and actor.can_somewhere(Permission[permission.upper()])


@register.simple_tag
def may(actor: Actor, permission: str, cluster_id: int | None = None) -> bool:
    """The same for one cluster or, with none, for every cluster."""
    return bool(actor) and actor.can(Permission[permission.upper()], cluster_id)


@register.simple_tag
def disk_shortage() -> disk.Shortage | None:
    return disk.shortage()


@register.inclusion_tag("core/parts/rest_of.html", takes_context=True)
def rest_of(
    context: template.Context, rows: Excerpt[Any], route: str = "", noun: str = "", **query: object
) -> dict[str, object]:
    """Goes under a list that may be cut short. `route` and `query` lead to a page that has all."""
    if not rows:
        return {}

    def page_from(start: int) -> str:
        given = context["request"].GET.dict() | {f"{rows.name}-from": start}
        return f"?{urlencode(given)}#{rows.name}"

    links = []
    if route:
        links.append(("See all", reverse(route, query=query)))
    elif not rows.start and len(rows) < PAGE_SIZE:
        links.append(("See the rest", page_from(0)))
    else:
        links += [("Previous", page_from(rows.previous))] if rows.start else []
        links += [("Next", page_from(rows.end))] if rows.end < rows.total else []
    return {"rows": rows, "noun": noun, "links": links}


@register.simple_tag(takes_context=True)
def panels(context: template.Context, place: str, **values: object) -> str:
    """What other features add to this place on a page. They see the page's own variables."""
    assert context.template
    found = map(context.template.engine.get_template, settings.PANELS[place])
    with context.push(**values):
        return format_html_join("", "{}", ([panel.render(context)] for panel in found))


def _unbroken_word(found: re.Match[str]) -> str:
    word = found[0]
    is_list = word[0].isalpha() and "," in word[:-1]
    if not ((is_list or "-" in word) and any(map(str.isdigit, word))):
        return word
    pieces = re.split(r"(?<=,)(?!$)", word) if is_list else [word]
    return "".join(f'<span class="unbroken">{each}</span>' for each in pieces)


def _time(moment: datetime, words: str) -> str:
    zone = timezone.get_current_timezone()
    exact = f"{time_zones.in_words(moment, zone, time_zones.SECONDS)} ({zone})"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)
