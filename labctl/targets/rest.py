"""The Api and Clock interfaces for a real cluster, as used by the local, kind and SSH targets."""

import builtins
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import KINDS, Object
from labctl.targets.http_client import HttpClient, ResendRefused


class RealClock:
    """The wall clock, for targets that run in real time."""

    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class RestApi(HttpClient):
    """The Api interface for a real API server. A write that has to be sent again still takes effect only once."""

    def version(self) -> str:
        """Return the server's version, such as `1.34.3` or `1.30.4+k3s1`."""
        return str(self._object("GET", "/version", having="gitVersion")["gitVersion"]).removeprefix("v")

    def create(self, obj: Object) -> Object:
        kind, namespace = obj["kind"], obj["metadata"].get("namespace") or "default"
        # A unique field manager shows whether an existing object came from an attempt whose answer was lost.
        manager = f"labctl-{os.urandom(4).hex()}"
        try:
            return self._object("POST", path_of(kind, namespace), obj, manager=manager)
        except ResendRefused as error:
            if (found := self.get(kind, obj["metadata"]["name"], namespace)) is None:
                raise
            if not (writers := found["metadata"].get("managedFields")):
                raise
            if all(writer.get("manager") != manager for writer in writers):
                raise error.refusal from None
            return found

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        return self._unless_missing("GET", path_of(kind, namespace or "default", name))

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        selector = ",".join(f"{name}={value}" for name, value in (labels or {}).items())
        query = f"?{urlencode({'labelSelector': selector})}" if selector else ""
        return _items(kind, self._object("GET", path_of(kind, namespace) + query, having="items"))

    def pages(self, kind: str, size: int) -> Iterator[builtins.list[Object]]:
        """Yield a consistent list of all objects of a kind, page by page. If the list expires, the status is 410."""
        query: Object = {"limit": size}
        while True:
            page = self._object("GET", f"{path_of(kind, None)}?{urlencode(query)}", having="items")
            yield _items(kind, page)
            if not (mark := (page.get("metadata") or {}).get("continue")):
                return
            query["continue"] = mark

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        path = path_of(kind, namespace or "default", name)
        try:
            return self._object("PATCH", path + ("/status" if status else ""), patch)
        except ResendRefused as error:
            # The patch names a resourceVersion that is now out of date. If the object has the change, it is done.
            found = self._object("GET", path)
            version = {"metadata": {"resourceVersion": found["metadata"].get("resourceVersion")}}
            if merge(merge(found, patch), version) != found:
                raise error.refusal from None
            return found

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": self._grace_period}
        path = path_of(kind, namespace or "default", name)
        with _unless_replaced(only_current := self._only_current(path)):
            self._unless_missing("DELETE", path, options | only_current)

    def bind(self, name: str, namespace: str, target: Object, *, uid: str = "") -> None:
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name, "uid": uid}, "target": target}
        try:
            self._object("POST", path_of("Pod", namespace, name) + "/binding", binding)
        except ResendRefused as error:
            pod = self.get("Pod", name, namespace)
            if not (pod and pod["spec"].get("nodeName") == target.get("name") and uid in ("", pod["metadata"]["uid"])):
                raise error.refusal from None

    def evict(self, name: str, namespace: str) -> None:
        path = path_of("Pod", namespace, name)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        with _unless_replaced(only_current := self._only_current(path)):
            self._object("POST", f"{path}/eviction", eviction | {"deleteOptions": only_current})

    def _only_current(self, path: str) -> Object:
        """Return the DeleteOptions that limit a deletion to the object that is now at `path`.

        The deletion may be sent again after an outage, when a controller has replaced the object under the same name.
        """
        current = self._unless_missing("GET", path) if self._survives_outages else None
        return {"preconditions": {"uid": current["metadata"]["uid"]}} if current else {}

    def contents(self, namespace: str) -> builtins.list[str]:
        groups = self._object("GET", "/apis").get("groups") or []
        roots = ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups)]
        scope = f"namespaces/{quote(namespace, safe='')}"
        return [
            f"{resource['kind']}/{item['metadata']['name']}"
            for root in roots
            for resource in self._object("GET", root).get("resources") or []
            if resource.get("namespaced") and {"list", "delete"} <= set(resource.get("verbs") or ())
            for item in self._object("GET", f"{root}/{scope}/{resource['name']}").get("items") or []
            if not item["metadata"].get("deletionTimestamp")
        ]

    def _object(
        self, method: str, path: str, body: Object | None = None, *, having: str = "", manager: str = "labctl"
    ) -> Object:
        answer = self.request(method, path, body, manager=manager)
        if not isinstance(answer, dict) or (having and having not in answer):
            raise TargetError(f"{self.server} does not answer as a Kubernetes API server does")
        return answer

    def _unless_missing(self, method: str, path: str, body: Object | None = None) -> Object | None:
        try:
            return self._object(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


@contextmanager
def _unless_replaced(preconditions: Object) -> Iterator[None]:
    """Treat a deletion as done if the object has gone in the meantime, or another object has taken its name."""
    try:
        yield
    except ResendRefused:
        pass
    except ApiError as error:
        if not (preconditions and error.status == 409):
            raise


def path_of(kind: str, namespace: str | None, name: str | None = None) -> str:
    """Return the API path of an object or, without `name`, of a collection."""
    known = KINDS[kind]
    root = f"/{'apis' if '/' in known.api_version else 'api'}/{known.api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if known.namespaced and namespace else ""
    return f"{root}{scope}/{known.plural}" + ("" if name is None else f"/{quote(name, safe='')}")


def _items(kind: str, page: Object) -> list[Object]:
    return [{"apiVersion": KINDS[kind].api_version, "kind": kind, **item} for item in page["items"] or []]
