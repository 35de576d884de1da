"""Is this target fit for labctl? Each problem comes with its cure. Nothing is changed."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from labctl.errors import ApiError, InputError, LabError, TargetError
from labctl.progress import Progress
from labctl.surgery import manifests, status
from labctl.surgery.plan import Change, plan_scheduler
from labctl.targets.base import MANIFESTS, Host, Target
from labctl.targets.connect import connect
from labctl.targets.inventory import Inventory

if TYPE_CHECKING:
    from labctl.targets.ssh.host import SshHost
    from labctl.targets.ssh.target import SshTarget


class Finding(Struct, frozen=True):
    name: str
    host: str | None
    status: Literal["pass", "warn", "fail"]
    detail: str
    cure: str = ""


class Warn(LabError):
    """Worth knowing, but labctl can work."""


class Diagnosis(Struct):
    target: str
    checks: list[Finding] = []
    exit_code: int = 0
    complete: bool = False  # whether the target could be opened, which the later checks need

    def check(self, name: str, host: Host | None, test: Callable[[], str], *, vital: bool = False) -> bool:
        """A test returns what it found, or raises an error with the cause on its first line and the cure below.

        A vital one is one that every command makes. Its failure gives the exit code that they would give.
        """
        where = host.name if host else None
        try:
            self.checks.append(Finding(name, where, "pass", test()))
        except LabError as error:
            detail, _, cure = str(error).partition("\n")
            self.checks.append(Finding(name, where, "warn" if isinstance(error, Warn) else "fail", detail, cure))
            if not isinstance(error, Warn):
                self.exit_code = self.exit_code or (error.exit_code if vital else 1)
                return False
        return True


def examine(inventory: Inventory, on: str | None, kube_version: str | None, progress: Progress) -> Diagnosis:
    found = Diagnosis(inventory.target_name(on))
    if found.target not in inventory.clusters:
        with closing(connect(inventory, on, kube_version, progress, read_only=True)) as built_in:
            _examine_cluster(found, built_in)
        return found

    from labctl.targets.ssh.target import SshTarget

    with closing(SshTarget(inventory, found.target)) as target:
        reached = [_reach(found, host) for host in target.hosts]
        if not all(reached):
            found.check("kind of cluster", None, partial(_kind, target), vital=True)
            found.checks[:] = [each for each in found.checks if each.detail]
        elif found.check("same cluster", None, partial(_same_cluster, target), vital=True):
            if found.check("API access", None, partial(_access, target), vital=True):
                found.check("control planes", None, partial(_all_listed, target))
            _examine_cluster(found, target)
    return found


def _reach(found: Diagnosis, host: "SshHost") -> bool:
    from labctl.targets.ssh import identity
    from labctl.targets.ssh.hostkeys import HostKeyError

    hop = host.link.hop
    refused: list[HostKeyError] = []

    def ssh() -> str:
        try:
            host.link.open()
        except HostKeyError as error:
            refused.append(error)
            return "a server answers"
        return f"{hop.user}@{hop.host} port {hop.port}" + (f", through {hop.via.name}" if hop.via else "")

    def host_key() -> str:
        if refused:
            raise refused[0]
        return "matches known_hosts" + (", on every hop" if hop.via else "")

    def sudo() -> str:
        host.shell.open()
        return host.shell.how

    def kubeadm() -> str:
        identity.require_control_plane(host.name, host.facts)
        return f"a control plane, the node {host.node_name()}"

    steps = {"SSH": ssh, "host key": host_key, "sudo": sudo, "kubeadm": kubeadm}
    return all(found.check(name, host, step, vital=True) for name, step in steps.items())


def _kind(target: "SshTarget") -> str:
    target.refuse_other_kinds()
    return ""


def _same_cluster(target: "SshTarget") -> str:
    target.prepare()
    target.check_same_cluster()
    return "the hosts and " + ("their own admin.conf" if target.tunnelled else "the kubeconfig")


def _access(target: "SshTarget") -> str:
    anything = {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}}
    try:
        review = target.api.request(
            "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": anything}
        )
    except TargetError as error:
        if isinstance(error, ApiError) and error.status == 401:
            cure = "Its credentials may have expired: see `sudo kubeadm certs check-expiration` on the host."
        elif target.tunnelled:
            cure = (
                "Check on the host that the kubelet and kube-apiserver run, and `sudo kubeadm certs check-expiration`."
            )
        else:
            cure = "Check the kubeconfig's server, or leave `kubeconfig` out of the inventory to go through SSH."
        raise TargetError(f"{error}\n{cure}") from None
    if not review["status"]["allowed"]:
        raise Warn("the kubeconfig's user is not a cluster administrator.\nExercises may be refused. Use admin.conf.")
    return f"administrator at {target.api.server}" + (", through SSH" if target.tunnelled else "")


def _all_listed(target: "SshTarget") -> str:
    if unlisted := target.unlisted():
        raise InputError(
            f"the inventory leaves out {', '.join(unlisted)}, whose scheduler could lead with the old config.\n"
            "List every control plane under controlPlane."
        )
    return "all are in the inventory"


def _examine_cluster(found: Diagnosis, target: Target) -> None:
    found.complete = True
    found.check("release", None, partial(_release, target))
    if not target.disposable:
        found.check("nodes", None, partial(_nodes, target))
    for host in target.hosts:
        if found.check("stray copies", host, partial(_strays, host)):
            found.check("manifest", host, partial(_manifest, target, host))
        found.check("scheduler", host, partial(_scheduler, host))
    found.check("labctl's changes", None, partial(_changes, target))


def _release(target: Target) -> str:
    if target.version != target.release.version:
        raise Warn(
            f"{target.version} is not modelled exactly.\n"
            f"Predictions use the model of {target.release.version}, and checks on wording skip."
        )
    return f"{target.version}, which is modelled"


def _nodes(target: Target) -> str:
    nodes = target.api.list("Node")
    ready = {
        node["metadata"]["name"]: any(
            (each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", [])
        )
        for node in nodes
    }
    if unready := [name for name, is_ready in ready.items() if not is_ready]:
        raise Warn(
            f"not ready: {', '.join(unready[:10])}.\n"
            "Exercises place no pods there. On a new cluster, install a pod network add-on."
        )
    return f"{len(nodes)} ready"


def _strays(host: Host) -> str:
    strays = []
    for pod, paths in manifests.scan(host).items():
        usual = f"{MANIFESTS}/{pod.partition('/')[2]}.yaml"
        real = usual if usual in paths else min(paths, key=len)
        strays += [path for path in paths if path != real]
    if strays:
        raise InputError(
            f"a second file defines the same pod, and can silently replace it: {', '.join(strays)}.\n"
            f"Move it out of {MANIFESTS}. The kubelet reads every file there, whatever its extension."
        )
    return f"none in {MANIFESTS}"


def _manifest(target: Target, host: Host) -> str:
    path = manifests.find(host, manifests.SCHEDULER)
    plan = plan_scheduler(path, host.read(path) or b"", host.read, Change(), target.release)
    if plan.warnings:
        raise Warn(" ".join(plan.warnings))
    return "labctl can edit it"


def _scheduler(host: Host) -> str:
    now = host.component(manifests.SCHEDULER)
    if now.state == "crashed":
        raise TargetError(
            f"it crashed: {now.cause}\nCorrect its manifest or config. `labctl status` shows what labctl changed."
        )
    if now.state != "running":
        raise TargetError(
            f"it is {now.state}.\nWait half a minute. If it stays so, read `journalctl -u kubelet` on the host."
        )
    if host.configz() is None:
        raise TargetError(
            "it runs, but its /configz does not answer, so no change could be proved.\n"
            "It needs its secure port, a working API, and --authentication-kubeconfig and --authorization-kubeconfig."
        )
    return "runs, and its /configz answers"


def _changes(target: Target) -> str:
    now = status.read(target)
    on = f"--on {target.name}"
    if now.lock and not now.lock.dead:
        raise Warn(f"another labctl is at work: {now.lock.who}.\nWait until it has finished.")
    if now.outstanding:
        raise TargetError(
            f"a change to {now.outstanding[0].component} on {now.outstanding[0].host} was cut short.\n"
            f"`labctl teardown {on}` finishes or undoes it."
        )
    if now.drift:
        raise TargetError(
            f"{now.drift[0].path} on {now.drift[0].host} has changed since labctl wrote it.\n"
            f"`labctl status {on}` shows the difference, and what you can do."
        )
    if now.standing:
        return f"exercise {now.standing} stands; `labctl teardown {on}` removes it"
    return f"`labctl teardown --restore {on}` undoes them" if now.baseline else "none"
