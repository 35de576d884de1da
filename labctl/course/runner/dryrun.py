"""Dry runs, in which an exercise runs on a simulated copy of the target and each write to the copy is reported."""

from collections.abc import Callable
from typing import Any

from labctl.common.progress import Progress
from labctl.course.runner.steps import twin_of
from labctl.kube.objects.kinds import key
from labctl.targets.base import Target
from labctl.targets.intercept import Call, intercepted

_KEEP_STATE = "keep backups, a journal and a lock"


class DryRun:
    """A simulated copy of a target (`target`), and the writes that have been made to it (`changes`)."""

    def __init__(self, target: Target, seed: int, progress: Progress) -> None:
        self._progress = progress
        self._state_folders = tuple(host.state_folder for host in target.hosts)
        self.changes: list[str] = []
        self.target = intercepted(twin_of(target, seed), self._report)

    def _report(self, call: Call, perform: Callable[[], Any]) -> Any:
        result = perform()
        change = _api_write(call) if call.place == "api" else _file_write(call, result, self._state_folders)
        # The journal is rewritten before every change, which is worth saying once.
        if change and not (change.startswith(_KEEP_STATE) and change in self.changes):
            self.changes.append(change)
            self._progress.note(f"would {change}")
        return result


def _file_write(call: Call, result: object, state_folders: tuple[str, ...]) -> str | None:
    if call.operation == "kill":
        return f"kill {call.args[0]} on {call.place}"
    verb = {"create": "create", "replace": "write", "remove": "remove"}.get(call.operation)
    if verb is None or result is False:
        return None
    if folder := next(filter(call.args[0].startswith, state_folders), None):
        return f"{_KEEP_STATE} in {call.place}:{folder}"
    return f"{verb} {call.place}:{call.args[0]}"


def _api_write(call: Call) -> str | None:
    match call.operation, call.args:
        case "create", (obj, *_):
            return f"create {obj['kind']} {key(obj)}"
        case "patch", (kind, name, namespace, patch, *_):
            return f"patch {kind} {namespace + '/' if namespace else ''}{name} with {patch}"
        case "delete", (kind, name, *namespace):
            return f"delete {kind} {'/'.join(filter(None, [*namespace, name]))}"
        case "evict", (name, namespace):
            return f"evict Pod {namespace}/{name}"
        case "set_nodes", (nodes,):
            return f"replace the nodes with {sum(each['kind'] == 'Node' for each in nodes)} fake nodes"
        case "bind", (name, namespace, target):
            return f"bind Pod {namespace}/{name} to {target.get('name')}"
    return None
