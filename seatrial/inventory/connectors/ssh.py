"""The OpenSSH command line, and what its failures mean."""

import hashlib
import os
import re
import shlex
import stat
from collections.abc import Sequence
from pathlib import Path

from seatrial.core.site_config import Access
from seatrial.inventory.connectors.probe_zipapp import OLD_PYTHON, WHOLE_INPUT
from seatrial.inventory.connectors.subprocess_io import ProcessResult

# Options on the command line outrank the site's SSH configuration.
_OPTIONS = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
]
# A socket's path has about 104 bytes, of which the name takes 17 and ssh adds 17 more.
_MAX_SOCKET_FOLDER = 68
_SSH_FAILED = 255

_SSH_ERRORS = {
    "HOST IDENTIFICATION HAS CHANGED": (
        "The host key of {name} has changed. If the node was reinstalled, check its new key "
        "and replace the old one in known_hosts."
    ),
    "Host key verification failed": (
        "The host key of {name} is unknown. Check its fingerprint, then add it to the "
        "known_hosts of the user that runs Seatrial."
    ),
    r"Permission denied \(|Too many authentication failures": (
        "{name} refused the login: permission denied. Authorise the key of the user that runs "
        "Seatrial there, or set ssh_user."
    ),
    "Could not resolve hostname": (
        "The name {name} does not resolve. Check it, or give it a HostName in the SSH config."
    ),
    "Connection refused": "{name} refused the connection. Check that sshd is running there.",
    "timed out|No route to host|Network is unreachable": (
        "{name} does not answer. Check that it is up, and the route to it."
    ),
    "Can't open user config file": "The SSH config cannot be read. Check ssh_config.",
}
_HOST_ERRORS = {
    "sudo: .*(password is required|terminal is required|have a tty|authentication is required)": (
        "sudo on {name} wants a password or a terminal. Give this user NOPASSWD for {python} "
        "without requiretty, or connect as root."
    ),
    "not in the sudoers|is not allowed to execute": (
        "sudo on {name} does not let this user run {python}. Allow it, or connect as root."
    ),
    r"sudo: (command )?not found|not found: sudo": (
        "{name} has no sudo. Connect as root, and turn the sudo setting off."
    ),
    f"{OLD_PYTHON}|Unknown option: -I": (
        "{python} on {name} is too old. Set host_python to a Python 3.8 or newer."
    ),
}


def login(name: str, access: Access, data_dir: Path, *, shared: bool = True) -> list[str]:
    """The `ssh` command line up to the host's name. The caller appends the remote command."""
    arguments = ["ssh", "-T", *(f"-o{option}" for option in _OPTIONS)]
    if not shared:
        arguments += ["-S", "none"]
    elif socket := control_socket(name, access, data_dir):
        path = str(socket).replace("%", "%%")
        arguments += ["-oControlMaster=auto", "-oControlPersist=90", "-S", path]
    if access.ssh_config:
        arguments += ["-F", str(data_dir / Path(access.ssh_config).expanduser())]
    if access.ssh_user:
        arguments += ["-l", access.ssh_user]
    return [*arguments, "--", name]


def command(
    name: str,
    access: Access,
    data_dir: Path,
    arguments: Sequence[str] = WHOLE_INPUT,
    *,
    shared: bool = True,
) -> list[str]:
    """Runs the host's Python."""
    # Only the tilde is left for the remote shell to expand.
    home = "~/" if access.host_python.startswith("~/") else ""
    python = home + shlex.quote(access.host_python.removeprefix(home))
    sudo = "sudo -n -H -- " if access.sudo else ""
    remote = f"{sudo}{python} {shlex.join(arguments)}"
    return [*login(name, access, data_dir, shared=shared), remote]


def control_socket(name: str, access: Access, data_dir: Path) -> Path | None:
    """The ControlMaster socket by which calls share a connection, or None if there is no safe one.

    Whoever can open the socket is logged in to the host, so its folder must be private.
    """
    folder = data_dir.absolute() / "ssh"
    if len(os.fsencode(folder)) > _MAX_SOCKET_FOLDER:
        folder = Path(f"/tmp/seatrial-ssh-{os.geteuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        return None
    # Not ssh's own %C, which is the same for one private address behind two jump hosts.
    route = repr((str(data_dir), name, access.ssh_config, access.ssh_user))
    return folder / hashlib.sha256(route.encode()).hexdigest()[:16]


def timed_out(outcome: ProcessResult) -> bool:
    said = outcome.stderr[-4000:]
    return outcome.status == _SSH_FAILED and ("timed out" in said or "not responding" in said)


def explain(name: str, access: Access, outcome: ProcessResult) -> str | None:
    """Explains a failed call and how to fix it. None if the failure is not a known one."""
    python = access.host_python
    for pattern, sentence in (
        _SSH_ERRORS if outcome.status == _SSH_FAILED else _HOST_ERRORS
    ).items():
        if re.search(pattern, outcome.stderr[-4000:]):
            return sentence.format(name=name, python=python)
    if outcome.status == 127 or f"{python}: command not found" in outcome.stderr.lower():
        return f"{name} has no {python}. Install Python 3.8 or newer there, or set host_python."
    if outcome.status == _SSH_FAILED and not outcome.stderr.strip():
        return f"The connection to {name} was lost."
    return None
