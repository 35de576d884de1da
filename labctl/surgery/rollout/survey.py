"""Reading a host's files to plan a change, or to work out which config they would give the scheduler."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from labctl.common.errors import InputError, TargetError
from labctl.kube.component import flags, startup
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.config import Config, from_configz
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER
from labctl.surgery.editing.change import FileEdit, Plan, SettingsChange
from labctl.surgery.editing.plan import plan_flags, plan_scheduler
from labctl.surgery.journal.entries import Files, Version
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import proof
from labctl.targets import fake_nodes
from labctl.targets.base import Host, Target


def plan_hosts(target: Target, change: SettingsChange) -> dict[str, Plan]:
    """Return the plan of the change for each host. Nothing is written."""
    return {host.name: scheduler_plan(target, JournalStore(host), change) for host in target.hosts}


def require_every_host(target: Target) -> None:
    """Refuse a change if the inventory leaves out a control plane that is Ready.

    The change would seem to work, but would apply only while one of the changed schedulers is the leader.
    """
    others = {}
    with suppress(TargetError):  # The API may be down, and this change may be the fix.
        others = {} if target.disposable else fake_nodes.unlisted(target.api, target.hosts)
    if ready := [name for name, node in others.items() if fake_nodes.condition(node, "Ready").get("status") == "True"]:
        raise InputError(
            f"The inventory leaves out {', '.join(ready)}, which would go on with the old settings.\n"
            "List every control plane under controlPlane."
        )


def require_default_scheduler(target: Target, plans: Mapping[str, Plan]) -> None:
    """Refuse a change that would leave the ordinary pods of the user's own cluster without a scheduler."""

    def serves(config: Config) -> bool:
        return any(profile.scheduler_name == DEFAULT_SCHEDULER for profile in config.profiles)

    for host in () if target.disposable else target.hosts:
        planned = plans[host.name].config
        if planned and not serves(planned) and (now := current_config(target, host)) and serves(now):
            raise InputError(
                f"The new config has no profile named {DEFAULT_SCHEDULER}, so every ordinary pod on {target.name} "
                f"would stay Pending. Nothing was changed.\nAdd `- schedulerName: {DEFAULT_SCHEDULER}` under profiles."
            )


def differences(plans: Mapping[str, Plan]) -> list[str]:
    """Return warnings about hosts whose schedulers will differ after the change. Any of them may become the leader."""
    (first, model), *others = plans.items()
    warnings = []
    for name, plan in others:
        assert model.config and plan.config
        if found := config_differences({first: model.config, name: plan.config}):
            warnings += found
        elif model.edits and plan.edits and _pod(model.edits[-1]) != _pod(plan.edits[-1]):
            warnings.append(f"the scheduler's manifest on {name} differs from that on {first}; each keeps its own")
    return warnings


def config_differences(configs: Mapping[str, Config]) -> list[str]:
    documents = [(name, config.document) for name, config in configs.items()]
    return [
        f"the scheduler's config on {name} differs from that on {first}: {found}"
        for first, model in documents[:1]
        for name, other in documents[1:]
        if (found := proof.difference(dict.fromkeys(other) | model, other))
    ]


def scheduler_plan(
    target: Target, store: JournalStore, change: SettingsChange, *, restart: bool = False, salt: str = ""
) -> Plan:
    """Plan a change of one host's scheduler. The plan has no edits only if the running process has the result."""
    path, read = store.manifest(SCHEDULER), cache(store.host.read)
    planned = partial(plan_scheduler, path, read(path) or b"", read, change, target.release, salt=salt)
    with startup.blaming(store.host.name):
        plan = planned(restart=restart)
        if flags.parse(startup.read_static_pod(read(path) or b"", path).args).get("secure-port") == "0":
            raise InputError("the scheduler has --secure-port=0, so there is no /configz to prove a change by")
    if plan.edits or _in_effect(target, store, plan):
        return plan
    plan = planned(restart=True)
    return replace(plan, warnings=[*plan.warnings, "the files are right, but the scheduler is not running on them"])


def apiserver_plan(store: JournalStore, wanted: Mapping[str, str | None], *, keep_gates: bool = True) -> Plan:
    path = store.manifest(APISERVER)
    with startup.blaming(store.host.name):
        return plan_flags(path, store.host.read(path) or b"", wanted, keep_gates=keep_gates)


def read_static_pod(store: JournalStore, manifest: Version | None) -> startup.StaticPod | None:
    """Return the static pod in this version of a manifest, or None if the file is missing or invalid."""
    with suppress(InputError):
        return startup.read_static_pod(store.data(manifest), store.host.name) if manifest else None
    return None


def config_path(pod: startup.StaticPod | None) -> str | None:
    """Return the path on the host of the file that the pod's --config flag names, if any."""
    with suppress(InputError):
        if pod and (path := flags.parse(pod.args).get("config")):
            return pod.host_path(path)
    return None


def config_of(target: Target, store: JournalStore, manifest: str, files: Files) -> Config | None:
    """Return the config that a scheduler would run with, given these files. None if labctl cannot work it out."""

    def read(path: str) -> bytes | None:
        if path not in files:
            return store.host.read(path)
        return store.data(version) if (version := files[path]) else None

    with suppress(InputError):
        if pod := read_static_pod(store, files[manifest]):
            return startup.startup(pod, read, target.release)
    return None


def current_config(target: Target, host: Host) -> Config | None:
    """Return the config of the host's scheduler. If it is down, return the config that it will start with, if known."""
    if answer := host.configz():
        return from_configz(answer, target.release)
    with suppress(InputError):
        store = JournalStore(host)
        manifest = store.manifest(SCHEDULER)
        return config_of(target, store, manifest, {manifest: store.look(manifest)})
    return None


def _in_effect(target: Target, store: JournalStore, plan: Plan) -> bool:
    now = store.host.component(SCHEDULER)
    configz = now.state == "running" and now.revision == plan.revision and store.host.configz()
    assert plan.config
    return bool(configz) and not proof.disagreement(target, plan.config, from_configz(configz or {}, target.release))


def _pod(edit: FileEdit) -> object:
    return startup.read_static_pod(edit.after, edit.path).pod["spec"]
