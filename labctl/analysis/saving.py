"""`simulate --save`: turns the settled cluster of a run into a snapshot, so that the next question starts from it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import msgspec

from labctl.analysis.inputs import snapshot_file
from labctl.analysis.inputs.files import File
from labctl.analysis.run import Run
from labctl.analysis.simulate import unresolved
from labctl.analysis.simulate.findings import Finding
from labctl.analysis.to_objects import node_object, pod_object
from labctl.cluster import workload_status
from labctl.cluster.controllers import base
from labctl.cluster.files import autoscalers, merge
from labctl.cluster.files.fingerprints import Redactor
from labctl.cluster.files.infer_controllers import with_revision
from labctl.kube.encoding.documents import dump
from labctl.kube.inferred import Inference, Inferences
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object, amended, is_stored, key, ref_of
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import BLANK_VOLUME, Pod, PodReader
from labctl.kube.objects.redact import redact


def save(path: Path, run: Run, given: Sequence[File], findings: Sequence[Finding], *, with_config: bool) -> None:
    """Write the cluster of a finished run: as JSON if the path ends in .json, and otherwise as YAML."""
    originals = (obj for file in given for obj in file.objects() if obj["kind"] == "Pod")
    nodes = (_node(each, run.files.unready_nodes.get(name)) for name, each in run.cluster.nodes.items())
    objects = [*nodes, *_others(run), *_pods(run, originals)]
    problems = unresolved.to_save(findings)
    document = snapshot_file.saved_simulation(objects, run.cluster, run.config, problems, with_config=with_config)
    data = msgspec.json.encode(document) if path.suffix == ".json" else dump(document).encode()
    snapshot_file.SAVED_CLUSTER.write(path, data)


def _stored(obj: Object) -> Object:
    """Return an object with a uid, which marks it as part of the cluster and not as something to apply."""
    uid = obj["metadata"].get("uid") or str(uuid5(NAMESPACE_OID, "/".join(ref_of(obj))))
    return amended(obj, metadata={"uid": uid})


def _node(node: Node, readiness: str | None) -> Object:
    status = {"images": plain(node.images) or None, "declaredFeatures": list(node.features) or None}
    if readiness:
        status["conditions"] = [{"type": "Ready", "status": readiness}]
    return redact(_stored(amended(node_object(node), status=status)))


def _others(run: Run) -> Iterator[Object]:
    """Yield all objects but nodes and pods, with the statuses that the simulated controllers keep only in memory."""
    redactor, objects = Redactor(), run.cluster.objects
    for kind in sorted(objects, key=lambda kind: kind in ("ReplicaSet", "ControllerRevision")):  # owners come first
        for obj in objects[kind].values():
            if kind in CONTROLLERS:
                yield _stored(_controller(run, obj, redactor))
            else:
                yield _stored(redactor.redact(amended(obj, status=_STATUS[kind](run, obj)) if kind in _STATUS else obj))
    for each in run.files.all_autoscalers:
        yield _stored(redact({"apiVersion": "autoscaling/v2", "kind": autoscalers.KIND, **plain(each)}))


def _controller(run: Run, obj: Object, redactor: Redactor) -> Object:
    ref, inferred = ref_of(obj), run.cluster.inferred[ref_of(obj)]
    if not (is_stored(obj) or inferred.assumed):
        obj = merge.ownership_for(run.cluster, obj, obj).on(obj)
    count = sum(len(each.active) for each in workload_status.groups(run.engine.store, ref))
    conditions = (obj.get("status") or {}).get("conditions") or ()
    status: Object = {
        "active" if ref.kind == "Job" else "replicas": count,
        "conditions": [each for each in conditions if each.get("type") != "ReplicaFailure" or inferred.refusal] or None,
    }
    if ref.kind in ("StatefulSet", "DaemonSet") and (template := base.template_in(obj)):
        status["updateRevision"] = base.revision_of(template)  # the redacted template would give another hash
        obj = with_revision(obj, status["updateRevision"])
    obj = amended(obj, status=status)
    if inferred.assumed:  # its template was built from a pod, so a digest of it would match no manifest
        return Inferences({ref: Inference(assumed=True)}).annotated(redact(obj))
    return redactor.redact(obj)


def _budget_status(run: Run, budget: Object) -> Object:
    counts, failure = run.engine.budgets.status(key(budget)), run.engine.budgets.failure(key(budget))
    failed = {"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed", "message": failure}
    return {
        "expectedPods": counts.expected,
        "currentHealthy": counts.healthy,
        "desiredHealthy": counts.desired,
        "disruptionsAllowed": run.cluster.disruptions_allowed[key(budget)],
        "conditions": [failed] if failure else None,
    }


def _quota_status(run: Run, quota: Object) -> Object:
    hard, used = (quota.get("spec") or {}).get("hard") or {}, run.engine.store.quotas.used(key(quota))
    amounts = {name: f"{used[name]}m" if used[name] % 1000 else str(used[name] // 1000) for name in hard}
    return {"hard": hard, "used": amounts}


_STATUS = {"PodDisruptionBudget": _budget_status, "ResourceQuota": _quota_status}


def _pods(run: Run, originals: Iterable[Object]) -> Iterator[Object]:
    """Yield the pods. One that the run has not changed is copied from the input, which holds more of its status.

    A new pod that is not modelled stays new, so that the next answer is uncertain too: it is written without a uid,
    or left for its controller to create again.
    """
    reader, given = PodReader(), dict[str, Object]()
    for obj in originals:
        if not is_stored(obj):
            given.setdefault(obj["metadata"].get("name"), obj)
        elif reader.read(obj):
            given[key(obj)] = obj
        elif not run.engine.budgets.has_removed(reader.finished[-1]):
            yield redact(obj)
    unknown = run.not_modelled().keys() - run.files.stored_pending
    for name, pod in run.cluster.pods.items():
        if name in given and pod is run.files.cluster.pods.get(name):
            yield redact(given[name])
        elif pod.node or name not in unknown:
            yield redact(_stored(_pod(pod, run.engine.clock.now)))
        elif name in run.files.cluster.pods:
            rebuilt = pod_object(pod)
            yield redact(rebuilt | {"spec": given.get(rebuilt["metadata"]["name"], rebuilt)["spec"]})


def _pod(pod: Pod, now: float) -> Object:
    obj, template = pod_object(pod), pod.template
    local = [{"name": name, kind: {}} for kind, name in template.local_volumes]
    volumes = [each for each in template.spec.volumes if each != BLANK_VOLUME] + local
    conditions = [{"type": "Ready", "status": str(pod.ready)}] if pod.node else []
    if pod.preempted:
        conditions.append({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"})
    return amended(
        obj,
        metadata={"uid": template.uid or None, "deletionTimestamp": _time(now) if template.terminating else None},
        spec={"nodeName": pod.node or None, "volumes": volumes or None},
        status={
            "phase": "Running" if pod.node and not pod.unstarted else "Pending",
            "startTime": _time(pod.started) if pod.started < math.inf else None,
            "nominatedNodeName": pod.nominated or None,
            "conditions": conditions or None,
        },
    )


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
