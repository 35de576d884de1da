"""The ephemeral volume controller: it creates a claim for each ephemeral volume, and deletes it with the pod.

It also has the pod's resource claims created, so that a pod has one record of what it failed to get.
"""

from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.cluster.controllers.resource_claims import create_device_claims
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod


class EphemeralController:
    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        store.controllers["Pod"] = self._sync
        store.on_pod.append(self._pod_changed)

    def start(self) -> None:
        for pod in self._cluster.pods.values():
            if pod.template.name and not pod.node:
                self._store.clock.soon(self._sync, pod.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and pod.template.name:
            self._store.clock.soon(self._sync if new else self._collect, pod.key)

    def _sync(self, key: str) -> None:
        if (pod := self._cluster.pods.get(key)) is None or pod.template.terminating:
            return
        template = pod.template
        owner = {
            "kind": "Pod",
            "metadata": {"name": template.name, "namespace": template.namespace, "uid": template.uid},
        }
        with self._store.creating(Ref("Pod", key)):
            for volume in template.spec.volumes:
                name = f"{template.name}-{volume['name']}"
                made = f"{template.namespace}/{name}" in self._cluster.objects["PersistentVolumeClaim"]
                if volume.get("ephemeral") is not None and not made:
                    wanted = volume["ephemeral"].get("volumeClaimTemplate") or {}
                    self._store.create(base.claim_of(wanted, base.owned_by(owner, name, base.labels_of(wanted))))
            if template.spec.resource_claims and not pod.node:
                create_device_claims(self._store, pod, owner)

    def _collect(self, key: str) -> None:
        self._store.forget_failure(Ref("Pod", key))
        for ref in self._store.owners.dependants(Ref("Pod", key)):
            if ref.kind == "PersistentVolumeClaim":
                self._store.delete(ref)
