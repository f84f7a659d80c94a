"""A plan's read-only part on one node: the procedure's checks, and what the suite needs there."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from django.utils import timezone

from seatrial.changes import actions
from seatrial.changes.formats.plan import Frozen
from seatrial.changes.formats.stack import StackStep
from seatrial.changes.formats.suite import CheckSpec
from seatrial.changes.models import Change, Rehearsal
from seatrial.changes.node_steps import NodeStack
from seatrial.changes.preflight import prerequisites, suites
from seatrial.changes.preflight.node_traits import for_suites
from seatrial.changes.step_runner import last_line, why_wrong_host
from seatrial.changes.verification import platforms
from seatrial.core.errors import Invalid, Refused
from seatrial.core.leases import Lease, Wait
from seatrial.core.text import some
from seatrial.inventory.connectors.hosts import host_for, host_of
from seatrial.inventory.connectors.protocol import Command, HostError, Start, StepStatus
from seatrial.inventory.ingest import ingest
from seatrial.inventory.models import Asset

_MAX_READS = 16
# Importing PyTorch from a shared file system, or starting a large image, can take minutes.
_PREREQUISITES_S = 300


@dataclass
class RehearsalFindings:
    before: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)  # by name
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # optional checks that cannot run, and why


@dataclass
class NodeChecker:
    """Call its methods outside a transaction, with the same `key`, until they stop raising `Wait`.

    A new key asks afresh. They raise `HostError` if the node or its API does not answer, and how
    long to go on trying is for the caller to say.
    """

    change: Change
    frozen: Frozen
    node: Asset
    key: uuid.UUID
    lease: Lease[Any]
    # What has been learnt so far, as JSON. Keep it between turns, so the node is asked only once.
    progress: dict[str, Any] = field(default_factory=dict)

    def check_suite(self) -> RehearsalFindings:
        """Whether the suite could run. It measures nothing, and brings the inventory up to date."""
        suite, (traits, problems) = self.frozen.suite, self._once("report", self._read_node)
        by_cause: dict[str, list[CheckSpec]] = defaultdict(list)
        for position, (wanted, checks) in enumerate(prerequisites.by_check(suite, traits)):
            command = Command(
                kind="prerequisites",
                label=f"{self.change.reference}/{Rehearsal.LABEL}",
                timeout_s=_PREREQUISITES_S,
                prerequisites=wanted,
            )
            name = f"suite {position}"
            try:
                self._once(name, partial(self._run, name, "What the suite needs", command))
            except Refused as error:
                by_cause[f"{str(error).rstrip('.')}."] += checks
        checked, skipped = RehearsalFindings(problems=list(problems)), set()
        for cause, checks in by_cause.items():
            if required := [check for check in checks if check.required]:
                checked.problems.append(f"{_titles(required)} cannot run: {cause}")
            else:
                checked.skipped.append(f"{_titles(checks)} will be skipped: {cause}")
                skipped |= {check.key for check in checks}
        if why := suites.why_never_passes(suite, traits, skipped):
            checked.problems.append(f"The suite can never pass: {why[0]}. {why[1]}.")
        return checked

    def check_procedure(self) -> RehearsalFindings:
        """Read the node's versions and run every check, as the engine would before touching it."""
        checked = RehearsalFindings()
        platform = platforms.of_node(self.node)
        own = NodeStack(self.change, self.frozen.stack, self.node, platform, {})
        try:
            read = [self._answer(own, step, f"Read {key}") for key, step in own.stack.reads.items()]
        except Refused as error:
            return replace(checked, problems=error.problems)
        checked.before = self._once(
            "versions", lambda: own.versions(host_of(self.node).snapshot(), read)
        )
        own = replace(own, before=checked.before)
        if why := own.why_unfit():
            return replace(checked, problems=[f"{why}."])
        for position, step in enumerate(own.check_steps):
            try:
                self._answer(own, step, str(position))
                checked.passed.append(own.name(step))
            except Refused as error:
                checked.problems += error.problems
        return checked

    def _once(self, name: str, ask: Callable[[], Any]) -> Any:
        """Calls `ask` once, and keeps its answer or refusal in `progress` for later turns."""
        if name not in self.progress:
            self.lease.renew()
            try:
                self.progress[name] = {"answer": ask()}
            except Refused as error:
                self.progress[name] = {"refused": str(error)}
        if "refused" in self.progress[name]:
            raise Invalid(self.progress[name]["refused"])
        return self.progress[name]["answer"]

    def _read_node(self) -> tuple[list[str], list[str]]:
        node, at, snapshot = self.node, timezone.now(), host_of(self.node).snapshot()
        with self.lease.commit():
            ingest(node, snapshot, at=at)
        traits = sorted(for_suites([node])[node.pk])
        return traits, list(prerequisites.problems_in(snapshot, node, self.frozen.suite, traits))

    def _answer(self, own: NodeStack, step: StackStep, name: str) -> str:
        def ask() -> str:
            if call := step.spec.action:
                return actions.build(call, self.node, own.variables(step)).observe({})
            return self._run(name, own.name(step), own.command(step, Rehearsal.LABEL))

        try:
            return str(self._once(name, ask))
        except Refused as error:
            raise Invalid(f"“{own.name(step)}”: {str(error).rstrip('.')}.") from None

    def _run(self, name: str, title: str, command: Command) -> str:
        host, step_id = host_for(self.node, command.runs_on), uuid.uuid5(self.key, name).hex
        # With generation 0, so that looking does not fence off a change that is at work on it.
        journal = host.follow(step_id, 0, 0)
        if why := why_wrong_host(self.node, command, journal.boot_id):
            raise Invalid(why)
        if journal.status == StepStatus.ABSENT:
            answer = host.start(
                Start(
                    id=step_id,
                    generation=self.lease.row.generation,
                    boot_id=journal.boot_id,
                    epoch=journal.epoch,
                    command=command,
                )
            )
            if answer.result != "started":
                raise Wait(f"The host refused “{title}”: {answer.detail}")
            journal = host.follow(step_id, 0, 0)
        if journal.status in (StepStatus.RUNNING, StepStatus.ABSENT):
            raise Wait(f"Running “{title}”", 2)
        said = last_line(journal.text.splitlines())
        for _ in range(_MAX_READS):
            if not journal.more:
                break
            journal = host.follow(step_id, journal.offset, 0)
            said = last_line(journal.text.splitlines()) or said
        if journal.more:
            raise Invalid("It printed too much to read.")
        if journal.status == StepStatus.LOST:
            raise HostError(f"“{title}” stopped without an exit status.")
        if journal.timed_out:
            raise Invalid(f"It was stopped after {command.timeout_s} s.")
        if journal.exit_code != 0:
            raise Invalid(said or f"Exit status {journal.exit_code}.")
        return said


def _titles(checks: list[CheckSpec]) -> str:
    return some(list(dict.fromkeys(f"“{check.heading}”" for check in checks)), 3)
