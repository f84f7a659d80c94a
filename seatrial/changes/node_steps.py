"""A plan's procedures as one node gets them: its own steps, and the values that they run with."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from seatrial.changes.formats.stack import Stack, StackStep
from seatrial.changes.models import Change, Step, Target
from seatrial.inventory.connectors.protocol import Command
from seatrial.inventory.formats.snapshot import COMPONENTS, Snapshot
from seatrial.inventory.models import Asset

_MAX_NAME = Step._meta.get_field("name").max_length


@dataclass(frozen=True)
class NodeStack:
    change: Change
    whole: Stack  # for every platform
    node: Asset
    platform: Sequence[str]
    before: Mapping[str, str]

    @classmethod
    def of(cls, target: Target) -> Self:
        whole = target.change.submitted.frozen.stack
        return cls(target.change, whole, target.asset, target.platform, target.before)

    @cached_property
    def stack(self) -> Stack:
        return self.whole.on(self.platform)

    @cached_property
    def needed(self) -> list[int]:
        return self.stack.needed(self.before)

    @property
    def skips(self) -> list[str]:
        """A sentence for each part that it does not need."""
        return [
            f"Skipping part {index + 1}, {part}: "
            + ("the node has it already." if part.procedure.apply else "it is for other platforms.")
            for index, part in enumerate(self.stack.parts)
            if index not in self.needed
        ]

    @property
    def check_steps(self) -> list[StackStep]:
        return self.stack.check_steps(self.needed)

    @property
    def apply_steps(self) -> list[StackStep]:
        """With the silence steps first."""
        return [*self.stack.silence_steps, *self.stack.apply_steps(self.needed)]

    def positions(self, part: int | None) -> range:
        """Of the apply steps of one part, or of all. The silence steps go with the first part."""
        ahead = [index for index in self.needed if part is not None and index < part]
        silence = len(self.stack.silence_steps)
        start = silence + len(self.stack.apply_steps(ahead)) if ahead else 0
        through = self._needed_up_to(part)
        return range(start, silence + len(self.stack.apply_steps(through)) if through else 0)

    def expected(self, part: int | None = None) -> dict[str, str]:
        """Its versions after this part and those before it, or after all."""
        return self.stack.to_put_back(self.stack.after(self.before, self._needed_up_to(part)))

    def _needed_up_to(self, part: int | None) -> list[int]:
        return [index for index in self.needed if part is None or index <= part]

    def parts_begun(self, positions: Iterable[int]) -> set[int]:
        """The parts to which the apply steps at these positions belong."""
        steps, silence = self.apply_steps, len(self.stack.silence_steps)
        begun = (steps[position] for position in positions if position >= silence)
        return {part for step in begun for part in (step.part, *step.also_for)}

    def parts_of(self, step: StackStep) -> list[int]:
        """None for a silence step, which runs for a part that is skipped too."""
        return [] if step in self.stack.silence_steps else sorted((step.part, *step.also_for))

    def why_unfit(self) -> str | None:
        """Why it cannot be changed, or could not be put back."""
        for index in self.needed:
            before = self.stack.as_seen_by(index, self.before)
            if why := self.stack.parts[index].procedure.why_unfit(before):
                return why
        return None

    def name(self, step: StackStep) -> str:
        """In a stack, the step's name begins with its part's."""
        if len(self.stack.parts) == 1:
            return step.spec.name
        parts = (str(self.stack.parts[index]) for index in sorted((step.part, *step.also_for)))
        return f"{', '.join(parts)}: {step.spec.name}"[:_MAX_NAME]

    def variables(self, step: StackStep) -> dict[str, str]:
        part, reference = self.stack.parts[step.part], self.change.reference
        earlier = [] if step.is_check else [index for index in self.needed if index < step.part]
        by_reboot = self.stack.by_reboot_of(step.part, self.needed)
        # Another console, or this one set up anew, has a CHG-1 too.
        key = f"{reference}-{self.change.created_at:%Y%m%dT%H%M%S}"
        key += f"-{step.part + 1}" if step.part else ""
        # A head node keeps the files of many nodes.
        key += f"@{self.node.reached_as}" if step.spec.runs_on == "head_node" else ""
        by_prefix = {
            "PARAM": part.parameters,
            "BEFORE": self.stack.as_seen_by(step.part, self.stack.after(self.before, earlier)),
            "AFTER": self.stack.as_seen_by(step.part, self.stack.after(self.before, by_reboot)),
            "FILE": part.procedure.files,
            "SEATRIAL": {
                "change": reference,
                "key": key,
                "node": self.node.reached_as,
                "platform": " ".join(self.platform),
            },
        }
        return {
            f"{prefix}_{name.upper()}": value
            for prefix, values in by_prefix.items()
            for name, value in values.items()
        }

    def command(self, step: StackStep, label: str) -> Command:
        script = self.stack.parts[step.part].procedure.script(step.spec)
        return step.spec.command(f"{self.change.reference}/{label}", script, self.variables(step))

    def versions(self, snapshot: Snapshot, read: Sequence[str]) -> dict[str, str]:
        """Every version that is known, given the answer to each of the stack's reads."""
        probed = {name: name for name in COMPONENTS} | self.stack.probed
        versions = {key: snapshot.running(name) for key, name in probed.items()}
        versions |= dict(zip(self.stack.reads, read, strict=True))
        return {key: version for key, version in versions.items() if version}


def parts_needed(change: Change, targets: Iterable[Target]) -> list[int]:
    """The parts that any of these nodes needs, going by the versions recorded on them."""
    whole = change.submitted.frozen.stack
    return sorted({part for one in targets for part in whole.on(one.platform).needed(one.before)})


def needs_no_part(change: Change, targets: Collection[Target]) -> bool:
    """Never true while a node's versions have yet to be recorded."""
    return all(one.before for one in targets) and not parts_needed(change, targets)
