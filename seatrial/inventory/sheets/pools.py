"""The pools sheet, with each pool's limit of nodes out of service, and the standards sheet."""

import re
from collections.abc import Iterator

from seatrial.core.models import Cluster
from seatrial.inventory import standard_checks
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.models import Pool, Standard, Version
from seatrial.inventory.services import nodes
from seatrial.inventory.sheets import cell_parsers
from seatrial.inventory.sheets.base import (
    CLEAR,
    CellError,
    Column,
    KnownNames,
    Row,
    Sheet,
    SheetImport,
)
from seatrial.inventory.sheets.headings import simplified

_POOL = Column("pool", "Pool", "pool name, pools, node pool, name")
_COMPONENTS = {simplified(name): key for key, label in COMPONENTS.items() for name in (key, label)}
_NUMBER = re.compile(r"\d{1,15}([.,]\d{1,15})?")


def _names(cluster: Cluster) -> KnownNames:
    return KnownNames(Pool.objects.filter(cluster=cluster).values_list("name", flat=True))


def _pool(work: SheetImport, row: Row, known: KnownNames) -> Pool:
    if (name := row.name("pool", needed=True, known=known)) in known:
        pool = Pool.objects.get(cluster=work.cluster, name=name)
        journal.saw(tables.POOLS, pool.pk, [])
        return pool
    pool = Pool(cluster=work.cluster, name=name)
    nodes.configure_pool(work.actor, pool, max_out=None, standards={})
    known.add(name)
    work.changes.append(f"+ Pool {name}")
    return pool


def _standards(pool: Pool) -> dict[str, str]:
    return dict(pool.standards.values_list("component", "desired"))


def _export_pools(cluster: Cluster) -> Iterator[tuple[str, str | int]]:
    for pool in Pool.objects.filter(cluster=cluster):
        yield pool.name, "" if pool.max_out is None else pool.max_out


def _store_pools(work: SheetImport) -> None:
    known = _names(work.cluster)
    for row in work.rows:
        with work.at(row, "pool"):
            limit, pool = row.read("max_out", cell_parsers.whole_number), _pool(work, row, known)
            if limit is None and not row.clears("max_out"):
                continue
            journal.saw(tables.POOLS, pool.pk)
            if work.is_first(row, "max_out", pool.name, limit) and limit != pool.max_out:
                work.changed(f"{pool}, most nodes out", pool.max_out, limit)
                nodes.configure_pool(work.actor, pool, max_out=limit, standards=_standards(pool))


def _export_standards(cluster: Cluster) -> Iterator[tuple[str, ...]]:
    rows = Standard.objects.filter(pool__cluster=cluster).order_by("pool__name", "component")
    for pool, component, desired in rows.values_list("pool__name", "component", "desired"):
        yield pool, COMPONENTS.get(component, component), desired


def _store_standards(work: SheetImport) -> None:
    known = _names(work.cluster)
    for row in work.rows:
        with work.at(row, "pool"):
            # A row for each version, or a column for each component.
            keys = {key: key for key in COMPONENTS if key in row.cells}
            if "component" in row.cells:
                if not (named := _COMPONENTS.get(simplified(row.name("component", needed=True)))):
                    raise row.error("component", f"is none of {', '.join(COMPONENTS.values())}.")
                keys[named] = "version"
            pool = _pool(work, row, known)
            standards = _standards(pool)
            for component, key in keys.items():
                before, subject = standards.get(component, ""), f"{pool}, {COMPONENTS[component]}"
                if not (version := _version(work, row, key, component, before)):
                    continue
                after = "" if version == CLEAR != before else version
                journal.saw(tables.STANDARDS, pool.pk, [component])
                if work.is_first(row, key, subject, after) and after != before:
                    if why := after and standard_checks.why_not(pool, component, after):
                        raise CellError(key, why)
                    standards[component] = after
                    work.changed(subject, before, after)
            if standards != _standards(pool):
                nodes.configure_pool(work.actor, pool, max_out=pool.max_out, standards=standards)


def _version(work: SheetImport, row: Row, key: str, component: str, standard: str) -> str:
    """Reads a version, which a spreadsheet may have altered: 570.10 to 570.1, or 12.8 to 12,8."""
    if row.text(key) == standard or (text := row.name(key)) == standard:
        return standard
    if len(text) > 120 or "\n" in text:
        raise row.error(key, "is not a version of up to 120 characters.")
    if not _NUMBER.fullmatch(text):
        return text
    text = text.replace(",", ".")
    rows = Version.objects.filter(asset__cluster=work.cluster, component=component)
    known = {standard, *rows.order_by().values_list("running", flat=True).distinct()}
    lost = (each for each in known if re.fullmatch(rf"0*{re.escape(text)}\.?0*", each))
    with_zeros = next((each for each in lost if float(each) == float(text)), None)
    if with_zeros and text not in known:
        raise row.error(
            key, f"looks like {with_zeros} with a zero lost. Format the column as text."
        )
    if row.cells[key].held_as == "number" and text not in known:
        work.notes.append(
            f"Row {row.number:,} holds the version {text} as a number. Check that it lost no zero."
        )
    return text


POOLS = Sheet(
    "pools",
    "How many of each pool’s nodes may be out of service at once.",
    (_POOL, Column("max_out", "Max out", "limit, most nodes out, most nodes out at once")),
    ({"pool", "max_out"},),
    _export_pools,
    _store_pools,
)
STANDARDS = Sheet(
    "standards",
    "The versions that each pool should run. A column for each component works too.",
    (_POOL, Column("component", "Component"), Column("version", "Version", "desired, standard")),
    ({"pool", "component", "version"}, *({"pool", key} for key in COMPONENTS)),
    _export_standards,
    _store_standards,
    tuple(Column(key, label, f"{label} version") for key, label in COMPONENTS.items()),
)
