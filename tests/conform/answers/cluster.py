"""A real cluster on which to act on labctl's answers. What goes wrong is read from its objects, not simulated."""

import json
from pathlib import Path
from random import Random

from msgspec.structs import replace

from labctl.conform.changes.cases import Pace
from labctl.conform.changes.fakes import ApiKubelet
from labctl.conform.changes.mirror import path_of
from labctl.conform.changes.pod_counts import census, evictable, is_active, is_silent, owner_of, selected
from labctl.conform.changes.real import RealCluster
from labctl.targets import fake_nodes


def name_of(obj):
    return f"{obj['kind']}/default/{obj['metadata']['name']}"


def troubles(objects):
    """Return, by workload, how many of its pods are missing, Pending, and overdue for its current template."""
    counts, found = census(objects, ()), {}
    silent = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "Node" and is_silent(obj)}
    for obj in objects:
        if not (pods := counts.get(name_of(obj))):
            continue
        spec, kept_old = obj["spec"], 0
        wanted = spec.get("replicas", 1)
        if obj["kind"] == "DaemonSet":
            wanted = obj["status"]["desiredNumberScheduled"]
            own = (each for each in objects if owner_of(each).get("uid") == obj["metadata"]["uid"])
            wanted -= sum(each["kind"] == "Pod" and _stays_wanted(each, silent) for each in own)
        elif obj["kind"] == "Job":
            is_over = spec["suspend"] or fake_nodes.condition(obj, "Complete")
            wanted = 0 if is_over else min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
        if strategy := spec.get("updateStrategy"):
            kept_old = (
                wanted if strategy["type"] == "OnDelete" else strategy.get("rollingUpdate", {}).get("partition", 0)
            )
        old = 0 if spec.get("paused") else max(pods.running - pods.updated - kept_old, 0)
        found[name_of(obj)] = max(wanted - pods.running, 0), pods.pending, old
    return found


def _stays_wanted(pod, silent):
    """Whether a DaemonSet's pod is on an unreachable node that still counts as desired, as it tolerates any taint."""
    return pod["spec"].get("nodeName") in silent and {"operator": "Exists"} in pod["spec"]["tolerations"]


class Cluster:
    """One case's cluster. `dump` is what labctl gets to see of it."""

    def __init__(self, real: RealCluster, case, unreachable=()):
        """Build the cluster. Then the `unreachable` nodes stop answering, before the dump is taken."""
        self._real, self.case, self._random = real, case, Random(case.name)
        self._new_classes = []
        print(f"building {case.name}")
        self._start = real.build(case, self._random)
        if unreachable:
            self.change(files=[], unreachable=unreachable)
            self._start = real._dump()
        self.dump = [obj for obj in self._start if obj["kind"] != "ControllerRevision"]
        self._keep("cluster", self.dump)
        self._keep("files", case.files)
        self._preemptions_before = self._preemptions()

    def go_back(self):
        self._real.go_back_to(self._start, self.case, self._random)

    def change(self, then_delete=(), force=False, **fields):
        """Make the case's change, with these fields replaced. Return the workloads that keep a drain from ending."""
        case = replace(self.case, **fields)
        with self._real._settled_after(case, Pace.STEADY, self._random) as drain:
            for name in then_delete:
                self.delete(name, *["--force", "--grace-period=0"] * force)
            if then_delete:
                self._settle(drain.evict)
            objects = self._objects()
        self._keep("after", objects)
        nodes = [node["metadata"]["name"] for node in selected(objects, case.drain)]
        left = {obj["metadata"]["uid"] for obj in objects if obj["kind"] == "Pod" and evictable(obj, nodes)}
        return {name for name, counts in census(objects, left).items() if counts.undrained}

    def worse_off(self):
        """Return the workloads that were applied and are unfinished, or have more trouble than in the dump."""
        before, now = troubles(self._start), troubles(self._objects())
        before |= dict.fromkeys(map(name_of, self.case.files), (0, 0, 0))
        lost = {name for name in before if name.startswith("Pod/") and name not in now}
        return lost | {
            name
            for name, counts in now.items()
            if any(new > old for new, old in zip(counts[:2], before.get(name, (0, 0)), strict=False))
            or (counts[2] and not any(before.get(name, ())))
        }

    def running(self):
        """Return the workloads that have a running pod."""
        return {name for name, counts in census(self._objects(), ()).items() if counts.running}

    def has_preempted(self):
        return bool(self._preemptions() - self._preemptions_before)

    def uncordon(self, node):
        """Uncordon a node, and return the workloads with a Pending pod that then gets a node."""
        pods = [obj for obj in self._objects() if obj["kind"] == "Pod" and is_active(obj)]
        pending = {pod["metadata"]["uid"] for pod in pods if "nodeName" not in pod["spec"]}
        self._real._settler.outlast_back_offs()
        obj = self._real._mirror.named("Node", node)
        taints = fake_nodes.cordon_taints(obj | {"spec": obj["spec"] | {"unschedulable": False}}, 0)
        self._real._api.request("PATCH", path_of(obj), {"spec": {"unschedulable": False, "taints": taints}})
        self._settle()
        objects = self._objects()
        placed = {obj["metadata"]["uid"] for obj in objects if obj["kind"] == "Pod" and "nodeName" in obj["spec"]}
        return {name for name, counts in census(objects, pending & placed).items() if counts.undrained}

    def patched(self, obj, yaml):
        """Return a manifest with a patch, as kubectl merges it."""
        return json.loads(self._real._run_kubectl([obj], "patch", "--local", "-o", "json", "--patch", yaml))

    def patch(self, name, yaml):
        self._kubectl("patch", name, "--patch", yaml)

    def recreate(self, name, yaml):
        obj = self.patched(json.loads(self._kubectl("get", name, "-o", "json")), yaml)
        self._kubectl("delete", name)
        self.create(obj | {"metadata": {"name": obj["metadata"]["name"], "labels": obj["metadata"].get("labels")}})

    def create(self, obj):
        self._real._run_kubectl([obj], "create")
        if obj["kind"] == "StorageClass":
            self._new_classes.append(f"StorageClass/{obj['metadata']['name']}")

    def delete(self, name, *options):
        self._kubectl("delete", name, "--wait=false", *options)

    def delete_new_classes(self):
        """All cases share the StorageClasses, so emptying the cluster leaves them."""
        while self._new_classes:
            self.delete(self._new_classes.pop())

    def _keep(self, name, objects):
        """Leave objects in the test's folder, for looking into a disagreement."""
        Path(f"{name}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def _kubectl(self, verb, name, *options):
        return self._real._run_kubectl([], verb, name.replace("/default/", "/"), *options)

    def _objects(self):
        return self._real._mirror.of(*self._real._mirror.kinds)

    def _settle(self, evict=bool):
        self._real._settler.settle(ApiKubelet(self._real._api, self._real._mirror, Pace.STEADY, self._random), evict)

    def _preemptions(self):
        path = f"/api/v1/namespaces/{self._real._namespace}/events?fieldSelector=reason=Preempted"
        return {each["metadata"]["uid"] for each in self._real._api.request("GET", path)["items"]}
