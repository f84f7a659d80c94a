"""What each parser makes of its format, and of that format's other versions."""

import json

import pytest

from seatrial.core.errors import Invalid
from seatrial.inventory.formats.file_reader import read
from seatrial.inventory.formats.kinds import KINDS
from tests.inventory.formats import SAMPLES
from tests.inventory.formats.test_corpus import matches

SWITCH, NODE, PORT = "0x000000000000a100", "0x000000000000b100", "0x000000000000b101"
B200 = {"index": 1, "name": "NVIDIA B200", "pci_bus_id": "0000:1b:00.0"}
MEASURED = B200 | {"memory_total_mib": 183359, "power_limit_w": 1000, "memory_temperature_c": None}
NARROW = {
    "counts": {"devices": 2, "links": 1, "ports": 3},
    "complete": True,
    "devices": [{"guid": SWITCH, "type": "switch"}, {"type": "ca", "description": "gpu1 mlx5_0"}],
    "links": [{"a_guid": SWITCH, "b_guid": PORT, "b_port": 1, "width": 2, "speed": "NDR"}],
    "ports": [
        {"port": 1, "lid": 2, "could_be": "4X"},
        {"port": 2, "state": "down", "physical_state": "polling", "peer_guid": None},
    ],
}
EXPECTED = {
    "csaf.json": {
        "bulletin_id": "0001",
        "revision": "2.0.0",
        "taken_at": "2026-03-02T09:30:00Z",
        "counts": {"flaws": 2, "other_linux_cves": 1},
        "flaws": [
            {"cve": "CVE-0000-0001", "branch": 580, "fixed_in": "580.100.01", "score": 7},
            {"cve": "CVE-0000-0001", "branch": 535, "fixed_in": None, "score": 8.8},
        ],
    },
    "nvidia-smi-xml.xml": {
        "taken_at": "2026-03-02T09:30:00Z",
        "gpus_complete": True,
        "gpus": [MEASURED | {"serial": "1650000000001", "mig_enabled": False}],
    },
    "nvidia-smi-text.txt": {
        "taken_at": "2026-03-02T09:30:00Z",
        "gpus_complete": True,
        "gpus": [MEASURED | {"serial": "1650000000001", "ecc_uncorrected": 0}],
    },
    "nvidia-smi-table.txt": {
        "taken_at": "2026-03-02T09:30:00Z",
        "driver_version": "580.95.05",
        "gpus": [MEASURED | {"uuid": None, "temperature_c": 31, "mig_enabled": False}],
    },
    "nvidia-smi-error.txt": {"lost_gpus": [{"index": 2, "pci_bus_id": "0000:1c:00.0"}]},
    "nvidia-bug-report.log": {
        "host": "gpu1",
        "taken_at": "2026-03-02T09:29:40Z",
        "driver_version": "580.95.05",
        "gpus": [{"pci_bus_id": "0000:1a:00.0", "vbios": "97.00.88.00.0F"}],
        "counts": {"events": 1, "errors": 1},
    },
    "nvidia-smi-csv.csv": {
        "driver_version": "580.95.05",
        "gpus_complete": False,
        "gpus": [MEASURED],
    },
    "nvidia-smi-topo.txt": {
        "counts": {"paths": 3},
        "gpus": [{"index": 1, "cpu_affinity": "56-111", "numa_node": 1}],
        "nics": [{"index": 0, "name": "mlx5_0"}],
        "paths": [{"a": "GPU0", "b": "NIC0", "type": "PIX"}],
    },
    "nvidia-smi-topo.old.txt": {
        "gpus": [{"index": 1, "cpu_affinity": "20-39", "numa_node": None}],
        "nics": [{"index": 0, "name": "mlx5_0"}],
        "paths": [{"a": "GPU1", "b": "mlx5_0", "type": "SOC"}],
    },
    "nvidia-smi-nvlink.txt": {
        "counts": {"nvlinks": 3},
        "gpus": [{"index": 1, "active_links": 1}],
        "inactive_nvlinks": [{"gpu_index": 1, "link": 0}],
    },
    "ibnetdiscover.txt": {
        "counts": {"devices": 3, "links": 2},
        "devices": [{"description": "leaf  1", "port_count": 40}, {"guid": NODE, "lid": 2}],
        "links": [{"a_guid": SWITCH, "a_port": 2, "width": 2, "speed": "HDR"}],
        "ports": [{"guid": NODE, "port_guid": PORT}],
    },
    "ibnetdiscover.ports.txt": {
        "counts": {"links": 1},
        "node_guids": False,
        "ports": [{"port": 2, "state": "down", "speed": None}],
    },
    "iblinkinfo.txt": NARROW,
    "iblinkinfo.lines.txt": NARROW,
    "ibstat.txt": {
        "incomplete": False,
        "ports": [
            {"device": "mlx5_0", "guid": PORT, "rate_gbit_s": 800, "physical_state": "linkup"},
            {"state": "down", "rate_gbit_s": 40, "firmware_version": "40.44.1036"},
        ],
    },
    "nccl-tests.log": {
        "counts": {"measurements": 2},
        "passed": True,
        "tests": [{"name": "all_reduce", "ranks": 2, "hosts": ["gpu1", "9gpu2"]}],
        "measurements": [{"size_bytes": 2048, "value": 0.11, "wrong": 0, "in_place_value": 0.13}],
    },
    "nccl-tests.json": {
        "passed": True,
        "host": "gpu1",
        "tests": [{"name": "all_gather", "ranks": 2, "avg_busbw_gb_s": 611.25}],
        "measurements": [{"size_bytes": 2**30, "value": 610.5, "time_us": 900.5}],
    },
    "nvbandwidth.txt": {
        "counts": {"tests": 2, "measurements": 4},
        "passed": True,
        "measurements": [{"row": 1, "col": 0, "value": 749.9}, {"value": 803, "unit": "ns"}],
    },
    "nvbandwidth.json": {
        "counts": {"tests": 1, "measurements": 6},
        "host": "gpu1",
        "measurements": [{"row": 1, "col": 0, "value": 1404, "direction": "total"}],
    },
    "dcgm-diag.json": {
        "counts": {"tests": 3},
        "passed": False,
        "dcgm_version": "4.4.1",
        "tests": [{"gpu_index": 1, "status": "fail", "message": "Uncorrectable errors on GPU 1"}],
    },
    "dcgm-diag.v3.json": {
        "passed": True,
        "tests": [{"name": "PCIe", "gpu_index": 1}, {"name": "PCIe", "gpu_index": None}],
    },
    "gpu-burn.log": {
        "passed": False,
        "tests": [{"gpu_index": 0, "status": "pass"}, {"gpu_index": 1, "status": "fail"}],
        "measurements": [{"gpu_index": 1, "value": 58000, "temperature_c": 88}],
    },
    "perftest.log": {
        "device": "mlx5_0",
        "measurements": [{"size_bytes": 65536, "value": 390.75, "unit": "Gb/sec"}],
    },
    "perftest.latency.log": {"measurements": [{"metric": "latency_average", "value": 2.25}]},
    "fio.json": {
        "counts": {"measurements": 2},
        "passed": True,
        "measurements": [{"metric": "read_iops", "test": "scratch", "value": 6347.5}],
    },
    "fabric-manager-log.log": {
        "fabric_manager_version": "580.95.05",
        "events": [{"line": 6, "sxid": 20034, "pci_bus_id": "0000:86:00.0"}],
    },
    "kernel-log.log": {
        "host": "gpu1",
        "events": [
            {"line": 2, "xid": 31, "pid": 4242, "process": "train", "message": "MMU Fault"},
            {"line": 4, "sxid": 12028, "pci_bus_id": "0000:c1:00.0", "at": "2026-03-02T09:30:00Z"},
        ],
    },
    "dcgm-exporter.prom": {
        "host": "gpu1",
        "gpus": [B200 | {"pod": "a,b}", "namespace": "vision"}],
        "measurements": [{"value": 41}, {"value": None}],
    },
    "slurm-nodes.txt": {
        "nodes": [
            {"state": "mixed", "drained": True, "gpu_count": 4, "gpus_used": 3},
            {"reason": "seatrial: State=bad [12]", "kernel_version": "6.8.0-nvidia-64k"},
            {"name": "cpu1", "state": "down", "flags": ["not_responding"], "gpu_count": 0},
        ]
    },
    "slurm-nodes.sinfo.json": {
        "counts": {"nodes": 2},
        "nodes": [
            {"name": "gpu2", "drained": True, "gpu_count": 8, "partitions": ["train", "debug"]}
        ],
    },
    "slurm-nodes.old.json": {
        "nodes": [{"state": "allocated", "drained": True, "gpus_used": 8, "reason": None}]
    },
    "slurm-sacct.txt": {
        "counts": {"jobs": 2},
        "jobs": [
            {"state": "cancelled", "elapsed_s": 93603, "gpu_count": 16, "node_names": ["gpu09"]}
        ],
    },
    "slurm-sacct.columns.txt": {
        "jobs": [
            {"id": "81", "state": "cancelled", "node_count": 2},
            {"id": "82", "node_names": None},
        ]
    },
    "k8s-pods.json": {
        "counts": {"pods": 2},
        "pods": [
            {"gpu_count": 8, "reason": "OOMKilled", "ended_at": "2026-03-02T10:30:00Z"},
            {"namespace": "speech", "phase": "pending", "node": None, "started_at": None},
        ],
    },
    "k8s-nodes.json": {
        "nodes": [
            {"state": "not_ready", "drained": True, "gpu_count": 8, "driver_version": "580.95.05"}
        ]
    },
    "redfish.json": {
        "firmware": [
            {"component": "BMC", "version": "25.02.1"},
            {"component": "BIOS", "version": None},
        ]
    },
}


def data(text):
    return read(text.encode()).to_data()


def test_every_kind_has_a_sample():
    assert {name.partition(".")[0] for name in SAMPLES} == set(KINDS)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_its_values(name):
    found = data(SAMPLES[name])
    assert found["kind"] == name.partition(".")[0]
    for key, expected in EXPECTED[name].items():
        assert matches(expected, found[key]), found[key]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("nccl-tests.log", "0 OK", "3 FAILED"),
        ("nccl-tests.log", "# Out of bounds values : 0 OK", ""),
        ("nccl-tests.log", ": 0.095", ": 0.095 FAILED"),
        ("nccl-tests.json", '"count": 0', '"count": 2'),
        ("nccl-tests.json", '"out_of_bounds"', '"never_reached"'),
        (
            "nvbandwidth.txt",
            "SUM host_device_latency_sm 1604.00",
            "[CUDA_ERROR_UNKNOWN] in expression",
        ),
        ("nvbandwidth.json", '"Passed"', '"Running"'),
        ("nvbandwidth.json", '"Passed"', '"Waived"'),
        ("nvbandwidth.json", '"testcases"', '"error": "no device", "testcases"'),
        ("dcgm-diag.v3.json", '"Pass"', '"Skip"'),
        ("dcgm-diag.v3.json", '"Pass"', '"Warn"'),
        ("dcgm-diag.v3.json", '"version"', '"runtime_error": "The host engine died", "version"'),
        (
            "dcgm-diag.v3.json",
            '"name": "PCIe"',
            '"test_summary": {"status": "Fail"}, "name": "PCIe"',
        ),
        ("perftest.log", " 131072 ", " Completion with error at client\n 131072 "),
        ("fio.json", '"error": 0', '"error": 28'),
    ],
)
def test_a_fault_or_no_evidence_does_not_pass(name, good, bad):
    assert data(SAMPLES[name])["passed"]
    assert not data(SAMPLES[name].replace(good, bad))["passed"]


def test_a_gpu_whose_burn_process_died_fails_though_the_tool_says_ok():
    text = SAMPLES["gpu-burn.log"].replace("FAULTY", "OK").replace("12  (WARNING!)", "0  (DIED!)")
    assert [test["status"] for test in data(text)["tests"]] == ["pass", "fail"]


def test_the_environment_in_nccl_json_is_not_kept():
    assert "hunter2" not in json.dumps(data(SAMPLES["nccl-tests.json"]))


def test_nccl_rows_are_read_under_rank_tags_and_extra_columns():
    text = (
        "# nThread 1 nGpus 8\n"
        "# size count type redop root time algbw busbw #wrong i_max"
        " time algbw busbw #wrong i_max timestamp\n"
        "8 2 float sum -1 5.0 1.0 2.0 0 9.9 6.0 3.0 4.0 0 9.9 2026-03-02 09:30:00\n"
    )
    tagged = "".join(f"[1,0]<stdout>:{line}" for line in text.splitlines(keepends=True))
    assert matches([{"value": 2, "in_place_value": 4}], data(tagged)["measurements"])


def test_csv_from_a_loop_gives_each_gpu_once_and_from_a_spreadsheet_the_same():
    clean = SAMPLES["nvidia-smi-csv.csv"]
    assert data(clean.replace("1000.00", "500.00") + clean) == data(clean)
    assert data("GPUs;;\n" + clean.replace(", ", ";").replace(".00 W", ",00 W") + ";;\n") == data(
        clean
    )


def test_redfish_members_saved_one_after_another_are_one_inventory():
    member = json.dumps({"@odata.type": "#SoftwareInventory.v1", "Id": "BIOS", "Version": "1.4"})
    versions = [
        each["version"] for each in data(SAMPLES["redfish.json"].strip() + member)["firmware"]
    ]
    assert versions == ["25.02.1", "1.4"]


def test_topo_with_a_blank_cpu_affinity_or_a_lost_tab():
    found = data(
        SAMPLES["nvidia-smi-topo.txt"].replace("56-111", "").replace("NV18\tPIX", "NV18PIX")
    )
    assert matches([{"index": 1, "cpu_affinity": None, "numa_node": 1}], found["gpus"])
    assert found["paths"] == data(SAMPLES["nvidia-smi-topo.txt"])["paths"]


def test_an_unescaped_process_name_does_not_spoil_the_xml():
    clean = SAMPLES["nvidia-smi-xml.xml"]
    assert data(
        clean.replace("  </gpu>", "<process_name>a && b < c</process_name>\n</gpu>")
    ) == data(clean)


def test_an_aborted_ibstat_keeps_its_whole_ports():
    text = SAMPLES["ibstat.txt"].rpartition("\tPort 1:")[0] + "ibpanic: [7] main: stat failed\n"
    assert matches({"incomplete": True, "counts": {"ports": 1}}, data(text))


def test_iblinkinfo_of_one_switch_is_not_the_whole_fabric():
    found = data("Switch" + SAMPLES["iblinkinfo.txt"].partition("Switch")[2])
    assert (found["complete"], found["links"]) == (False, [])


def test_a_delimiter_inside_a_job_name_is_refused_not_misread():
    with pytest.raises(Invalid, match="another --delimiter"):
        data(SAMPLES["slurm-sacct.txt"].replace("sweep", "a|b"))
