"""Whether a BMC is a node's own, by the system UUID and the serial number that both report."""

import re
from collections.abc import Sequence
from uuid import UUID

from seatrial.core.errors import Invalid
from seatrial.inventory.models import Asset

# What firmware gives when the maker has set none.
_BLANK_UUIDS = (UUID(int=0), UUID(int=2**128 - 1), UUID("03000200-0400-0500-0006-000700080009"))


def require_own(node: Asset, *, uuid: str = "", serial: str = "", also: Sequence[str] = ()) -> None:
    """Refuses only a known mismatch: both give a UUID or a serial number, and nothing agrees.

    `also` has the BMC's other serial numbers, since makers differ in which one the host is shown.
    """
    own_uuids, own_serial = _byte_orders(node.system_uuid), _real_serial(node.system_serial)
    if own_uuids & _byte_orders(uuid):
        return
    if own_serial and own_serial in map(_real_serial, (serial, *also)):
        return
    if own_serial and _real_serial(serial):
        differs = f"the serial number {serial[:120]}, and {node} reported {node.system_serial}"
    elif own_uuids and _byte_orders(uuid):
        differs = f"the UUID {uuid[:120]}, and {node} reported {node.system_uuid}"
    else:
        return
    raise Invalid(f"The BMC at its address is another machine's: it gives {differs}.")


def _byte_orders(text: str) -> set[bytes]:
    """BMCs and hosts disagree on the order of a UUID's first three fields."""
    try:
        uuid = UUID(text)
    except ValueError:
        return set()
    orders = {uuid.bytes, uuid.bytes_le}
    return set() if any(blank.bytes in orders for blank in _BLANK_UUIDS) else orders


def _real_serial(text: str) -> str:
    """Empty for a filler, such as "To be filled by O.E.M.", 0000000 or 0123456789."""
    serial = re.sub(r"[\W_]", "", text).upper()
    is_filler = not re.search("[1-9]", serial) or serial in "0123456789" * 3
    return "" if is_filler else serial
