from itertools import islice

import pytest
from msgspec.structs import replace

import labctl
from labctl.common.progress import SILENT
from labctl.conform import generate
from labctl.conform.changes.cases import ChangeCase
from labctl.conform.changes.real import real_cluster
from labctl.conform.real import real_scheduler
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.versions.releases import named
from tests.analysis.capacity.test_capacity import CLASS, DATABASE, NODES, thing, workload

MOST = 40


def at_rest(objects):
    """Without all that a controller or a kubelet would act on, since the real scheduler runs alone here."""
    nodes = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "Node"}
    for obj in objects:
        if obj["kind"] == "Pod":
            obj["metadata"].pop("ownerReferences", None)
            if obj["spec"].get("nodeName") in nodes and "deletionTimestamp" not in obj["metadata"]:
                yield obj
        elif obj["kind"] not in CONTROLLERS:
            yield obj


def questions():
    """For each cluster, its first pod of which a few fit, whichever way the ties fall."""
    for number in range(400):
        case = generate.case(named(None), 4, number)
        if generate.SHAPES[number % len(generate.SHAPES)] not in ("plain", "crowded", "sequence"):
            continue
        case = replace(case, objects=list(at_rest(case.objects)), sequence=True)
        for pod in (pod for pod in case.pods[:8] if "status" not in pod):
            pod["metadata"].pop("ownerReferences", None)
            pod["spec"]["priorityClassName"] = "polite"  # it never preempts
            if 1 < (fits := fitting(case, pod, 0)) <= MOST and all(
                fitting(case, pod, seed) == fits for seed in range(1, 6)
            ):
                yield case, pod, fits
                break


def fitting(case, pod, seed):
    try:
        return labctl.capacity(case.objects, pod, pod=pod["metadata"]["name"], config=case.config, seed=seed).fits
    except labctl.InputError as error:
        assert "no limit" in str(error)
        return 0


@pytest.mark.binaries
def test_as_many_fit_as_the_real_scheduler_places_on_fifty_clusters():
    counts = []
    with real_scheduler(named(None), SILENT) as real:
        for case, pod, fits in islice(questions(), 50):
            copies = [pod | {"metadata": pod["metadata"] | {"name": f"copy-{n}"}} for n in range(fits + 2)]
            answers = real.ask(replace(case, pods=copies)).answers.values()
            counts.append((case.name, fits, sum(bool(answer.node) for answer in answers)))
    assert len(counts) == 50
    assert [(name, fits, placed) for name, fits, placed in counts if fits != placed] == []


def scaled(obj, replicas):
    return obj | {"spec": obj["spec"] | {"replicas": replicas}}


def local_volume(name, host):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "disk"}
    spec |= {"local": {"path": "/mnt"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return thing("PersistentVolume", name, spec=spec)


@pytest.mark.binaries
def test_as_many_fit_as_real_controllers_run_beside_daemons_quotas_and_volumes():
    web, by_hand = workload("Deployment", "web", 1), CLASS | {"provisioner": "kubernetes.io/no-provisioner"}
    cases = {
        "daemons": ([workload("DaemonSet", "agent", 1)], web),
        "quota": ([thing("ResourceQuota", "q", spec={"hard": {"requests.cpu": "3500m"}})], web),
        "volumes": ([by_hand, *(local_volume(f"v{at}", host) for at, host in enumerate("aab"))], DATABASE),
    }
    found = {}
    with real_cluster(named(None), SILENT) as real:
        for name, (others, subject) in cases.items():
            change = ChangeCase(name, named(None).version, [[*NODES, *others], [subject]], [scaled(subject, 12)])
            recording = real.record(change)
            answer = labctl.capacity(recording.before, by_hand, pod=subject["metadata"]["name"])
            found[name] = answer.fits, recording.runs[0].rest[answer.subject].running - 1
    assert found == {"daemons": (5, 5), "quota": (2, 2), "volumes": (2, 2)}
