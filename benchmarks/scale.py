"""The same pages, and the dashboard, with ten times the fleet."""

import json
from collections.abc import Iterator

from benchmarks import feeding, production, reads
from benchmarks.fleet import Node
from benchmarks.progress import note
from benchmarks.results import Result
from benchmarks.stacks import Stack

SMALL, LARGE = 1250, 12_500

_COUNT_QUERIES = """
import json
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

counts = {{}}
for name, (url, headers) in {requests!r}.items():
    browser = Client(headers={{"Host": "127.0.0.1"}} | headers)
    browser.cookies.load(headers.get("cookie", ""))
    for _ in range(2):
        with CaptureQueriesContext(connection) as queries:
            assert browser.get(url, follow=True).status_code == 200
    counts[name] = len(queries)
print(json.dumps(counts))
"""


def run() -> Iterator[Result]:
    databases = feeding.filled(SMALL), feeding.filled(LARGE)
    note("Starting both stacks")
    with production.stack(databases[0]) as small, production.stack(databases[1]) as large:
        few, many = reads.of_seatrial(small, SMALL), reads.of_seatrial(large, LARGE)
        before, after = _queries(small, few), _queries(large, many)
        for name in few:
            quick, slow = reads.median_ms((few[name], SMALL), (many[name], LARGE))
            detail = f"{quick:.1f} ms at {SMALL:,} nodes, {slow:.1f} at {LARGE:,}"
            yield Result(f"scale_{name}", slow / quick, detail, at_most=2)
            ratio, detail = after[name] / before[name], f"{before[name]}, then {after[name]}"
            yield Result(f"queries_{name}", ratio, detail, at_least=1, at_most=1)


def _queries(stack: Stack, timed: dict[str, reads.Read]) -> dict[str, int]:
    """Counted in a process beside the server, which makes the same requests of the same code."""
    requests = {}
    for name, read in timed.items():
        (request,) = read(Node(0))
        built = request.client.build_request("GET", request.path)
        credentials = {key: built.headers.get(key, "") for key in ("authorization", "cookie")}
        requests[name] = built.url.raw_path.decode(), credentials
    code = _COUNT_QUERIES.format(requests=requests)
    counts: dict[str, int] = json.loads(production.python(stack.environment, code))
    return counts
