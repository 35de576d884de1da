"""Planning the file edits for a change, and checking that the scheduler would accept the result. Nothing is written."""

from collections.abc import Iterator, Mapping
from hashlib import sha256

import msgspec

from labctl.common.errors import InputError
from labctl.kube.component import flags, startup
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.component.startup import Read, blaming
from labctl.kube.component.staticpod import StaticPod, read_static_pod
from labctl.kube.config import Config, loader
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.ranges import OLDEST
from labctl.kube.versions.releases import Release, nearest
from labctl.surgery.editing import fields, kubeadm, moves, podedit, settings
from labctl.surgery.editing.change import FileEdit, Move, Plan, SettingsChange
from labctl.surgery.editing.editable import KOPS_FOLDER, Place, config_place, editable

__all__ = ["FileEdit", "Move", "Plan", "SettingsChange", "plan_flags", "plan_scheduler"]


def plan_scheduler(
    manifest_path: str,
    manifest: bytes,
    read: Read,
    change: SettingsChange,
    release: Release,
    *,
    restart: bool = False,
    even_if_in_effect: bool = False,
    salt: str = "",
) -> Plan:
    """Plan the edits of the scheduler's config file and manifest that make `change`.

    With `restart`, the revision annotation changes even if nothing else does. `salt` is appended to a new revision.
    """
    present = editable(manifest, manifest_path, SCHEDULER)
    with blaming(manifest_path):
        pod = _as_pod(podedit.with_flags(present, change.flags))
        release = _exact_release(pod, release)
        place = config_place(pod)
        moving = moves.movable(pod, place.named)
    existing = read(place.host_path)
    text, document, settled_document = _config_file(pod, place, existing, moving, change)
    edited = _plumbed(pod, place, moving)
    revision = _revision(present, edited.args, text, restart or text != existing)
    if salt and revision != present.revision:
        revision += f"-{salt}"
    after = _rewritten(manifest, podedit.with_revision(edited.pod, revision), manifest_path)

    with blaming(f"kube-scheduler {release.name} would not start"):
        result = read_static_pod(after, manifest_path)
        config = startup.configured(result, {place.host_path: text}.get, release, change.extra_plugins)
    earlier = _running(present, {place.host_path: existing}.get, release, change)
    _check_reachable(pod, place, existing, earlier, config)
    table = list(moves.outcomes(pod, moving, document))
    warnings = [*_warnings(pod, place, existing, earlier, config), *moves.warnings(table, config), *config.warnings]
    warnings += filter(None, [release.caveat])

    edits = [FileEdit(place.host_path, existing, text), FileEdit(manifest_path, manifest, after)]
    settled = edited.pod == present.pod and has_loaded(present, existing)
    in_effect = settled and (text == existing or _same_effect(earlier, config)) and not (restart or even_if_in_effect)
    return Plan(
        edits=[] if in_effect else [edit for edit in edits if edit.before != edit.after],
        revision=present.revision if in_effect else revision,
        replaced=settings.differing(
            settings.of_config(settled_document) | settings.of_flags(present, change.flags),
            settings.of_config(document) | settings.of_flags(result, change.flags),
        ),
        moves=table,
        warnings=warnings,
        config=config,
        config_path=place.host_path,
        kubeadm=_for_kubeadm(result, place, config, change, release),
    )


def plan_flags(
    manifest_path: str, manifest: bytes, wanted: Mapping[str, str | None], *, keep_gates: bool = True
) -> Plan:
    """Plan a change of kube-apiserver's flags. With `keep_gates`, feature gates are added to the existing ones."""
    present = editable(manifest, manifest_path, APISERVER)
    if keep_gates and (gates := wanted.get("feature-gates")):
        pairs = ",".join([*flags.parse(present.args).all("feature-gates"), gates]).split(",")
        merged = {pair.partition("=")[0].strip(): pair for pair in pairs if pair}
        wanted = {**wanted, "feature-gates": ",".join(merged.values())}
    edited = _as_pod(podedit.with_flags(present, wanted))
    if edited.args == present.args:
        return Plan([], present.revision)
    revision = _digest(edited.args, b"")
    after = _rewritten(manifest, podedit.with_revision(edited.pod, revision), manifest_path)
    replaced = settings.differing(settings.of_flags(present, wanted), settings.of_flags(edited, wanted))
    return Plan([FileEdit(manifest_path, manifest, after)], revision, replaced)


def _as_pod(document: Object) -> StaticPod:
    return read_static_pod(msgspec.json.encode(document), "the edited manifest")


def _rewritten(data: bytes, wanted: Object, source: str) -> bytes:
    from labctl.surgery.editing.edit import rewrite

    return rewrite(data, wanted, source)


def _exact_release(pod: StaticPod, release: Release) -> Release:
    """Return the release of the pod's image, which will read the files, and may differ from the API server's."""
    minor = pod.stock_minor
    if minor and minor >= OLDEST and minor != release.minor and not (image := nearest(f"1.{minor}")).proved:
        release = image
    startup.scheduler_flags(pod, release)
    if minor and minor < OLDEST:
        raise InputError(f"its image is of Kubernetes 1.{minor}, and labctl needs 1.{OLDEST} or later")
    return release


def _config_file(
    pod: StaticPod, place: Place, existing: bytes | None, moving: list[flags.Flag], change: SettingsChange
) -> tuple[bytes, Object, Object]:
    """Return the new config file's bytes, its document, and the document as it would be without the change."""
    # FileOrCreate leaves an empty file where the config was missing.
    text = existing if place.named and existing and existing.strip() else documents.dump(loader.EMPTY).encode()
    try:
        document = loader.read_mapping(text, place.host_path)
    except InputError:
        if change.config is None:
            raise
        text, document = documents.dump(loader.EMPTY).encode(), loader.EMPTY
    settled = moves.with_kubeconfig(moves.with_moved(document, moving), pod)
    if change.config is None:
        document = settled
    else:
        text = change.config
        document = moves.with_settings_of(loader.read_mapping(text, "the new config"), settled)
    document = moves.with_kubeconfig(moves.with_change(document, change), pod)
    return _rewritten(text, document, place.host_path), document, settled


def _plumbed(pod: StaticPod, place: Place, moving: list[flags.Flag]) -> StaticPod:
    """Return the pod with --config and its mount added, and without the flags that move into the config file."""
    wanted: dict[str, str | None] = dict.fromkeys(flag.name for flag in moving)
    if not place.named:
        wanted["config"] = place.path
    document = podedit.with_flags(pod, wanted)
    return _as_pod(document if place.mounted else podedit.with_mount(document, pod.container, place.path))


def _digest(args: list[str], config: bytes) -> str:
    return sha256(msgspec.json.encode([args, config])).hexdigest()[:16]


def _revision(present: StaticPod, args: list[str], config: bytes, restart: bool) -> str:
    """Return the manifest's revision annotation, a hash of the flags and the config file.

    The kubelet does not watch the config file, so this annotation is what makes it restart the scheduler.
    """
    digest, now = _digest(args, config), present.revision or ""
    if not now.startswith(digest):
        return digest
    return f"{digest}-{_digest([now], b'')[:6]}" if restart else now


def _running(pod: StaticPod, read: Read, release: Release, change: SettingsChange) -> Config | InputError:
    try:
        return startup.configured(pod, read, release, change.extra_plugins)
    except InputError as error:
        return error


def has_loaded(pod: StaticPod, config: bytes | None) -> bool:
    """Whether the config file is unchanged since labctl last restarted the scheduler."""
    return pod.revision is None or pod.revision.startswith(_digest(pod.args, config or b""))


def _same_effect(earlier: Config | InputError, config: Config) -> bool:
    """Whether two configs are known to be equivalent.

    Configs with extenders never are, as their secrets are omitted.
    """
    return isinstance(earlier, Config) and earlier.document == config.document and not config.extenders


def _check_reachable(
    pod: StaticPod, place: Place, existing: bytes | None, earlier: Config | InputError, config: Config
) -> None:
    """Raise InputError if the scheduler could not read its config file or kubeconfig after the change.

    A kubeconfig that was already unreadable is not the change's fault, so it only gets a warning elsewhere.
    """
    if pod.custom and place.named and not place.mounted and existing is None:
        raise InputError(f"{place.path} is not on the host. If it is in the custom image, labctl cannot edit it")
    path = fields.get(config.document, moves.KUBECONFIG)
    was = fields.get(earlier.document, moves.KUBECONFIG) if isinstance(earlier, Config) else None
    inherited = path and path in (was, flags.parse(pod.args).get("kubeconfig"))
    if not inherited and (problem := startup.connection_problem(pod, config)):
        raise InputError(f"kube-scheduler would not start: {problem}")


def _warnings(
    pod: StaticPod, place: Place, existing: bytes | None, earlier: Config | InputError, config: Config
) -> Iterator[str]:
    if place.named and not place.mounted:
        yield f"the scheduler is already broken: --config names {place.path}, which is not mounted. This adds the mount"
    elif problem := startup.connection_problem(pod, earlier) if isinstance(earlier, Config) else earlier:
        yield f"the scheduler is already broken: {problem}"
    if existing is not None and not place.named:
        yield f"{place.host_path} exists, but the scheduler does not read it. This replaces it"
    if config.unknown_plugins:
        yield f"labctl cannot check the custom image's own plugins, and keeps them: {', '.join(config.unknown_plugins)}"
    if place.path.startswith(KOPS_FOLDER):
        yield "kOps writes this file anew when the node starts: also make the change under kubeScheduler in its spec"


def _for_kubeadm(pod: StaticPod, place: Place, config: Config, change: SettingsChange, release: Release) -> str:
    args = {"config": place.path} | {name: text for name, text in change.flags.items() if text is not None}
    if not config.document["leaderElection"]["leaderElect"]:
        args["leader-elect"] = "false"  # kubeadm always writes this flag, and it wins over the file
    return kubeadm.settings("scheduler", args, release, [kubeadm.volume_for(pod, place.path)])
