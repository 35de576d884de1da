"""Applies the workloads of a change with real Helm, as a chart whose only template holds them."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.common.writing import write_atomically
from labctl.conform.changes.cases import ChangeCase
from labctl.conform.generate.choices import Choices
from labctl.kube.objects.kinds import Object, Ref, ref_of
from labctl.targets.local import binaries

RELEASE = "shop"
KINDS = ("DaemonSet", "Deployment", "StatefulSet", "Job")  # the kinds in a chart, in the order in which Helm sends them
SHARE = 0.3  # of the changes that apply such a workload


def maybe_as_chart(change: ChangeCase, dice: Choices) -> ChangeCase:
    """Turn some changes into upgrades of a Helm release, which may also drop a workload.

    Each step that applies a workload then has all of the release's workloads, as a chart does.
    """
    if not (any(obj["kind"] in KINDS for obj in change.files) and dice.chance(SHARE)):
        return change
    content: dict[Ref, Object] = {}

    def whole(step: list[Object]) -> list[Object]:
        if not any(obj["kind"] in KINDS for obj in step):
            return step
        content.update({ref_of(obj): obj for obj in step if obj["kind"] in KINDS})
        chart = sorted(content.values(), key=lambda obj: KINDS.index(obj["kind"]))
        return [obj for obj in step if obj["kind"] not in KINDS] + chart

    history = [whole(step) for step in change.history]
    if (untouched := sorted(content.keys() - set(map(ref_of, change.files)))) and dice.chance(0.4):
        del content[dice.choice(untouched)]
    return replace(change, history=history, files=whole(change.files), helm=dice.choice(list(binaries.HELM)))


def upgrade(major: int, objects: Sequence[Object], kubeconfig: Path, namespace: str) -> None:
    """Install or upgrade the release. The chart and Helm's own files go beside the kubeconfig."""
    home = kubeconfig.parent / "helm"
    (templates := home / "chart" / "templates").mkdir(parents=True, exist_ok=True)
    write_atomically(templates.parent / "Chart.yaml", b"apiVersion: v2\nname: chart\nversion: 1.0.0\n")
    documents = (msgspec.json.format(msgspec.json.encode(obj)) for obj in objects)  # on one line, `}}` is a template's
    write_atomically(templates / "objects.yaml", b"\n---\n".join(documents))
    options = ["--install", "--disable-openapi-validation", *(["--force-conflicts"] if major >= 4 else [])]
    done = subprocess.run(
        [binaries.ensure_helm(major), "upgrade", RELEASE, templates.parent, f"--namespace={namespace}", *options],
        capture_output=True,
        env={"HOME": str(home), "KUBECONFIG": str(kubeconfig)},
    )
    if done.returncode:
        raise TargetError(f"helm upgrade failed: {done.stderr.decode(errors='replace').strip()}")
