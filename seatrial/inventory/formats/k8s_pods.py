"""Kubernetes's pods: `kubectl get pods -o json`, or the API's own answer."""

import re
from collections import Counter
from datetime import datetime

from seatrial.core.errors import Invalid
from seatrial.core.text import count
from seatrial.inventory.formats import json_text
from seatrial.inventory.formats.base import Output, Size, Text, integer, moment, parser, value
from seatrial.inventory.formats.json_text import Object, dig, objects
from seatrial.inventory.formats.snapshot import Reported

MARK = r'"kind"\s{0,9}:\s{0,9}"Pod(?:List)?"'
# With time slices (gpu.shared), but not gpumem or gpucores, which size a share of one GPU.
GPU_RESOURCE = re.compile(r"nvidia\.com/(?:gpu$|gpu\.|mig-)")


class Pod(Reported):
    namespace: Text
    name: Text
    phase: Text
    gpu_count: Size
    node: Text | None = None
    queue: Text | None = None
    reason: Text | None = None
    exit_code: int | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None  # when it was given its node, and so its GPUs
    ended_at: datetime | None = None


class Pods(Output):
    """Only those that ask for a GPU or a MIG instance."""

    pods: list[Pod]
    pods_without_gpus: Size = 0

    of_one_node = False

    def summary(self) -> str:
        phases = (f"{n:,} {phase}" for phase, n in Counter(pod.phase for pod in self.pods).items())
        return ", ".join([f"{count(len(self.pods), 'pod')} with GPUs", *phases])


@parser
def parse(text: str) -> Pods:
    documents = json_text.documents(text)
    listed = [each for document in documents for each in objects(document.get("items", document))]
    # The API leaves out the kind of a list's members.
    found = [each for each in listed if each.get("kind", "Pod") == "Pod"]
    if listed and not found:
        raise Invalid("The JSON lists no Pod. Save it with `kubectl get pods -A -o json`.")
    pods = [_pod(each, gpus) for each in found if (gpus := _gpus(dig(each, "spec")))]
    return Pods(pods=pods, pods_without_gpus=len(found) - len(pods))


def _gpus(spec: object) -> int:
    """Init containers run one at a time before the others, but for sidecars, which stay."""
    first = objects(dig(spec, "initContainers"))
    sidecars = [each for each in first if each.get("restartPolicy") == "Always"]
    staying = sum(map(_asked, [*objects(dig(spec, "containers")), *sidecars]))
    return max([staying, *map(_asked, first)])


def _asked(container: Object) -> int:
    limits = dig(container, "resources", "limits")
    if not isinstance(limits, dict):
        return 0
    return sum(max(integer(n) or 0, 0) for name, n in limits.items() if GPU_RESOURCE.match(name))


def _pod(pod: Object, gpus: int) -> Pod:
    status, node = dig(pod, "status"), value(dig(pod, "spec", "nodeName"))
    if not (name := value(dig(pod, "metadata", "name"))):
        raise Invalid("A pod has no name.")
    phase = (value(dig(status, "phase")) or "pending").lower()
    created = moment(dig(pod, "metadata", "creationTimestamp"))
    conditions = objects(dig(status, "conditions"))
    states = [
        dig(container, "state")
        for key in ("initContainerStatuses", "containerStatuses")
        for container in objects(dig(status, key))
    ]
    exits = objects([dig(state, "terminated") for state in states])
    failure = next((each for each in exits if each.get("exitCode")), {})
    started = moment(dig(status, "startTime")) if node else None
    ended = None
    if phase in ("succeeded", "failed"):
        # One that was evicted or turned away may have no container's end to go by.
        ends = [each.get("finishedAt") for each in exits if each.get("finishedAt")]
        ends = ends or [each.get("lastTransitionTime") for each in conditions]
        ended = max(filter(None, [*map(moment, ends), started, created]), default=None)
    blocked = [
        *(each for each in conditions if _keeps_it_unscheduled(each)),
        *objects([dig(state, "waiting") for state in states]),
    ]
    causes = map(_words, [status, failure, *blocked] if ended else [*blocked, status])
    return Pod(
        namespace=value(dig(pod, "metadata", "namespace")) or "default",
        name=name,
        phase=phase,
        gpu_count=gpus,
        node=node,
        queue=value(dig(pod, "metadata", "labels", "kueue.x-k8s.io/queue-name")),
        reason=next(filter(None, causes), None),
        exit_code=integer(failure.get("exitCode")),
        created_at=created,
        started_at=started,
        ended_at=ended,
    )


def _keeps_it_unscheduled(condition: Object) -> bool:
    return (condition.get("type"), condition.get("status")) == ("PodScheduled", "False")


def _words(cause: object) -> str:
    reason, message = (value(dig(cause, key)) for key in ("reason", "message"))
    return f"{reason}: {message}" if reason and message else reason or ""
