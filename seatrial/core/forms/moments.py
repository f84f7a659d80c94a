"""Fields for a date with a time. The browser's own field knows no zone, so these add it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

from django import forms
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString

from seatrial.core import time_zones
from seatrial.core.errors import Invalid


class Typed(str):
    """A time as a browser sends it, and what came beside it."""

    zone: ZoneInfo
    fold: str  # "0" or "1": which is meant, of a time that happens twice

    def __new__(cls, text: str, zone: str = "", fold: str = "") -> Self:
        typed = super().__new__(cls, text)
        typed.zone = time_zones.first_known(zone, timezone.get_current_timezone_name())
        typed.fold = fold
        return typed

    def moment(self) -> datetime:
        """Raises ValueError. A link may give an offset, which then decides."""
        moment = datetime.fromisoformat(self)
        if moment.year in (MINYEAR, MAXYEAR):
            raise OverflowError  # an offset could take it out of `datetime`'s range
        if moment.tzinfo:
            return moment.astimezone(self.zone)
        return moment.replace(tzinfo=self.zone, fold=int(self.fold == "1"))

    @property
    def says_which(self) -> bool:
        return self.fold in ("0", "1") or bool(datetime.fromisoformat(self).tzinfo)


class MomentInput(forms.TextInput):
    """Sends the zone that it showed, which is the one meant even if the person's has changed."""

    input_type = "datetime-local"

    def __init__(self, zone_field: str = "") -> None:
        super().__init__()
        self.zone_field = zone_field

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> Typed | None:
        if not (text := str(data.get(name) or "").strip()):
            return None
        zone = data.get(self.zone_field or f"{name}_zone", "")
        return Typed(text, zone, data.get(f"{name}_fold", ""))

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        typed = value if isinstance(value, Typed) else Typed(str(value or ""))
        text, folds = str(typed), []
        with suppress(ValueError, OverflowError):
            moment = typed.moment()
            text = moment.replace(tzinfo=None).isoformat(timespec="minutes")
            if time_zones.is_repeated(moment):
                folds = [
                    (moment.replace(fold=fold), typed.says_which and fold == moment.fold)
                    for fold in (0, 1)
                ]
        context = {
            "name": name,
            "input": super().render(name, text, attrs, renderer),
            "zone": typed.zone,
            "zone_field": self.zone_field,
            "folds": [(time_zones.abbreviation(each), chosen) for each, chosen in folds],
        }
        return render_to_string("core/parts/moment.html", context)


class MomentField(forms.Field):
    """In the person's zone."""

    widget = MomentInput

    def to_python(self, typed: Typed | None) -> datetime | None:
        if typed is None:
            return None
        try:
            moment = typed.moment()
        except OverflowError:
            raise forms.ValidationError("That year is out of range.") from None
        except ValueError:
            raise forms.ValidationError("Enter a date and a time.") from None
        if time_zones.is_skipped(moment):
            raise forms.ValidationError(
                f"The clocks skip {moment:%H:%M} on that day in {typed.zone}. Choose another time."
            )
        if time_zones.is_repeated(moment) and not typed.says_which:
            raise forms.ValidationError(
                f"{moment:%H:%M} happens twice on that day in {typed.zone}. Choose which you mean.",
                code="repeated",
            )
        return self.result(moment)

    def result(self, moment: datetime) -> datetime:
        # With a fixed offset, since Python compares and subtracts a zone's times by their clocks.
        return datetime.fromisoformat(moment.isoformat())


class WallClockField(MomentField):
    """In the zone that another field names, which is stored beside it."""

    def __init__(self, zone_field: str, **options: Any) -> None:
        super().__init__(widget=MomentInput(zone_field), **options)

    def result(self, moment: datetime) -> datetime:
        return wall_clock(moment)


def wall_clock(moment: datetime) -> datetime:
    """Without its zone. Only a time that happens twice keeps an offset, to say which it is."""
    if moment.tzinfo and time_zones.is_repeated(moment):
        return datetime.fromisoformat(moment.isoformat())
    return moment.replace(tzinfo=None)


def read_moment(data: Mapping[str, Any], name: str) -> datetime | None:
    """For a dialog, which includes `core/parts/moment.html` and has no form class."""
    try:
        return MomentField().to_python(MomentInput().value_from_datadict(data, {}, name))
    except forms.ValidationError as error:
        control = f"{name}_fold" if error.code == "repeated" else name
        raise Invalid(*error.messages, field=control) from None
