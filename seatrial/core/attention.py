"""What a feature gives to the list of things that wait for a person: see `console.attention`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from django.db.models import QuerySet, TextChoices

from seatrial.core.actors import Actor


class HasId(Protocol):
    @property
    def pk(self) -> Any: ...


Row = TypeVar("Row", bound=HasId)


class Severity(TextChoices):
    CRITICAL = "critical"  # it gets worse while it waits
    WARNING = "warning"  # work has stopped
    NOTICE = "notice"  # someone has asked


@dataclass(frozen=True, kw_only=True)
class Item:
    sentence: str
    detail: str = ""  # the cause, in the words of whoever or whatever gave it
    cluster: str
    since: datetime | None  # None for a question that has always been open
    deadline: datetime | None = None  # when Seatrial decides by itself
    # The button only leads to the page where the step is taken. Items move as the list refreshes,
    # so a button that acted could be pressed for the wrong one.
    next_step: str
    url: str
    simulated: bool = False


class Kind(ABC, Generic[Row]):
    """One kind of thing that waits for a person. It takes a fixed number of queries."""

    name: ClassVar[str]
    label: ClassVar[str]
    severity: ClassVar[Severity]

    @abstractmethod
    def rows(self, actor: Actor) -> QuerySet[Any, Row] | list[Row]:
        """Those that the actor may act on, the most pressing first, with all that `item` reads."""

    @abstractmethod
    def item(self, row: Row) -> Item: ...
