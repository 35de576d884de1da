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
    """Check an open target, and add the results to `found`."""
    found.complete = True
    found.check("release", None, partial(_release, target))
    for host in target.hosts:
        if found.check("stray copies", host, partial(_strays, host)):
            found.check("manifest", host, partial(_manifest, target, host))
        found.check("scheduler", host, partial(_scheduler, host))
    now = cache(partial(status.read, target))
    found.check("labctl's changes", None, lambda: _changes(now()))
    if len(target.hosts) > 1:
        found.check("schedulers alike", None, lambda: _same_config(now()))


def _release(target: Target) -> str:
    if not target.release.proved:
        raise Warn(
            "\n".join([*assumptions(target), "A wrong prediction is shown, but its check is skipped, not failed."])
        )
    if target.version != target.release.version:
        raise Warn(
            f"{target.version} is not modelled exactly.\n"
            f"labctl predicts as for {target.release.version}, and skips checks of exact message text."
        )
    return f"{target.version}, which the simulator supports and was tested against"


def _strays(host: Host) -> str:
    strays = [path for paths in staticpods.scan(host).values() for path in paths[1:]]
    if strays:
        raise InputError(
            f"a second file defines the same pod, and can silently replace it: {', '.join(strays)}.\n"
            f"Move it out of {MANIFESTS}. The kubelet reads every file there, whatever its extension."
        )
    return f"no two files in {MANIFESTS} define the same pod"


def _manifest(target: Target, host: Host) -> str:
    path = staticpods.find(host, SCHEDULER)
    plan = plan_scheduler(path, host.read(path) or b"", host.read, SettingsChange(), target.release)
    if plan.warnings:
        raise Warn(" ".join(plan.warnings))
    return "labctl can edit the scheduler's manifest"


def _scheduler(host: Host) -> str:
    now = host.component(SCHEDULER)
    if now.state == "crashed":
        raise TargetError(
            f"the scheduler crashed: {now.cause}\n"
            "Correct its manifest or config. `labctl status` shows what labctl changed."
        )
    if now.state != "running":
        journal = "journalctl -u kubelet"
        where = f"`{host.manual.command(journal, terminal=True)}`" if host.manual else f"`{journal}` on the host"
        raise TargetError(
            f"the scheduler is {now.state}.\nWait half a minute. If it is still not running, read {where}."
        )
    if host.configz() is None:
        raise TargetError(
            "the scheduler runs, but its /configz does not answer, so labctl could not verify a config change.\n"
            "It needs its secure port, a working API, and --authentication-kubeconfig and --authorization-kubeconfig."
        )
    return "the scheduler runs, and its /configz answers"


def _same_config(now: status.ClusterStatus) -> str:
    leader = f"{now.leader} holds the Lease" if now.leader else "no scheduler holds the Lease"
    if now.differences:
        raise TargetError(
            f"{now.differences[0]}. Now {leader}, and any scheduler may take it over.\n"
            f"`labctl scheduler apply --on {now.target}` sets the same value on every host."
        )
    return f"all schedulers run the same config, and {leader}"


def _changes(now: status.ClusterStatus) -> str:
    on = f"--on {now.target}"
    if now.lock and not now.lock.dead:
        raise Warn(f"another labctl is changing this cluster: {now.lock.who}.\nWait until it has finished.")
    if now.outstanding:
        raise TargetError(
            f"a change to {now.outstanding[0].component} on {now.outstanding[0].host} was interrupted.\n"
            f"`labctl teardown {on}` finishes or undoes it."
        )
    if now.drift:
        how = "is back to its original" if now.drift[0].reverted else "has changed"
        raise TargetError(
            f"{now.drift[0].path} on {now.drift[0].host} {how} since labctl wrote it.\n"
            f"`labctl status {on}` shows the difference, and what you can do."
        )
    if now.unrecorded:
        raise Warn(f"{now.unrecorded[0]}.\nPut the original back by hand, or remove the annotation to keep the file.")
    if now.active_exercise:
        return f"exercise {now.active_exercise} is still set up; `labctl teardown {on}` removes it"
    if now.baseline:
        return f"labctl has changed this cluster; `labctl teardown --restore {on}` undoes that"
    return "none"
