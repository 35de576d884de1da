"""Lists and watches one kind of object on a real API server, as client-go's reflector does."""

from collections.abc import Callable
from threading import Event
from typing import NamedTuple
from urllib.parse import urlencode

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.kinds import KINDS, Object
from labctl.targets.rest import RestApi, path_of

PAGE = 500  # objects in each page of a list
WATCH_SECONDS = 30  # the server ends each watch after this time, so a much longer silence means a lost connection
LONGEST_PAUSE = 2.0  # seconds between attempts while the API server does not answer


class Listed(NamedTuple):
    """A complete list of the objects of one kind. Any known object that is not in it has been deleted."""

    kind: str
    objects: list[Object]


class Changed(NamedTuple):
    """An object that was added, modified or deleted."""

    obj: Object
    deleted: bool


class Reach(NamedTuple):
    """A report that listing or watching a kind has failed or, if `error` is None, that it works again."""

    kind: str
    error: TargetError | None


News = Listed | Changed | Reach


class Reflector:
    """Keeps a list and watch of one kind running, and passes each list, change and failure to `publish`."""

    def __init__(self, api: RestApi, kind: str, publish: Callable[[News], None], stop: Event) -> None:
        self._api, self._kind, self._publish, self._stop = api, kind, publish, stop
        self._version = ""  # the resourceVersion to watch from, or empty if the kind must be listed first
        self._failures = 0

    def run(self) -> None:
        """List and watch until `stop` is set. A broken watch is resumed, and an expired one starts with a new list."""
        while not self._stop.is_set():
            try:
                if self._version:
                    self._watch()
                else:
                    self._list()
                self._report_recovery()
            except TargetError as error:
                if isinstance(error, ApiError):
                    self._version = ""
                if not (isinstance(error, ApiError) and error.status == 410):
                    self._publish(Reach(self._kind, error))
                    self._failures += 1
                self._stop.wait(min(0.1 * 2 ** min(self._failures, 10), LONGEST_PAUSE))

    def _report_recovery(self) -> None:
        if self._failures:
            self._failures = 0
            self._publish(Reach(self._kind, None))

    def _list(self) -> None:
        objects: list[Object] = []
        query: Object = {"limit": PAGE}
        while query.get("continue") != "":
            page = self._api.request("GET", self._path(query))
            if not isinstance(page, dict) or "items" not in page:
                raise TargetError(f"{self._api.server} does not answer as a Kubernetes API server does")
            objects += map(self._normalised, page["items"] or ())
            query["continue"] = page["metadata"].get("continue") or ""
        self._version = page["metadata"]["resourceVersion"]
        self._publish(Listed(self._kind, objects))

    def _watch(self) -> None:
        # The first watch after a failure is short: if no object changes, only its clean end shows that it worked.
        seconds = 1 if self._failures else WATCH_SECONDS
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        for event in self._api.watch(self._path(query | {"resourceVersion": self._version}), silence=seconds + 10):
            obj = event["object"]
            if self._stop.is_set():
                return
            if event["type"] == "ERROR":
                raise ApiError(obj.get("code", 500), obj.get("message", "the watch failed"))
            self._version = obj["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._publish(Changed(self._normalised(obj), deleted=event["type"] == "DELETED"))

    def _path(self, query: Object) -> str:
        return f"{path_of(self._kind, None)}?{urlencode(query)}"

    def _normalised(self, obj: Object) -> Object:
        """Add `kind` and `apiVersion`, which list items omit, and drop managedFields, which is large and unused."""
        obj["metadata"].pop("managedFields", None)
        obj["apiVersion"], obj["kind"] = KINDS[self._kind].api_version, self._kind
        return obj
