"""Fills a data directory with a small demo that someone has used, so that every page has rows."""

from datetime import timedelta

NODES = 6


def main():
    from seatrial.console.cli import boot

    boot.console(demo=True)
    from django.utils import timezone

    from seatrial.changes.models import Change
    from seatrial.changes.services import approval, comments, planning
    from seatrial.console import inline_worker
    from seatrial.console.demo import fleet, startup
    from seatrial.console.demo.layout import SLOW
    from seatrial.console.demo.seed import STACK_TITLE, acting
    from seatrial.inventory.models import Asset
    from seatrial.monitoring.alerts import grouping
    from seatrial.monitoring.models import AlertRule
    from seatrial.monitoring.services import alerts

    startup.prepare(NODES, unattended=False, tell=print)
    fleet.set_pace(startup.INSTANT)
    operator, approver = acting("operator"), acting("approver")
    slow, stack = Change.objects.get(title__contains=SLOW), Change.objects.get(title=STACK_TITLE)
    approval.approve(approver, slow, revision=1)
    inline_worker.work_until_idle()
    comments.comment(approver, stack, "Why all three at once?")
    planning.edit(operator, stack, stack.plan.model_copy(update={"description": "One drain."}))
    planning.submit(operator, stack)
    planning.clone(operator, slow)
    inline_worker.work_until_idle()

    node, now = Asset.objects.get(name="gpu001"), timezone.now()
    hot = grouping.Raised([], "88 °C, against 64 °C for its peers.")
    grouping.add(node.cluster, AlertRule.HEAT, {node.pk: hot}, now)
    until = now + timedelta(days=1)
    alerts.silence(operator, node.cluster, reason="New PDUs", until=until, rule=AlertRule.POWER)


if __name__ == "__main__":
    main()
