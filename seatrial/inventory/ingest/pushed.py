"""A pushed snapshot. One that repeats an earlier one is recognised before it is validated.

Validating takes most of the time that an unchanged snapshot costs, and nearly all are unchanged.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from django.core.cache.backends.locmem import LocMemCache
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.ingest.report import FLEETING, GPU_READINGS, NOT_DIGESTED, digest_of

# By the hash of a document. An outline follows from the document alone, so it cannot go stale:
# whether the node has changed is still decided by the digest in its row.
_OUTLINES = LocMemCache("outlines", {"TIMEOUT": None, "OPTIONS": {"MAX_ENTRIES": 20_000}})


class Outline(NamedTuple):
    """As much of a snapshot's lasting part as it takes to find its node, and to see no change."""

    digest: str
    gpus: list[str]
    nics: list[str]
    identities: set[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Outline":
        gpus = [gpu.uuid for gpu in snapshot.gpus if gpu.uuid]
        nics = [nic.uid for nic in snapshot.nics or []]
        return cls(digest_of(snapshot), gpus, nics, identities(snapshot))


@dataclass(frozen=True)
class Pushed:
    outline: Outline
    # Has at least what the digest leaves out, such as the boot ID, Xids and counters.
    readings: Snapshot
    _source: Snapshot | dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        return cls(Outline.of(snapshot), snapshot, snapshot)

    @classmethod
    def parse(cls, document: Any) -> Self:
        """Raises whatever `Snapshot.model_validate` would."""
        key = _hash_of_lasting_part(document)
        if key and (outline := _OUTLINES.get(key)):
            # The whole document's errors are the ones that say where the fault is.
            with suppress(ValidationError):
                return cls(outline, Snapshot.model_validate(_readings_in(document)), document)
        pushed = cls.of(Snapshot.model_validate(document))
        if key:
            _OUTLINES.set(key, pushed.outline)
        return pushed

    def whole(self) -> Snapshot:
        return Snapshot.model_validate(self._source)


def identities(snapshot: Snapshot) -> set[str]:
    nics = snapshot.nics or []
    names = [gpu.uuid for gpu in snapshot.gpus] + [nic.uid for nic in nics]
    names += [port.guid for nic in nics for port in nic.ports]
    return set(filter(None, names))


def _hash_of_lasting_part(document: Any) -> str | None:
    try:
        return hashlib.sha256(to_json(document, exclude=NOT_DIGESTED)).hexdigest()
    except PydanticSerializationError:  # an unknown field is nested too deeply
        return None


def _readings_in(document: dict[str, Any]) -> dict[str, Any]:
    """All that the hash leaves out. The rest has been valid before, so its shape is known."""
    gpus = (
        {name: gpu[name] for name in gpu.keys() & GPU_READINGS} for gpu in document.get("gpus", [])
    )
    return {name: document[name] for name in FLEETING if name in document} | {
        "gpus": list(filter(None, gpus)),
        "port_readings": [each for each in document.get("port_readings", []) if "counters" in each],
    }
