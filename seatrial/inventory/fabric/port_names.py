"""Normalises port names, and parses host and switch names from InfiniBand descriptions."""

import re

# The name of a node or switch, and of one of its ports, in the form in which they are compared.
End = tuple[str, str]

_HOST = r"[A-Za-z0-9][A-Za-z0-9._-]{0,200}"
_ADAPTER = re.compile(rf"({_HOST}) +(HCA-\d+|[a-z][\w.-]{{0,60}}\d\w{{0,9}})")
_MANAGED_SWITCH = re.compile(rf"MF\d+;({_HOST}):[^/]*((?:/\w{{1,8}}){{0,3}})")


def end(name: str, port: str) -> End:
    """Port 1 of an adapter needs no number, and `Port 07` is `7`."""
    port = port.strip().lower()
    if found := re.fullmatch(r"(?:p|port ?)?0*(\d+)", port):
        port = found[1]
    return name.strip().lower(), re.sub(r"^(mlx\w+|hca-\d+)[/:]1$", r"\1", port)


def port_name(adapter: str, number: int) -> str:
    return adapter if number == 1 else f"{adapter}/{number}"


def of_adapter(description: str) -> tuple[str, str]:
    """The host and adapter names. Both are empty if the description is the vendor's default."""
    found = _ADAPTER.fullmatch(description.strip())
    if not found or found[1].lower().startswith("localhost"):
        return "", ""
    return found[1].lower(), found[2]


def of_switch(description: str) -> str:
    """The switch's name. Empty for an unmanaged switch, which has the vendor's description."""
    if found := _MANAGED_SWITCH.fullmatch(description.strip()):
        # Each chip of a chassis is a switch: MF0;core:CS8500/L01/U1.
        return found[1] + found[2].removesuffix("/U1").replace("/", "-")
    return description.strip() if re.fullmatch(_HOST, description.strip()) else ""


def natural(name: str) -> list[str]:
    """A sort key that puts leaf2 before leaf10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
