"""Diagnosis on simulated jobs whose trouble is known. As a script, it prints the error rates."""

import random
import sys
from collections import Counter

import numpy as np

from seatrial.health.diagnosis.causes import Cause
from seatrial.health.diagnosis.findings import Facts, Fit, JobFacts
from seatrial.health.diagnosis.rules import diagnose
from seatrial.health.telemetry import metrics
from seatrial.health.telemetry.frames import Gpu, History, Series
from seatrial.inventory.connectors.simulated import sensors
from seatrial.inventory.connectors.simulated.machine import H100, Machine
from seatrial.inventory.connectors.simulated.workloads import Scene, Trouble, Workload

NOW = 1_800_000_000
CAUSES = {
    Trouble.OUT_OF_MEMORY: Cause.OUT_OF_MEMORY,
    Trouble.COMMUNICATION: Cause.COMMUNICATION,
    Trouble.UNEVEN: Cause.UNEVEN,
    Trouble.INPUT: Cause.INPUT,
    Trouble.STRAGGLER: Cause.STRAGGLER,
    Trouble.HEAT: Cause.HEAT,
    Trouble.POWER: Cause.POWER,
    Trouble.BANDWIDTH: Cause.BANDWIDTH,
}
# What dcgm-exporter leaves out where it cannot profile and has no node_exporter beside it.
SPARSE = ("sm_activity", "tensor_activity", "nvlink", "pcie", *metrics.HOST)
SOURCES = {"Every metric": {}, "Sparse": {"without": SPARSE, "every": 5}}


def workload(trouble, seed, severity=0.7, kind=None, nodes=2):
    local = trouble in (Trouble.STRAGGLER, Trouble.HEAT, Trouble.POWER)
    return Workload(
        kind=kind or ("inference" if trouble == Trouble.UNEVEN else "training"),
        seed=seed,
        trouble=trouble,
        severity=severity,
        nodes=nodes,
        ailing_host="n0" if local else None,
        ailing_gpu=seed % 8 if local and (seed % 4 or nodes == 1) else None,
    )


def history_of(job, *, minutes=120, without=(), every=1, gpus=8):
    def row(values, keys):
        return [np.nan if key in without else values[key] for key in keys]

    nodes = []
    for number in range(job.nodes):
        machine = Machine.hgx(f"n{number}", gpus=gpus)
        readings = sensors.read(machine, Scene(workloads=[job]), NOW, minutes * 60).readings
        of_gpus = [[row(gpu, metrics.GPU) for gpu in each.gpus.values()] for each in readings]
        of_host = [row(each.host, metrics.HOST) for each in readings]
        shape = len(readings), gpus, len(metrics.GPU)
        arrays = [np.array(of_gpus, np.float32).reshape(shape), np.array(of_host, np.float32)]
        for values in arrays:
            values[np.arange(len(values)) % every > 0] = np.nan
        fitted = tuple(Gpu(number * gpus + at, f"GPU {at}", H100.name) for at in range(gpus))
        nodes.append(Series(number, machine.name, True, fitted, *arrays))
    return History(np.arange(NOW - minutes * 60, NOW + 1, 60), 60, tuple(nodes))


def judge(history, job=None, **facts):
    return diagnose(history, Facts(job, usual_limits={H100.name: H100.power_limit_w}, **facts))


def outcome(job, **source):
    found = judge(history_of(job, **source), JobFacts(gpus=8 * job.nodes))
    best, wanted = found.leading, CAUSES.get(job.trouble)
    if best and best.cause == wanted:
        return "right" if best.fit == Fit.FITS else "perhaps"
    return "wrong" if found.troubles else "missed" if wanted else "right"


def main(seeds=300, first=1000):
    subjects = [("training", None), ("inference", None), *((None, each) for each in CAUSES)]
    print(
        "| Simulated |",
        " | ".join(f"{name}: right, perhaps, missed, wrong" for name in SOURCES),
        "|",
    )
    for kind, trouble in subjects:
        tallies = {name: Counter() for name in SOURCES}
        for seed in range(first, first + seeds):
            chance = random.Random(seed)
            job = workload(trouble, seed, chance.random(), kind, chance.choice([1, 2, 4]))
            for name, source in SOURCES.items():
                tallies[name][outcome(job, **source)] += 1
        words = ("right", "perhaps", "missed", "wrong")
        cells = (", ".join(str(tally[word]) for word in words) for tally in tallies.values())
        print(f"| {trouble or f'healthy {kind}'} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
