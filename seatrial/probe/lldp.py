"""The switch port at the far end of each Ethernet interface, if the host runs lldpd."""

from __future__ import annotations

import os
import re
from pathlib import Path

from seatrial.probe.system import output_of

_SOCKETS = ("run/lldpd.socket", "run/lldpd/lldpd.socket")
_LINE = re.compile(r"lldp\.(\S+?)\.(via|chassis\.[\w.-]+|port\.\w+)=(.*)")


def neighbours(root: Path) -> dict[str, dict[str, str]]:
    socket = next((root / name for name in _SOCKETS if os.access(root / name, os.F_OK)), None)
    printed = socket and output_of("lldpctl", "-u", str(socket.resolve()), "-f", "keyvalue")
    return parse(printed or "")


def parse(text: str) -> dict[str, dict[str, str]]:
    heard: dict[str, list[dict[str, str]]] = {}
    for found in filter(None, map(_LINE.fullmatch, text.splitlines())):
        interface, key, value = found.groups()
        if key == "via":
            heard.setdefault(interface, []).append({})
        elif interface in heard:
            heard[interface][-1][key] = value
    switches = {name: list(filter(None, map(_switch, each))) for name, each in heard.items()}
    # Several switches on one interface are behind something that passes LLDP on.
    return {name: each[0] for name, each in switches.items() if len(each) == 1}


def _switch(fields: dict[str, str]) -> dict[str, str] | None:
    def first(*keys: str) -> str:
        return next((fields[key] for key in keys if fields.get(key)), "")

    forwards = [fields.get(f"chassis.{kind}.enabled") for kind in ("Bridge", "Router")]
    says_what_it_is = any(key.endswith(".enabled") for key in fields)
    switch = {
        "chassis": first("chassis.mac", "chassis.local", "chassis.ip", "chassis.ifname"),
        "name": first("chassis.name"),
        "description": first("chassis.descr"),
        "port": first("port.ifname", "port.local", "port.descr", "port.mac"),
    }
    is_switch = "on" in forwards or not says_what_it_is
    return switch if is_switch and switch["chassis"] and switch["port"] else None
