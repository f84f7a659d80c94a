import pynvml as nv
import pytest

from seatrial.inventory.formats.telemetry import Telemetry
from seatrial.probe import load, telemetry
from tests.rigs import nvml as stub


def take(root, **options):
    return Telemetry.model_validate(telemetry.take(root=root.path, seconds=0, **options))


def write(root, files):
    for name, text in files.items():
        (root.path / name).parent.mkdir(parents=True, exist_ok=True)
        (root.path / name).write_text(str(text))


def test_what_a_gpu_supports_is_read_and_the_rest_left_out(root, fit_gpus):
    nvml = fit_gpus(1)
    nvml.set(0, power=412_500, clock_events=0x24)
    nvml.set(0, nv.NVML_CLOCK_SM, clock=1410)
    answer = take(root)
    [gpu] = answer.readings[0].gpus.values()
    assert (gpu["power"], gpu["sm_clock"], gpu["throttle"]) == (412.5, 1410, 0x24)
    assert (gpu["temperature"], gpu["memory_temperature"], gpu["power_limit"]) == (34, 41, 700)
    assert not {"utilisation", "sm_activity", "nvlink"} & set(gpu)
    assert answer.problem == ""


@pytest.mark.parametrize("how", [nv.NVML_ERROR_GPU_IS_LOST, stub.HANG, stub.CRASH])
def test_a_gpu_that_fails_is_named_and_the_other_is_still_read(root, fit_gpus, how):
    nvml = fit_gpus(2)
    nvml.fail("power", how, gpu=0)
    answer = take(root, call_timeout_s=2)
    assert list(answer.readings[0].gpus) == [nvml.uuids[1]]
    assert answer.problem.startswith("GPU 0 gave no reading")


def test_a_host_without_gpus_answers_over_the_protocol(caller):
    answer = caller.host.telemetry()
    assert (answer.readings[0].gpus, answer.problem) == ({}, "")


def test_host_rates_count_each_byte_once(root, monkeypatch):
    def counters(ticks, moved):
        files = {"proc/stat": f"cpu {ticks}\ncpu0 1 1 1 1 1"}
        for port, kind in (("eno1", 1), ("ib0", 32), ("bond0", None)):
            files[f"sys/class/net/{port}/statistics/rx_bytes"] = moved
            if kind:
                files |= {f"sys/class/net/{port}/device/x": "", f"sys/class/net/{port}/type": kind}
        write(root, files | {"sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data": moved})

    said = {
        "power": "    Instantaneous power reading:      6120 Watts\n    Minimum: 90 Watts",
        "get_temp_reading": "Inlet air temperature(40h) \t1\t+23 C\nCPU temperature(41h) 1 +61 C",
    }
    monkeypatch.setattr(load.system, "output_of", lambda _, __, word, *rest: said[word])
    monkeypatch.setattr(load, "time", type("Clock", (), {"monotonic": iter([0, 2]).__next__}))
    write(root, {"dev/ipmi0": ""})
    counters("100 0 100 100 100 0 0 0 50 0", 0)
    watch = load.Load(root.path)
    counters("130 0 110 150 110 0 0 0 80 0", 10**9)
    assert watch.read() == {
        "cpu": 40,
        "iowait": 10,
        "network": 2.5,
        "node_power": 6120,
        "inlet": 23,
    }
