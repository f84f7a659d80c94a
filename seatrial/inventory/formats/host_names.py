"""Compares host names, which tools give in any case, and with or without a domain."""


def short_name(name: str) -> str:
    """In lower case, and without its domain. An IP address has none."""
    first = name.partition(".")[0]
    return (name if first.isdigit() else first).lower()


def same_host(one: str, other: str) -> bool:
    """Whether two names are of one host, ignoring case and a domain that one of them leaves out."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return long == short or (long.startswith(f"{short}.") and not short[0].isdigit())
