"""A product's whole stack while it runs, as a client sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks.processes import Server
from benchmarks.progress import Failed


@dataclass(frozen=True)
class Stack:
    name: str
    servers: list[Server]
    url: str
    api: httpx.Client  # with a token
    pages: httpx.Client  # signed in
    environment: dict[str, str]

    def cpu_seconds(self) -> float:
        return sum(server.cpu_seconds() for server in self.servers)

    def memory_mib(self) -> dict[str, float]:
        return {server.name: server.memory_mib() for server in self.servers}


def checked(response: httpx.Response, status: int = 200) -> Any:
    """The JSON of a response that has the status."""
    if response.status_code != status:
        raise Failed(f"{response.url} answered {response.status_code}: {response.text[:500]}")
    return response.json()


@contextmanager
def client(url: str, header: str, value: str, *, idle_s: float = 4) -> Iterator[httpx.Client]:
    """It must give up an idle connection before the server does, or a request could be reset."""
    headers = {header: value, "Accept-Encoding": "identity"}
    options: dict[str, Any] = {"timeout": 1800, "follow_redirects": True, "trust_env": False}
    options["limits"] = httpx.Limits(keepalive_expiry=idle_s)
    with httpx.Client(base_url=url, headers=headers, **options) as made:
        if header == "Cookie":
            # A redirect keeps only what is in the jar.
            name, _, content = value.partition("=")
            made.cookies.set(name, content)
        yield made
