"""Warns about applied pods and workloads that the API server would refuse, for example for an invalid name or probe.

Such faults do not affect placement, so a draft manifest still gets an answer. It does fail `simulate --check`.
"""

from collections.abc import Iterable, Iterator, Mapping

from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import describe
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.validation.objects import check_details

_VERSIONS = {kind: KINDS[kind].api_version for kind in ("Pod", *CONTROLLERS)} | {"CronJob": "batch/v1"}


class ValidationWarnings:
    """Collects the validation errors of the objects that the API server would refuse."""

    def __init__(self) -> None:
        self.why: dict[str, str] = {}  # the error for each object, keyed by its file and name
        self.sources_of_pods: set[str] = set()  # the files that hold pods that the user wrote

    def among(self, objects: Iterable[Object], source: str) -> Iterator[Object]:
        """Yield the objects unchanged, and validate each that the user wrote."""
        for obj in objects:
            yield obj  # before validating, so that an object that the simulator cannot read raises its own error
            version = _VERSIONS.get(obj["kind"])
            if version and _is_user_written(obj) and obj.get("apiVersion", version) == version:
                if obj["kind"] == "Pod":
                    self.sources_of_pods.add(source)
                try:
                    check_details(obj)
                except InputError as error:
                    self.why[f"{source}: {describe(obj)}"] = f"the API server would refuse it: {error}"


def warn(refused: Mapping[str, str], progress: Progress) -> None:
    """Name the first refused object. `simulate` needs no warning, because it reports each as a problem."""
    if refused:
        (subject, why), *others = refused.items()
        progress.note(f"warning: {subject}: {why}{' (`simulate --check` lists more)' if others else ''}")


def _is_user_written(obj: Object) -> bool:
    """Whether the object comes from a user's manifest, and not from an API server or a controller."""
    metadata = obj.get("metadata")
    return not (isinstance(metadata, dict) and (metadata.get("uid") or metadata.get("ownerReferences")))
