"""The output of `sacct`: parsable with any delimiter, or in columns."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from seatrial.core.errors import Invalid
from seatrial.core.text import count
from seatrial.inventory.formats import slurm
from seatrial.inventory.formats.base import (
    Output,
    Size,
    Text,
    cut_off,
    integer,
    last_line,
    number,
    parser,
    unreadable,
)
from seatrial.inventory.formats.snapshot import Reported

_FIELD = r"(?:State|Start|End|Elapsed|JobName|User|Account|Partition|NodeList|AllocTRES|Submit)"
MARK = (
    rf"(?i)^(?=[^\n]{{0,3000}}?\bJobID(?:Raw)?\b)(?=[^\n]{{0,3000}}?\b{_FIELD}\b)"
    r"""[ \t]*+[a-z][^\n=:"'{]{0,3000}+$"""
)
MAX_NODE_NAMES = 5_000_000
_ELAPSED = re.compile(r"(?:(\d{1,6})-)?(?:(\d{1,6}):)?(\d{1,2}):(\d{1,2})(?:\.\d+)?")

Record = dict[str, str]


class Job(Reported):
    id: Text
    name: Text | None = None
    user: Text | None = None
    account: Text | None = None
    partition: Text | None = None
    state: Text | None = None
    reason: Text | None = None
    exit_code: Text | None = None
    # As printed, which is in the local time of whoever ran sacct.
    submit: Text | None = None
    eligible: Text | None = None
    start: Text | None = None
    end: Text | None = None
    elapsed_s: Size | None = None
    gpu_count: Size | None = None
    gpus_requested: Size | None = None
    node_count: Size | None = None
    node_names: list[str] | None = None


class Accounting(Output):
    jobs: list[Job]

    of_one_node = False

    def summary(self) -> str:
        states = Counter(job.state for job in self.jobs if job.state).most_common(4)
        return ", ".join([count(len(self.jobs), "job"), *(f"{n:,} {state}" for state, n in states)])


@parser
def parse(text: str) -> Accounting:
    lines = text.split("\n")
    start = next((at for at, line in enumerate(lines) if re.match(MARK, line)), None)
    if start is None:
        raise Invalid("The file has no header with JobID. Save it without sacct's --noheader.")
    if start == len(lines) - 1 or re.search(r"\|\d{4}-[\dT:-]{0,13}$", lines[-1][-20:]):
        raise unreadable(lines, len(lines) - 1, "a whole record")
    lines = lines[: last_line(lines) + 1]
    ruled = re.fullmatch(r"[- ]+", "".join(lines[start + 1 : start + 2]))
    expand = functools.cache(slurm.host_names)
    jobs, names = [], 0
    for record in (_columns if ruled else _delimited)(lines, start):
        job_id = record.get("jobid") or record.get("jobidraw")
        if job_id and "." not in job_id:
            jobs.append(_job(job_id, record, expand))
            if (names := names + len(jobs[-1].node_names or [])) > MAX_NODE_NAMES:
                raise Invalid(
                    f"The jobs name more than {MAX_NODE_NAMES:,} nodes in all, which is the limit."
                )
    return Accounting(jobs=jobs)


def _delimited(lines: list[str], start: int) -> Iterator[Record]:
    header = lines[start].strip()
    found = re.search(r"\W+", header)
    delimiter = found[0] if found else "|"
    names = header.lower().split(delimiter)
    pieces: list[str] = []
    seen = 0
    for at in range(start + 1, len(lines)):
        if not pieces and lines[at].strip() in ("", header):
            continue
        # A comment or a submit line may hold line breaks.
        pieces.append(lines[at])
        seen += lines[at].count(delimiter)
        if seen >= len(names):
            raise Invalid(
                f"Line {at + 1:,} has more than the header's {len(names)} fields. If a field "
                f"holds {delimiter!r}, save the file with another --delimiter."
            )
        if seen == len(names) - 1:
            yield dict(zip(names, map(str.strip, "\n".join(pieces).split(delimiter)), strict=False))
            pieces, seen = [], 0
    if pieces:
        raise cut_off(f"its last record has {seen + 1} of {len(names)} fields")


def _columns(lines: list[str], start: int) -> Iterator[Record]:
    spans = [slice(*rule.span()) for rule in re.finditer(r"-+", lines[start + 1][:5000])]
    names = [lines[start][span].strip().lower() for span in spans]
    for at in range(start + 2, len(lines)):
        if at == len(lines) - 1 and spans and len(lines[at]) <= spans[-1].start:
            raise unreadable(lines, at, "a whole row")
        record = {name: lines[at][span].strip() for name, span in zip(names, spans, strict=True)}
        job_id = record.get("jobid") or record.get("jobidraw") or ""
        if job_id.endswith("+") and "." not in job_id:
            raise Invalid(
                f"Line {at + 1:,} has the job ID {job_id[:40]!r}, which sacct has cut short, so "
                "jobs and their steps cannot be told apart. Save the file again with --parsable2."
            )
        # A value too wide for its column ends in "+", and half a list must not pass for all.
        yield {
            name: cell
            for name, cell in record.items()
            if not cell.endswith("+") or name in ("jobid", "jobname", "state")
        }


def _job(job_id: str, record: Record, expand: Callable[[str], list[str]]) -> Job:
    nodes = expand(record["nodelist"]) if "nodelist" in record else None
    node_count = _quantity(record.get("nnodes") or record.get("allocnodes"))
    gpus = None
    if "alloctres" in record:
        gpus = slurm.gpus_in_tres(record["alloctres"]) or 0
    elif "allocgres" in record:
        gpus = slurm.gpus_in_gres(record["allocgres"])
    state, asked = re.match(r"\w+", record.get("state", "")), record.get("reqtres")
    return Job(
        id=job_id,
        name=record.get("jobname") or None,
        user=record.get("user") or None,
        account=record.get("account") or None,
        partition=record.get("partition") or None,
        state=state[0].lower() if state else None,
        reason=record.get("reason") or None,
        exit_code=record.get("exitcode") or None,
        submit=record.get("submit") or None,
        eligible=record.get("eligible") or None,
        start=record.get("start") or None,
        end=record.get("end") or None,
        elapsed_s=_elapsed(record),
        gpu_count=gpus,
        gpus_requested=(slurm.gpus_in_tres(asked) or 0) if asked else None,
        node_count=len(nodes) if node_count is None and nodes is not None else node_count,
        node_names=nodes,
    )


def _quantity(printed: str | None) -> int | None:
    """Without --noconvert, 2,048 nodes are `2K`."""
    found = number(printed)
    return (
        None
        if found is None
        else round(min(found, 2**63) * (1024 if str(printed).endswith("K") else 1))
    )


def _elapsed(record: Record) -> int | None:
    if found := _ELAPSED.fullmatch(record.get("elapsed", "")):
        days, hours, minutes, seconds = map(int, found.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return integer(record.get("elapsedraw"))
