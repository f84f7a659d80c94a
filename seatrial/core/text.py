"""Turning bytes and text from outside into text that is safe to store, and counts into words."""

import logging
import re
from collections.abc import Sequence

from seatrial.core.errors import Invalid

# Also matches the window titles that a prompt sets, which `script` records.
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)")
# PostgreSQL refuses NUL, UTF-8 refuses lone surrogates, and terminals obey the rest.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# Its one warning is that an empty file could not be decoded.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("", _COLOUR_CODES.sub("", text))


def decode(content: bytes, *, max_bytes: int) -> str:
    """Read a file as editors, terminals and PowerShell save it."""
    from bs4 import UnicodeDammit  # slow to import, and most commands read no file

    _check_size(content, max_bytes)
    # A byte order mark decides, else the first of these that fits. Any bytes fit the last.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    # bash ends its paste mode with a return that begins no new line.
    text = (text or "").replace("\0", "").replace("\x1b[?2004l\r", "")
    return _not_empty(printable(_with_plain_line_ends(text)))


def decode_strictly(content: bytes, *, max_bytes: int) -> str:
    """For secrets and what runs as root, where a guess or a dropped character would do harm."""
    _check_size(content, max_bytes)
    try:
        text = _with_plain_line_ends(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line:,} is not UTF-8. Save the file as UTF-8.") from None
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise Invalid(
            f"Line {line:,} has a control character. Save the file as UTF-8, without any."
        )
    return _not_empty(text)


def _check_size(content: bytes, max_bytes: int) -> None:
    if len(content) > max_bytes:
        raise Invalid(f"The file is larger than the limit of {max_bytes // 1024:,} KiB.")


def _with_plain_line_ends(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text)


def _not_empty(text: str) -> str:
    if not text.strip():
        raise Invalid("The file is empty.")
    return text


def required(text: str, what: str, field: str = "reason") -> str:
    if cleaned := printable(text).strip():
        return cleaned
    raise Invalid(f"Give {what}.", field=field)


def is_number(text: str, *, max_digits: int) -> bool:
    """`isdigit` alone admits "²", which `int` refuses; too many digits overflow a column."""
    return text.isascii() and text.isdigit() and len(text) <= max_digits


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration_in_words(length_s: float) -> str:
    """In at most two units, such as 3 h 20 min."""
    if (seconds := round(length_s)) < 60:
        return f"{seconds}\xa0s"
    days, hours, minutes = seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60
    units = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "min")]
    return "\xa0".join(f"{number:,}\xa0{unit}" for number, unit in units if number)


def some_lines(lines: Sequence[str], limit: int = 5) -> list[str]:
    rest = len(lines) - limit
    return [*lines[:limit], *([f"And {rest:,} more."] if rest > 0 else [])]


def some(names: Sequence[str], limit: int = 5) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
