"""Runs one step on a host at most once, whatever crashes.

The intent is committed before the host is told to start. From then on each turn asks the host
first, and tells it again only if it has the recorded journal, and no trace of the step in it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from seatrial.changes import rollback_state
from seatrial.changes.host_session import RETRY_S, Boot, GiveUp, HostSession
from seatrial.changes.models import Step
from seatrial.core import prepared, streams, workers
from seatrial.core.leases import Wait
from seatrial.inventory.connectors.protocol import (
    Command,
    Host,
    HostError,
    Journal,
    Start,
    StepStatus,
)
from seatrial.inventory.models import Asset

Status = Step.Status

# The host enforces a step's time limit. The console gives up on an answer this much later.
GRACE = timedelta(minutes=2)
# If the check before a step is older than this, it is repeated before the step is sent.
FRESH_FOR = timedelta(seconds=30)
# How long a host may wait for a live step's next output before it answers (a long poll).
LISTEN_S = 1
# A step that ends this soon after its start is seen to end in the same turn.
BRIEF_S = 1.0
_TO_THE_END = 2**61


class _Running(Wait):
    """The step is running normally, and has not ended yet."""


@dataclass
class StepRunner:
    session: HostSession
    # A new step may be unsaved. It is saved before it is sent to the host.
    step: Step
    command: Command
    # Called just before the step is sent. It may raise `Wait` or `GiveUp`.
    gate: Callable[[], None]
    # These two are called inside a commit. The first hears whether the host may now have the
    # step. The second returns the lines that belong in the log.
    on_send: Callable[[bool], None] = lambda sent: None
    on_lines: Callable[[list[str]], list[str]] = lambda lines: lines
    # Whether to take each line as it is printed, for as long as the worker has a thread to spare.
    live: bool = False
    max_output_mib: float = field(default_factory=lambda: settings.STEP_LOG_MIB)
    _node_boot: Boot | None = field(default=None, init=False)
    _unsaved: set[str] = field(default_factory=set, init=False)
    _committing: bool = field(default=False, init=False)

    def run(self) -> None:
        """Returns once the step has ended; until then, raises `Wait`."""
        if self.step.status not in Step.OPEN:
            return
        try:
            self._advance()
        except GiveUp as error:
            unsent = self.step.status == Status.WAITING
            self._end(Status.NOT_STARTED if unsent else Status.LOST, str(error))
        except Wait as wait:
            if self._unsaved:
                self._save()
            if self.step.status != Status.WAITING or self._keep_waiting():
                raise
            self._end(Status.NOT_STARTED, wait.reason)
        finally:
            self.session.note_step(self._node_boot)

    @property
    def _host(self) -> Host:
        return self.session.host_for(self.command.runs_on)

    def _advance(self) -> None:
        # A step that was never sent needs no question, only the boot to address it to.
        unsent = self.step.status == Status.WAITING and self.command.runs_on == "node"
        if not (boot := self.session.recent_boot() if unsent else None):
            journal = self._follow()
            boot = Boot(journal.boot_id, journal.epoch) if self._never_arrived(journal) else None
        stay_until = 0.0
        if boot:
            self._send(boot)
            if self.command.kind != "reboot" and workers.may_pause():
                stay_until = time.monotonic() + BRIEF_S
            journal = self._follow(BRIEF_S if stay_until else 0)
        while True:
            try:
                # The last lines and the end share a commit.
                with self._commit() if self._is_over(journal) else nullcontext():
                    return self._apply_journal(journal)
            except _Running as running:
                if (wait_s := stay_until - time.monotonic()) <= 0:
                    if not (self.live and workers.has_room()):
                        raise
                    wait_s = LISTEN_S
                    self.session.lease.show(running.reason)
            self.session.while_running()
            if not journal.text:
                self.session.lease.renew()
            journal = self._follow(wait_s)

    def _is_over(self, journal: Journal) -> bool:
        if self.command.kind == "reboot":
            return not journal.more and journal.boot_id != self.step.boot_id
        return not journal.more and journal.status == StepStatus.EXITED

    def _keep_waiting(self) -> bool:
        """Whether to wait on. Timed from the first obstacle, so earlier downtime does not count."""
        if self.step.blocked_at is None:
            self._save(blocked_at=timezone.now())
            return True
        return timezone.now() <= self.step.blocked_at + self.session.patience

    def _follow(self, wait_s: float = 0) -> Journal:
        step, row = self.step, self.session.lease.row
        try:
            journal = self._host.follow(step.key.hex, step.offset, row.generation, wait_s)
        except HostError as error:
            if self.step.status == Status.WAITING:
                self.session.wait_for_contact(error, self.command.runs_on)
            expected = self.command.kind == "reboot"
            reason = "Waiting for it to reboot" if expected else f"Lost contact in “{self.step}”"
            # One dropped connection is not an outage, however late the console is in asking.
            lasting = row.activity == reason and timezone.now() > row.activity_since + GRACE
            if self._overdue and lasting:
                raise GiveUp(f"No word from the host by its deadline: {error}") from None
            # A machine is silent for as long as it reboots, and its return should be seen soon.
            seconds = RETRY_S if expected else self.session.retry_s(reason, error)
            raise Wait(reason, 1 if self.session.node.simulated else seconds) from None
        if self.command.runs_on == "node":
            self._node_boot = Boot(journal.boot_id, journal.epoch)
        return journal

    def _never_arrived(self, journal: Journal) -> bool:
        if self.step.status == Status.WAITING:
            return True
        unseen = journal.status == StepStatus.ABSENT and journal.epoch == self.step.epoch
        if self.step.status == Status.SENT and unseen:
            # That `follow` also fenced off any start that was still on its way.
            self._unsend()
            if not self._keep_waiting():
                raise GiveUp("The host never received it.")
            return True
        return False

    def _send(self, boot: Boot) -> None:
        if why := why_wrong_host(self.session.node, self.command, boot.boot_id):
            raise GiveUp(why)
        self.gate()
        step, looked_at = self.step, timezone.now()
        with self._commit():
            if step.sent_at is None:
                self.session.say(f"▸ {step}")
            self._set(status=Status.SENT, boot_id=boot.boot_id, epoch=boot.epoch, sent_at=looked_at)
            self.on_send(True)
        request = Start(
            id=step.key.hex,
            generation=self.session.lease.row.generation,
            boot_id=step.boot_id,
            epoch=step.epoch,
            command=rollback_state.with_copy(step, self.command),
        )
        if timezone.now() > looked_at + FRESH_FOR:
            self._unsend()
            raise Wait(f"Looking again before “{step}”", 0)
        try:
            answer = self._host.start(request)
        except HostError as error:
            raise Wait(f"No answer to the start of “{step}”: {error}", 2) from None
        if answer.result != "started":
            self._unsend()
            raise Wait(f"The host refused “{step}”: {answer.detail}")
        self._set(status=Status.RUNNING)

    def _unsend(self) -> None:
        """Puts the step back to waiting, once it is certain that it did not start."""
        with self._commit():
            self._set(status=Status.WAITING)
            self.step.save(update_fields=["status"])  # `on_send` looks at the rows
            self.on_send(False)

    def _apply_journal(self, journal: Journal) -> None:
        """Logs the journal's new output, then ends the step or raises `Wait`."""
        step = self.step
        same_journal = journal.epoch == step.epoch and journal.status != StepStatus.ABSENT
        if step.status == Status.SENT and same_journal:
            self._set(status=Status.RUNNING)
        if same_journal and step.offset < _TO_THE_END:
            self._read(journal)
            if journal.more:
                raise Wait(f"Running “{step}”", 0)
        if same_journal and journal.state:
            with self._commit():
                rollback_state.save(step, self.command, journal.state)
        if self.command.kind == "reboot" and journal.boot_id != step.boot_id:
            self._end(Status.SUCCEEDED)
        elif not same_journal:
            self._end(Status.LOST, "The host has lost its journal.")
        elif self.command.kind == "reboot" and not _refused_to_reboot(journal):
            if self._overdue:
                raise GiveUp("The host did not reboot in time.")
            raise Wait("Waiting for it to reboot", 2)
        elif journal.status == StepStatus.LOST and journal.boot_id != step.boot_id:
            self._end(Status.LOST, "The host restarted while it ran.")
        elif journal.status == StepStatus.LOST:
            self._end(Status.LOST, "It stopped without an exit status.")
        elif journal.status == StepStatus.RUNNING:
            if self._overdue:
                raise GiveUp("It is past its time limit, and the host cannot end it.")
            young = step.sent_at and timezone.now() - step.sent_at < timedelta(seconds=30)
            raise _Running(f"Running “{step}”", 0.4 if young or self.command.check else 2)
        elif journal.timed_out:
            self._end(Status.TIMED_OUT, f"It was stopped after {self.command.timeout_s} s.")
        elif journal.exit_code == 0:
            self._end(Status.SUCCEEDED)
        else:
            self._end(Status.FAILED, f"Exit status {journal.exit_code}. {step.last_line}".strip())

    def _read(self, journal: Journal) -> None:
        if journal.offset <= self.step.offset:
            if journal.more:
                raise GiveUp("The host's journal does not advance.")
            return
        with self._commit():
            lines = self.on_lines(journal.text.splitlines())
            if lines:
                shown = [line[:2000] for line in lines]
                streams.publish(self.session.log_stream, "log", {"lines": shown})
            # Counted here, since the offset that the host reports is not trusted.
            self._set(output_bytes=self.step.output_bytes + len(journal.text.encode()))
            self._set(offset=journal.offset, last_line=last_line(lines) or self.step.last_line)
            if max(journal.offset, self.step.output_bytes) > self.max_output_mib * 2**20:
                self.session.say("The rest of this step's output is only in the host's journal.")
                self._set(offset=_TO_THE_END, last_line="")

    @property
    def _timed_from(self) -> datetime | None:
        return self.step.sent_at

    @property
    def _overdue(self) -> bool:
        allowed = timedelta(seconds=self.command.timeout_s) + GRACE
        return self._timed_from is not None and timezone.now() > self._timed_from + allowed

    def _end(self, status: Status, detail: str = "") -> None:
        with self._commit():
            self._set(status=status, detail=detail, ended_at=timezone.now())
            if detail:
                self.session.say(f"{self.step}: {status.label.lower()}. {detail}")

    def _set(self, **values: object) -> None:
        """Sets fields for the next commit. Only for values that the host would report again."""
        for name, value in values.items():
            setattr(self.step, name, value)
        self._unsaved |= values.keys()

    def _save(self, **values: object) -> None:
        with self._commit():
            self._set(**values)

    @contextmanager
    def _commit(self) -> Iterator[None]:
        """A commit that can nest. The step's row is saved once, as the outermost one ends."""
        outermost, self._committing = not self._committing, True
        try:
            with self.session.lease.commit():
                yield
                if outermost:
                    if self.step.pk:
                        prepared.update(self.step, self._unsaved)
                    else:
                        prepared.insert(self.step)
                    self._unsaved = set()
        finally:
            self._committing = not outermost


def why_wrong_host(node: Asset, command: Command, boot_id: str) -> str | None:
    """Two names may lead to one machine, which only its boot ID shows."""
    if command.runs_on == "head_node" and node.host_identity.startswith(f"{boot_id}/"):
        return f"{node} is the head node, which no plan may change."
    return None


def last_line(lines: list[str]) -> str:
    return next((line.strip()[:500] for line in reversed(lines) if line.strip()), "")


def _refused_to_reboot(journal: Journal) -> bool:
    # A shutdown may kill the very command that asked for it: 128 and up, or below 0.
    return journal.status == StepStatus.EXITED and 0 < (journal.exit_code or 0) < 128
