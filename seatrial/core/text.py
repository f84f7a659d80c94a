"""Turning bytes and text from outside into text that is safe to store, and counts into words."""

import codecs
import re
from collections.abc import Sequence

from seatrial.core.errors import Invalid

# And the window titles that a prompt sets, which `script` records.
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)")
# PostgreSQL refuses NUL, UTF-8 refuses lone surrogates, and terminals obey the rest.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("", _COLOUR_CODES.sub("", text))


def decode(content: bytes, *, max_bytes: int) -> str:
    """Read a file as editors, terminals and PowerShell save it."""
    if len(content) > max_bytes:
        raise Invalid(f"The file is larger than the limit of {max_bytes // 1024:,} KiB.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    elif b"\0" in content[:2]:
        text = content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    # bash ends its paste mode with a return that begins no new line.
    text = text.replace("\x1b[?2004l\r", "")
    text = printable(re.sub(r"\r+\n?", "\n", text))
    if not text.strip():
        raise Invalid("The file is empty.")
    return text


def required(text: str, what: str) -> str:
    if cleaned := printable(text).strip():
        return cleaned
    raise Invalid(f"Give {what}.")


def is_number(text: str, *, max_digits: int) -> bool:
    """`isdigit` alone admits "²", which `int` refuses; too many digits overflow a column."""
    return text.isascii() and text.isdigit() and len(text) <= max_digits


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], limit: int = 5) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
