"""Applied pods and workloads that the API server would refuse for their form, such as a name or a probe.

That bears on no placement, so a sketch still gets its answer. But the user is warned, and it does not pass the check.
"""

from collections.abc import Iterable, Iterator

from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import describe
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.validation.objects import check_details

MOST = 20
_VERSIONS = {kind: KINDS[kind].api_version for kind in ("Pod", *CONTROLLERS)} | {"CronJob": "batch/v1"}


class Refused:
    def __init__(self) -> None:
        self.why: dict[str, str] = {}  # by file and object

    def among(self, objects: Iterable[Object], source: str) -> Iterator[Object]:
        for obj in objects:
            yield obj  # first, so that what the model cannot read is an error
            version = _VERSIONS.get(obj["kind"])
            if version and _is_written(obj) and len(self.why) < MOST and obj.get("apiVersion", version) == version:
                try:
                    check_details(obj)
                except InputError as error:
                    self.why[f"{source}: {describe(obj)}"] = f"the API server would refuse it: {error}"

    def warn(self, progress: Progress) -> None:
        if self.why:
            (subject, why), *others = self.why.items()
            progress.note(f"warning: {subject}: {why}{' (`simulate --check` lists more)' if others else ''}")


def _is_written(obj: Object) -> bool:
    """By a person, and not by a server or a controller."""
    metadata = obj.get("metadata")
    return not (isinstance(metadata, dict) and (metadata.get("uid") or metadata.get("ownerReferences")))
