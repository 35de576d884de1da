"""Finds the release of a Kubernetes source tree, and the files in it that have moved between releases."""

import re
from pathlib import Path

PACKAGE = "pkg/scheduler"


def release_of(root: Path) -> str | None:
    """Return the tree's release, such as `1.34`, from its newest changelog or from vendor/modules.txt."""
    minors = re.findall(r"CHANGELOG-1\.(\d+)\.md", " ".join(path.name for path in root.glob("CHANGELOG/*")))
    if not minors and (modules := root / "../../modules.txt").is_file():
        minors = re.findall(r"(?m)^# k8s\.io/kubernetes .*v1\.(\d+)\.", modules.read_text(errors="replace"))
    return f"1.{max(map(int, minors))}" if minors else None


def scoring_file(root: Path) -> str:
    """Return the path of the file that declares ScorePlugin. From 1.35 it is in the k8s.io/kube-scheduler module."""
    moved = "k8s.io/kube-scheduler/framework/interface.go"
    places = (f"{PACKAGE}/framework/interface.go", f"staging/src/{moved}", f"../../{moved}")
    declaring = (at for at in places if (root / at).is_file() and b"type ScorePlugin " in (root / at).read_bytes())
    return next(declaring, places[0])
