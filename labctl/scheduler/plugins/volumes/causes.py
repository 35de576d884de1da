"""Builds the causes for `explain` that say why a claim has no volume, or why a node cannot use its volume."""

from collections.abc import Iterator
from typing import NamedTuple

from labctl.kube.objects.selectors import flatten, matches, written
from labctl.kube.objects.storage import NO_PROVISIONER, Claim, Volume
from labctl.scheduler.framework.causes import Cause, Causes, grouped_rows, having, listed
from labctl.scheduler.framework.interface import Mask, View
from labctl.scheduler.plugins.volumes.storage import Storage

NEAR_MISSES = 3


def of_claim(kind: str, claim: Claim, rule: str, found: str = "", *objects: str, **facts: object) -> Cause:
    name = claim.metadata.name
    objects = (f"PersistentVolumeClaim/{claim.key}", *objects)
    return Cause(kind, f"claim {name} {rule}", found, objects, {"claim": claim.key, **facts})


def missing_claim(namespace: str, name: str) -> Cause:
    key = f"{namespace}/{name}"
    rule = f"claim {name} does not exist in the namespace {namespace}"
    return Cause("claim", rule, "", (f"PersistentVolumeClaim/{key}",), {"claim": key})


def out_of_reach(claim: Claim, volume: Volume, where: str, keys: list[str], nodes: View, refused: Mask) -> Causes:
    """Yield causes for the `refused` nodes, which cannot reach the volume.

    `where` describes the nodes that can, and `keys` are the node labels that decide it.
    """
    name = volume.metadata.name
    for values, rows in grouped_rows(nodes, refused, *map(nodes.label, keys)):
        found = "; ".join(having(nodes, key, value) for key, value in zip(keys, values, strict=True))
        rule = f"is bound to the volume {name}, which needs {where}"
        yield rows, of_claim("volumeAffinity", claim, rule, found, f"PersistentVolume/{name}", volume=name, needs=where)


def unreachable(storage: Storage, claim: Claim, volume: Volume, nodes: View) -> Causes:
    for affinity, applies in storage.affinities(volume):
        terms = [term.match_expressions for term in affinity or ()]
        keys = list(dict.fromkeys(each.key for term in terms for each in term))
        where = " or ".join(written(term) for term in terms if term) or "a node that none of its terms selects"
        where += " (as migrated to CSI)" if affinity != volume.terms else ""
        refused = nodes.of(applies & ~storage.selected_by(affinity))
        yield from out_of_reach(claim, volume, where, keys, nodes, refused)


def unbound(storage: Storage, claim: Claim) -> Cause:
    """Return the cause for an unbound claim that must be bound before its pod can be scheduled."""
    class_name, storage_class = storage.class_name(claim), storage.class_of(claim)
    candidates = list(storage.volumes.values())
    if name := claim.spec.volume_name:
        candidates = [storage.volumes[name]] if name in storage.volumes else []
        why = f"it names the volume {name}, which {'is not bound to it' if candidates else 'does not exist'}"
    elif not class_name:
        why = "it has no class, so nothing provisions a volume"
    elif storage_class is None:
        why = f"its class {class_name} does not exist"
    elif storage_class.provisioner == NO_PROVISIONER:
        why = f"its class {class_name} does not provision volumes"
    else:
        why = f"its class {class_name} binds immediately, but {storage_class.provisioner} has provisioned no volume"
    near = _nearest(storage, claim, candidates)
    return _without_volume("unboundClaim", storage, claim, f"is not bound: {why}", near, "")


def no_volume(storage: Storage, claim: Claim, why: str, nodes: View, refused: Mask) -> Causes:
    """Yield causes for the nodes on which a WaitForFirstConsumer claim can get no volume.

    `why` says why no volume can be provisioned on those nodes.
    """
    by_terms: dict[object, list[Volume]] = {}
    for volume in storage.volumes.values():
        by_terms.setdefault(volume.terms, []).append(volume)
    near: dict[int, list[_Miss]] = {row: [] for row in nodes.rows[refused].tolist()}
    for volumes in by_terms.values():
        if misses := _nearest(storage, claim, volumes):
            for row in nodes.rows[refused & nodes.of(storage.reach(volumes[0]))].tolist():
                near[row] += misses
    groups: dict[tuple[_Miss, ...], list[int]] = {}
    for row, misses in near.items():
        groups.setdefault(tuple(sorted(misses)[:NEAR_MISSES]), []).append(row)
    otherwise = "the node has no volume of that class"
    for group, rows in groups.items():
        yield rows, _without_volume("noVolume", storage, claim, f"finds no volume, and {why}", list(group), otherwise)


class _Miss(NamedTuple):
    """A volume that the claim cannot use. The closest matches sort first."""

    taken: bool
    mismatches: int
    name: str
    description: str


def _without_volume(kind: str, storage: Storage, claim: Claim, rule: str, near: list[_Miss], otherwise: str) -> Cause:
    class_name, size = storage.class_name(claim), str(claim.spec.resources.requests["storage"])
    found = "; ".join(f"the {'free ' * (not taken)}volume {name} {words}" for taken, _, name, words in near)
    objects = [f"StorageClass/{class_name}"] * bool(class_name) + [f"PersistentVolume/{name}" for *_, name, _ in near]
    free = [name for taken, _, name, _ in near if not taken]
    return of_claim(kind, claim, rule, found or otherwise, *objects, storageClass=class_name, size=size, free=free)


def _nearest(storage: Storage, claim: Claim, volumes: list[Volume]) -> list[_Miss]:
    """Return the free volumes that come closest to matching the claim, followed by taken volumes of its class."""
    misses = []
    for volume in volumes:
        holder = volume.spec.claim_ref
        taken = (holder is not None and holder.key != claim.key) or volume.status.phase in ("Released", "Failed")
        if not taken:
            faults = list(_mismatches(storage, claim, volume))
            misses.append(
                _Miss(False, len(faults), volume.metadata.name, " and ".join(faults) or "is not reserved for it")
            )
        elif volume.storage_class == storage.class_name(claim):
            state = volume.status.phase if volume.status.phase in ("Released", "Failed") else "taken"
            misses.append(_Miss(True, 0, volume.metadata.name, f"is {state}" + (f" ({holder.key})" if holder else "")))
    return sorted(misses)[:NEAR_MISSES]


def _mismatches(storage: Storage, claim: Claim, volume: Volume) -> Iterator[str]:
    asked, has = claim.spec, volume.spec
    pairs = (
        ("the class ", volume.storage_class, storage.class_name(claim)),
        ("the mode ", has.volume_mode, asked.volume_mode),
        ("the attributes class ", has.volume_attributes_class_name, asked.volume_attributes_class_name),
    )
    if volume.size < claim.size:
        yield f"has {has.capacity['storage']} where the claim asks for {asked.resources.requests['storage']}"
    for what, its, wanted in pairs:
        if its != wanted:
            yield f'has {what}"{its}" where the claim asks for "{wanted}"'
    if missing := asked.access_modes - has.access_modes:
        yield f"lacks {listed(sorted(missing))}"
    if not matches(selector := flatten(asked.selector) or (), volume.metadata.labels):
        yield f"lacks the labels {written(selector)}"
    if volume.metadata.deletion_timestamp is not None:
        yield "is being deleted"
