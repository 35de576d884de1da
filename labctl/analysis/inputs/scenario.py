"""Builds the cluster and the scheduler configs that a user's files and options describe."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.inputs import files, ignored_kinds, namespaces, node_ports, policies, snapshot_file
from labctl.analysis.inputs.configs import unwrapped
from labctl.analysis.inputs.manifests import Manifests
from labctl.analysis.inputs.missing_kinds import BUDGET, Census
from labctl.analysis.inputs.release import release_of
from labctl.analysis.inputs.validation_warnings import ValidationWarnings
from labctl.cluster.files import fingerprints, ownership
from labctl.cluster.files.edited_workloads import Edit
from labctl.cluster.files.read import ClusterFiles, read_files
from labctl.common.errors import InputError, NotModelled, suggestion
from labctl.common.progress import Progress
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config, loader
from labctl.kube.config.registry import Binary
from labctl.kube.objects.kinds import Object, Ref, is_stored
from labctl.kube.versions import releases
from labctl.scheduler.framework.interface import points_by_name

MOST_NOTES = 5
_EDITED = "so it counts as edited"
_ONLY_PODS = (
    "the dump has pods but not their controllers, nor any Namespace, Service or budget, so it leaves kinds out."
    " This answer assumes that there are no budgets or quotas. `labctl snapshot` reads every kind."
)
_MAY_BE_EDITED = (
    "by an edit or a webhook, and nothing rolls. If you edited it, remove its uid. If not, give its manifest too"
)


class Inputs(Struct, frozen=True):
    """The parsed files, and the options that affect how they are read."""

    given: Sequence[files.File]
    topology: str | None = None
    inventory: Path | None = None  # the user's topologies/ folder is beside this file
    kube_version: str | None = None
    plugins: Mapping[str, type] = {}  # the user's plugin classes, by name
    namespace: str = "default"  # the namespace for objects that name none
    helm_release: str | None = None  # the Helm release whose whole new content the applied objects are


def read(
    inputs: Inputs, config_files: Sequence[Path | bytes | None], progress: Progress
) -> tuple[ClusterFiles, list[tuple[str, Config]]]:
    """Return the cluster, and a named config for each of `config_files`.

    None in that list means the snapshot's config, or else the release's default.
    """
    given = inputs.given
    with progress.waiting("the objects to be read"):
        if not any(file.documents for file in given):
            raise InputError(f"There are no objects in {', '.join(file.source for file in given)}.")
        taken = _header(given)
        release = release_of(inputs.kube_version, taken, given, progress)
        binary = Binary(release, points_by_name(inputs.plugins))
        configs = [
            _from_file(path, binary, progress) if path else _snapshot_or_default(taken, binary, progress)
            for path in config_files
        ]
        census = Census(taken)
        unjudged: dict[str, str] = {}
        unread = Counter[str]()
        refused = ValidationWarnings(release, inputs.namespace, by_helm=inputs.helm_release is not None)
        manifests = Manifests(inputs.namespace)
        noted = [(file, ignored_kinds.noting(file, inputs.namespace, progress, unjudged, unread)) for file in given]
        sources = [(file.source, manifests.among(census.of(objects), file, refused.check)) for file, objects in noted]
        if taken and not taken.has_digests:
            sources = [
                (source, map(fingerprints.without_digest, objects) if _header([file]) else objects)
                for file, (source, objects) in zip(given, sources, strict=True)
            ]
        try:
            found = read_files(
                [*_nodes(inputs), *sources], release, inputs.namespace, saved=True, helm_release=inputs.helm_release
            )
        except RecursionError:  # the JSON parser accepts deeper nesting than Python code can recurse through
            raise InputError(f"{', '.join(file.source for file in given)}: nested deeper than the limit") from None
    found.cluster.gaps = census.gaps(found.cluster)
    for kind, why in found.cluster.gaps.unread.items():
        progress.note(f"warning: the snapshot has no {kind} ({why}), and that could change this answer.")
    if BUDGET in found.cluster.gaps.kinds - found.cluster.gaps.unread.keys():
        progress.note(f"warning: {_ONLY_PODS}")
    if taken and taken.config is None and None in config_files:
        progress.note("The snapshot has no scheduler config, so the default is used. To give one, add --config.")
    for note in found.notes:
        progress.note(note)
    _note_unknown(found.cluster, progress)
    ignored_kinds.note_unread(unread, progress)
    refused.check_updates(manifests)
    found = replace(found, manifests=manifests.applied())
    unjudged |= policies.unjudged(manifests.stored(), found.manifests, found.cluster)
    with_new_pods = [file for file in given if file.source in refused.sources_of_pods]
    refused.why.update(namespaces.insecure_pods(with_new_pods, found.cluster, inputs.namespace))
    refused.why = namespaces.missing(found, is_snapshot=bool(taken and not taken.simulated)) | refused.why
    refused.why |= namespaces.without_admin_access(found.cluster) | node_ports.conflicts(found)
    unjudged |= refused.unjudged | _note_unknown_fields(refused.dropped_by_helm_3, found, progress)
    doubts = _note_edits(found.edited, progress)
    # A template that differs from its pods is taken as unedited in a snapshot, or if a manifest gives the change.
    if taken or found.applied.keys() - found.edited.keys():
        doubts = {}
    if not found.cluster.nodes:
        progress.note("The files hold no Node. Add the output of `kubectl get nodes -o json`, or --topology fleet:3.")
        unjudged["Node"] = "the files hold none"
    if inputs.plugins:
        from labctl.analysis.inputs import plugins

        if taken:
            progress.note("A snapshot keeps almost no annotations, so the plugins see none of its objects' own.")
        baseline = len(configs) > 1 and config_files[0] is None
        configs = plugins.joined(configs, inputs.plugins, binary, found, progress, first_is_baseline=baseline)
    unresolved = taken.simulated.problems if taken and taken.simulated else []
    unjudged = found.unjudged | unjudged
    return replace(found, unjudged=unjudged, refused=refused.why, doubts=doubts, unresolved=unresolved), configs


def _header(given: Iterable[files.File]) -> snapshot_file.Header | None:
    found = [
        (file.source, snapshot_file.parse(document[snapshot_file.KEY], file.source))
        for file in given
        for document in file.documents
        if isinstance(document, dict) and snapshot_file.KEY in document and "items" in document
    ]
    for source, other in found[1:]:
        if other != found[0][1]:
            raise InputError(f"{found[0][0]} and {source} are snapshots of different schedulers. Give one of them.")
    return found[0][1] if found else None


def _note_edits(edited: Mapping[Ref, Edit], progress: Progress) -> dict[str, str]:
    """Report the workloads whose template differs from their pods.

    Return those where it is unclear whether the user edited the template, each with its message.
    """
    words = {
        ref: f"its template and its pods differ in {edit.what}, " + (_EDITED if edit.certain else _MAY_BE_EDITED)
        for ref, edit in edited.items()
    }
    for ref in list(words)[:MOST_NOTES]:
        progress.note(f"{'' if edited[ref].certain else 'warning: '}{'/'.join(ref)}: {words[ref]}.")
    if len(words) > MOST_NOTES:
        progress.note(f"{len(words) - MOST_NOTES:,} more templates differ from their pods.")
    return {"/".join(ref): why for ref, why in words.items() if not edited[ref].certain}


def _note_unknown_fields(fields: Mapping[str, str], files: ClusterFiles, progress: Progress) -> dict[str, str]:
    """Warn of a chart's unknown fields if the cluster shows that Helm 3 applies it. If not, return them as unjudged."""
    stored = (files.cluster.objects[kind][key] for kind, key in files.applied)
    if fields and any(ownership.of(each).tool == "helm" for each in stored if is_stored(each)):
        for subject, field in list(fields.items())[:MOST_NOTES]:
            progress.note(f"warning: {subject}: Helm 3 drops its {field}")
        return {}
    return {subject: f"Helm 4 and kubectl refuse, and Helm 3 drops, its {field}" for subject, field in fields.items()}


def _note_unknown(cluster: Cluster, progress: Progress) -> None:
    """Report running pods that use something that is not modelled. Unlike pending pods, they stay in the simulation."""
    running = Counter(
        pod.template.not_modelled for pod in cluster.pods.values() if pod.node and pod.template.not_modelled
    )
    for cause, count in running.most_common(MOST_NOTES):
        progress.note(f"Running pods with {cause}: {count:,}. That is not modelled, and they count as any other pod.")
    if len(running) > MOST_NOTES:
        progress.note(f"Running pods use {len(running) - MOST_NOTES:,} more features that are not modelled.")
    if cluster.ignored_fields:
        progress.note(f"Ignored {', '.join(sorted(cluster.ignored_fields))}.")


def _snapshot_or_default(taken: snapshot_file.Header | None, binary: Binary, progress: Progress) -> tuple[str, Config]:
    """Return the snapshot's config, or the release's default if there is none, with its name."""
    if taken is None or taken.config is None:
        return "default", loader.build(loader.EMPTY, binary, "the default config")
    source = "the snapshot's config"
    original = replace(
        binary, release=releases.nearest(taken.kube_version).with_gates(taken.feature_gates), custom=True
    )
    config = loader.build(taken.config, original, source)
    if original.release.minor == binary.release.minor:
        for assumption in config.assumptions:
            progress.note(f"warning: {source}: {assumption}")
        return "snapshot", config
    # A running config lists its release's defaults explicitly, and another release may refuse them or use other
    # weights.
    default = loader.build(loader.EMPTY, original, source)
    if config.profiles != default.profiles or config.percentage_of_nodes_to_score or config.extenders:
        raise InputError(
            f"The snapshot's config is for {taken.kube_version}. Give one for {binary.release.name} with --config."
        )
    return _snapshot_or_default(None, binary, progress)


def _from_file(path: Path | bytes, binary: Binary, progress: Progress) -> tuple[str, Config]:
    given = (path, "the given config") if isinstance(path, bytes) else (files.read_bytes(path), files.source_of(path))
    data, source = unwrapped(*given)
    unknown = loader.load(data, replace(binary, custom=True), source).unknown_plugins
    # A newer release may have added the plugin, so that is only a warning.
    for name in unknown if binary.release.proved else ():
        hint = suggestion(name, binary.plugins()) or ". If you have it in Python, give its file with --plugins"
        lack = f"it does not exist in {binary.release.name}{hint}"
        raise NotModelled(f"{source} enables {name}, which is out of tree: {lack}")
    config = loader.load(data, binary, source)
    for warning in config.warnings:
        progress.note(f"warning: {source}: {warning}")
    return "given" if isinstance(path, bytes) else "stdin" if path == files.STDIN else path.stem, config


def _nodes(inputs: Inputs) -> list[tuple[str, Iterable[Object]]]:
    """Return the fake nodes of --topology, as a source of objects."""
    if inputs.topology is None:
        return []
    from labctl.targets import inventory
    from labctl.targets.fakes import topology

    folder = inventory.find(inputs.inventory).folder / "topologies"
    return [(f"topology {inputs.topology}", topology.load(inputs.topology, [folder]).objects())]
