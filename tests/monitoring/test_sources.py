import os
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db.models import Value
from django.db.models.functions import Concat
from django.utils import timezone

from seatrial.core.errors import Invalid
from seatrial.inventory.corrections import retiring
from seatrial.inventory.formats import dcgm_exporter
from seatrial.inventory.formats.dcgm_health import GpuHealth
from seatrial.inventory.ingest import health
from seatrial.inventory.models import Asset, Device, Fault, Transport
from seatrial.monitoring.models import Minute
from seatrial.monitoring.telemetry import dcgm
from seatrial.monitoring.telemetry.frames import Frame
from seatrial.monitoring.telemetry.sources import prometheus
from tests.monitoring.conftest import NOON, uuids
from tests.rigs.console import eventually
from tests.rigs.exporters import BUSY, Exporter, NodeExporter, Prometheus, scrape

EXPECTED = {
    **{"utilisation": 98, "sm_activity": 91, "tensor_activity": 55, "memory_activity": 28},
    **{"memory_used": 60, "memory_total": 80, "temperature": 66, "memory_temperature": 72},
    **{"power": 655.25, "power_limit": 700, "sm_clock": 1755, "memory_clock": 2619, "throttle": 4},
    **{"ecc_corrected": 3, "ecc_uncorrected": 0, "nvlink": 62, "pcie": 1.5},
}


def read(text):
    return dcgm.read(text)[0]


@pytest.fixture
def exporter():
    with Exporter() as server:
        yield server


def test_each_field_becomes_its_metric():
    assert read(scrape("a", {"GPU-1": BUSY})) == {"GPU-1": pytest.approx(EXPECTED)}


def test_the_names_and_units_of_exporter_4_9():
    fields = {
        **{"DEV_GPU_UTIL_RATIO": 0.98, "PROF_SM_UTIL_RATIO": 0.91, "PROF_TENSOR_UTIL_RATIO": 0.55},
        **{"PROF_DRAM_UTIL_RATIO": 0.28, "DEV_BOARD_POWER_WATTS": 655.25},
        **{"DEV_FB_USED_BYTES": 60 * 2**30, "DEV_FB_FREE_BYTES": 39 * 2**29},
        **{"DEV_FB_RESERVED_BYTES": 2**29, "DEV_GPU_TEMP_CELSIUS": 66},
        **{"DEV_MEMORY_TEMP_CELSIUS": 72, "DEV_SM_CLOCK_HERTZ": 1.755e9},
        **{"DEV_MEMORY_CLOCK_HERTZ": 2.619e9},
    }
    labels = 'gpu="0",UUID="GPU-1",hostname="a",DCGM_FI_SYSTEM_DRIVER_VERSION="595.71"'
    text = "".join(f"DCGM_FI_{name}{{{labels}}} {value}\n" for name, value in fields.items())

    found = read(text)["GPU-1"]
    assert (len(found), found) == (11, pytest.approx({name: EXPECTED[name] for name in found}))
    [gpu] = dcgm_exporter.parse(text).gpus
    assert (gpu.host, gpu.driver_version) == ("a", "595.71")


def test_blank_values_are_unknown_and_half_a_sum_is_none():
    fields = {
        "DCGM_FI_DEV_GPU_UTIL": 2147483634,
        "DCGM_FI_DEV_POWER_USAGE": "NaN",
        "DCGM_FI_DEV_SM_CLOCK": 9223372036854775794,
        "DCGM_FI_DEV_MEMORY_TEMP": 0,
        "DCGM_FI_PROF_PCIE_TX_BYTES": 5,
        "DCGM_FI_DEV_GPU_TEMP": 40,
    }
    assert read(scrape("a", {"GPU-1": fields})) == {"GPU-1": {"temperature": 40}}


def test_a_damaged_line_loses_only_itself_in_a_live_scrape():
    text = (
        'DCGM_FI_DEV_GPU_TEMP{UUID="GPU-1",pod="a"b"} 40 1700000000000\r\n'
        'DCGM_FI_DEV_SM_CLOCK{UUID="GPU-1"} fast\n'
    )
    assert read(text) == {"GPU-1": {"temperature": 40}}
    with pytest.raises(Invalid, match="Line 1 is not a sample"):
        dcgm_exporter.parse(text)


def test_mig_instances_add_up_and_a_gpu_that_pods_share_counts_once():
    text = "".join(
        f'DCGM_FI_{field}{{UUID="GPU-1",GPU_I_ID="{instance}",pod="{pod} UUID=\\"x\\""}} {value}\n'
        for pod in "ab"
        for instance, active in ((1, 0.2), (2, 0.8))
        for field, value in {
            "DEV_FB_USED": 1024,
            "DEV_POWER_USAGE": 200,
            "PROF_GR_ENGINE_ACTIVE": active,
        }.items()
    )
    assert read(text) == {"GPU-1": {"memory_used": 2, "power": 200, "utilisation": 50}}


def test_real_scrapes(corpus):
    found = read((corpus / "dcgm-exporter/h100-8gpu-pod-labels.prom").read_text())
    assert len(found) == 8
    assert found["GPU-c4529c8d-69c4-b61d-e0bc-7b2460096005"] == {
        "utilisation": 0,
        "memory_activity": 0,
        "temperature": 30,
        "power": 113.611,
    }
    mixed = read((corpus / "dcgm-exporter/t4-a10g-mixed-labels.prom").read_text())
    assert mixed["GPU-20c56d28-0da5-6d26-a36a-e7af1ce2586e"]["sm_clock"] == 300


def test_the_probe_source_polls_on_the_minute_and_leaves_work_alone(world, add, poll):
    world.clock.move_to(NOON + timedelta(seconds=40), tick=False)
    world.fleet("gpu[1-3]")
    world.alter("gpu2", reachable=False)
    world.work_until(world.approved("gpu3"), "gpu3", "applying")
    xid = "NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus."
    world.alter("gpu1", xids=[(NOON.timestamp(), xid)])
    source = poll(poll(add("telemetry")))
    assert source.summary == "Sampled 2 of 4 GPUs on 1 node (simulated)"
    assert source.problems == ["gpu2: Connection refused (simulated)."]
    assert source.notes == ["Left 1 node to the change or run that holds it."]
    assert source.due_at == NOON + timedelta(seconds=61)
    assert [(each.asset.name, each.at) for each in Minute.objects.all()] == [("gpu1", NOON)]
    assert [(each.asset.name, each.xid) for each in Fault.objects.all()] == [("gpu1", 79)]


def test_exporters_speak_only_for_their_own_gpus(world, real_nodes, add, poll, exporter):
    first, second, _ = real_nodes("gpu[1-3]")
    world.fleet("simulated1")
    exporter.pages["gpu1"] = scrape("gpu1", dict.fromkeys([*uuids(first), *uuids(second)], BUSY))
    exporter.pages["gpu2"] = "<html>Welcome</html>"
    source = poll(add("dcgm", address=exporter.address))
    assert source.summary == "Sampled 2 of 6 GPUs on 1 node"
    assert [each[:4] for each in source.problems] == ["gpu3", "gpu2"]
    assert Frame.unpack(Minute.objects.get(asset=first).values).gpu("nvlink").tolist() == [62, 62]
    assert set(exporter.authorizations) == {None}


def test_an_exporters_health_opens_and_ends_faults(real_nodes, add, poll, exporter):
    [node] = real_nodes("gpu1")
    first, second = uuids(node)
    sick = {"DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION": 1, "DCGM_FI_DEV_XID_ERRORS": 119}
    exporter.pages["gpu1"] = scrape("gpu1", {first: BUSY, second: BUSY | sick, "GPU-other": sick})
    source = poll(add("dcgm", address=exporter.address))
    read_at = Asset.objects.get().observed_at
    poll(source)
    assert Asset.objects.get().observed_at == read_at
    found = Fault.objects.open().values_list("kind", "xid", "device__uid")
    assert set(found) == {("recovery", None, second), ("xid", 119, second)}

    well = sick | {"DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION": 0}
    exporter.pages["gpu1"] = scrape("gpu1", {second: BUSY | well})
    poll(source)
    assert list(found.all()) == [("xid", 119, second)]


def test_a_first_healthy_reading_is_stored_without_reading_the_node_in(
    real_nodes, add, poll, exporter
):
    well, sick = real_nodes("gpu[1-2]")
    Device.objects.update(ecc_uncorrected=None, remap_failed=None, remap_pending=None)
    Asset.objects.update(observed_at=NOON - timedelta(hours=1))
    healthy = BUSY | {"DCGM_FI_DEV_ROW_REMAP_FAILURE": 0}
    failed = BUSY | {"DCGM_FI_DEV_ROW_REMAP_FAILURE": 1}
    exporter.pages["gpu1"] = scrape("gpu1", dict.fromkeys(uuids(well), healthy))
    exporter.pages["gpu2"] = scrape("gpu2", dict(zip(uuids(sick), [healthy, failed], strict=True)))
    poll(add("dcgm", address=exporter.address))

    gpus = Device.objects.gpus().order_by("asset__name", "index")
    assert list(gpus.values_list("ecc_uncorrected", "remap_failed", "remap_pending")) == [
        *[(0, False, None)] * 3,
        (0, True, None),
    ]
    assert [each.device for each in Fault.objects.open()] == [gpus.last()]
    assert list(Asset.objects.filter(observed_at__gte=NOON)) == [sick]


def test_a_first_healthy_reading_does_not_hide_what_another_source_found_meanwhile(real_nodes):
    [node] = real_nodes("gpu1")
    Device.objects.update(ecc_uncorrected=None)

    @contextmanager
    def commit_after_the_probe():
        Device.objects.update(ecc_uncorrected=2)
        yield

    health.take_live(
        [node], lambda gpu: GpuHealth(uuid=gpu.uid, ecc_uncorrected=0), NOON, commit_after_the_probe
    )
    assert [gpu.ecc_uncorrected for gpu in Device.objects.gpus()] == [2, 2]


def test_an_exporter_opens_no_fault_on_a_node_that_a_change_holds(world, add, poll, exporter):
    [node] = world.fleet("gpu1")
    world.work_until(world.approved("gpu1"), "gpu1", "applying")
    Asset.objects.update(transport=Transport.NONE)
    training = BUSY | {"DCGM_FI_DEV_FABRIC_MANAGER_STATUS": 2}
    exporter.pages["gpu1"] = scrape("gpu1", dict.fromkeys(uuids(node), training))
    assert poll(add("dcgm", address=exporter.address)).summary.startswith("Sampled 2")
    assert not Fault.objects.exists()


def test_a_secret_goes_only_where_its_credential_allows(
    real_nodes, add, poll, exporter, configure, data_dir
):
    real_nodes("gpu1")
    (data_dir / "token").write_text("s3cret")
    credential = {"secret_file": "token", "send_to": ["127.0.0.1"], "allow_http": True}
    configure({"credentials.dcgm": credential})
    with pytest.raises(Invalid, match="may not be sent to gpu1"):
        add("dcgm", credential="dcgm", address="http://{name}:9400")
    source = poll(add("dcgm", credential="dcgm", address=exporter.address))
    assert exporter.authorizations == ["Bearer s3cret"]
    assert "Read none of 1 node" in source.error


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("dcgm", {"address": "http://127.0.0.1:9400"}, "Put {name}"),
        ("prometheus", {"url": "file:///etc/passwd"}, "Give an address like"),
        ("prometheus", {"url": "http://127.0.0.1", "selector": 'a="b"}) or up{'}, "label matchers"),
        ("prometheus", {"url": "http://127.0.0.1", "node_label": "a) (up"}, "node_label"),
    ],
)
def test_settings_that_cannot_work_are_refused(add, kind, given, message):
    with pytest.raises(Invalid, match=message):
        add(kind, **given)


@pytest.mark.slow
def test_a_real_prometheus_feeds_the_charts(
    world, real_nodes, add, poll, exporter, program, signed_in
):
    program("prometheus"), program("prometheus-node-exporter")
    here = os.uname().nodename
    [local], [other] = real_nodes(here), real_nodes("gpu2")
    exporter.pages["a"] = scrape(here, dict.fromkeys([*uuids(local), "GPU-stranger"], BUSY))
    worn = uuids(local)[1]
    exporter.pages["a"] += f'DCGM_FI_DEV_THRESHOLD_SRM{{UUID="{worn}"}} 1\n'
    exporter.pages["b"] = scrape("gpu2", dict.fromkeys(uuids(other), BUSY))
    exporter.pages["bmc"] = (
        'ipmi_dcmi_power_consumption_watts 6100\nipmi_temperature_celsius{name="Inlet Temp"} 24\n'
        'ipmi_temperature_celsius{name="CPU1 Temp"} 70\n'
    )
    ours = {"hall": "a"}
    with NodeExporter() as host:
        targets = [
            (host.port, "/metrics", ours),
            (exporter.port, "/a/metrics", ours),
            (exporter.port, "/bmc/metrics", ours | {"job": "ipmi"}),
            (exporter.port, "/b/metrics", {"hall": "b"}),
        ]
        with Prometheus(targets) as server:
            eventually(lambda: server.ask("min(count_over_time(up[1m])) > 2"), "three scrapes")
            source = poll(add("prometheus", url=server.url, selector='{hall="a"}'))
            assert (source.error, source.summary) == ("", "Sampled 2 of 4 GPUs on 1 node")
            assert source.notes == ["Left out 1 GPU that no node here is known to have."]
            assert [(x.kind, x.device.uid) for x in Fault.objects.all()] == [
                ("sram_threshold", worn)
            ]
            local.devices.gpus().update(uid=Concat("uid", Value("x")))
            assert "None of the GPUs" in poll(source).problems[0]
    assert "cannot be reached" in poll(source).error
    query = {"nodes": f"{here},gpu2", "start": timezone.now() - timedelta(minutes=5)}
    lines = signed_in(world.viewer).get("/api/v1/telemetry/", query).json()["lines"]
    seen = [
        {key: max(filter(None, row), default=0) for key, row in each["values"].items()}
        for each in lines
    ]
    assert seen[:2] == [EXPECTED, EXPECTED]
    assert (seen[2]["node_power"], seen[2]["inlet"]) == (6100, 24)
    assert 0 <= seen[2]["cpu"] + seen[2]["iowait"] <= 100.1
    assert {each["node"] for each in lines} == {here}


def test_a_retired_nodes_series_are_a_sign_of_life(world, real_nodes, add, poll, monkeypatch):
    sold, silent = retiring.retire(world.operator, real_nodes("gpu[1-2]"), "Sold")
    series = [({"UUID": uuid}, 40.0) for uuid in uuids(sold)]
    monkeypatch.setattr(prometheus, "_ask", lambda _, query: series * ("GPU_TEMP" in query))
    world.clock.move_to(timezone.now() + timedelta(minutes=2))
    poll(add("prometheus", url="http://127.0.0.1:9090"))
    signs = dict(Asset.all_objects.nodes().values_list("pk", "reported_again_by"))
    assert signs == {sold.pk: "Prometheus has samples of its GPUs", silent.pk: ""}
    assert not Minute.objects.exists()
