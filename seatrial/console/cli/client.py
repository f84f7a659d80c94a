"""The client of /api/v1/ that commands are written against."""

import time
from collections.abc import Iterable
from typing import Any

import click
import httpx

from seatrial.console.cli.base import note
from seatrial.core.errors import Conflict, Forbidden, Invalid, Refused
from seatrial.core.text import is_number, some

# One object of the API. docs/reference/objects.md lists the fields of each.
Row = dict[str, Any]

_LONGEST_SEARCH = 200
_PAGE_SIZE = 1000
# A large import or pre-flight is answered only when it is done.
_TIMEOUT = httpx.Timeout(600, connect=10)
_LONGEST_WAIT_S, _MOST_WAITS = 60, 5


class NotFound(Refused):
    """It does not exist, or this token may not see it."""

    status = 404


class Unavailable(click.ClickException):
    """The console did not answer, and may do so later."""


_REFUSALS = {kind.status: kind for kind in (Invalid, Forbidden, NotFound, Conflict)}


class Client:
    """Paths are relative to /api/v1/. A refusal is raised as the service raised it."""

    def __init__(self, url: str, token: str = "", *, folder: str = "", **options: Any) -> None:
        self.url, self._token = url, token
        self.where = f"in {folder}" if folder else f"at {url}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Redirects are not followed, so the token goes to this address and to no other.
        self._http = httpx.Client(
            base_url=f"{url}/api/v1/", headers=headers, timeout=_TIMEOUT, **options
        )

    @property
    def is_remote(self) -> bool:
        return bool(self._token)

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, /, **query: Any) -> Any:
        return self.call("GET", path, params=_given(query))

    def find(self, path: str) -> Row | None:
        """The row, or None if there is none that this token may see."""
        try:
            return dict(self.get(path))
        except NotFound:
            return None

    def post(self, path: str, /, **fields: Any) -> Any:
        """Fields that are None are left out, as options that were not given."""
        return self.call("POST", path, json=_given(fields))

    def put(self, path: str, /, **fields: Any) -> Any:
        return self.call("PUT", path, json=_given(fields))

    def patch(self, path: str, /, **fields: Any) -> Any:
        return self.call("PATCH", path, json=_given(fields))

    def delete(self, path: str, /, **query: Any) -> Any:
        return self.call("DELETE", path, params=_given(query))

    def rows(self, path: str, /, **query: Any) -> list[Row]:
        """Every page of a list."""
        rows: list[Row] = []
        while True:
            # Not by `next`, which behind a proxy may name another host.
            page = self.get(path, **query, limit=_PAGE_SIZE, offset=len(rows))
            rows += page["results"]
            if not page["next"]:
                break
        # A misspelt cluster must not pass for an empty one. A team's owner is shown no clusters.
        if not rows and query.get("cluster") and self.rows("clusters/"):
            self.cluster(query["cluster"])
        return rows

    def cluster(self, name: str | None) -> Row:
        """The named cluster, or the only one."""
        choices = {each["name"]: each for each in self.rows("clusters/")}
        if not name and len(choices) == 1:
            return choices.popitem()[1]
        if name not in choices:
            problem = f"There is no cluster “{name}”." if name else "Name the cluster."
            raise Invalid(f"{problem} Choose from {some(list(choices)) or 'none'}.")
        return choices[name]

    def node(self, name: str, cluster: str | None, **query: str) -> Row:
        found = self.rows("nodes/", node=name, cluster=cluster, **query) if name.strip() else []
        if not found:
            raise Invalid(f"There is no node “{name}”{f' in {cluster}' if cluster else ''}.")
        if len(clusters := sorted({node["cluster"] for node in found})) > 1:
            raise Invalid(f"Name the cluster. Choose from {some(clusters)}.")
        if len(found) > 1:
            raise Invalid(f"{name} could be {' or '.join(node['name'] for node in found[:5])}.")
        return found[0]

    def present_names(self, hosts: Iterable[str], cluster: str | None) -> set[str]:
        """The names of a host list, with a node's own for one in another case, or an old one."""
        from seatrial.inventory.formats import hostlist

        names = set(hostlist.expand(" ".join(hosts)))
        # The comma makes a host list of a single name, too.
        text = f"{hostlist.fold(names)},"
        search = text if len(text) <= _LONGEST_SEARCH else None
        found = self.rows("nodes/", q=search, cluster=cluster, retired="")
        own = {alias.lower(): node["name"] for node in found for alias in node["aliases"]}
        own |= {node["name"].lower(): node["name"] for node in found}
        exact = {node["name"] for node in found}
        return {name if name in exact else own.get(name.lower(), name) for name in names}

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The answer's JSON, or None if it is empty. It takes httpx's arguments."""
        return self.json_of(self.send(method, path, **request))

    def json_of(self, answer: httpx.Response) -> Any:
        try:
            return answer.json() if answer.content else None
        except ValueError:
            raise self._not_a_console(answer) from None

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        answer = self._request(method, path, request)
        for _ in range(_MOST_WAITS):
            # The console has done nothing, so even a write can be sent again.
            seconds = answer.headers.get("Retry-After", "")
            if answer.status_code != 429 or not is_number(seconds, max_digits=4):
                break
            note(f"The console limits requests. Waiting {min(int(seconds), _LONGEST_WAIT_S)} s.")
            time.sleep(min(int(seconds), _LONGEST_WAIT_S))
            answer = self._request(method, path, request)
        if not answer.is_success:
            raise self._error(answer)
        if answer.headers.get("Content-Type", "").startswith("text/html"):
            raise self._not_a_console(answer)  # a portal's page must not be saved as a download
        return answer

    def _request(self, method: str, path: str, request: dict[str, Any]) -> httpx.Response:
        try:
            return self._http.request(method, path, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = self._redact(str(error))
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise click.ClickException(
                    f"The certificate of {self.url} is not trusted: {cause}. "
                    "SSL_CERT_FILE can name your own authority's certificate."
                ) from None
            raise Unavailable(f"Cannot reach {self.url}: {cause}.") from None
        except httpx.RequestError as error:
            cause = self._redact(str(error)).rstrip(".") or type(error).__name__
            raise Unavailable(f"{self.url} did not answer: {cause}.{_doubt(method)}") from None

    def _error(self, answer: httpx.Response) -> Exception:
        status = answer.status_code
        if answer.has_redirect_location:
            # A query could hold a sign-in portal's secrets.
            place = self._redact(answer.headers["Location"].partition("?")[0])
            return click.ClickException(
                f"{self.url} redirects to {place}. Set SEATRIAL_URL to the console's own address."
            )
        if status >= 500:
            return Unavailable(f"{self.url} answered {status}.{_doubt(answer.request.method)}")
        try:
            problems = [self._redact(each) for each in answer.json()["problems"]]
        except (ValueError, LookupError, TypeError, AttributeError):
            return self._not_a_console(answer)
        if status == 429:
            return Unavailable(" ".join(problems))
        if status == 401:
            return Forbidden(f"{self.url} refused SEATRIAL_TOKEN.", *problems)
        return _REFUSALS.get(status, Refused)(*problems)

    def _not_a_console(self, answer: httpx.Response) -> Exception:
        # It may be a proxy's own page, while the console behind it restarts.
        return Unavailable(
            f"{self.url} answered {answer.status_code}, but not as Seatrial's API does. "
            "Check SEATRIAL_URL, and any proxy."
        )

    def _redact(self, text: str) -> str:
        return text.replace(self._token, "(the token)") if self._token else text


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _doubt(method: str) -> str:
    return "" if method == "GET" else " It may have done what you asked all the same."
