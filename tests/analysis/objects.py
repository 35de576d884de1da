"""Small Kubernetes objects, and files of them."""

import json
from pathlib import Path

from labctl.kube.objects.types import HOSTNAME, ZONE

PACKING = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}


def node(name, cpu="4", zone=None, **spec):
    labels = {HOSTNAME: name} | ({ZONE: zone} if zone else {})
    status = {"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "110"}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": status,
    }


def pod(name, cpu="500m", owner=None, **spec):
    metadata = {"name": name, "namespace": "default", "labels": {"app": name.partition("-")[0]}}
    if owner:
        metadata["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": owner, "name": "owner", "controller": True}]
    containers = [{"name": "app", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def pods(count, **options):
    return [pod(f"web-{number}", **options) for number in range(count)]


def deployment(name, replicas, **options):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, **options)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def config(profile=None, **fields):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return head | {"profiles": [profile or {}]} | fields


def saved(name, document):
    Path(name).write_text(json.dumps({"kind": "List", "items": document} if isinstance(document, list) else document))
    return name
