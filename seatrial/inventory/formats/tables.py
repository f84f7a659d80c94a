"""Lays out parsed output as facts and tables, which the terminal and the web pages both show."""

from dataclasses import dataclass
from typing import Any

_WORDS = {
    word.lower(): word
    for word in (
        "GPU",
        "GPUs",
        "UUID",
        "GUID",
        "GUIDs",
        "PCI",
        "ID",
        "MIG",
        "ECC",
        "VBIOS",
        "vGPU",
        "CUDA",
        "CPU",
        "NUMA",
        "NICs",
        "NVLinks",
        "LID",
        "SM",
        "Xid",
        "SXid",
        "PID",
        "OS",
        "DCGM",
        "GRES",
        "CVE",
        "CVEs",
        "Linux",
    )
}
_UNITS = {
    "_mib": "MiB",
    "_gb_s": "GB/s",
    "_gbit_s": "Gbit/s",
    "_us": "µs",
    "_w": "W",
    "_c": "°C",
    "_s": "s",
}
_TIMES = ("at", "taken_at", "first_released")
_GROUPED = ("size_bytes", "value", "peak", "memory_total_mib", "elapsed_s", "time_us")


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[dict[str, Any]]

    @property
    def title(self) -> str:
        return label(self.name)


def label(name: str) -> str:
    """`Power limit (W)` for `power_limit_w`."""
    suffix = next((suffix for suffix in _UNITS if name.endswith(suffix)), "")
    first, *rest = name.removesuffix(suffix).split("_")
    words = [_WORDS.get(first, first.capitalize()), *(_WORDS.get(word, word) for word in rest)]
    return " ".join(words) + (f" ({_UNITS[suffix]})" if suffix else "")


def cell(name: str, value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return f"{value:{',' if name in _GROUPED else ''}.12g}"
        case list():
            more = f" and {len(value) - 4:,} more" if len(value) > 4 else ""
            return ", ".join(map(str, value[:4])) + more
    return str(value)[:19].replace("T", " ") + " UTC" if name in _TIMES else str(value)


def facts(data: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (label(name), cell(name, value))
        for name, value in data.items()
        if value is not None and not isinstance(value, list | dict) and name != "kind"
    ]


def tables(data: dict[str, Any]) -> list[Table]:
    """A table for each list in `data`, without the columns that are empty throughout."""
    found = []
    for name, listed in data.items():
        if isinstance(listed, list) and listed:
            rows = [row if isinstance(row, dict) else {"message": row} for row in listed]
            columns = [
                column
                for column in sorted(rows[0], key=lambda column: column != "node")
                if not isinstance(rows[0][column], dict)
                and any(row.get(column) not in (None, "", []) for row in rows)
            ]
            found.append(Table(name, columns, rows))
    return found
