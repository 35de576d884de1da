"""Finds the applies whose result depends on something that the input does not show."""

from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.controllers import base
from labctl.cluster.files import field_trees, fingerprints, merge, template_diff
from labctl.cluster.files.field_trees import Path
from labctl.cluster.files.ownership import Ownership, token
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS, UNKNOWN_DIGEST
from labctl.kube.objects.fields import FieldError, blame, describe, has_nulls, without_nulls
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored, ref_of

_NO_RECORD = "Take a snapshot, or dump the cluster with --show-managed-fields"
_NO_RELEASE_NAMES = "Helm removes it if it is of the release, which this snapshot is too old to show. Take a new one"
_MOST_FIELDS = 3  # in one message


class Alternative(NamedTuple):
    """A second way in which a workload may be applied."""

    why: str
    written: Object | None  # None if the workload may be removed
    owned: Ownership | None = None  # None for a new workload


class OpenPoints(NamedTuple):
    """What the input leaves open about the applied workloads."""

    alternatives: dict[Ref, Alternative]
    unjudged: dict[str, str]  # by workload, why its update may be refused
    notes: list[str]


def find(
    cluster: Cluster,
    owners: Owners,
    applied: Sequence[tuple[str, Object]],
    autoscaled: Container[Ref],
    *,
    by_helm: bool,
) -> OpenPoints:
    """Look at the first version of each applied workload. `applied` has each object with its source."""
    found = OpenPoints({}, {}, [])
    first = {ref_of(obj): (source, obj) for source, obj in reversed(applied) if obj["kind"] in CONTROLLERS}
    for ref, (source, written) in reversed(first.items()):
        stored = cluster.objects[ref.kind][ref.key]
        try:
            if not is_stored(stored):
                other = None if by_helm or cluster.inferred[ref].assumed else _of_new(written)
            else:
                other = _of_update(cluster, owners, stored, written, autoscaled=ref in autoscaled)
                if why := _unjudged(cluster, stored, written):
                    found.unjudged["/".join(ref)] = why
                if (note := _assumption(cluster, stored, written)) and note not in found.notes:
                    found.notes.append(note)
        except FieldError as error:
            raise blame(error, source, describe(written)) from None
        if other:
            found.alternatives[ref] = other
    if by_helm:
        found.alternatives.update(dict.fromkeys(_maybe_dropped(cluster, first), Alternative(_NO_RELEASE_NAMES, None)))
    return found


def _maybe_dropped(cluster: Cluster, applied: Collection[Ref]) -> Iterator[Ref]:
    """Yield the workloads of an older snapshot that are beside the applied ones, and so may be of their release."""
    namespaces = {ref.namespace for ref in applied}
    for kind in CONTROLLERS:
        for obj in cluster.objects[kind].values():
            ref, is_old = ref_of(obj), fingerprints.digest_of(base.template_in(obj)) == UNKNOWN_DIGEST
            if is_old and ref.namespace in namespaces and ref not in applied and not controller_of(obj):
                yield ref


def _of_new(written: Object) -> Alternative | None:
    """Return the other result of creating a workload, if that depends on the tool."""
    if not has_nulls(written["spec"]):
        return None
    filled = merge.with_nulls_stored(written)
    if not (fields := _differences(without_nulls(filled["spec"]), without_nulls(written["spec"]))):
        return None
    why = (
        f"{listed(fields)} is null. Helm and server-side apply store an empty value there, and client-side kubectl"
        " apply drops it. Remove the null, or pass --helm-release"
    )
    return Alternative(why, filled)


def _of_update(
    cluster: Cluster, owners: Owners, stored: Object, written: Object, *, autoscaled: bool
) -> Alternative | None:
    """Return the other result of updating a workload, if the input has no record of how it was applied."""
    owned = merge.ownership_for(cluster, stored, written)
    if not (owned.guessed and stored["spec"].get("template") and written["spec"].get("template")):
        return None
    if other := _of_new(written):
        return other._replace(owned=replace(owned, tool="server-side"))
    if owned.tool != "helm":
        return None
    old, given = stored["spec"]["template"], without_nulls(written["spec"]["template"])
    lacking = _differences(template_diff.normal(old), template_diff.normal(given))
    lacking = [path for path in lacking if path[-1] != template_diff.RESTARTED]
    others = dict(owned.others.get("spec", {}))
    kept = [path for path in lacking if field_trees.within(others.get("template"), path)]
    if len(kept) < len(lacking):
        others["template"] = True
    elif kept and not _annotated_later(cluster, owners, stored, kept):
        others["template"] = {"metadata": {"annotations": {template_diff.RESTARTED: True}}}
    else:
        lacking = []
    if stored["spec"].get("replicas", 1) != 1 and "replicas" not in written["spec"] and not autoscaled:
        lacking.append(("replicas",))
        others.pop("replicas", None)
    if not lacking:
        return None
    why = f"Helm removes {listed(lacking)} only if the chart set it before, which the input does not show. {_NO_RECORD}"
    return Alternative(why, written, replace(owned, others=owned.others | {"spec": others}))


def _unjudged(cluster: Cluster, stored: Object, written: Object) -> str | None:
    """Return why the update of a workload may be refused, where the input cannot show whether it is."""
    owned, old = merge.ownership_for(cluster, stored, written), stored["spec"].get("template")
    if not (old and written["spec"].get("template")):
        return None
    if stored["kind"] == "Job" and fingerprints.digest_of(old) == UNKNOWN_DIGEST:
        return "a Job's template cannot be changed, and this snapshot is too old to show whether it is. Take a new one"
    if not owned.managers:
        return None
    new = merge.merged_spec(stored, written, owned)["template"]
    same_template = merge.is_unchanged(cluster, stored, written, new, owned)
    before = field_trees.tree_of(template_diff.normal_value("", {"spec": stored["spec"]}))
    after = field_trees.tree_of(template_diff.normal_value("", {"spec": without_nulls(written["spec"])}))
    values = dict(field_trees.leaves(before))
    for path, value in field_trees.leaves(after):
        if values.get(path) == value or (same_template and path[1] == "template"):
            continue
        for field in (path[:length] for length in range(2, len(path) + 1)):
            if manager := owned.managers.get(token(field)):
                return f'"{manager}" has set {".".join(field)}, so Helm refuses to change it without --force-conflicts'
    return None


def _assumption(cluster: Cluster, stored: Object, written: Object) -> str | None:
    """Return what a user should know about how the update of a workload is simulated."""
    if stored["kind"] != "Job" and fingerprints.digest_of(base.template_in(stored)) == UNKNOWN_DIGEST:
        return "The snapshot is too old to show whether a template changes, so every applied workload rolls."
    owned, replicas = merge.ownership_for(cluster, stored, written), stored["spec"].get("replicas") or 0
    if replicas > 1 and "replicas" not in merge.merged_spec(stored, written, owned):
        return f"{describe(stored)} no longer sets replicas, so they fall from {replicas} to 1."
    return None


def _annotated_later(cluster: Cluster, owners: Owners, stored: Object, annotations: list[Path]) -> bool:
    """Whether a revision of a workload differs from its template only in lacking these annotations.

    Then they were added on their own, as tools do to restart pods.
    """
    template, names = stored["spec"]["template"], {path[-1] for path in annotations} | {template_diff.RESTARTED}
    rest = {name: text for name, text in template_diff.annotations_of(template).items() if name not in names}
    before = amended(template, metadata={"annotations": rest})
    return any(
        fingerprints.has_template(each, before, Ownership({})) for each in merge.revisions(cluster, owners, stored)
    )


def _differences(larger: Object, smaller: Object) -> list[Path]:
    """Return the paths of the values that only `larger` has."""
    has = dict(field_trees.leaves(field_trees.tree_of(smaller)))
    return [path for path, _ in field_trees.leaves(field_trees.tree_of(larger)) if path not in has]


def listed(paths: list[Path]) -> str:
    more = f" and {len(paths) - _MOST_FIELDS} more fields" if len(paths) > _MOST_FIELDS else ""
    return ", ".join(".".join(path) for path in paths[:_MOST_FIELDS]) + more
