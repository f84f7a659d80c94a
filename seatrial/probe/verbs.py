"""Dispatches host protocol requests. Each imports only what it needs, since `follow` is polled."""

from __future__ import annotations

from pathlib import Path
from typing import Any


def answer(state: Path, verb: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if verb == "follow":
        from seatrial.probe.following import follow

        return follow(state, **arguments)
    if verb == "stop":
        from seatrial.probe.following import stop

        return stop(state, **arguments)
    if verb == "start":
        from seatrial.probe.starting import start

        _expose_driver(state)
        return start(state, **arguments)
    if verb == "claims":
        from seatrial.probe.claims import claims

        return claims(state, **arguments)
    if verb == "prune":
        from seatrial.probe.rollback_state import prune

        return prune(state, **arguments)
    if verb == "snapshot":
        from seatrial.probe.snapshot import take

        return take(state)
    if verb == "usage":
        from seatrial.probe.snapshot import usage

        return usage(state)
    if verb == "telemetry":
        from seatrial.probe import telemetry

        _expose_driver(state)
        return telemetry.take()
    if verb == "kernel_log":
        from seatrial.probe import kernel_log, system

        return {"text": kernel_log.text(system.default_root())}
    raise ValueError(f"the probe cannot {verb}")


def _expose_driver(state: Path) -> None:
    from seatrial.probe import operator_driver, system

    operator_driver.expose(state, system.default_root())
