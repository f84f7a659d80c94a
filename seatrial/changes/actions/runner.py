"""Runs an action at most once with no journal: record the intent, send once, then only observe."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from seatrial.changes import actions
from seatrial.changes.actions.base import Action, FollowUp
from seatrial.changes.formats.steps import Call, StepSpec
from seatrial.changes.host_session import GiveUp, HostSession
from seatrial.changes.models import Step
from seatrial.changes.step_runner import FRESH_FOR, Status, StepRunner
from seatrial.core.errors import Refused
from seatrial.core.leases import Wait
from seatrial.core.text import printable
from seatrial.inventory.connectors.protocol import Command, HostError


@dataclass
class ActionRunner(StepRunner):
    call: Call = field(kw_only=True)

    def _advance(self) -> None:
        try:
            action = actions.build(self.call, self.session.node, self.command.environment)
            if self.step.status == Status.WAITING:
                self._send_once(action)
            self._observe(action)
        except Refused as error:
            if self.step.status == Status.WAITING:
                raise GiveUp(str(error)) from None
            self._end(Status.FAILED, printable(str(error))[:1000])

    def _send_once(self, action: Action) -> None:
        lease = self.session.lease
        try:
            receipt = action.prepare()
        except HostError as error:
            self.session.wait_for_contact(error)
        lease.renew()
        self.gate()
        looked_at = timezone.now()
        with lease.commit():
            self.session.say(f"▸ {self.step}")
            self._save(status=Status.SENT, receipt=receipt, sent_at=looked_at)
            self.on_send(True)
        if timezone.now() > looked_at + FRESH_FOR:
            self._unsend()
            raise Wait(f"Looking again before “{self.step}”", 0)
        self._write(action)

    def _follow_up(self, action: Action, follow_up: FollowUp) -> None:
        earlier, looked_at = self.step.receipt, timezone.now()
        with self.session.lease.commit():
            self.session.say(printable(str(follow_up))[:500])
            self._save(receipt=follow_up.receipt | {"followed_up_at": looked_at.isoformat()})
        if timezone.now() > looked_at + FRESH_FOR:
            self._save(receipt=earlier)
        else:
            self._write(action)

    def _write(self, action: Action) -> None:
        receipt = self.step.receipt
        # With no answer it may have arrived all the same, so it is watched for, and not resent.
        with suppress(HostError):
            receipt = receipt | action.send(receipt, self.session.lease.renew)
            self._save(status=Status.RUNNING, receipt=receipt)

    def _observe(self, action: Action) -> None:
        try:
            outcome = printable(action.observe(self.step.receipt))[:500]
        except FollowUp as follow_up:
            self._follow_up(action, follow_up)
            raise Wait(f"Running “{self.step}”", 0) from None
        except (Wait, HostError) as error:
            reason = printable(f"“{self.step}”: {error}")[:200]
            # Time out only on the same reason twice in a row, since the console may have been down.
            if not (self._overdue and self.session.lease.row.activity == reason):
                raise Wait(reason) from None
            self._end(Status.LOST if action.exclusive else Status.TIMED_OUT, printable(str(error)))
        else:
            with self.session.lease.commit():
                self.session.say(outcome)
                self._save(last_line=outcome)
                self._end(Status.SUCCEEDED)

    @property
    def _timed_from(self) -> datetime | None:
        """Each write has the step's time limit, since the console may be down between two."""
        at = self.step.receipt.get("followed_up_at")
        return datetime.fromisoformat(at) if at else self.step.sent_at


def run_step(
    session: HostSession,
    spec: StepSpec,
    step: Step,
    command: Command,
    gate: Callable[[], None],
    on_send: Callable[[bool], None] = lambda sent: None,
) -> None:
    """Runs a script or an action. Returns once it has ended; until then, raises `Wait`."""
    if spec.action:
        ActionRunner(session, step, command, gate, on_send, call=spec.action).run()
    else:
        StepRunner(session, step, command, gate, on_send).run()
