"""Proposes edits of a pod's claims that would let it get devices, and does what the controllers would do after one."""

from collections.abc import Callable

from labctl.cluster.controllers.base import annotations_of
from labctl.kube.cluster import Cluster
from labctl.kube.objects import claims
from labctl.kube.objects.claims import CLAIM, CLAIM_TEMPLATE, ENTRY_ANNOTATION
from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.causes import Cause

Edit = tuple[str, str, Callable[[Object], object]]
"""The description of an edit, its target as Kind/namespace/name, and the function that makes it."""


def claim_edits(cluster: Cluster, cause: Cause) -> list[Edit]:
    """Return the edits that may remove a cause. They change the claim's template, if it was made from one."""
    if (claim := cluster.objects[CLAIM].get(cause.facts.get("claim", ""))) is None or "request" not in cause.facts:
        return []
    template = _template_of(cluster, claim)
    target = f"{CLAIM_TEMPLATE}/{template}" if template else f"{CLAIM}/{cause.facts['claim']}"
    start = f"recreate the {'claim template' if template else 'claim'} {target.rpartition('/')[2]}"

    def of_target(change: Callable[[Object], object]) -> Callable[[Object], object]:
        return lambda obj: change((obj["spec"]["spec"] if template else obj["spec"])["devices"])

    return [(f"{start} {text}", target, of_target(change)) for text, change in _changes(cause)]


def _changes(cause: Cause) -> list[tuple[str, Callable[[Object], object]]]:
    """Return the changes of a claim's spec.devices, each with its description."""
    facts, name = cause.facts, cause.facts["request"]

    def query(devices: Object) -> Object:
        parent, _, sub = name.partition("/")
        request = next(each for each in devices["requests"] if each["name"] == parent)
        found: Object = (
            next(each for each in request["firstAvailable"] if each["name"] == sub) if sub else request["exactly"]
        )
        return found

    def ask_for_fewer(devices: Object) -> None:
        query(devices).update(allocationMode="ExactCount", count=facts["available"])

    def drop_selector(devices: Object) -> None:
        selectors = query(devices)["selectors"]
        selectors[:] = [each for each in selectors if each["cel"]["expression"] != facts["selector"]]

    def tolerate(devices: Object) -> None:
        query(devices).setdefault("tolerations", []).append({"key": facts["taint"], "operator": "Exists"})

    def drop_constraint(devices: Object) -> None:
        devices["constraints"] = [each for each in devices["constraints"] if facts["attribute"] not in each.values()]

    changes = {
        "available": (f"with a count of {facts.get('available')} for the request {name}", ask_for_fewer),
        "selector": (f"without the selector `{facts.get('selector')}`", drop_selector),
        "taint": (f"with a toleration of {facts.get('taint')} for the request {name}", tolerate),
        "attribute": (f"without the constraint on {facts.get('attribute')}", drop_constraint),
    }
    return [change for fact, change in changes.items() if facts.get(fact)]


def _template_of(cluster: Cluster, claim: Object) -> str | None:
    """Return the key of the template that a claim was made from, if the cluster has it and it is unchanged."""
    namespace, entry = claim["metadata"].get("namespace") or "default", annotations_of(claim).get(ENTRY_ANNOTATION)
    owners = (
        cluster.pods.get(f"{namespace}/{each['name']}") for each in claim["metadata"].get("ownerReferences") or ()
    )
    for pod in filter(None, owners):
        for each in pod.template.spec.resource_claims:
            key = f"{namespace}/{each.resource_claim_template_name}"
            template = cluster.objects[CLAIM_TEMPLATE].get(key) if each.name == entry else None
            if template and template["spec"].get("spec") == claim["spec"]:
                return key
    return None


def regenerate_claims(before: Cluster, after: Cluster) -> None:
    """Give the unallocated claims in `after` the specs of their edited templates, as their pods' successors get."""
    if before.version(CLAIM_TEMPLATE) == after.version(CLAIM_TEMPLATE):
        return
    for claim in before.objects[CLAIM].values():
        if not claims.status_of(claim).get("allocation") and (template := _template_of(before, claim)):
            after.put(claim | {"spec": after.objects[CLAIM_TEMPLATE][template]["spec"]["spec"]})


def release_claims(cluster: Cluster, pod: str) -> list[Object]:
    """Release the claims that are reserved for the pod with this key, and return them as they were."""
    reserved = [claim for claim in cluster.objects[CLAIM].values() if pod in claims.consumers(claim)]
    for claim in reserved:
        cluster.put(claims.released(claim, pod))
    return reserved
