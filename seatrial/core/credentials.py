"""Secrets. A source names a credential; only seatrial.toml says what it is and where it may go."""

import os
import re
import ssl
from base64 import b64encode
from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings
from pydantic import SecretStr

from seatrial.core import site_config
from seatrial.core.documents import Document
from seatrial.core.errors import Invalid
from seatrial.core.site_config import FILE_NAME
from seatrial.core.text import decode_strictly, some

_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_.-]+)(:(?P<port>[0-9]{1,5}))?(/[\w./~-]*)?", re.ASCII
)


class Credential(Document):
    clusters: list[str] | None = None  # whose sources may use it; by default, every cluster's

    kubeconfig: str | None = None
    context: str | None = None

    username: str | None = None
    secret_env: str | None = None
    secret_file: str | None = None
    send_to: list[str] = []  # patterns of host or host:port
    ca_file: str | None = None
    check_hostname: bool = True
    allow_http: bool = False

    def secret(self) -> SecretStr:
        """Read at each use, so that a rotated file takes effect at once."""
        if self.secret_env:
            place, found = f"The variable {self.secret_env}", os.environ.get(self.secret_env, "")
        elif self.secret_file:
            place = f"The file {on_disk(self.secret_file)}"
            try:
                content = on_disk(self.secret_file).read_bytes()
                found = decode_strictly(content, max_bytes=64 * 1024) if content.strip() else ""
            except OSError as error:
                raise Invalid(f"{place} cannot be read: {error.strerror}.") from None
            except Invalid as error:
                raise Invalid(f"{place} cannot be read: {error}") from None
        else:
            raise Invalid(f"The credential has no secret_env or secret_file in {FILE_NAME}.")
        if not found.strip():
            raise Invalid(f"{place} is empty or not set where the console's workers run.")
        if len(found.strip().splitlines()) > 1:
            raise Invalid(f"{place} must hold the secret alone, on one line.")
        return SecretStr(found.strip())

    def authorization(self) -> str:
        """For a server that takes a password, a token or neither."""
        if not (self.secret_env or self.secret_file):
            return ""
        secret = self.secret().get_secret_value()
        if self.username:
            return f"Basic {b64encode(f'{self.username}:{secret}'.encode()).decode()}"
        return f"Bearer {secret}"

    def tls(self) -> ssl.SSLContext:
        """Always verifies. With a `ca_file`, it trusts that file alone."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file and on_disk(self.ca_file))
        except OSError:
            raise Invalid(f"The ca_file {self.ca_file} is not a readable PEM file.") from None
        if not (self.check_hostname or self.ca_file):
            raise Invalid("Without check_hostname, the credential needs a ca_file.")
        context.check_hostname = self.check_hostname
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a server's own certificate will do
        return context

    def require_destination(self, url: str) -> None:
        parts = _parse_url(url)
        if parts["scheme"] == "http" and not self.allow_http:
            raise Invalid(
                f"Use https, or set allow_http on the credential in {FILE_NAME}.", field="url"
            )
        host, port = parts["host"], parts["port"] or {"http": 80, "https": 443}[parts["scheme"]]
        if not any(
            _matches(name, pattern.lower())
            for pattern in self.send_to
            for name in (host, f"{host}:{port}")
        ):
            raise Invalid(
                f"This credential may not be sent to {host}. To allow that, add the "
                f"host to its send_to in {FILE_NAME}.",
                field="url",
            )


class _Anonymous(Credential):
    """It has no secret to lose, so it may go anywhere."""

    def require_destination(self, url: str) -> None:
        _parse_url(url)


def _parse_url(url: str) -> re.Match[str]:
    """Strict, so that no HTTP client can parse a different host from the one that is checked."""
    if not (parts := _URL.fullmatch(url.lower())) or int(parts["port"] or 0) > 65535:
        raise Invalid(
            "Give an address like https://host or https://host:8443, with no login.", field="url"
        )
    return parts


def _matches(name: str, pattern: str) -> bool:
    """A star stays within one label, so that 10.0.*.* does not match 10.0.1.example.com."""
    return (
        name.count(".") == pattern.count(".")
        and fnmatchcase(name, pattern)
        and (not pattern[:1].isdigit() or name.partition(":")[0].replace(".", "").isdigit())
    )


def on_disk(path: str) -> Path:
    return Path(settings.DATA_DIR) / Path(path).expanduser()


def offered(cluster: str) -> dict[str, Credential]:
    found = {}
    for name, data in site_config.site(settings.DATA_DIR).credentials.items():
        try:
            credential = Credential.from_data(data)
        except Invalid as error:
            raise Invalid(f"{FILE_NAME}, [credentials.{name}]: {error}") from None
        if credential.clusters is None or cluster in credential.clusters:
            found[name] = credential
    return found


def named(name: str, cluster: str) -> Credential:
    choices = offered(cluster)
    if name not in choices:
        # The name is not repeated: it may be a secret that was pasted in the wrong place.
        fix = f"Choose from {some(list(choices))}, or add" if choices else "Add"
        raise Invalid(
            f"{cluster} has no credential of that name. {fix} a [credentials.NAME] section to "
            f"{FILE_NAME} on the server.",
            field="credential",
        )
    return choices[name]


def optional(name: str, cluster: str) -> Credential:
    return named(name, cluster) if name else _Anonymous()
