"""The resource claim controller: it creates pods' claims from templates, and releases the claims of removed pods."""

from collections import defaultdict

from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.common.errors import ApiError
from labctl.kube.objects import claims
from labctl.kube.objects.claims import CLAIM, CLAIM_TEMPLATE, DEVICE_API, ENTRY_ANNOTATION
from labctl.kube.objects.controllers import pod_name
from labctl.kube.objects.kinds import Object, Ref, amended
from labctl.kube.objects.pods import Pod

LONGEST_PREFIX = 57  # of a generated claim's name


def create_device_claims(store: Store, pod: Pod, owner: Object) -> None:
    """Create the claims that a pending pod lacks. `owner` has the pod's kind and metadata."""
    cluster, template = store.cluster, pod.template
    made = {base.annotations_of(cluster.objects[CLAIM][key]).get(ENTRY_ANNOTATION) for key in _owned(store, pod)}
    for entry in template.spec.resource_claims:
        if not (name := entry.resource_claim_template_name) or entry.name in made:
            continue
        if found := cluster.objects[CLAIM_TEMPLATE].get(f"{template.namespace}/{name}"):
            store.create(_claim_from(found, entry.name, owner, cluster.objects[CLAIM]))
        elif CLAIM_TEMPLATE not in cluster.gaps.kinds:
            lack = f'resourceclaimtemplate.resource.k8s.io "{name}" not found'
            raise ApiError(404, f'PodResourceClaim {entry.name}: resource claim template "{name}": {lack}')


def _claim_from(template: Object, entry: str, owner: Object, existing: dict[str, Object]) -> Object:
    prefix, namespace = f"{owner['metadata']['name']}-{entry}"[:LONGEST_PREFIX], owner["metadata"]["namespace"]
    serial = 0 if len(prefix) < LONGEST_PREFIX else len(existing)  # long names share their prefix
    while f"{namespace}/{pod_name(prefix, serial)}" in existing:
        serial += 1
    wanted = template.get("spec") or {}
    metadata = base.owned_by(owner, pod_name(prefix, serial), base.labels_of(wanted))
    metadata["annotations"] = ((wanted.get("metadata") or {}).get("annotations") or {}) | {ENTRY_ANNOTATION: entry}
    version = template.get("apiVersion") or DEVICE_API
    return {"apiVersion": version, "kind": CLAIM, "metadata": metadata, "spec": wanted.get("spec") or {}}


def _owned(store: Store, pod: Pod) -> list[str]:
    """Return the keys of the claims that were generated for this pod, and not for an earlier pod of its name."""
    keys = (ref.key for ref in store.owners.dependants(Ref("Pod", pod.key)) if ref.kind == CLAIM)
    owners = {key: store.cluster.objects[CLAIM][key]["metadata"]["ownerReferences"] for key in keys}
    uid = pod.template.uid
    return [key for key, each in owners.items() if not uid or any(one.get("uid", uid) == uid for one in each)]


class ResourceClaimController:
    """Also stands in for device drivers, by reporting that allocated devices meet their binding conditions."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._reserved: dict[str, dict[str, None]] = defaultdict(dict)  # the keys of each pod's claims
        for key, claim in self._cluster.objects[CLAIM].items():
            self._index(key, None, claim)
        self._cluster.on_pod.append(self._pod_changed)
        store.on_kind[CLAIM].append(self._claim_changed)
        store.on_kind[CLAIM_TEMPLATE].append(self._template_changed)

    def start(self) -> None:
        for key, claim in self._cluster.objects[CLAIM].items():
            if _unreported(claim):
                self._store.clock.soon(self._report_ready, key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Release the claims of a pod that leaves its node, at once: a StatefulSet's next pod has the same name."""
        if not (old and self._cluster.objects[CLAIM]) or (new and (new.node or not old.node)):
            return
        for key in list(self._reserved.get(old.key, ())):
            self._store.put(claims.released(self._cluster.objects[CLAIM][key], old.key))
        for key in _owned(self._store, old):
            if new is None or claims.EXTENDED_ANNOTATION in base.annotations_of(self._cluster.objects[CLAIM][key]):
                self._store.delete(Ref(CLAIM, key))

    def _claim_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        self._index(key, old, new)
        if new and _unreported(new):
            self._store.clock.soon(self._report_ready, key)

    def _template_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        for ref in self._store.failures if new and not old else ():
            if ref.kind == "Pod":
                self._store.enqueue(ref)

    def _index(self, key: str, old: Object | None, new: Object | None) -> None:
        for pod in claims.consumers(old) if old else ():
            self._reserved[pod].pop(key, None)
        for pod in claims.consumers(new) if new else ():
            self._reserved[pod][key] = None

    def _report_ready(self, key: str) -> None:
        if (claim := self._cluster.objects[CLAIM].get(key)) and (results := _unreported(claim)):
            reports = [
                {field: each[field] for field in ("driver", "pool", "device")}
                | {"conditions": [{"type": name, "status": "True"} for name in each["bindingConditions"]]}
                for each in results
            ]
            self._store.put(amended(claim, status={"devices": reports}))


def _unreported(claim: Object) -> list[Object]:
    """Return the allocated devices that have binding conditions, unless a driver has reported on the claim."""
    results = [] if claims.status_of(claim).get("devices") else claims.allocated_devices(claim)
    return [each for each in results if each.get("bindingConditions")]
