"""Finds the workloads, hooks and pods whose spec shows that a container can never start or become Ready.

The simulated kubelet starts every container, so these are read from the spec.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter

from labctl.analysis.run import Run
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.analysis.simulate.missing_keys import AppliedKeys
from labctl.cluster.files.helm import is_hook
from labctl.cluster.files.read import ClusterFiles, Manifest
from labctl.cluster.workload_status import Workload
from labctl.kube.objects.fields import map_at, maps_at
from labctl.kube.objects.kinds import Object, Ref, is_stored, ref_of


def findings(run: Run, workloads: Mapping[Ref, Workload], with_new_pods: Container[Ref]) -> Iterator[Finding]:
    """Yield a finding for each workload, hook, CronJob and new pod that has such a container."""
    files = run.files
    keys = AppliedKeys(files.manifests)
    written = {each.ref: each for each in _suspects(files.manifests, keys) if not is_hook(each.obj)}
    for ref, workload in workloads.items():
        is_starting = ref in with_new_pods
        spec = map_at(run.cluster.objects[ref.kind][ref.key], "spec", "template", "spec")
        # A Job does not wait for its pods to be Ready.
        if is_starting and ref in files.applied and (cause := _mistake(spec, must_be_ready=ref.kind != "Job")):
            yield Finding.about(ref, Severity.STUCK, cause)
        elif keys.sources and not workload.why and (is_starting or (workload.wanted and ref.kind != "Job")):
            # An unchanged workload keeps the snapshot's template, which has no env variables.
            given = map_at(written[ref].pod_template, "spec") if ref in written else {}
            yield from _missing_key(ref, given or spec, keys, is_starting=is_starting)
    others = [(each, keys) for each in written.values() if _is_new_pod(each, files) or _is_active_cron_job(each)]
    for phase, hooks in files.hooks.items():
        available = AppliedKeys(files.manifests, before_the_chart=phase == "pre")
        others += [(Manifest(ref_of(hook), hook), available) for hook in hooks]
    for each, available in others:
        spec = map_at(each.pod_template, "spec")
        if cause := _mistake(spec, must_be_ready=each.ref.kind == "Pod" and not is_hook(each.obj)):
            yield Finding.about(each.ref, Severity.STUCK, cause)
        else:
            yield from _missing_key(each.ref, spec, available, is_starting=True)


def _suspects(manifests: Iterable[Manifest], keys: AppliedKeys) -> Iterator[Manifest]:
    """Yield the manifests, except pods that have nothing to check. Copies of a pod are examined once."""
    for obj, copies in groupby(manifests, attrgetter("obj")):
        if obj["kind"] != "Pod" or keys.sources or _mistake(map_at(obj, "spec"), must_be_ready=True):
            yield from copies


def _is_new_pod(manifest: Manifest, files: ClusterFiles) -> bool:
    pod = files.cluster.pods.get(manifest.ref.key) if manifest.ref.kind == "Pod" else None
    if pod is None or pod.key in files.stored_pending:
        return False
    return pod.node == (map_at(manifest.obj, "spec").get("nodeName") or "")


def _is_active_cron_job(manifest: Manifest) -> bool:
    return manifest.ref.kind == "CronJob" and not (
        is_stored(manifest.obj) or map_at(manifest.obj, "spec").get("suspend")
    )


def _missing_key(ref: Ref, spec: Object, keys: AppliedKeys, *, is_starting: bool) -> Iterator[Finding]:
    if missing := keys.missing(spec, ref.namespace):
        if missing.is_certain and is_starting:
            yield Finding.about(ref, Severity.STUCK, f"it cannot start: {missing.cause}")
        else:
            doubt = "it fails when it next starts" if missing.is_certain else "it starts only if another tool sets it"
            yield Finding.about(ref, Severity.UNKNOWN, f"cannot be judged: {missing.cause}, so {doubt}")


def _mistake(spec: Object, *, must_be_ready: bool) -> str:
    return _runs_as_root(spec) or (_probes_a_missing_port(spec) if must_be_ready else "")


def _runs_as_root(spec: Object) -> str:
    for container in maps_at(spec, "initContainers") + maps_at(spec, "containers"):
        contexts = (map_at(each, "securityContext") for each in (spec, container))
        security = {name: value for each in contexts for name, value in each.items() if value is not None}
        if security.get("runAsNonRoot") is True and security.get("runAsUser") == 0:
            return f"the kubelet does not start container {container.get('name')}: it has runAsNonRoot and runAsUser 0"
    return ""


def _probes_a_missing_port(spec: Object) -> str:
    for container in maps_at(spec, "containers"):
        names = [port.get("name") for port in maps_at(container, "ports")]
        for field in ("startupProbe", "readinessProbe"):
            port = (map_at(container, field, "httpGet") or map_at(container, field, "tcpSocket")).get("port")
            if isinstance(port, str) and port not in names and not port.isdecimal():
                return f'container {container.get("name")} never becomes Ready: it has no port "{port}" for its {field}'
    return ""
