"""A real `ipmi_sim` on loopback. A script of the test's stands for the chassis."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.rigs.console import eventually

USERNAME, PASSWORD = "admin", "rig"
_EMULATION = """\
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 1 2 0x9f 0x1291 0xf02
sel_enable 0x20 100 0x0a
mc_enable 0x20
"""


def _fru(serial):
    """The command that gives the BMC a FRU with a product area, laid out as IPMI defines it."""
    texts = [b"Rig", b"Server", b"", b"", serial.encode(), b"", b""]
    fields = b"".join(bytes([0xC0 + len(text)]) + text for text in texts) + b"\xc1"
    header, area = bytes([1, 0, 0, 0, 1, 0, 0]), (bytes([1, 8, 0]) + fields).ljust(63, b"\0")
    data = [byte for part in (header, area) for byte in (*part, -sum(part) % 256)]
    return f"mc_add_fru_data 0x20 0 {len(data)} data {' '.join(map(hex, data))}\n"


@contextmanager
def ipmi_sim(folder, program, serial=None):
    """Yields its port. The file `power` has each state that the power has had, one a line."""
    program("ipmitool")
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "state").mkdir(parents=True)
    (folder / "power").write_text("1\n")
    (folder / "bmc.emu").write_text(_EMULATION + (_fru(serial) if serial else ""))
    (folder / "chassis").write_text(
        f'#!/bin/sh\ncd "{folder}"\ncase "$*" in\n'
        '  *"get power") echo "power:$(tail -n 1 power)" ;;\n'
        '  *"set power "[01]) for last; do :; done; echo "$last" >> power ;;\nesac\n'
    )
    (folder / "chassis").chmod(0o755)
    (folder / "lan.conf").write_text(
        f'name "bmc"\nset_working_mc 0x20\nstartlan 1\n  addr 127.0.0.1 {port}\n'
        "  priv_limit admin\n  allowed_auths_admin md5\n"
        "  guid 000102030405060708090a0b0c0d0e0f\nendlan\n"
        f'chassis_control "{folder}/chassis"\n'
        f'user 2 true "{USERNAME}" "{PASSWORD}" admin 10 md5\n'
    )
    command = [program("ipmi_sim"), "-n", "-c", "lan.conf", "-f", "bmc.emu", "-s", "state"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: f":{port:04X} " in Path("/proc/net/udp").read_text(), "ipmi_sim")
            yield port
        finally:
            server.terminate()
