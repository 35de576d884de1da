"""Turns a workload into a dump of running pods, with the defaults and statuses that `kubectl get -A -o json` prints."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec

import labctl
from benchmarks.objects import as_list, controller, owned, uid_of
from labctl.kube.objects.kinds import LAST_APPLIED, Object, amended, key

FIRST_START = datetime(2026, 1, 5, tzinfo=UTC)
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
POD_CONDITIONS = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
NODE_CONDITIONS = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}


def printed(objects: list[Object]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(as_list(dumped(objects)), order="sorted"), indent=4)


def dumped(objects: list[Object]) -> list[Object]:
    """Return the objects as stored, with each pod where labctl places it.

    Pods that controllers would add are left out.
    """
    nodes = {name: outcome.node for name, outcome in labctl.simulate(objects).pods.items()}
    stored = [_stored(obj, serial, nodes.get(key(obj))) for serial, obj in enumerate(_with_deployments(objects))]
    return sorted(stored, key=lambda obj: (obj["kind"], key(obj)))


def _with_deployments(objects: list[Object]) -> Iterator[Object]:
    for obj in objects:
        if obj["kind"] == "ReplicaSet":
            spec, app, namespace = obj["spec"], obj["metadata"]["labels"]["app"], obj["metadata"]["namespace"]
            deployment = controller("Deployment", app, spec["template"]["spec"], namespace, replicas=spec["replicas"])
            yield from (deployment, owned(obj, deployment))
        else:
            yield obj


def _stored(obj: Object, serial: int, node: str | None) -> Object:
    time, kind = f"{FIRST_START + timedelta(seconds=serial):%Y-%m-%dT%H:%M:%SZ}", obj["kind"]
    metadata: Object = {"uid": uid_of(obj), "creationTimestamp": time, "resourceVersion": str(1000 + serial)}
    if kind == "Pod":
        return _pod(amended(obj, metadata=metadata), node or obj["spec"].get("nodeName"), time)
    if kind == "Node":
        conditions = [_condition(name, time, status) for name, status in NODE_CONDITIONS.items()]
        return amended(obj, metadata=metadata, status={"conditions": conditions})
    if kind not in ("Deployment", "ReplicaSet"):
        return amended(obj, metadata=metadata)
    template, annotations = obj["spec"]["template"], {"deployment.kubernetes.io/revision": "1"}
    obj = amended(obj, spec={"template": template | {"spec": _spec(template["spec"])}})
    if kind == "Deployment":
        annotations[LAST_APPLIED] = msgspec.json.encode(obj).decode()
    status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), obj["spec"]["replicas"])
    return amended(obj, metadata=metadata | {"annotations": annotations, "generation": 1}, status=status)


def _condition(name: str, time: str, status: str = "True") -> Object:
    return {"type": name, "status": status, "lastProbeTime": None, "lastTransitionTime": time}


def _spec(spec: Object) -> Object:
    """Add typical application settings and API defaults to a pod spec. None of them affects scheduling."""
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    usual = {
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(6)],
        "imagePullPolicy": "IfNotPresent",
        "livenessProbe": probe,
        "readinessProbe": probe,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    containers = [
        usual | {"ports": [{"containerPort": 8080 + place, "protocol": "TCP"}]} | each
        for place, each in enumerate(spec["containers"])
    ]
    defaults = {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler"}
    return defaults | {"securityContext": {}, "terminationGracePeriodSeconds": 30} | spec | {"containers": containers}


def _pod(pod: Object, node: str | None, time: str) -> Object:
    uid, spec = pod["metadata"]["uid"], _spec(pod["spec"])
    mount = {"name": f"kube-api-access-{uid[:5]}", "mountPath": TOKEN_PATH, "readOnly": True}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    patient = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    tolerations = [patient | {"key": f"node.kubernetes.io/{name}"} for name in ("not-ready", "unreachable")]
    spec |= {
        "containers": [each | {"volumeMounts": [mount]} for each in spec["containers"]],
        "volumes": [*spec.get("volumes", ()), {"name": mount["name"], "projected": {"sources": sources}}],
        "tolerations": [*spec.get("tolerations", ()), *tolerations],
        "serviceAccountName": "default",
    }
    spec |= {} if "priorityClassName" in spec else {"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}
    if not node:
        return pod | {"spec": spec, "status": {"phase": "Pending"}}
    status = {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": time,
        "conditions": [_condition(name, time) for name in POD_CONDITIONS],
        "containerStatuses": [_running(each, uid, time) for each in spec["containers"]],
    }
    return pod | {"spec": spec | {"nodeName": node}, "status": status}


def _running(container: Object, uid: str, time: str) -> Object:
    return {
        **{name: container[name] for name in ("name", "image", "resources", "volumeMounts")},
        "allocatedResources": container["resources"]["requests"],
        "containerID": f"containerd://{uid.replace('-', '') * 2}",
        "imageID": f"{container['image'].partition(':')[0]}@sha256:{'0' * 64}",
        "lastState": {},
        "ready": True,
        "restartCount": 0,
        "started": True,
        "state": {"running": {"startedAt": time}},
    }
