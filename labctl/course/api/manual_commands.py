"""The commands that would make a step's change by hand, for `run --step` and `learn --by-hand`."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import join, quote
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from labctl.common.writing import write_atomically
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import OURS
from labctl.targets.base import Host, ManualAccess, Target, usual_path
from labctl.targets.inventory import KIND_PREFIX

if TYPE_CHECKING:
    from labctl.surgery.editing.change import SettingsChange


def create(objects: Sequence[Object]) -> str:
    from labctl.kube.encoding.documents import dump

    return "kubectl create -f - <<'EOF'\n" + "---\n".join(map(dump, objects)) + "EOF"


def on_objects(verb: str, objects: Sequence[Object], *arguments: str) -> str:
    names = [f"{obj['kind'].lower()}/{obj['metadata']['name']}" for obj in objects]
    namespaces = {obj["metadata"]["namespace"] for obj in objects if "namespace" in obj["metadata"]}
    return join(["kubectl", verb, *(f"--namespace={namespace}" for namespace in namespaces), *names, *arguments])


def patch(obj: Object, change: Object) -> str:
    return on_objects("patch", [obj], "--type=merge", "--patch", json.dumps(change))


def evict(name: str, namespace: str) -> str:
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
    return f"echo {quote(eviction)} | {kubectl('create', '--raw', path, '-f', '-')}"


def kill(target: Target, host: Host) -> str:
    """Return the command that kills the scheduler. On local it is a comment, as pkill could hit other clusters."""
    if target.name == "local":
        return "# On a kubeadm control plane: sudo pkill -9 -x kube-scheduler"
    return Shell(target, host).run("pkill -9 -x kube-scheduler").rstrip()


def clear() -> str:
    selector = ",".join(map("=".join, OURS.items()))
    return kubectl(
        "delete",
        "deployments,pods,pdb,pvc,pv,storageclasses,priorityclasses",
        "--all-namespaces",
        f"--selector={selector}",
    )


def kubectl(*arguments: str) -> str:
    return join(["kubectl", *arguments])


def edit(target: Target, component: str, change: "SettingsChange") -> str:
    """Return the commands, with comments, that make a change to a component's manifest and config file."""
    from labctl.kube.config.loader import EMPTY
    from labctl.kube.encoding.documents import dump
    from labctl.surgery.rollout import survey

    manifest = usual_path(component)
    plans = survey.plan_hosts(target, change) if component == SCHEDULER else {}
    lines = ["# On a kubeadm control plane, as root:"] * (target.name == "sim")
    for host in target.hosts:
        shell, plan = Shell(target, host), plans.get(host.name)
        lines += ["# Never back up into manifests/.", shell.run("cp -n", manifest, f"/root/{component}.yaml.bak")]
        changes = [f"add --{name}={value}" for name, value in change.flags.items()]
        if plan and plan.config and plan.config_path:
            connection = {"clientConnection": {"kubeconfig": plan.config.document["clientConnection"]["kubeconfig"]}}
            config = EMPTY | connection | change.fields | ({"profiles": change.profiles} if change.profiles else {})
            lines += [shell.edit(plan.config_path), "# so that it has:"]
            lines += [f"#   {line}" for line in dump(config).splitlines()]
            changes += [f"remove {move.flag}" for move in plan.moves if move.outcome == "moved"]
            changes += ["add --config and its mount, if missing", "give an annotation a new value, to force a restart"]
        lines += [shell.edit(manifest), *(f"#   {each}" for each in changes)]
    return "\n".join(lines)


class Shell:
    """Builds the shell commands that reach one host's files: over ssh, in a container, or in local's folder.

    The files of sim cannot be reached from a shell. Its commands use the folder `copies` if there is one, and otherwise
    the paths of an ordinary host.
    """

    def __init__(self, target: Target, host: Host, copies: Path | None = None) -> None:
        self._manual = host.manual
        self.in_container = bool(host.manual and host.manual.container)
        self._options = ["--on", target.name, *["--host", host.name] * (len(target.hosts) > 1)]
        self.root = ""
        if copies:
            self.root = str(copies.absolute())
        elif target.name == "local":
            from labctl.targets.local.cluster import LocalCluster

            self.root = str(LocalCluster(target.release).files.root)

    def shown(self, path: str) -> str:
        """Return a host's path as a task shows it. On local it is relative, so that nobody edits their own /etc."""
        return f".{path}" if self.root else path

    def run(self, program: str, *paths: str) -> str:
        command = f"{program} {join(self.root + path for path in paths)}"
        return self._manual.command(command, terminal=not self.in_container) if self._manual else command

    def edit(self, path: str) -> str:
        """Return the command that opens a file in an editor. kind's nodes have none, so the user's own is used."""
        return join(["labctl", "edit", path, *self._options]) if self.in_container else self.run("vi", path)

    def upload(self, file: str, path: str) -> str:
        if self._manual:
            return f"{self._manual.command(f'tee {quote(path)}')} < {file} > /dev/null"
        return f"cp {file} {quote(self.root + path)}"


def other_terminal(target: Target) -> str:
    """Return the commands that set up the terminal in which the learner does the tasks."""
    if target.name == "sim":
        return ""
    if target.name != "local":
        manuals = [host.manual for host in target.hosts if host.manual]
        if manuals and manuals[0].container:
            return "\n".join([*_reaching_kind(target, manuals[0]), "kubectl get nodes"])
        check = [f"# kubectl must reach {target.name}.", "kubectl get nodes"]
        return "\n".join([*check, *(manual.shell for manual in manuals)])
    from labctl.targets.local.cluster import LocalCluster

    cluster = LocalCluster(target.release)
    running = cluster.summary()
    return "\n".join(
        [
            f"export KUBECONFIG={quote(running.kubeconfig)}",
            *([] if running.kubectl == "kubectl" else [f"alias kubectl={quote(quote(running.kubectl))}"]),
            "# Paths in tasks start at the root folder of the control-plane host:",
            f"cd {quote(str(cluster.files.root))}",
        ]
    )


def _reaching_kind(target: Target, node: ManualAccess) -> Iterator[str]:
    """Yield the commands that point kubectl, and labctl, at a kind cluster. They leave ~/.kube/config alone."""
    from labctl.targets.kind.cluster import kubeconfig_path
    from labctl.targets.kubeadm.identity import ADMIN_CONF

    if provider := os.environ.get("KIND_EXPERIMENTAL_PROVIDER"):
        yield f"export KIND_EXPERIMENTAL_PROVIDER={quote(provider)}"
    if not shutil.which("kubectl"):
        yield f"alias kubectl={quote(node.command(f'kubectl --kubeconfig {ADMIN_CONF}'))}"
    elif target.built_from is not None:
        yield f"export KUBECONFIG={quote(str(kubeconfig_path()))}"
    else:
        context = f"kind-{target.name.removeprefix(KIND_PREFIX)}"
        yield f"alias kubectl={quote(kubectl('--context', context))}"


@contextmanager
def handout(name: str, data: bytes) -> Iterator[str]:
    """Write a temporary file for the learner to use during one task, and yield its shell-quoted path."""
    with TemporaryDirectory(prefix="labctl-") as folder:
        write_atomically(Path(folder, name), data)
        yield quote(f"{folder}/{name}")
