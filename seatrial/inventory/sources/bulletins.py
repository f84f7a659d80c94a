"""A web server as a source of security bulletins. There is none until an administrator adds it."""

from functools import partial
from urllib.parse import urlsplit

from pydantic import Field

from seatrial.core import credentials
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.connectors import bulletin_site
from seatrial.inventory.connectors.https import NotFound, Server
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.formats import csaf, file_reader
from seatrial.inventory.formats.csaf import Bulletin
from seatrial.inventory.imports.results import ImportResult
from seatrial.inventory.models import Import
from seatrial.inventory.services.file_imports import import_files
from seatrial.inventory.sources.base import Poll, PollResult, Settings

_SECONDS = 900


class BulletinSettings(Settings):
    interval_minutes = 360
    about = "NVIDIA’s security bulletins, in CSAF 2.0. They count in every cluster."

    url: str = Field(
        title="URL",
        max_length=300,
        description="Of one bulletin, or of a folder of them, such as a copy of NVIDIA’s "
        "product-security repository.",
    )
    credential: str = Field(default="", description="Only if it needs a login, or your own CA.")

    @property
    def target(self) -> str:
        return self.url

    def check(self, actor: Actor, cluster: Cluster) -> None:
        actor.require(Permission.ADMINISTER, None)  # what it fetches counts in every cluster
        credentials.optional(self.credential, cluster.name).require_destination(self.url)

    def poll(self, poll: Poll) -> PollResult:
        credential = credentials.optional(self.credential, poll.cluster.name)
        credential.require_destination(self.url)
        address, found = urlsplit(self.url), PollResult("")
        origin, are_new = f"{address.scheme}://{address.netloc}", []
        known = Bulletins.stored().site_wide()
        with Server.at(origin, credential.authorization(), credential.tls(), _SECONDS) as server:
            listing = partial(bulletin_site.paths, server, address.path, poll.at.year)
            for path in poll.read_renewing_lease(listing):
                fetch = partial(server.fetch, path, accept="application/json")
                try:
                    content = poll.read_renewing_lease(fetch)
                    are_new.append(_store(poll, path, content, known, found.notes))
                except (NotFound, Invalid) as error:
                    found.problems.append(f"{path}: {error}")
        if not are_new:
            raise HostError(found.problems[0])
        found.summary = f"{count(len(are_new), 'bulletin')}, {sum(are_new):,} new or revised"
        return found


def _store(poll: Poll, path: str, content: bytes, known: list[Bulletin], notes: list[str]) -> bool:
    """Returns whether it is new, and now in force."""
    reading = file_reader.read(content)
    # The server is trusted for bulletins, and not to describe nodes or teams.
    if not isinstance(bulletin := reading.parts[0].output, Bulletin):
        raise Invalid(f"It is not a bulletin, but: {reading.kind.title}.")
    if bulletin in known:
        return False
    withdrawn = Import.objects.filter(cluster=poll.cluster).exclude(withdrawn_at=None)
    if withdrawn.filter(kind=csaf.KIND, summary=bulletin.summary()).exists():
        notes.append(f"Left out {path}, since someone has withdrawn this revision of it.")
        return False
    with poll.lease.commit():
        (result,) = import_files(Actor.system(), poll.cluster, [(path, lambda: content)])
    if result.problems:
        raise Invalid(*result.problems)
    return result.parts[0].outcome == ImportResult.STORED
