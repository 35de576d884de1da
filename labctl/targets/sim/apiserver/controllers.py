"""Small controllers whose work only API clients can see.

They create default service accounts, finish deleting namespaces, taint cordoned nodes and mark bound pods as running.
"""

from labctl.kube.objects.kinds import Object, amended, key
from labctl.targets import fake_nodes
from labctl.targets.sim.apiserver.server import ApiServer


class Controllers:
    """Watches etcd, and syncs each namespace, node and pod that changes."""

    def __init__(self, server: ApiServer) -> None:
        self._server, self._etcd = server, server.etcd
        self._by_kind = {"Namespace": self._namespace, "Node": self._node, "Pod": self._pod}
        self._etcd.watchers.append(self._notice)

    def start(self) -> None:
        for obj in self._etcd:
            self._notice(None, obj)

    def _notice(self, before: Object | None, after: Object | None) -> None:
        soon = self._server.clock.work.soon
        if after and after["kind"] in self._by_kind and (after["kind"] != "Pod" or fake_nodes.awaits_kubelet(after)):
            soon(self._by_kind[after["kind"]], key(after))
        elif before and not after and (namespace := before["metadata"].get("namespace")):
            soon(self._namespace, namespace)

    def _namespace(self, name: str) -> None:
        if (namespace := self._etcd.get("Namespace", "", name)) is None:
            return
        if "deletionTimestamp" in namespace["metadata"]:
            self._server.delete(namespace)
        elif not self._etcd.get("ServiceAccount", name, "default"):
            metadata = {"name": "default", "namespace": name}
            self._server.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})

    def _node(self, name: str) -> None:
        node = self._etcd.get("Node", "", name)
        if node and (taints := fake_nodes.cordon_taints(node, self._server.clock.now())) is not None:
            self._etcd.put(amended(node, spec={"taints": taints or None}))

    def _pod(self, pod_key: str) -> None:
        pod = self._etcd.get("Pod", *pod_key.split("/"))
        if pod and fake_nodes.awaits_kubelet(pod) and self._etcd.get("Node", "", pod["spec"]["nodeName"]):
            self._etcd.put(amended(pod, status=fake_nodes.started(pod, self._server.clock.now())))
