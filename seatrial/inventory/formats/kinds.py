"""The kinds of output that Seatrial reads, and how each is told from the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_type_hints

from seatrial.core.errors import Invalid
from seatrial.inventory.formats import (
    bug_report,
    csaf,
    dcgm_diag,
    dcgm_exporter,
    fabric_manager_log,
    fio,
    gpu_burn,
    iblinkinfo,
    ibnetdiscover,
    ibstat,
    json_text,
    k8s_nodes,
    k8s_pods,
    kernel_log,
    nccl_tests,
    nvbandwidth,
    nvidia_smi_csv,
    nvidia_smi_errors,
    nvidia_smi_nvlink,
    nvidia_smi_table,
    nvidia_smi_text,
    nvidia_smi_topo,
    nvidia_smi_xml,
    perftest,
    redfish,
    slurm_nodes,
    slurm_sacct,
)
from seatrial.inventory.formats.base import Output, is_prompt

# How much of a file is searched for a parser's `MARK`. Most files match in the shorter search.
_SEARCH_LENGTHS = (64 * 1024, 2 * 1024 * 1024)


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    command: str
    module: ModuleType

    @property
    def parse(self) -> Callable[[str], Output]:
        parse: Callable[[str], Output] = self.module.parse
        return parse

    def restore(self, data: dict[str, Any]) -> Output:
        """Rebuilds the parser's result from its stored data."""
        model: type[Output] = get_type_hints(self.parse)["return"]
        return model.model_validate(data)

    def shows_in(self, text: str) -> bool:
        return re.search(self.module.MARK, text, re.MULTILINE) is not None


# The first kind whose `MARK` pattern matches wins, so those with looser patterns come last.
KINDS = {
    kind.name: kind
    for kind in (
        Kind(csaf.KIND, "Security bulletin", "NVIDIA's CSAF 2.0 file", csaf),
        Kind("nvidia-bug-report", "NVIDIA bug report", "nvidia-bug-report.sh", bug_report),
        Kind("nvidia-smi-xml", "GPU report", "nvidia-smi -q -x", nvidia_smi_xml),
        Kind("dcgm-diag", "DCGM diagnostic", "dcgmi diag -r 2", dcgm_diag),
        Kind("fio", "Storage benchmark", "fio --output-format=json", fio),
        Kind("k8s-nodes", "Kubernetes nodes", "kubectl get nodes -o json", k8s_nodes),
        Kind("k8s-pods", "Kubernetes pods", "kubectl get pods -A -o json", k8s_pods),
        Kind(
            "redfish",
            "Firmware inventory",
            "GET …/UpdateService/FirmwareInventory",
            redfish,
        ),
        Kind("nccl-tests", "NCCL benchmark", "all_reduce_perf", nccl_tests),
        Kind("nvbandwidth", "GPU bandwidth", "nvbandwidth", nvbandwidth),
        Kind("gpu-burn", "GPU burn-in", "gpu_burn", gpu_burn),
        Kind("perftest", "RDMA benchmark", "ib_write_bw", perftest),
        Kind("ibnetdiscover", "InfiniBand topology", "ibnetdiscover", ibnetdiscover),
        Kind("iblinkinfo", "InfiniBand links", "iblinkinfo", iblinkinfo),
        Kind("ibstat", "InfiniBand ports", "ibstat", ibstat),
        Kind("nvidia-smi-topo", "GPU topology", "nvidia-smi topo -m", nvidia_smi_topo),
        Kind("nvidia-smi-nvlink", "NVLink status", "nvidia-smi nvlink --status", nvidia_smi_nvlink),
        Kind("dcgm-exporter", "GPU metrics", "curl localhost:9400/metrics", dcgm_exporter),
        Kind("slurm-nodes", "Slurm nodes", "scontrol show node", slurm_nodes),
        Kind("slurm-sacct", "Slurm jobs", "sacct --parsable2", slurm_sacct),
        Kind(
            "nvidia-smi-csv", "GPU query", "nvidia-smi --query-gpu=… --format=csv", nvidia_smi_csv
        ),
        Kind("kernel-log", "Kernel log", "dmesg", kernel_log),
        Kind("fabric-manager-log", "Fabric Manager log", "fabricmanager.log", fabric_manager_log),
        # Jobs print these at the top of their logs, so they count only where nothing else shows.
        Kind("nvidia-smi-text", "GPU report as text", "nvidia-smi -q", nvidia_smi_text),
        Kind("nvidia-smi-table", "GPU table", "nvidia-smi", nvidia_smi_table),
        Kind("nvidia-smi-error", "Lost GPU", "nvidia-smi, when it fails", nvidia_smi_errors),
    )
}

# Output that people bring by mistake, and what to do about it.
_NEAR_MISSES = {
    r"NVIDIA-SMI has failed|Failed to initialize NVML|^No devices were found|^Unable to det": (
        "nvidia-smi failed on that node, so the file holds no report"
    ),
    r"^GPU \d++: [^\n]{1,200}\(UUID": "Run `nvidia-smi -q -x` instead",
    r"^[^\n]{0,200}, (?:GPU-[0-9a-f]{8}|NVIDIA |Tesla |\d++ MiB)": (
        "If it is from nvidia-smi --query-gpu, leave out noheader"
    ),
    r"^fio-\d|^Run status group": "Run fio with --output-format=json",
    r"^PARTITION ++AVAIL|^NODELIST ++NODES": "Run `scontrol show node` or `sinfo --json` instead",
    r"^NAME ++STATUS ++ROLES|^ *+kind: Node$": "Run `kubectl get nodes -o json` instead",
    r"^(?:NAMESPACE ++)?NAME ++READY ++STATUS|^ *+kind: Pod$": (
        "Run `kubectl get pods -A -o json` instead"
    ),
}


def recognise(text: str) -> Kind | None:
    for length in _SEARCH_LENGTHS:
        # Cut at a line break, so that a mark that ends in `$` cannot match half a line.
        head = text[: length + 4096].rpartition("\n")[0] if len(text) > length + 4096 else text
        head = head or text[:length]
        if kind := next((kind for kind in KINDS.values() if kind.shows_in(head)), None):
            return kind
        if len(text) <= length:
            return None
    return KINDS["kernel-log"] if "NVRM: " in text else None


def first_line(text: str) -> str:
    lines = (line.strip() for line in text[:65536].split("\n"))
    return next((line for line in lines if line and not is_prompt(line)), "")[:120]


def why_unknown(text: str) -> Invalid:
    unknown = "This is not the output of a tool that Seatrial reads."
    begins = first_line(text)
    if not begins:
        return Invalid("The file holds a prompt and no output.")
    if begins[0] in "{[" and json_text.START.search(text[:65536]):
        keys = ", ".join(list(json_text.documents(text)[0])[:5])[:120]
        return Invalid(f"{unknown} It is JSON with the keys: {keys or 'none'}.")
    for pattern, advice in _NEAR_MISSES.items():
        if re.search(pattern, text[:65536], re.MULTILINE):
            return Invalid(f"{unknown} {advice}. It begins: {begins[:80]!r}.")
    return Invalid(f"{unknown} It begins: {begins[:80]!r}.")
