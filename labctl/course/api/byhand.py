"""The commands that would make a step's change by hand, for `run --step`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import join, quote

from labctl.kube.objects.kinds import Object
from labctl.targets.base import MANIFESTS, Target


def create(objects: Sequence[Object]) -> str:
    from labctl.kube.encoding.documents import dump

    return "kubectl create -f - <<'EOF'\n" + "---\n".join(map(dump, objects)) + "EOF"


def on_objects(verb: str, objects: Sequence[Object], *arguments: str) -> str:
    names = [f"{obj['kind'].lower()}/{obj['metadata']['name']}" for obj in objects]
    namespaces = {obj["metadata"]["namespace"] for obj in objects if "namespace" in obj["metadata"]}
    return join(["kubectl", verb, *(f"--namespace={namespace}" for namespace in namespaces), *names, *arguments])


def patch(obj: Object, change: Object) -> str:
    return on_objects("patch", [obj], "--type=merge", "--patch", json.dumps(change))


def clear() -> str:
    from labctl.surgery.objects import OURS

    selector = ",".join(map("=".join, OURS.items()))
    return kubectl("delete", "deployments,pods,pdb,priorityclasses", "--all-namespaces", f"--selector={selector}")


def search(word: str, where: Path) -> str:
    return join(["grep", "-rn", word, str(where)])


def kubectl(*arguments: str) -> str:
    return join(["kubectl", *arguments])


def edit(target: Target, component: str, flags: Mapping[str, str], config: Object | None = None) -> str:
    manifest = f"{MANIFESTS}/{component}.yaml"
    lines = []
    for host in target.hosts:
        ssh = f"ssh -t {quote(host.name)} sudo"
        lines.append(f"{ssh} cp -n {manifest} /root/{component}.yaml.bak  # never into manifests/")
        if config:
            lines.append(f"{ssh} vi /etc/kubernetes/sched-config.yaml  # add {json.dumps(config)}")
        changes = [f"--{name}={value}" for name, value in flags.items()]
        if config:
            changes += ["--config and its mount, if missing", "a new annotation, to force a restart"]
        lines.append(f"{ssh} vi {manifest}  # add {'; '.join(changes)}")
    return "\n".join(lines)
