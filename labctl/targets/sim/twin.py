"""Builds a twin: a simulated copy of any target, on which an exercise can run while the original is only read."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from labctl.cluster.api.owners import controller_of
from labctl.cluster.files import infer_controllers
from labctl.common.errors import InputError
from labctl.kube.cluster import Cluster
from labctl.kube.component import startup
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.component.startup import StaticPod
from labctl.kube.config import Config, from_configz
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import KINDS, Object, key
from labctl.kube.versions.releases import Release
from labctl.targets.base import Host, Target
from labctl.targets.sim.runtime import SimProcess
from labctl.targets.sim.target import HostState, SimState, SimTarget
from labctl.targets.staticpods import static_pods


def twin(target: Target, objects: Iterable[Object], seed: int = 0) -> SimTarget:
    """Return a simulated copy of `target` with these objects. No pods are added, and pending pods stay pending."""
    held = _completed([_as_stored(obj) for obj in objects if obj["kind"] in KINDS], target.release)
    versions = (obj["metadata"]["resourceVersion"] for obj in held)
    revision = max((int(version) for version in versions if version.isdecimal()), default=0)
    hosts = [HostState(host.name, host.node_name(), processes=_processes(target, host)) for host in target.hosts]
    state = SimState(now=target.clock.now(), revision=revision, objects=held, hosts=hosts)
    copy = SimTarget(target.release, state, seed=seed, below=target.hosts)
    copy.name, copy.version, copy.disposable = target.name, target.version, target.disposable
    copy.built_from = target.built_from
    for copied, host in zip(copy.hosts, target.hosts, strict=True):
        copied.manual, copied.state_folder = host.manual, host.state_folder
    copy.plugins = dict(getattr(target, "plugins", {}))
    copy.api.other_contents = lambda namespace: [
        found for found in target.api.contents(namespace) if _not_copied(found)
    ]
    return copy


def _completed(objects: list[Object], release: Release) -> list[Object]:
    """Return the objects with what is inferred about their controllers, so that the engine does not roll their pods."""
    owned = [obj for obj in objects if obj["kind"] in CONTROLLERS or (obj["kind"] == "Pod" and controller_of(obj))]
    cluster = Cluster.of(owned, release)
    infer_controllers.complete(cluster)
    others = [obj for obj in objects if obj["kind"] not in CONTROLLERS]
    return others + [
        _as_stored(cluster.inferred.annotated(obj)) for found in cluster.objects.values() for obj in found.values()
    ]


def _as_stored(obj: Object) -> Object:
    """Return the object with the fields that the API server always sets, which an object from a file may lack."""
    usual = {"uid": f"{obj['kind']}/{key(obj)}", "resourceVersion": "0"}
    if KINDS[obj["kind"]].namespaced:
        usual["namespace"] = "default"
    parts: Object = {"spec": {}, "status": {}} if obj["kind"] in ("Node", "Pod", "ReplicaSet") else {}
    return parts | obj | {"metadata": usual | obj["metadata"]}


def _not_copied(found: str) -> bool:
    """Whether a `Kind/name` is of a kind that the copy does not hold, because it does not affect scheduling."""
    kind = KINDS.get(found.partition("/")[0])
    return not (kind and kind.affects_scheduling)


def _processes(target: Target, host: Host) -> dict[str, SimProcess]:
    """Return the host's components as they are running now. The scheduler's config may differ from its files."""
    pods, found = static_pods(host), {}
    for name in (APISERVER, SCHEDULER):
        component, pod = host.component(name), pods.get(name)
        if component.state != "absent":
            current = pod and pod.revision == component.revision
            found[name] = SimProcess(component, pod.digest if pod and current else "", pod.args if pod else [])
    if SCHEDULER in found:
        found[SCHEDULER].config = _running_config(target, host, pods.get(SCHEDULER))
    return found


def _running_config(target: Target, host: Host, pod: StaticPod | None) -> Config | None:
    if (configz := host.configz()) is None:
        return None
    config = from_configz(configz, target.release)
    with suppress(InputError):  # The files may have changed since the scheduler started.
        if pod:
            config = replace(config, feature_gates=startup.configured(pod, host.read, target.release).feature_gates)
    return config
