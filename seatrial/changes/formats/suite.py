"""A suite: which checks to run where, how often, and how small a drop they must detect."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from seatrial.changes.formats.benchmarks import BENCHMARKS, TRAITS, Benchmark, Metric, Trait
from seatrial.changes.formats.check_settings import EndpointSpec, ImageSpec, Key, MetricSpec
from seatrial.changes.formats.procedure import FormatVersion, Name
from seatrial.changes.formats.steps import Script
from seatrial.core.documents import Document

MIN_REPEATS = 3
_TILE_ROWS = 256
_MULTINODE_CHECKS = ("all_reduce", "training", "perftest")
_Adapter = Annotated[str, Field(pattern=r"^\w[\w.-]{0,63}$")]
_SETTINGS_THAT_AFFECT_FIGURES = {
    "name",
    "id",
    "seconds",
    "size",
    "precision",
    "program",
    "environment",
    "run",
}
# The settings that belong to one check.
_ONLY_FOR = {
    "precision": "matmul",
    "level": "dcgm_diag",
    "run": "command",
    "prints": "command",
    "endpoint": "endpoint",
}
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class CheckSpec(Document):
    name: str
    id: Key | None = Field(default=None, description="Tells apart two checks of one name.")
    title: str = Field(default="", max_length=60)
    required: bool = True
    only_on: list[Trait] = []
    except_on: list[Trait] = []
    team: str | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="It runs only on nodes on which this team has an allocation.",
    )
    correctness_only: bool = Field(
        default=False, description="Its results must be right, and its speed is not judged."
    )
    reference_gate: bool | None = None
    detect_pct: float | None = Field(default=None, gt=0, lt=100)
    repeats: int | None = Field(default=None, ge=1, le=1000)
    seconds: float = Field(default=1, gt=0, le=3600)
    size: int | None = Field(default=None, ge=1, le=65_536)
    precision: Literal["fp16", "bf16", "tf32", "fp32", "fp64"] | None = None
    timeout_s: int = Field(default=180, ge=1, le=86_400)
    environment: dict[_Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    image: ImageSpec | None = None
    program: str | None = Field(default=None, min_length=1)
    level: int | None = Field(default=None, ge=1, le=4)
    run: Script | None = None
    prints: list[MetricSpec] = Field(default=[], max_length=20)
    endpoint: EndpointSpec | None = None

    @field_validator("name")
    @classmethod
    def _is_built_in(cls, name: str) -> str:
        if name not in BENCHMARKS:
            raise ValueError(f"choose from {', '.join(BENCHMARKS)}")
        return name

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        for setting, name in _ONLY_FOR.items():
            if getattr(self, setting) and self.name != name:
                raise ValueError(f"{setting} is a setting of {name}, and not of {self.name}")
        if needed := {"command": "run", "endpoint": "endpoint"}.get(self.name):  # noqa: SIM102
            if not getattr(self, needed):
                raise ValueError(f"{self.name} needs the setting {needed}")
        if self.program and self.benchmark.program in ("", "/bin/sh"):
            raise ValueError(f"{self.name} runs no tool, so it has no program")
        if self.image and self.name == "health":
            raise ValueError("health is read from the host, and not in an image")
        if len({metric.name for metric in self.prints}) < len(self.prints):
            raise ValueError("each metric may be listed once")
        if self.size and not self.benchmark.sizes:
            raise ValueError(f"{self.name} has no size")
        if self.name == "cuda_matmul" and (self.size or 0) % _TILE_ROWS:
            raise ValueError(f"the size of cuda_matmul is a multiple of {_TILE_ROWS}")
        if not self.is_gate and (self.repeats or MIN_REPEATS) < MIN_REPEATS:
            raise ValueError(f"speed cannot be judged from fewer than {MIN_REPEATS} repeats")
        return self

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS[self.name]

    @property
    def key(self) -> str:
        return self.id or (f"{self.name}.{self.precision}" if self.precision else self.name)

    @property
    def heading(self) -> str:
        usual = self.benchmark.title + (f" in {self.precision.upper()}" if self.precision else "")
        named = f"{usual} {self.id}" if self.id and not self.benchmark.metrics else usual
        return self.title or named

    @property
    def metrics(self) -> dict[str, Metric]:
        """By the keys under which their samples are stored."""
        own = [metric.as_metric() for metric in self.prints]
        if self.endpoint:
            own = [Metric("ms", "", "p95 latency", "lower", at_most=self.endpoint.max_p95_ms)]
        return {self.key_of(metric.name): metric for metric in own or self.benchmark.metrics}

    def key_of(self, metric_name: str) -> str:
        return f"{self.key}.{metric_name}" if metric_name else self.key

    @property
    def is_gate(self) -> bool:
        return self.correctness_only or not any(each.unit for each in self.metrics.values())

    @property
    def where(self) -> str:
        """What limits the nodes that it runs on, in a few words."""
        limits = [f"for {self.team}"] if self.team else []
        limits += [TRAITS[each] for each in self._needs if each != "gpu"]
        return ", ".join(limits + [f"not {TRAITS[each]}" for each in self._excluded_traits])

    def applies_to(self, traits: Collection[str]) -> bool:
        if self.team and f"team:{self.team}" not in traits:
            return False
        if self.name == "all_reduce" and "gpu" in traits and "multi_gpu" not in traits:
            return False  # one rank moves nothing
        return set(self._needs) <= set(traits) and not set(self._excluded_traits) & set(traits)

    @property
    def _needs(self) -> list[Trait]:
        return list(dict.fromkeys((*self.benchmark.only_on, *self.only_on)))

    @property
    def _excluded_traits(self) -> list[Trait]:
        return list(dict.fromkeys((*self.benchmark.except_on, *self.except_on)))


class MultinodeSpec(Document):
    """The checks that run on pairs and groups of nodes."""

    detect_pct: float = Field(default=25, gt=0, lt=100)
    pairings: int = Field(
        default=2,
        ge=1,
        le=1000,
        description="How many others each node meets, before any is suspected.",
    )
    group_size: int = Field(default=8, ge=2, le=72)
    rails: Annotated[list[_Adapter], Field(max_length=32)] | None = Field(
        default=None,
        description="RDMA adapters, where they are not to be found from the inventory.",
    )
    checks: list[CheckSpec] = Field(min_length=1, max_length=20)

    @field_validator("checks")
    @classmethod
    def _can_span_nodes(cls, checks: list[CheckSpec]) -> list[CheckSpec]:
        if any(check.name not in _MULTINODE_CHECKS for check in checks):
            raise ValueError(f"across nodes, choose from {', '.join(_MULTINODE_CHECKS)}")
        if any(check.program for check in checks):
            raise ValueError(
                "across nodes, a tool is found on the PATH, which `environment` can set"
            )
        return checks

    def checks_for(self, traits: Collection[str]) -> list[CheckSpec]:
        # Two nodes have more than one GPU between them.
        both = {*traits, "multi_gpu"} if "gpu" in traits else traits
        return [check for check in self.checks if check.applies_to(both)]


class Suite(Document):
    runs_on_nodes = True

    version: FormatVersion
    name: Name
    title: str = Field(min_length=1, max_length=100)
    description: str = ""
    detect_pct: float = Field(gt=0, lt=100, description="The drop in speed that a pass rules out.")
    repeats: int = Field(default=7, ge=MIN_REPEATS, le=1000)
    retries: int = Field(default=2, ge=0, le=10)
    reference_gate: bool = Field(
        default=False,
        description="Whether falling short of a reference figure fails, or is only reported.",
    )
    image: ImageSpec | None = Field(
        default=None,
        description="For the PyTorch checks, commands and endpoints that name none of their own.",
    )
    team_checks: bool = Field(
        default=True,
        description="Whether the checks that are registered for teams are added to it.",
    )
    checks: list[CheckSpec] = Field(min_length=1, max_length=500)
    across: MultinodeSpec | None = None

    @model_validator(mode="after")
    def _checks_are_consistent(self) -> Self:
        across = self.across.checks if self.across else []
        if any(len({check.key for check in some}) < len(some) for some in (self.checks, across)):
            raise ValueError("each check may be listed once, unless it is given an id of its own")
        for check in [*self.checks, *across]:
            if (needed := self.repeats_of(check) * check.seconds) >= check.timeout_s:
                raise ValueError(f"{check.key} measures for {needed:g} s, so raise its timeout_s")
        return self

    def repeats_of(self, check: CheckSpec) -> int:
        return check.repeats or (1 if check.is_gate else self.repeats)

    def test_of(self, check: CheckSpec) -> dict[str, object]:
        """The settings that affect a check's figures, not those that only affect its verdict."""
        image, endpoint = self.image_of(check), check.endpoint
        return check.model_dump(mode="json", include=_SETTINGS_THAT_AFFECT_FIGURES) | {
            "image": image and image.to_data(),
            "asks": endpoint and [endpoint.url, endpoint.body, endpoint.requests, endpoint.serve],
        }

    def image_of(self, check: CheckSpec) -> ImageSpec | None:
        inherits = check.benchmark.needs == "torch" or check.name in ("command", "endpoint")
        return check.image or (self.image if inherits else None)

    def without_team_checks(self) -> Self:
        """For a team's owner, who is not to read other teams' commands and endpoints."""
        return self.model_copy(update={"checks": [each for each in self.checks if not each.team]})

    def with_checks_of(self, teams: Iterable["TeamChecks"]) -> Self:
        """The health gates stay last, to see the Xids that any other check causes."""
        added = [check for team in teams for check in team.for_a_suite() if self.team_checks]
        checks = sorted([*self.checks, *added], key=lambda check: check.name == "health")
        return self.from_data(self.to_data() | {"checks": [each.to_data() for each in checks]})

    @property
    def measures_gpus(self) -> bool:
        return any(c.benchmark.scope in ("gpu", "group") and not c.team for c in self.checks)

    @property
    def longest_s(self) -> int:
        """Seconds for one measurement, if every check ran to its time limit with no retest."""
        alone = sum(check.timeout_s for check in self.checks)
        if self.across is None:
            return alone
        rounds = self.across.pairings + 1
        return alone + rounds * sum(check.timeout_s for check in self.across.checks)

    def has_multinode_checks(self, gpu_count: int) -> bool:
        """Whether a multi-node check may apply to a node whose traits are not yet known."""
        other = "no_gpu" if gpu_count else "gpu"
        return bool(self.across and any(other not in each.only_on for each in self.across.checks))


class TeamChecks(Document):
    """What a team asks of its nodes, on top of whichever suite is run on them."""

    version: FormatVersion
    name: Name
    team: str = Field(min_length=1, max_length=100)
    image: ImageSpec | None = None
    checks: list[CheckSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _checks_have_ids(self) -> Self:
        if any(check.name == "health" for check in self.checks):
            raise ValueError("the health gates belong in a suite")
        if not all(check.id for check in self.checks):
            raise ValueError("give each check an id, such as the team's name and the check's")
        return self

    def for_a_suite(self) -> list[CheckSpec]:
        return [
            check.model_copy(update={"team": self.team, "image": check.image or self.image})
            for check in self.checks
        ]
