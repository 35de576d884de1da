"""The Api of the simulated cluster. When a write returns, the controllers and the scheduler have answered it."""

import builtins
from collections.abc import Callable, Mapping
from typing import Protocol

from labctl.errors import TargetError
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object
from labctl.targets.sim.server import ApiServer, scope


class Surroundings(Protocol):
    def api_is_up(self) -> bool: ...

    def settle(self) -> Exception | None:
        """Run everything until nothing more happens. Gives what stopped the scheduler, if something did."""


class SimApi:
    def __init__(self, server: ApiServer, cluster: Surroundings) -> None:
        self._api_server, self._cluster = server, cluster
        # A twin's original also holds objects of kinds that no snapshot has.
        self.other_contents: Callable[[str], builtins.list[str]] = lambda namespace: []

    @property
    def _server(self) -> ApiServer:
        if not self._cluster.api_is_up():
            raise TargetError("no answer from the API server: Connection refused")
        return self._api_server

    def create(self, obj: Object) -> Object:
        created: Object = without_nulls(self._server.create(obj))
        if failure := self._cluster.settle():
            raise failure
        return created

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        found: Object | None = without_nulls(self._server.store.get(kind, scope(kind, namespace), name))
        return found

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        found = self._server.store.list(kind, scope(kind, namespace) if namespace else None)
        if not labels:
            return found
        return [obj for obj in found if labels.items() <= (obj["metadata"].get("labels") or {}).items()]

    def contents(self, namespace: str) -> builtins.list[str]:
        staying = (obj for obj in self._server.store.within(namespace) if "deletionTimestamp" not in obj["metadata"])
        return sorted(
            {*(f"{obj['kind']}/{obj['metadata']['name']}" for obj in staying), *self.other_contents(namespace)}
        )

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        patched: Object = without_nulls(self._server.patch(kind, name, namespace, patch, status))
        self._cluster.settle()
        return patched

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        if found := self._server.store.get(kind, scope(kind, namespace), name):
            self._server.delete(found)
            self._cluster.settle()

    def bind(self, name: str, namespace: str, target: Object) -> None:
        self._server.bind(name, namespace, target)
        self._cluster.settle()
