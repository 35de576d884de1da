"""Applies the objects from a user's files, in order, over those that the cluster has, as `kubectl apply` does."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.files import merge, template_diff, update_rules
from labctl.cluster.files.ownership import Ownership
from labctl.cluster.latency import KUBECTL
from labctl.kube.objects.fields import FieldError, blame, describe, plain
from labctl.kube.objects.kinds import Object, Ref, ref_of
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.validation import immutable


class AppliedNode(Struct, frozen=True, gc=False):
    """A node from a manifest.

    An existing node of that name keeps its taints and cordon unless the manifest sets them.
    """

    node: Node
    mentions: tuple[str, ...]  # the fields that the manifest's spec sets


class Update(NamedTuple):
    """An object that is applied over an existing one of the same kind and name, or the reference of one to remove."""

    source: str
    new: Object | Pod | AppliedNode | Ref
    repeats: bool  # the existing object was applied too, so the cluster settles before this update
    owned: Ownership | None = None  # replaces what the existing object shows of its ownership


def send_in_turn(store: Store, workloads: Iterable[Ref]) -> None:
    """Show the workloads to their controllers one after another, as kubectl sends them."""

    def send(ref: Ref, _: str) -> None:
        store.unsent.remove(ref)
        store.enqueue(ref)

    interval = store.clock.latencies.draw(KUBECTL)
    for place, ref in enumerate(workloads, 1):
        store.unsent.add(ref)
        store.clock.after(place * interval, partial(send, ref), "")


def apply_all(store: Store, updates: Iterable[Update], settle: Callable[[], None]) -> None:
    """Apply the updates in order. `settle` runs the cluster until nothing more happens.

    It is called before a workload is applied for the second time, so that the first version takes effect.
    """
    # The objects applied since the cluster last settled. None means that it has not settled yet.
    fresh: set[Ref] | None = None
    for source, new, repeats, owned in updates:
        if isinstance(new, Ref):
            _remove(store, new)
            continue
        if isinstance(new, AppliedNode):
            _apply_node(store, new)
            continue
        if repeats and not isinstance(new, Pod) and (fresh is None or ref_of(new) in fresh):
            settle()
            fresh = set()
        try:
            if isinstance(new, Pod):
                _apply_pod(store, new)
            else:
                _apply(store, new, owned)
                if fresh is not None:
                    fresh.add(ref_of(new))
        except FieldError as error:
            raise blame(error, source, f"Pod {new.key}" if isinstance(new, Pod) else describe(new)) from None


def _apply(store: Store, given: Object, owned: Ownership | None) -> None:
    ref, inferred = ref_of(given), store.cluster.inferred
    if stored := store.cluster.objects[ref.kind].get(ref.key):
        merged = merge.merged(store, stored, given, owned or merge.ownership_for(store.cluster, stored, given))
        if not inferred[ref].assumed:
            update_rules.check(store, stored, merged)
        inferred.inherit(ref, ref)
        store.put(merged)
    else:
        store.put(given)


def _remove(store: Store, ref: Ref) -> None:
    """Delete an object, and then what it owns, as the garbage collector does."""
    if ref.kind != "Pod":
        store.delete(ref)
    elif pod := store.cluster.pods.get(ref.key):
        store.delete_pod(pod)
    for dependant in store.owners.dependants(ref):
        _remove(store, dependant)
    for pod in list(store.owners.pods_of(ref)):
        store.delete_pod(pod)


def _apply_pod(store: Store, given: Pod) -> None:
    """Create a pod, or update one. A running pod takes only the new labels, and a pending one the new spec too."""
    if (old := store.cluster.pods.get(given.key)) is None:
        store.cluster.set_pod(None, given)
        return
    was, new = old.template, given.template
    # Admission may have added to the stored pod, so an exact comparison would find changes that the user did not make.
    immutable.check_pod_spec(
        plain(was.spec), plain(new.spec), lambda spec: template_diff.made_from({"spec": spec}, was, store.cluster)
    )
    labels = was.labels | new.labels
    template = replace(was, labels=labels) if old.node else replace(new, labels=labels, owner=was.owner)
    if (template.labels, template.spec) != (was.labels, was.spec):
        store.cluster.set_pod(old, replace(old, template=template))


def _apply_node(store: Store, given: AppliedNode) -> None:
    """Update an existing node, and keep whatever the manifest does not mention."""
    new, old = given.node, store.cluster.nodes.get(given.node.name)
    if old is None:
        return
    unschedulable = new.unschedulable if "unschedulable" in given.mentions else old.unschedulable
    taints = new.taints if "taints" in given.mentions else old.taints
    if old.unschedulable and not unschedulable:
        taints = tuple(each for each in taints if each.key != "node.kubernetes.io/unschedulable")
    labels, allocatable = old.labels | new.labels, old.allocatable | new.allocatable
    store.set_node(
        old, replace(old, labels=labels, taints=taints, unschedulable=unschedulable, allocatable=allocatable)
    )
