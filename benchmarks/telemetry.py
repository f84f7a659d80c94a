"""What telemetry costs the console at 16,384 GPUs and one sample a minute."""

import json
import shutil
import time
from collections.abc import Iterator
from typing import Any

from benchmarks import feeding, fleet, production
from benchmarks.progress import Failed, note
from benchmarks.results import Result
from benchmarks.stacks import Stack
from tests.rigs.exporters import BUSY, Exporter, Prometheus, scrape

NODES, POLLS, CORES = 2048, 3, 0.25
_GPUS = NODES * fleet.GPUS
_RETENTION = {"SEATRIAL_SAMPLE_HOURS": "2", "SEATRIAL_ROLLUP_DAYS": "1"}


def run() -> Iterator[Result]:
    if not shutil.which("prometheus"):
        raise Failed("It needs the program prometheus.")
    with (
        production.stack(feeding.filled(NODES), workers=0, settings=_RETENTION) as seatrial,
        Exporter() as exporter,
    ):
        for node in fleet.nodes(NODES):
            gpus = {node.uuid(index): BUSY for index in range(fleet.GPUS)}
            exporter.pages[node.name] = scrape(node.name, gpus)
        note(f"  Scraping {NODES:,} stand-ins for dcgm-exporter, {POLLS} times")
        polls = {"dcgm": _poll(seatrial, "dcgm", address=exporter.address)}
        note("  Letting a real Prometheus scrape them, and asking it")
        targets = [(exporter.port, f"/{name}/metrics", {"node": name}) for name in exporter.pages]
        with Prometheus(targets, interval="30s") as server:
            _await_scrapes(server)
            polls["prometheus"] = _poll(seatrial, "prometheus", url=server.url)
        note("  Alerts, an hour's roll-up, and deleting an hour")
        _call(seatrial, "fill_an_hour")
        alerts = _cpu(seatrial, "evaluate_alerts") / _call(seatrial, "minutes_between_alerts")
        tidying = _cpu(seatrial, "roll_up_and_forget") / 60
        for kind, poll in polls.items():
            detail = (
                f"CPU s a minute: {poll:.1f} sampling, {alerts:.1f} alerts, {tidying:.1f} tidying"
            )
            yield Result(
                f"telemetry_cores_{kind}", (poll + alerts + tidying) / 60, detail, None, CORES
            )
        note("  Storage over 54 hours, of which 2 are kept as samples and 24 as roll-ups")
        sizes = _call(seatrial, "storage")
        detail = (
            f"a day on, against the first full day. At {_GPUS:,} GPUs: "
            f"{sizes['minute'] * NODES * 1440 / 1e9:.1f} GB a day of samples, "
            f"{sizes['hour'] * NODES * 24 / 1e6:.0f} MB a day of roll-ups"
        )
        yield Result("telemetry_storage_growth", sizes["growth"], detail, at_most=1.05)


def _poll(seatrial: Stack, kind: str, **settings: str) -> float:
    return _cpu(seatrial, "poll", kind, settings, POLLS) / POLLS


def _await_scrapes(server: Prometheus) -> None:
    deadline = time.monotonic() + 300
    while [value for _, value in server.ask("sum(up)")] != [NODES]:
        if time.monotonic() > deadline:
            raise Failed("Prometheus did not scrape every node in five minutes.")
        time.sleep(2)


def _call(seatrial: Stack, name: str, *arguments: object) -> Any:
    code = f"import json, benchmarks.sampling as s; print(json.dumps(s.{name}(*{arguments!r})))"
    return json.loads(production.python(seatrial.environment, code))


def _cpu(seatrial: Stack, name: str, *arguments: object) -> float:
    """Of the worker's part, as it reports it, and of PostgreSQL meanwhile."""
    before = seatrial.cpu_seconds()
    return float(_call(seatrial, name, *arguments)) + seatrial.cpu_seconds() - before
