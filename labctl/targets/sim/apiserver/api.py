"""The `sim` target's `Api`. When a write returns, all of its immediate consequences have been simulated."""

import builtins
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object
from labctl.targets.sim.apiserver.server import ApiServer, scope

if TYPE_CHECKING:
    from labctl.cluster.engine import Engine


class Surroundings(Protocol):
    """The parts of the `sim` target that `SimApi` needs."""

    @property
    def engine(self) -> "Engine": ...

    def api_is_up(self) -> bool: ...

    def writing(self) -> AbstractContextManager[None]:
        """Return a context for a write.

        On leaving it, controllers and the scheduler do all the work that is due now.
        """


class SimApi:
    """A client of the simulated API server."""

    def __init__(self, server: ApiServer, cluster: Surroundings) -> None:
        self._api_server, self._cluster = server, cluster
        # For a simulated copy of a real cluster, lists a namespace's objects of the kinds that were not copied.
        self.other_contents: Callable[[str], builtins.list[str]] = lambda namespace: []

    @property
    def _server(self) -> ApiServer:
        if not self._cluster.api_is_up():
            raise TargetError("no answer from the API server: Connection refused")
        return self._api_server

    def create(self, obj: Object) -> Object:
        with self._cluster.writing():
            created: Object = without_nulls(self._server.create(obj))
        return created

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        found: Object | None = without_nulls(self._server.etcd.get(kind, scope(kind, namespace), name))
        return found

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        found = self._server.etcd.list(kind, scope(kind, namespace) if namespace else None)
        if not labels:
            return found
        return [obj for obj in found if labels.items() <= (obj["metadata"].get("labels") or {}).items()]

    def contents(self, namespace: str) -> builtins.list[str]:
        staying = (obj for obj in self._server.etcd.within(namespace) if "deletionTimestamp" not in obj["metadata"])
        return sorted(
            {*(f"{obj['kind']}/{obj['metadata']['name']}" for obj in staying), *self.other_contents(namespace)}
        )

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        with self._cluster.writing():
            patched: Object = without_nulls(self._server.patch(kind, name, namespace, patch, status))
        return patched

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Delete an object with no grace period, as the `local` target does."""
        if found := self._server.etcd.get(kind, scope(kind, namespace), name):
            with self._cluster.writing():
                self._server.delete(found, force=True)

    def bind(self, name: str, namespace: str, target: Object, *, uid: str = "") -> None:
        if uid and (pod := self.get("Pod", name, namespace)) and pod["metadata"]["uid"] != uid:
            raise ApiError(409, f'Operation cannot be fulfilled on pods/binding "{name}": Precondition failed: UID')
        with self._cluster.writing():
            self._server.bind(name, namespace, target)

    def evict(self, name: str, namespace: str) -> None:
        if self.get("Pod", name, namespace) is None:
            raise ApiError(404, f'pods "{name}" not found')
        with self._cluster.writing():
            engine = self._cluster.engine
            if pod := engine.cluster.pods.get(f"{namespace}/{name}"):
                engine.budgets.check_eviction(pod)
                engine.store.delete_pod(pod)
