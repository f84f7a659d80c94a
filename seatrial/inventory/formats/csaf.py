"""NVIDIA's security bulletins, in CSAF 2.0. It keeps what concerns the Linux data-centre driver.

The lists of products are believed, and the prose is not read. The two sometimes disagree.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import Field

from seatrial.core.errors import Invalid
from seatrial.core.text import count
from seatrial.inventory.formats import json_text
from seatrial.inventory.formats.base import Output, Text, moment, number, parser, value
from seatrial.inventory.formats.json_text import Object, dig, items, objects
from seatrial.inventory.formats.snapshot import Reported, Word

KIND = "csaf"
MARK = r'"csaf_version"\s{0,9}:'
MAX_CVES, MAX_BRANCHES = 1000, 50
# The publisher of bulletins that are made up, and so count for simulated nodes alone.
SIMULATED_PUBLISHER = "https://seatrial.invalid/simulated"
# The names of what publishers put beside bulletins: checksums, prose, CVE records and indexes.
COMPANION = re.compile(
    r"(?:^|/)(?:CVE-[\d-]+\.json|CVE_index\.csv|changes\.csv|(?:index|Acknowledgments)\.txt)$"
    r"|\.(?:md|sha256|sha512|asc)$"
)

_VERSION = re.compile(r"(?<![\d.])[0-9]{3,4}(?:\.[0-9]{1,4}){1,2}(?!\.?\d)")
_REVISION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})(-[\w.-]{1,60})?(?:\+[\w.-]{1,60})?")
_DATA_CENTRE = re.compile(r"\b(?:tesla|data ?cent(?:er|re))\b", re.IGNORECASE)
_PLATFORM = re.compile(r"linux\b", re.IGNORECASE)
_BRANCH = re.compile(r"\bR([0-9]{3,4})\b")
# The ID of a product that the tree names with no platform or version above it.
_WHOLE_BRANCH = re.compile(r"linuxr([0-9]{3,4})_tesla")
_BELOW = re.compile(r"(?:prior to|before|<) ?[0-9]", re.IGNORECASE)
_AFFECTED = ("known_affected", "first_affected", "last_affected")


def driver_key(version: str) -> tuple[int, ...]:
    """A driver's numbers, of which the first is its branch. Empty if it is no driver's version."""
    found = _VERSION.match(version)
    return tuple(map(int, found[0].split("."))) if found else ()


class Flaw(Reported):
    """One CVE, on one branch of the driver."""

    cve: Word
    score: Annotated[float, Field(ge=0, le=10)] | None
    branch: int
    fixed_in: Word | None  # None while the branch has no fix
    under_investigation: bool = False


class Bulletin(Output):
    bulletin_id: Word
    title: Text
    revision: Word
    first_released: datetime
    of_driver: bool  # and not of another product, such as a BMC or a container
    simulated: bool
    flaws: list[Flaw]
    # They are listed for other Linux drivers, such as a guest's, and not for the data centre's.
    other_linux_cves: list[Word]

    of_one_node = False

    def summary(self) -> str:
        named = f"Bulletin {self.bulletin_id}{' (made up)' * self.simulated}"
        if not self.of_driver:
            return f"{named} is not about the GPU driver"
        branches = ", ".join(f"R{each}" for each in sorted({x.branch for x in self.flaws}))
        cves = count(len({each.cve for each in self.flaws}), "CVE")
        listed = f"{cves} on {branches}" if branches else "it lists no Linux data-centre driver"
        return f"{named}, revision {self.revision}: {listed}"

    @property
    def recency(self) -> tuple[object, ...]:
        """Orders a bulletin's revisions. A pre-release, such as 2.0.0-rc1, precedes its release."""
        parts = _REVISION.fullmatch(self.revision)
        assert parts
        numbers = [*map(int, parts[1].split(".")), 0, 0][:3]
        return numbers, not parts[2], self.taken_at


class _Product(NamedTuple):
    on_linux: bool
    branch: int | None = None  # only of the Linux data-centre driver
    version: str | None = None
    is_below: bool = False  # it stands for all versions before that one


@parser
def parse(text: str) -> Bulletin:
    root, *more = json_text.documents(text)
    if more:
        raise Invalid("The file holds several JSON documents. Save one bulletin to a file.")
    if (standard := value(dig(root, "document", "csaf_version"))) != "2.0":
        raise Invalid(f"Seatrial reads CSAF 2.0, and this says {(standard or 'nothing')[:20]}.")
    title = _required(root, "title")
    products = dict(_products(dig(root, "product_tree", "branches"), []))
    of_driver = "display driver" in title.lower() or any(x.branch for x in products.values())
    if not of_driver and "nvidia" not in _required(root, "publisher", "name").lower():
        raise Invalid("This CSAF document is not NVIDIA's, and names no NVIDIA driver.")
    if not _REVISION.fullmatch(revision := _required(root, "tracking", "version")):
        raise Invalid(f"Its tracking.version, {revision[:40]!r}, is not like 2 or 2.0.0.")
    vulnerabilities = objects(root.get("vulnerabilities")) if of_driver else []
    if of_driver and not (products and vulnerabilities):
        raise Invalid("The bulletin has no product_tree or no vulnerabilities, so it is not whole.")
    if len(vulnerabilities) > MAX_CVES or len({x.branch for x in products.values()}) > MAX_BRANCHES:
        raise Invalid(f"A bulletin may have {MAX_CVES:,} CVEs and {MAX_BRANCHES} branches at most.")
    flaws, others = [], []
    for position, each in enumerate(vulnerabilities, 1):
        name = value(each.get("cve")) or f"Vulnerability {position}"
        listed = _statuses(each, name, products)
        flaws += (own := list(_flaws(each, name, listed, products)))
        if not own and any(x.on_linux for some in listed.values() for x in some):
            others.append(name)
    return Bulletin(
        bulletin_id=_required(root, "tracking", "id"),
        title=title,
        revision=revision,
        taken_at=_date(root, "current_release_date"),
        first_released=_date(root, "initial_release_date"),
        of_driver=of_driver,
        simulated=dig(root, "document", "publisher", "namespace") == SIMULATED_PUBLISHER,
        flaws=sorted(flaws, key=lambda flaw: (flaw.cve, flaw.branch)),
        other_linux_cves=sorted(others),
    )


def _required(root: Object, *keys: str) -> str:
    if not (found := value(dig(root, "document", *keys))):
        raise Invalid(f"The bulletin has no document.{'.'.join(keys)}.")
    return found


def _date(root: Object, key: str) -> datetime:
    found = moment(printed := _required(root, "tracking", key))
    if not (found and 1970 <= found.year < 9000):
        raise Invalid(f"Its tracking.{key}, {printed[:40]!r}, is not a date in ISO 8601.")
    return found


def _products(branches: object, above: list[str]) -> Iterator[tuple[str, _Product]]:
    """By ID. NVIDIA's tree goes: the vendor, `Linux(R580)`, `Tesla`, and then the version."""
    for branch in objects(branches):
        names = [*above, (value(branch.get("name")) or "")[:200]]
        if key := value(dig(branch, "product", "product_id")):
            yield key, _product(key, names, value(dig(branch, "product", "name")) or "")
        yield from _products(branch.get("branches"), names)


def _product(key: str, names: list[str], versions: str) -> _Product:
    if whole := _WHOLE_BRANCH.fullmatch(key):
        return _Product(True, int(whole[1]))
    platform = next(filter(_PLATFORM.match, names), "")
    for_data_centres = any(map(_DATA_CENTRE.search, [*names, key.replace("_", " ")]))
    if not (platform and for_data_centres) or "vgpu" in platform.lower():
        return _Product(bool(platform))
    # The version says which branch it is on, since NVIDIA has filed some under the wrong heading.
    if version := _VERSION.search(versions):
        return _Product(True, driver_key(version[0])[0], version[0], bool(_BELOW.search(versions)))
    if heading := _BRANCH.search(platform):
        return _Product(True, int(heading[1]))
    raise Invalid(f"The product {key[:80]!r} names neither a version nor a branch.")


def _statuses(
    vulnerability: Object, name: str, products: dict[str, _Product]
) -> dict[str, list[_Product]]:
    """The products under each status. Passing over a driver would make its nodes look fixed."""
    statuses, listed = vulnerability.get("product_status"), defaultdict(list)
    if not isinstance(statuses, dict):
        raise Invalid(f"{name[:40]} has no product_status, so nothing says what it affects.")
    for status, keys in statuses.items():
        for key in map(str, items(keys)):
            if key in products:
                listed[status].append(products[key])
            elif key.startswith("linux") and "tesla" in key:
                raise Invalid(f"{name[:40]} lists {key[:80]!r}, which the product_tree lacks.")
    return listed


def _flaws(
    vulnerability: Object,
    name: str,
    listed: dict[str, list[_Product]],
    products: dict[str, _Product],
) -> Iterator[Flaw]:
    def on(branch: int, *statuses: str) -> list[_Product]:
        return [x for status in statuses for x in listed.get(status, []) if x.branch == branch]

    for branch in {x.branch for some in listed.values() for x in some if x.branch}:
        affected, fixes = on(branch, *_AFFECTED), on(branch, "first_fixed") or on(branch, "fixed")
        if not (affected or fixes or on(branch, "under_investigation")):
            continue
        # Where the lists name several versions, only the highest is sure to have the fix.
        bounds = [x.version for x in (*fixes, *(x for x in affected if x.is_below)) if x.version]
        fixed_in = max(bounds, key=driver_key, default=None)
        yield Flaw(
            cve=name,
            score=_score(vulnerability, branch, products),
            branch=branch,
            fixed_in=fixed_in,
            under_investigation=not (affected or fixed_in),
        )


def _score(vulnerability: Object, branch: int, products: dict[str, _Product]) -> float | None:
    """The score for this branch, or else the worst for any product."""
    own, every = [], []
    for each in objects(vulnerability.get("scores")):
        score = number(dig(each.get("cvss_v3") or each.get("cvss_v2"), "baseScore"))
        if score is not None:
            every.append(score)
            scored = (products.get(str(key)) for key in items(each.get("products")))
            if any(product and product.branch == branch for product in scored):
                own.append(score)
    return max(own or every, default=None)
