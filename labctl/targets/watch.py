"""Following one kind of object on a real API server, as client-go's reflector does."""

from collections.abc import Callable
from threading import Event
from typing import NamedTuple
from urllib.parse import urlencode

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.kinds import KINDS, Object
from labctl.targets.rest import RestApi, path_of

PAGE = 500
WATCH_SECONDS = 30  # after which the server ends a watch. One that stays silent for much longer has been lost
LONGEST_PAUSE = 2.0  # between tries, while the API does not answer


class Listed(NamedTuple):
    """All objects of the kind. Any other that was known is gone."""

    kind: str
    objects: list[Object]


class Changed(NamedTuple):
    obj: Object
    deleted: bool


class Reach(NamedTuple):
    """The kind can no longer be followed, or with no error can again."""

    kind: str
    error: TargetError | None


News = Listed | Changed | Reach


class Reflector:
    def __init__(self, api: RestApi, kind: str, tell: Callable[[News], None], stop: Event) -> None:
        self._api, self._kind, self._tell, self._stop = api, kind, tell, stop
        self._version = ""  # the resourceVersion to watch from, or nothing if the kind must be listed
        self._failures = 0

    def run(self) -> None:
        """Until `stop` is set. A lost watch is resumed where it ended, and one that has expired is listed again."""
        while not self._stop.is_set():
            try:
                if self._version:
                    self._watch()
                else:
                    self._list()
                self._reached()
            except TargetError as error:
                if isinstance(error, ApiError):
                    self._version = ""
                if not (isinstance(error, ApiError) and error.status == 410):
                    self._tell(Reach(self._kind, error))
                    self._failures += 1
                self._stop.wait(min(0.1 * 2 ** min(self._failures, 10), LONGEST_PAUSE))

    def _reached(self) -> None:
        if self._failures:
            self._failures = 0
            self._tell(Reach(self._kind, None))

    def _list(self) -> None:
        objects: list[Object] = []
        query: Object = {"limit": PAGE}
        while query.get("continue") != "":
            page = self._api.request("GET", self._path(query))
            if not isinstance(page, dict) or "items" not in page:
                raise TargetError(f"{self._api.server} does not answer as a Kubernetes API server does")
            objects += map(self._whole, page["items"] or ())
            query["continue"] = page["metadata"].get("continue") or ""
        self._version = page["metadata"]["resourceVersion"]
        self._tell(Listed(self._kind, objects))

    def _watch(self) -> None:
        # After a failure the first watch is short, since only its end shows that a quiet kind is followed again.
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
                self._tell(Changed(self._whole(obj), deleted=event["type"] == "DELETED"))

    def _path(self, query: Object) -> str:
        return f"{path_of(self._kind, None)}?{urlencode(query)}"

    def _whole(self, obj: Object) -> Object:
        """A list's items lack their kind. Who manages which field is often most of an object, and of no use here."""
        obj["metadata"].pop("managedFields", None)
        obj["apiVersion"], obj["kind"] = KINDS[self._kind].api_version, self._kind
        return obj
