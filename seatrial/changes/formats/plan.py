"""A plan, as its author writes it, and the frozen copy that is approved and run."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from seatrial.changes.formats.draining import Draining
from seatrial.changes.formats.procedure import FormatVersion, Identifier, Risk
from seatrial.changes.formats.reference_figures import References
from seatrial.changes.formats.stack import MAX_PARTS, Part, Stack
from seatrial.changes.formats.suite import Suite
from seatrial.core.documents import Document
from seatrial.core.errors import Problem
from seatrial.core.text import printable

FIRST_YEAR, LAST_YEAR = 2000, 2999

_WEEK_MINUTES = 7 * 24 * 60
_TIME_ADVICE = "write each time like 2027-01-31 22:00"


def _joined(hosts: object) -> object:
    return ",".join(map(str, hosts)) if isinstance(hosts, list) else hosts


def _as_text(value: object) -> object:
    # Not floats: 570.10 has already lost its last digit.
    if isinstance(value, int):
        return str(value).lower()
    return printable(value) if isinstance(value, str) else value


def _as_time(moment: object, parse: Callable[[object], datetime]) -> datetime:
    # A bare number would be read as a Unix time: 20270131220000 is in the year 2612.
    if not re.fullmatch(r"\s*[\d.]+\s*", str(moment)):
        with suppress(ValidationError):
            return parse(moment)
    raise ValueError(_TIME_ADVICE)


HostList = Annotated[
    str | None, BeforeValidator(_joined, json_schema_input_type=str | list[str] | None)
]
Moment = Annotated[datetime, WrapValidator(_as_time)]
Parameters = dict[Identifier, Annotated[str, BeforeValidator(_as_text)]]


class Targets(Document):
    """The nodes that match everything given."""

    hosts: HostList = Field(default=None, description="Such as gpu[001-128].")
    pool: str | None = None
    rack: str | None = None
    team: str | None = None
    gpu_model: str | None = None
    driver: Annotated[str | None, BeforeValidator(_as_text)] = Field(
        default=None, description="Such as 570, or <580."
    )
    exclude: HostList = None

    @field_validator("hosts", mode="before")
    @classmethod
    def _is_not_an_empty_list(cls, hosts: object) -> object:
        # A script that found no hosts must not end up with the whole pool.
        if hosts == []:
            raise ValueError("the list is empty")
        return hosts

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not any(self.model_dump(exclude={"exclude"}).values()):
            raise ValueError(
                Problem(
                    "give hosts, or a pool, rack, team, gpu_model or driver",
                    "hosts",
                    "name some nodes, or choose a pool, a rack, a team, a GPU model or a driver",
                )
            )
        return self


class Rollback(Document):
    scope: Literal["failed", "all"] = Field(
        description="When a node fails: roll back only what failed, or the earlier waves too."
    )
    recovery: str = Field(default="", max_length=10_000)


class Waves(Document):
    canary: int = Field(default=1, ge=1, le=10_000, description="How many nodes go first.")
    size: int = Field(default=8, ge=1, le=10_000, description="How many nodes each later wave has.")
    soak_minutes: int = Field(
        default=0,
        ge=0,
        le=_WEEK_MINUTES,
        description="After each wave its nodes are watched in service for this long.",
    )
    gate: Literal["none", "canary", "every"] = Field(
        default="none", description="After which waves it pauses for a person."
    )


class Limits(Document):
    max_out: int = Field(default=8, ge=1, le=100_000)
    drain_minutes: int = Field(default=240, ge=1, le=_WEEK_MINUTES)
    decision_minutes: int = Field(default=60, ge=1, le=_WEEK_MINUTES)
    held_nodes: Literal["skip", "wait", "include"] = "skip"
    per_rack: int | None = Field(default=None, ge=1, le=100_000)
    per_pool: int | None = Field(default=None, ge=1, le=100_000)
    per_team: int | None = Field(default=None, ge=1, le=100_000)

    def per(self, kind: str) -> int | None:
        return {"rack": self.per_rack, "pool": self.per_pool, "team": self.per_team}[kind]


class Period(Document):
    start: Moment
    end: Moment
    timezone: str = "UTC"

    @model_validator(mode="after")
    def _is_real(self) -> Self:
        for key, moment in (("start", self.start), ("end", self.end)):
            if not FIRST_YEAR <= moment.year <= LAST_YEAR:
                words = f"choose a year from {FIRST_YEAR} to {LAST_YEAR}"
                raise ValueError(Problem(_TIME_ADVICE, key, words))
        if self.ends_at <= self.starts_at:
            raise ValueError(Problem("it must end after it starts", "end"))
        return self

    @property
    def starts_at(self) -> datetime:
        return self._instant(self.start)

    @property
    def ends_at(self) -> datetime:
        return self._instant(self.end)

    def _instant(self, moment: datetime) -> datetime:
        try:
            zone = ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            problem = f"“{self.timezone}” is not a time zone like Europe/Oslo"
            raise ValueError(Problem(problem, "timezone")) from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise ValueError(
                    f"{moment:%Y-%m-%d %H:%M} happens twice or never in {self.timezone}, as the "
                    "clocks change: choose another time, or add its UTC offset"
                )
        return moment.astimezone(UTC)


def _named(window: object) -> object:
    return {"name": window} if isinstance(window, str) else window


class WindowChoice(Document):
    """A shared window by name, or a period for this change alone."""

    name: str | None = None
    start: Moment | None = None
    end: Moment | None = None
    timezone: str | None = None
    then: list[str] = Field(
        default=[],
        max_length=10,
        description="Shared windows in which it goes on, if it has not finished.",
    )
    occurrences: int = Field(
        default=1, ge=1, le=60, description="Of each window that repeats, how many it may use."
    )
    not_before: date | None = Field(
        default=None, description="It uses nothing before this day begins, in each window's zone."
    )

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        problem = "give a window's name, or a start and an end"
        if bool(self.name) == bool(self.start or self.end):
            words = "choose a shared window or give times of its own, but not both"
            raise ValueError(Problem(problem, "name", words))
        if bool(self.start) != bool(self.end):
            lacking = "end" if self.start else "start"
            raise ValueError(Problem(problem, lacking, f"give its {lacking} too"))
        return self

    def period(self) -> Period:
        return Period.from_data(
            self.model_dump(include=set(Period.model_fields), exclude_none=True)
        )


class PlanPart(Document):
    """A procedure by name, with its parameters."""

    name: str
    parameters: Parameters = {}


class Plan(Document):
    """A draft may lack its rollback and window; a submission may not."""

    version: FormatVersion = 1
    title: str = Field(min_length=1, max_length=200)
    description: str = Field(default="", max_length=10_000)
    cluster: str | None = None
    targets: Targets
    procedure: str | None = Field(
        default=None, description="Give this and `parameters`, or a list of `procedures`."
    )
    parameters: Parameters = {}
    procedures: list[PlanPart] | None = Field(default=None, min_length=1, max_length=MAX_PARTS)
    find_cause: bool = Field(
        default=False,
        description="Apply the parts one at a time on one unit, judge each, and put it back.",
    )
    rollback: Rollback | None = None
    waves: Waves = Waves()
    limits: Limits = Limits()
    drain: Draining = Draining()
    suite: str = "quick"
    controls: HostList = Field(
        default=None,
        description="Untouched nodes, measured beside each wave, that show what the room did.",
    )
    window: Annotated[
        WindowChoice | None,
        BeforeValidator(_named, json_schema_input_type=WindowChoice | str | None),
    ] = None
    staging_pool: str | None = Field(
        default=None, description="It starts only once the same change has succeeded on this pool."
    )
    emergency: str = Field(
        default="",
        max_length=2000,
        description="Why it cannot wait. It needs one approver, passes freezes, and is reviewed.",
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.procedure) == bool(self.procedures):
            raise ValueError("give either one `procedure`, or a list of `procedures`")
        if self.procedures and self.parameters:
            raise ValueError("with a list of `procedures`, each has its own `parameters`")
        return self

    @property
    def parts(self) -> list[PlanPart]:
        return self.procedures or [PlanPart(name=self.procedure or "", parameters=self.parameters)]


def parts_as_data(parts: Sequence[tuple[str, Mapping[str, str]]]) -> dict[str, Any]:
    """The keys of a plan with these procedures and parameters. One is written in the short form."""
    if len(parts) == 1:
        return {"procedure": parts[0][0], "parameters": parts[0][1]}
    return {"procedures": [{"name": name, "parameters": values} for name, values in parts]}


class Frozen(Document):
    """Everything that workers need, so that nothing on disk can change an approved change.

    Like a plan, it is written with `procedure` and `parameters` if it has only one part.
    """

    plan: Plan
    parts: list[Part] = Field(min_length=1)
    suite: Suite
    references: References = References(version=1)

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "parts" in data:
            return data
        rest = {key: value for key, value in data.items() if key not in Part.model_fields}
        return rest | {"parts": [{key: data.get(key) for key in Part.model_fields}]}

    @model_serializer(mode="wrap")
    def _to_short_form(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        data: dict[str, Any] = serialize(self)
        if len(self.parts) == 1:
            data |= data.pop("parts")[0]
        return data

    @property
    def stack(self) -> Stack:
        return Stack(self.parts, one_at_a_time=self.plan.find_cause)

    @property
    def risk(self) -> Risk:
        return self.stack.risk

    @property
    def rolls_back_all(self) -> bool:
        return self.plan.rollback is not None and self.plan.rollback.scope == "all"

    @property
    def time_to_roll_back(self) -> timedelta:
        return timedelta(seconds=self.stack.longest_rollback_s + self.suite.longest_s)

    @property
    def time_to_finish(self) -> timedelta:
        """What a unit may need from now: measure, apply, measure, roll back, measure again."""
        measurements = 2 + self.stack.verdicts
        return timedelta(seconds=self.stack.longest_s + measurements * self.suite.longest_s)
