"""A procedure's steps: scripts that run on the node, and actions that go through an API."""

from collections.abc import Collection, Mapping
from string import Template
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from seatrial.changes.formats.benchmarks import Trait
from seatrial.core.documents import Document
from seatrial.inventory.connectors.protocol import Command, RunsOn

COMPUTE_TRAY, AUX_POWER_CYCLE = "compute_tray", "aux-power-cycle"


class Signature(NamedTuple):
    inputs: frozenset[str]
    writes: bool


def _takes(inputs: str, *, writes: bool = False) -> Signature:
    return Signature(frozenset(inputs.split()), writes)


# What the console itself can do for a step. `changes.actions` carries them out.
ACTIONS = {
    "kubernetes.read_label": _takes("label"),
    "kubernetes.label": _takes("label value", writes=True),
    "gpu_operator.check": _takes("label value version earlier_version"),
    "gpu_operator.await_driver": _takes("version"),
    "gpu_operator.pause_clients": _takes("", writes=True),
    "gpu_operator.resume_clients": _takes("", writes=True),
    "redfish.version": _takes("credential component"),
    "redfish.check": _takes("credential component images version earlier_version activation"),
    "redfish.update": _takes("credential component images version", writes=True),
    "redfish.activate": _takes("credential component version activation", writes=True),
    "redfish.power_cycle": _takes("credential", writes=True),
    "ipmi.power_cycle": _takes("credential address", writes=True),
}

# With this value of this input an action writes twice, and each write has the step's time limit.
_WRITES_TWICE = {
    "redfish.update": ("component", COMPUTE_TRAY),
    "redfish.activate": ("activation", AUX_POWER_CYCLE),
}


def _has_plain_spaces(script: str) -> str:
    # Pasted from a web page, it looks like a space, and the shell takes it for part of a word.
    if "\N{NO-BREAK SPACE}" in script:
        raise ValueError("it has a no-break space (U+00A0): type an ordinary one")
    return script


Script = Annotated[str, AfterValidator(_has_plain_spaces)]


class Call(Document):
    """An action, with inputs in which `$PARAM_NAME` and the like stand for their values."""

    name: str
    inputs: dict[str, str] = {}

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        if self.name not in ACTIONS:
            raise ValueError(f"choose an action from {', '.join(ACTIONS)}")
        if self.inputs.keys() != (wanted := ACTIONS[self.name].inputs):
            inputs = f"the inputs {', '.join(sorted(wanted))}" if wanted else "no inputs"
            raise ValueError(f"{self.name} takes {inputs}")
        return self

    @property
    def writes(self) -> bool:
        return ACTIONS[self.name].writes

    def input(self, name: str, parameters: Mapping[str, str]) -> str:
        """Its value, as far as a plan's parameters give it."""
        variables = {f"PARAM_{each.upper()}": value for each, value in parameters.items()}
        return Template(self.inputs[name]).safe_substitute(variables)

    def writes_twice(self, parameters: Mapping[str, str]) -> bool:
        if self.name not in _WRITES_TWICE:
            return False
        name, value = _WRITES_TWICE[self.name]
        return self.input(name, parameters) == value


class PerPlatform(Document):
    only_on: list[Trait] = []
    except_on: list[Trait] = []

    @property
    def conditional(self) -> bool:
        return bool(self.only_on or self.except_on)

    def applies_to(self, platform: Collection[str]) -> bool:
        return set(self.only_on) <= set(platform) and set(self.except_on).isdisjoint(platform)


class StepSpec(PerPlatform):
    name: str = Field(min_length=1, max_length=100)
    run: Script = ""
    action: Call | None = None
    runs_on: RunsOn = "node"
    reboot: bool = False
    timeout_s: int = Field(default=300, ge=1, le=86_400)
    disruptive: bool = True
    repeatable: bool = False
    irreversible: bool = False

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        if bool(self.run) == bool(self.action):
            raise ValueError("give a script to `run`, or an `action`")
        if self.reboot and (self.repeatable or not self.disruptive):
            raise ValueError("a reboot is always disruptive and never repeatable")
        if self.reboot and self.action:
            raise ValueError("only a script can be a reboot")
        if self.runs_on == "head_node" and (self.reboot or self.action):
            raise ValueError("the head node runs only scripts, and is never rebooted")
        return self

    def command(self, label: str, script: str, environment: dict[str, str]) -> Command:
        return Command(
            kind="reboot" if self.reboot else "script",
            label=label,
            timeout_s=self.timeout_s,
            script=script,
            environment=environment,
            runs_on=self.runs_on,
        )

    def longest_s(self, parameters: Mapping[str, str]) -> int:
        return self.timeout_s * (2 if self.action and self.action.writes_twice(parameters) else 1)


class QuietStep(StepSpec):
    """One that no job on the node would notice, and that may be run again."""

    timeout_s: int = Field(default=60, ge=1, le=86_400)
    disruptive: bool = False
    repeatable: bool = True

    @model_validator(mode="after")
    def _is_quiet(self) -> Self:
        if self.disruptive or self.irreversible:
            raise ValueError("this kind of step may not be disruptive or irreversible")
        return self
