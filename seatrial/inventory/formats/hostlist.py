"""Host lists in the notation of Slurm and ClusterShell: `gpu[001-128],login1`.

ClusterShell's RangeSet reads and writes what is between brackets. Its NodeSet is not used: it
expands as it parses, and takes quadratic time over names with several numbers in them.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, product, zip_longest

from ClusterShell.RangeSet import RangeSet, RangeSetException

from seatrial.core.errors import Invalid

MAX_HOSTS = 20_000
# It goes on ssh's command line, so it can be neither an option nor shell syntax.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")
_BRACKETS = re.compile(r"\[([^][]*)\]")
_RANGE = re.compile(r"([0-9]{1,64})(?:-([0-9]{1,64})(?:/([1-9][0-9]{0,63}))?)?")
_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,64})(?![0-9])")
_TERM = re.compile(r"([,!&^])((?:[^,!&^[]+|\[[^][]*\]|\[)*)")
_OPERATORS = {
    ",": set[str].update,
    "!": set[str].difference_update,
    "&": set[str].intersection_update,
    "^": set[str].symmetric_difference_update,
}


class _TooMany(Invalid):
    pass


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name[:80]!r} is not a host name: use letters, digits, “.”, “_” and “-”.",
            field="hosts",
        )
    return name


def expand(text: str) -> list[str]:
    # Outside brackets, spaces and new lines separate names as commas do.
    tight = _BRACKETS.sub(lambda found: re.sub(r"\s", "", found[0]), text)
    pattern = re.sub(r"[\s,;]+", ",", tight).strip(",")
    if not pattern:
        raise Invalid("Give at least one host.", field="hosts")
    names: set[str] = set()
    try:
        for operator, pieces in _terms(pattern):
            _OPERATORS[operator](names, _names(pieces))
    except (RangeSetException, ValueError) as error:
        cause = str(error)[:80]
        raise Invalid(
            f"{text[:80]!r} is not a host list like gpu[001-128]: {cause}.", field="hosts"
        ) from None
    if not names:
        raise Invalid("The host list names no host.", field="hosts")
    return sorted(names, key=_order)


def expand_if_list(text: str) -> list[str]:
    """As `expand`, for searches: other text gives no names. A list past the limit still raises."""
    try:
        return expand(text)
    except _TooMany:
        raise
    except Invalid:
        return []


def fold(names: Iterable[str]) -> str:
    alike: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for name in sorted(set(names), key=_order):
        pieces = _NUMBER.split(name)
        alike[tuple(pieces[::2])].append(tuple(pieces[1::2]))
    return ",".join(
        "".join(chain.from_iterable(zip_longest(words, numbers, fillvalue="")))
        for words, rows in alike.items()
        for numbers in _merged(rows)
    )


def fold_for_slurm(names: Iterable[str]) -> str:
    """Slurm refuses text after the last bracket, as in `gpu[1-2]-ib`, so such names stay apart."""
    terms = (found[2] for found in _TERM.finditer(f",{fold(names)}"))
    return ",".join(
        term if term.endswith("]") else ",".join(_names(_BRACKETS.split(term)))
        for term in terms
        if term
    )


def _terms(pattern: str) -> list[tuple[str, list[str]]]:
    """Each operator with its alternating text and ranges. The limit is checked before expanding."""
    terms, total = [], 0
    for found in _TERM.finditer(f",{pattern}"):
        pieces = _BRACKETS.split(found[2])
        shape = "0".join(pieces[::2])
        if not shape or "[" in shape or "]" in shape:
            raise ValueError("a bracket has no partner" if shape else "a name is missing")
        check_name(shape)
        total += math.prod(map(_size, pieces[1::2]))
        if total > MAX_HOSTS:
            raise _TooMany(f"The host list names more than {MAX_HOSTS:,} hosts.")
        terms.append((found[1], pieces))
    return terms


def _size(ranges: str) -> int:
    size = 0
    for each in ranges.split(","):
        if not (found := _RANGE.fullmatch(each)):
            raise ValueError(f"{each!r} is not a number or a range")
        first, last, step = found.groups()
        size += abs(int(last or first) - int(first)) // int(step or 1) + 1
    return size


def _names(pieces: list[str]) -> list[str]:
    choices = (RangeSet(piece) if index % 2 else [piece] for index, piece in enumerate(pieces))
    return [check_name("".join(parts)) for parts in product(*choices)]


def _order(name: str) -> tuple[str, list[tuple[int, str]]]:
    pieces = _NUMBER.split(name)
    return "%".join(pieces[::2]), [(len(number), number) for number in pieces[1::2]]


def _merged(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Rows that differ in one number become one row, from the last number to the first."""
    for at in reversed(range(len(rows[0]))):
        found = defaultdict(list)
        for row in rows:
            found[row[:at], row[at + 1 :]].append(row[at])
        rows = [(*before, _ranges(numbers), *after) for (before, after), numbers in found.items()]
    return rows


def _ranges(numbers: list[str]) -> str:
    return f"[{RangeSet(','.join(numbers))}]" if numbers[1:] else numbers[0]
