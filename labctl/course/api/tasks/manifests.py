"""The tasks that a learner does on sim, by editing a manifest. labctl makes the change once the file is right."""

from collections.abc import Sequence

from labctl.common.errors import InputError
from labctl.course.api import workloads
from labctl.course.api.tasks import workspace
from labctl.course.api.tasks.objects import first_missing
from labctl.course.api.tasks.workspace import Workspace
from labctl.course.narrator import Narrator, Task
from labctl.kube.objects.fields import merge, without_nulls
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Api


class ManifestTasks:
    """Gives the learner a file for each change to an object.

    The methods match those of `ObjectTasks`. They return False, because the change itself is always left to labctl.
    """

    def __init__(self, api: Api, files: Workspace, narrator: Narrator) -> None:
        self._api, self._files, self._narrator = api, files, narrator

    def create(self, text: str, objects: Sequence[Object]) -> bool:
        hint = "The file is right as labctl wrote it. Undo any edits, and press Enter."
        return self._edit(f"{text}. Read the manifest, and press Enter to create it", hint, objects, objects)

    def patch(self, text: str, obj: Object, patch: Object) -> bool:
        before = _editable(self._api.get(*workloads.address(obj)) or obj)
        hint = "Each key of the patch is one level of the YAML. A null means that the field is removed."
        return self._edit(f"{text}. Make that change in", hint, [before], [merge(before, patch)])

    def bind(self, text: str, pod: Object, binding: Object) -> bool:
        blank = binding | {"target": binding["target"] | {"name": ""}}
        return self._edit(
            f"{text}. Complete the Binding in", "The node's name goes in target.name.", [blank], [binding]
        )

    def delete(self, text: str, objects: Sequence[Object]) -> bool:
        self._narrator.step(text, str)
        return False

    def clear(self) -> bool:
        return self.delete("Delete the workloads, and restore the nodes", [])

    def change_node(self, text: str, command: str, wanted: Object, keys: Sequence[str]) -> bool:
        before, after = _editable(self._api.get(*workloads.address(wanted)) or wanted), _editable(wanted)
        # A controller adds the taint of a cordon, so the learner does not write it.
        had = before["spec"].get("taints", [])
        taints = [taint for taint in after["spec"].get("taints", []) if taint["key"] in keys or taint in had]
        after = merge(after, {"spec": {"taints": taints or None}})
        hint = (
            "Labels are in metadata.labels. spec.taints is a list, and each taint has a key, a value and an effect. "
            "A cordon is spec.unschedulable: true."
        )
        return self._edit(f"{text}. Make that change in", hint, [before], [after])

    def _edit(self, text: str, hint: str, before: Sequence[Object], after: Sequence[Object]) -> bool:
        """Write `before` to a file, and wait until the learner has made it say `after`."""
        path = self._files.offer_next(f"{before[0]['metadata']['name']}.yaml", start := workspace.as_yaml(before))

        def problem() -> str | None:
            try:
                found = workspace.objects_in(path)
            except InputError as error:
                return str(error)
            if len(found) != len(after):
                return f"{path} should have {len(after)} YAML documents, and has {len(found)}."
            for wanted, written in zip(after, found, strict=True):
                if fault := first_missing(wanted, written):
                    return f"In {workloads.describe([wanted])}, {fault}."
                if extra := first_missing(written, wanted):
                    return f"In {workloads.describe([wanted])}, {extra.split()[0]} has more than this task asks for."
            return None

        diff = workspace.diff(str(path), start, workspace.as_yaml(after)).rstrip()
        saved = workspace.watching(lambda: [path])
        self._narrator.task(Task(f"{text}: {path}", [hint], [diff] if diff else [], problem, saved=saved))
        return False


def _editable(stored: Object) -> Object:
    """Return an object without the status and the metadata that the API server sets."""
    metadata = {name: stored["metadata"].get(name) for name in ("name", "namespace", "labels", "annotations")}
    header = {"apiVersion": stored["apiVersion"], "kind": stored["kind"], "metadata": metadata}
    editable: Object = without_nulls(header | stored | {"metadata": metadata, "status": None})
    return editable
