"""The procedure and hook formats: the only source of the commands that change a node."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from seatrial.changes.formats.parameters import Parameter
from seatrial.changes.formats.steps import Call, PerPlatform, QuietStep, Script, StepSpec
from seatrial.core.documents import Document
from seatrial.core.errors import Invalid, Problem
from seatrial.inventory.connectors.protocol import script_of
from seatrial.inventory.formats.snapshot import PROBED

MAX_REBOOTS = 3
STEP_LISTS = ("check", "silence", "apply", "rollback", "restore")

FormatVersion = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=63)]
Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=60)]
Risk = Literal["low", "medium", "high"]
RISKS: tuple[Risk, ...] = get_args(Risk)


class Component(PerPlatform):
    """Something that is recorded before the change, confirmed after it, and put back."""

    expect: Identifier | None = Field(
        default=None,
        description="The parameter with its new value. With none, it must stay as it was.",
    )
    read: Script | Call | None = Field(
        default=None,
        description="If the probe cannot: a script whose last line is the value, or an action.",
    )
    optional: bool = Field(
        default=False, description="A node on which it is not running is changed all the same."
    )

    @model_validator(mode="after")
    def _is_probed_if_optional(self) -> Self:
        if self.optional and self.read:
            raise ValueError("one that is `read` cannot be optional: print a word for “none”")
        return self


class Hook(Document):
    """A site's way to keep its other automation off a node while a change or repair acts."""

    version: FormatVersion
    name: Name
    clusters: list[str] | None = None  # by default, all
    simulated: bool = False
    silence: list[QuietStep] = Field(min_length=1)
    restore: list[QuietStep] = Field(min_length=1)


class Procedure(Document):
    runs_on_nodes = True

    version: FormatVersion
    name: Name
    title: str = Field(min_length=1, max_length=100)
    description: str = ""
    risk: Risk = "high"
    simulated: bool = False
    shares_reboot: bool = Field(
        default=False,
        description="Beside others that say so, it is installed before their reboot: any will do.",
    )
    installs: bool = Field(
        default=False,
        description="It writes onto the root, so a node that boots from an image would lose it.",
    )
    parameters: dict[Identifier, Parameter] = {}
    components: dict[Identifier, Component] = {}
    include: list[Name] = Field(
        default=[], description="Shell files whose text comes before each script."
    )
    check: list[QuietStep] = []
    silence: list[QuietStep] = []
    apply: list[StepSpec] = Field(min_length=1)
    rollback: list[StepSpec] = []
    restore: list[StepSpec] = []
    # The library fills these in: the text of each `include`, and of each `file` parameter.
    included: dict[Name, Script] = {}
    files: dict[Identifier, Annotated[str, StringConstraints(strip_whitespace=False)]] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, component in self.components.items():
            if component.expect and component.expect not in self.parameters:
                raise ValueError(f"component {name} expects {component.expect}: no such parameter")
            if not component.read and name not in PROBED:
                known = ", ".join(PROBED)
                raise ValueError(f"component {name} needs a `read` script: the probe reads {known}")
        for step in [*self.reads.values(), *self.check]:
            if step.action and step.action.writes:
                raise ValueError(f"“{step.name}” may change nothing, and {step.action.name} does")
        if sum(step.reboot for step in self.apply + self.rollback) > 2 * MAX_REBOOTS:
            raise ValueError(f"at most {2 * MAX_REBOOTS} reboots are allowed")
        for steps in (self.apply, self.rollback) if self.shares_reboot else ():
            reboots = [step for step in steps if step.reboot]
            if len(reboots) > 1 or any(step.irreversible for step in reboots):
                raise ValueError("shares_reboot needs one reboot at most each way, and reversible")
        if any(step.reboot for step in self.restore):
            raise ValueError("restore steps run after verification, so they may not reboot")
        if self.silence and not self.restore:
            raise ValueError("what is silenced needs restore steps")
        return self

    @property
    def irreversible(self) -> bool:
        return any(step.irreversible for step in self.apply)

    @property
    def reboots(self) -> bool:
        return any(step.reboot for step in self.apply)

    @property
    def changes(self) -> list[str]:
        """The components that get a new value, on one platform or another."""
        return sorted(name for name, each in self.components.items() if each.expect)

    @property
    def reads(self) -> dict[str, QuietStep]:
        return {
            name: QuietStep(
                name=f"Read {name}",
                run=each.read if isinstance(each.read, str) else "",
                action=each.read if isinstance(each.read, Call) else None,
                only_on=each.only_on,
                except_on=each.except_on,
            )
            # By name, since PostgreSQL does not keep the order of a JSON object.
            for name, each in sorted(self.components.items())
            if each.read
        }

    @property
    def steps(self) -> list[StepSpec]:
        listed = (step for key in STEP_LISTS for step in getattr(self, key))
        return [*self.reads.values(), *listed]

    @property
    def by_platform(self) -> bool:
        return any(each.conditional for each in (*self.steps, *self.components.values()))

    def on(self, platform: Collection[str]) -> Self:
        """Only the steps and components that are for a node with these traits."""
        steps = {
            key: [step for step in getattr(self, key) if step.applies_to(platform)]
            for key in STEP_LISTS
        }
        kept = {name: each for name, each in self.components.items() if each.applies_to(platform)}
        return self.model_copy(update={**steps, "components": kept})

    def with_hooks(self, hooks: Sequence[Hook]) -> Self:
        """Adds the hooks' steps. The first hook to be silenced is the last to be restored."""
        silence = [step for hook in hooks for step in hook.silence]
        restore = [step for hook in reversed(hooks) for step in hook.restore]
        return self.model_copy(
            update={"silence": [*silence, *self.silence], "restore": [*self.restore, *restore]}
        )

    def script(self, step: StepSpec) -> str:
        return script_of((self.included[name] for name in self.include), step.run)

    def why_unfit(self, before: Mapping[str, str]) -> str | None:
        """Why a node with these versions cannot be changed. Call it on the result of `on`."""
        if not self.apply:
            return f"{self.name} has no steps for its platform"
        for name, component in sorted(self.components.items()):
            if name not in before and not component.optional:
                return f"Its {name} cannot be read, so could not be put back"
        return None

    def bind(self, given: Mapping[str, str], at: str = "parameters") -> dict[str, str]:
        """Checks the parameters that are `at` that place in a plan, and fills in the defaults."""
        problems = [
            Problem.keyed(f"{at}.{name}", f"{self.name} has no such parameter.")
            for name in given
            if name not in self.parameters
        ]
        values = {}
        for name, parameter in self.parameters.items():
            value = given.get(name) or parameter.default
            if value is None:
                problems.append(Problem.keyed(f"{at}.{name}", "give a value."))
            elif why := parameter.why_not(value):
                problems.append(Problem.keyed(f"{at}.{name}", f"{why}."))
            else:
                values[name] = value
        if problems:
            raise Invalid(*problems)
        return values
