"""A real sshd on loopback, whose aliases act as separate hosts.

with Sshd(tmp_path / "ssh", program) as sshd:
    node = sshd.host("gpu1", gpus=2)   # node.root, node.nvml, node.home
    sshd.configure(data_dir)           # writes seatrial.toml

Each alias has its own key, and the server gives each key its own HOME (and so its own journal),
SEATRIAL_ROOT and NVML. Every name, known or not, leads to 127.0.0.1.
"""

import json
import os
import pwd
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from seatrial.core.site_config import FILE_NAME, Access
from tests.rigs import nvml
from tests.rigs.console import eventually
from tests.rigs.sysfs import Root


@dataclass
class Node:
    name: str
    home: Path
    root: Root
    nvml: nvml.Nvml | None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Sshd:
    def __init__(self, folder, program):
        self.folder, self._program = folder, program
        self.config, self._aliases = folder / "ssh_config", []
        folder.mkdir(parents=True)
        program("ssh")
        self.port = free_port()
        (folder / "known_hosts").write_text(f"rig {self.new_key('host')}")
        (folder / "authorized_keys").touch()
        self.alias("*")

    def __enter__(self):
        settings, log = self.folder / "sshd_config", self.folder / "sshd.log"
        settings.write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.folder}/host\n"
            f"AuthorizedKeysFile {self.folder}/authorized_keys\nPermitUserEnvironment yes\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
            "KbdInteractiveAuthentication no\nDisableForwarding yes\nPermitUserRC no\n"
            "MaxStartups 256\n"  # one server stands for many hosts
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        log.touch()
        self._server = subprocess.Popen([self._program("sshd"), "-D", "-E", log, "-f", settings])
        eventually(lambda: "listening" in log.read_text() or self._server.poll(), "sshd")
        assert self._server.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        self.drop_connections()
        self._server.terminate()
        self._server.wait()

    def host(self, name, *, gpus=0, environment=None, root=None):
        home = self.folder / name
        node = Node(name, home, root or Root(home / "root"), None)
        if gpus:
            self._program("gcc")
            node.nvml = nvml.Nvml(home / "lib", gpus)
            node.root.gpus(node.nvml.uuids)
        else:
            nvml.hide(home / "lib")
        variables = {
            "HOME": home,
            "SEATRIAL_ROOT": node.root.path,
            "LD_LIBRARY_PATH": home / "lib",
            **(environment or {}),
        }
        options = ",".join(f'environment="{key}={value}"' for key, value in variables.items())
        with (self.folder / "authorized_keys").open("a") as keys:
            keys.write(f"{options} {self.new_key(f'{name}.key')}")
        self.alias(name, IdentityFile=self.folder / f"{name}.key")
        return node

    def alias(self, name, **options):
        """Client options for a name. The latest outrank those given before."""
        if name == "*":
            options |= {
                "HostName": "127.0.0.1",
                "Port": self.port,
                "User": pwd.getpwuid(os.geteuid()).pw_name,
                "HostKeyAlias": "rig",
                "UserKnownHostsFile": self.folder / "known_hosts",
                "GlobalKnownHostsFile": "/dev/null",
                "IdentityFile": self.folder / "no-such-key",
                "IdentitiesOnly": "yes",
                "IdentityAgent": "none",
                "KexAlgorithms": "curve25519-sha256",  # the default costs far more CPU
            }
        lines = [f"Host {name}", *(f"  {key} {value}" for key, value in options.items())]
        self._aliases.insert(0, "\n".join(lines) + "\n")
        self.config.write_text("".join(self._aliases))

    def new_key(self, name):
        """Returns its public half."""
        path = self.folder / name
        keygen = self._program("ssh-keygen")
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        return Path(f"{path}.pub").read_text()

    def access(self, **overrides):
        settings = {
            "ssh_config": str(self.config),
            "host_python": sys.executable,
            "probe_dir": "~/probe",
        }
        return Access(**settings | overrides)

    def configure(self, data_dir, **overrides):
        data_dir.mkdir(parents=True, exist_ok=True)
        settings = self.access(**overrides).model_dump(exclude_none=True)
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        (data_dir / FILE_NAME).write_text("".join(["[hosts]\n", *lines]))

    def drop_connections(self):
        """End this server's sessions, and with them the clients' shared connections. Lists them."""
        sessions = list(_descendants(self._server.pid))
        for pid in sessions:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        return sessions


def _descendants(parent):
    """Only the server's own processes: a step that is running is left to run."""
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            head, _, tail = status.read_text().rpartition(")")
            if "(sshd" in head and int(tail.split()[1]) == parent:
                yield from _descendants(int(status.parent.name))
                yield int(status.parent.name)
