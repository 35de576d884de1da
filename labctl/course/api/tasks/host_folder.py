"""A folder with copies of a simulated host's files, so that a learner can edit them in their own editor."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from labctl.course.api.tasks import workspace
from labctl.course.api.tasks.workspace import Workspace
from labctl.targets.base import MANIFESTS, Host


class HostFolder:
    """Copies of the files at `paths`. New files in the manifests folder count too, as they would for a kubelet."""

    def __init__(self, files: Workspace, host: Host, paths: Sequence[str]) -> None:
        self._host, self._paths = host, paths
        self._others = {f"{MANIFESTS}/{name}" for name in host.list(MANIFESTS)}
        on_host = {path: host.read(path) for path in paths}
        # An earlier task's folder is used again only if it still matches the host.
        for self.root in workspace.numbered(files.folder / host.name):
            if not self.root.exists() or self._contents() == on_host:
                break
        for path, data in on_host.items():
            self._copy_of(path).parent.mkdir(parents=True, exist_ok=True)
            if data is not None:
                Workspace(self.root).offer(path[1:], data)
        self._sent = self._contents()
        self.saved = workspace.watching(lambda: map(self._copy_of, self._watched()))

    def send(self) -> None:
        """Make the learner's latest edits on the host."""
        now = self._contents()
        for path in sorted(self._sent | now, key=lambda path: posixpath.dirname(path) == MANIFESTS):
            if (data := now.get(path)) == self._sent.get(path):
                continue
            if data is None:
                self._host.remove(path)
            else:
                self._host.replace(path, data)
        self._sent = now

    def close(self) -> None:
        """Remove the learner's extra files from the host's manifests folder. Their copies stay."""
        for path in self._sent.keys() - self._paths:
            self._host.remove(path)

    def _watched(self) -> list[str]:
        extra = {f"{MANIFESTS}/{copy.name}" for copy in self._copy_of(MANIFESTS).glob("[!.]*")} - self._others
        return [*self._paths, *sorted(extra)]

    def _contents(self) -> dict[str, bytes | None]:
        copies = {path: self._copy_of(path) for path in self._watched()}
        return {path: workspace.read(copy) if copy.is_file() else None for path, copy in copies.items()}

    def _copy_of(self, path: str) -> Path:
        return self.root / path[1:]
