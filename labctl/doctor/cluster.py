"""The checks that apply to any target: its release, and each host's scheduler and files."""

from functools import cache, partial

from labctl.analysis.inputs.snapshot import assumptions
from labctl.common.errors import InputError, TargetError
from labctl.doctor.findings import Diagnosis, Warn
from labctl.kube.component.descriptor import SCHEDULER
from labctl.surgery import status
from labctl.surgery.editing.plan import SettingsChange, plan_scheduler
from labctl.targets import staticpods
from labctl.targets.base import MANIFESTS, Host, Target


def examine(found: Diagnosis, target: Target) -> None:
    found.complete = True
    found.check("release", None, partial(_release, target))
    for host in target.hosts:
        if found.check("stray copies", host, partial(_strays, host)):
            found.check("manifest", host, partial(_manifest, target, host))
        found.check("scheduler", host, partial(_scheduler, host))
    now = cache(partial(status.read, target))
    found.check("labctl's changes", None, lambda: _changes(now()))
    if len(target.hosts) > 1:
        found.check("schedulers alike", None, lambda: _alike(now()))


def _release(target: Target) -> str:
    if not target.release.proved:
        raise Warn(
            "\n".join([*assumptions(target), "A prediction that misses is shown, and skips instead of failing."])
        )
    if target.version != target.release.version:
        raise Warn(
            f"{target.version} is not modelled exactly.\n"
            f"Predictions use the model of {target.release.version}, and checks on wording skip."
        )
    return f"{target.version}, which is modelled, and proved against its binaries"


def _strays(host: Host) -> str:
    strays = [path for paths in staticpods.scan(host).values() for path in paths[1:]]
    if strays:
        raise InputError(
            f"a second file defines the same pod, and can silently replace it: {', '.join(strays)}.\n"
            f"Move it out of {MANIFESTS}. The kubelet reads every file there, whatever its extension."
        )
    return f"none in {MANIFESTS}"


def _manifest(target: Target, host: Host) -> str:
    path = staticpods.find(host, SCHEDULER)
    plan = plan_scheduler(path, host.read(path) or b"", host.read, SettingsChange(), target.release)
    if plan.warnings:
        raise Warn(" ".join(plan.warnings))
    return "labctl can edit it"


def _scheduler(host: Host) -> str:
    now = host.component(SCHEDULER)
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


def _alike(now: status.ClusterStatus) -> str:
    leader = f"{now.leader} holds the Lease" if now.leader else "none holds the Lease"
    if now.differences:
        raise TargetError(
            f"{now.differences[0]}. Now {leader}, and any of them may take it.\n"
            f"`labctl scheduler apply --on {now.target}` gives them all one value."
        )
    return f"they run the same config, and {leader}"


def _changes(now: status.ClusterStatus) -> str:
    on = f"--on {now.target}"
    if now.lock and not now.lock.dead:
        raise Warn(f"another labctl is at work: {now.lock.who}.\nWait until it has finished.")
    if now.outstanding:
        raise TargetError(
            f"a change to {now.outstanding[0].component} on {now.outstanding[0].host} was cut short.\n"
            f"`labctl teardown {on}` finishes or undoes it."
        )
    if now.drift:
        how = "is back to its original" if now.drift[0].reverted else "has changed"
        raise TargetError(
            f"{now.drift[0].path} on {now.drift[0].host} {how} since labctl wrote it.\n"
            f"`labctl status {on}` shows the difference, and what you can do."
        )
    if now.unrecorded:
        raise Warn(f"{now.unrecorded[0]}.\nPut the original back by hand, or take the annotation off to keep the file.")
    if now.standing:
        return f"exercise {now.standing} stands; `labctl teardown {on}` removes it"
    return f"`labctl teardown --restore {on}` undoes them" if now.baseline else "none"
