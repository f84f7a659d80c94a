"""An HTTP client bound to one server, so that its credential is never sent anywhere else."""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import httpx

from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.connectors.protocol import HostError, HostTimeout

MAX_BYTES = 16 * 1024 * 1024
_TIMEOUT = httpx.Timeout(25, connect=5)
_STATUSES = {
    401: "does not accept the credential",
    403: "does not accept the credential, or does not let it read {path}",
    404: "has no {path}",
}


class NotFound(HostError):
    """The server has nothing at that path."""


@dataclass(frozen=True)
class Server:
    """Error messages never quote the server or the library, which may echo the credential."""

    client: httpx.Client
    deadline: float

    @classmethod
    @contextmanager
    def at(
        cls, url: str, authorization: str, tls: ssl.SSLContext, seconds: float
    ) -> Iterator[Self]:
        headers = {"Accept-Encoding": "identity"}  # so that MAX_BYTES holds while reading
        if authorization:
            headers["Authorization"] = authorization
        if not (authorization.isascii() and authorization.isprintable()):
            raise HostError("The credential's secret has a character that a token cannot have.")
        # No redirect is followed, and no proxy or .netrc is taken from the environment.
        with httpx.Client(
            base_url=url, headers=headers, verify=tls, timeout=_TIMEOUT, trust_env=False
        ) as client:
            yield cls(client, time.monotonic() + seconds)

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> dict[str, Any]:
        body = self.fetch(path, query, accept="application/json")
        try:
            document = json.loads(body, strict=False)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise self.error(f"does not answer {path[:100]} with JSON")
        return document

    def fetch(self, path: str, query: Mapping[str, Any] | None = None, *, accept: str) -> bytes:
        if not (path.startswith("/") and path.isprintable()) or path.startswith("//"):
            raise self.error("links to something that is not its own")
        try:
            with (
                waiting_for_host(),
                self.client.stream("GET", path, params=query, headers={"Accept": accept}) as reply,
            ):
                self._require_success(reply, path)
                return self._body(reply)
        except httpx.TimeoutException:
            raise HostTimeout(*self.error("does not answer in time").args) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self.error(_why_no_answer(error)) from None

    def error(self, words: str) -> HostError:
        return HostError(f"{self.client.base_url.netloc.decode()} {words}.")

    def _require_success(self, reply: httpx.Response, path: str) -> None:
        if reply.is_redirect:
            raise self.error("redirects, which is not followed. Give the final address")
        if not reply.is_success:
            words = _STATUSES.get(reply.status_code, "answers {path} with an error")
            error = self.error(f"{words.format(path=path[:100])} (status {reply.status_code})")
            raise NotFound(*error.args) if reply.status_code == 404 else error

    def _body(self, reply: httpx.Response) -> bytes:
        body = bytearray()
        for chunk in reply.iter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise self.error(f"sent more than {MAX_BYTES // 2**20} MiB in one reply")
            if time.monotonic() > self.deadline:
                raise self.error("is too slow")
        return bytes(body)


def _why_no_answer(error: Exception) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        if "mismatch" in str(error):
            return "has a certificate for another name"
        if "expired" in str(error):
            return "has a certificate that has expired"
        return "has a certificate that is not trusted. Put its issuer in the credential's ca_file"
    if isinstance(error, httpx.ConnectError):
        return "does not speak TLS there" if "SSL" in str(error) else "cannot be reached"
    return "broke off the connection"
