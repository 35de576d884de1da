"""Turns the chosen devices into a claim's status, and waits at PreBind until the claims are ready for the pod."""

from collections.abc import Sequence
from uuid import NAMESPACE_OID, uuid5

from labctl.kube.cluster import Cluster
from labctl.kube.devices.types import Allocation, ClaimState, DeviceClaim
from labctl.kube.objects.claims import CLAIM, FINALIZER
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import canonical
from labctl.kube.objects.types import Condition
from labctl.scheduler.devices.claim_tracker import ClaimTracker
from labctl.scheduler.devices.search import Pick
from labctl.scheduler.effects import CreateObject, ObjectWrite, PatchObject
from labctl.scheduler.framework.interface import Status, WaitUntil, error


def allocation_json(identity: str, claim: DeviceClaim, picks: Sequence[Pick], node: str) -> Object:
    """Return a claim's status.allocation. `identity` tells this claim's shares of a device from any others."""
    devices: Object = {"results": [_result(pick, f"{identity}/{index}") for index, pick in enumerate(picks)]}
    options = list(dict.fromkeys(pick.option for pick in picks))
    chosen = {name for option in options for name in (option.name, option.request)}
    config = [
        each | {"source": "FromClass", "requests": [option.name]}
        for option in options
        for each in option.device_class.spec.config
    ]
    config += [
        each | {"source": "FromClaim"}
        for each in claim.config
        if not each.get("requests") or chosen.intersection(each["requests"])
    ]
    if config:
        devices["config"] = config
    term = _node_term(picks, node)
    return {"devices": devices} | ({"nodeSelector": {"nodeSelectorTerms": [term]}} if term else {})


def _result(pick: Pick, identity: str) -> Object:
    driver, pool, name = pick.device.id
    spec, share = pick.device.spec, pick.share
    consumed = {capacity: canonical(size, capacity) for capacity, size in (share or {}).items()}
    optional = {
        "adminAccess": pick.option.admin,
        "tolerations": plain(pick.option.query.tolerations),
        "shareID": share is not None and str(uuid5(NAMESPACE_OID, identity)),
        "consumedCapacity": consumed,
        "bindingConditions": list(spec.binding_conditions),
        "bindingFailureConditions": list(spec.binding_failure_conditions),
    }
    result = {"request": pick.option.name, "driver": driver, "pool": pool, "device": name}
    return result | {field: value for field, value in optional.items() if value}


def _node_term(picks: Sequence[Pick], node: str) -> Object:
    """Return the node selector term for the nodes that can use all these devices. It is empty if every node can."""
    if any(pick.device.reach.node_name or pick.device.spec.binds_to_node for pick in picks):
        return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    term: Object = {}
    for selector in filter(None, (pick.device.reach.node_selector for pick in picks)):
        for field, requirements in plain(selector.node_selector_terms[0]).items():
            term[field] = term.get(field, []) + [each for each in requirements if each not in term.get(field, ())]
    return term


def unmet_condition(claim: ClaimState) -> Condition | None:
    """Return a binding failure condition that is True, or a binding condition that is not, or None if it is ready."""
    for result in claim.status.allocation.devices.results if claim.status.allocation else ():
        reports = (each for each in claim.status.devices if (each.driver, each.pool, each.device) == result.id)
        true = {each.type: each for report in reports for each in report.conditions if each.status == "True"}
        for name in result.binding_failure_conditions:
            if name in true:
                return true[name]
        for name in result.binding_conditions:
            if name not in true:
                return Condition(name)
    return None


def bind_claims(
    tracker: ClaimTracker, keys: Sequence[str], consumer: Object, timeout: float, created: Sequence[Object]
) -> WaitUntil:
    """Return the writes that allocate these claims and reserve them for a pod, with the wait until they are ready."""
    writes: list[ObjectWrite] = [*map(CreateObject, created)]
    undo = []
    expected = {key: tracker.allocation(key) for key in keys}
    for key in keys:
        uid = tracker.claims[key].metadata.uid if key in tracker.claims else ""
        patch: Object = {}
        additions: dict[tuple[str, str], object] = {("status", "reservedFor"): consumer}
        if assumed := tracker.assumed.get(key):
            patch = {"status": {"allocation": assumed.as_json}}
            additions["metadata", "finalizers"] = FINALIZER
        writes.append(PatchObject(CLAIM, key, patch, uid, additions=additions))
        undo.append(PatchObject(CLAIM, key, {}, uid, removals={("status", "reservedFor"): consumer}))

    def all_ready(_: Cluster) -> bool | Status:
        tracker.sync()
        states = [_readiness(tracker, key, allocation, consumer["name"]) for key, allocation in expected.items()]
        return next((state for state in states if state is not True), True)

    timed_out = error("device binding timeout: context deadline exceeded")
    return WaitUntil(all_ready, timeout, timed_out, tuple(writes), tuple(undo))


def _readiness(tracker: ClaimTracker, key: str, expected: Allocation | None, pod: str) -> bool | Status:
    if key in tracker.assumed:
        return False
    if (claim := tracker.claims.get(key)) is None or claim.metadata.deletion_timestamp:
        return error(f"claim {key} got deleted in the meantime")
    if claim.status.allocation is None:
        return error(f"claim {key} got deallocated elsewhere in the meantime")
    if expected is None or [each.id for each in claim.status.allocation.devices.results] != [
        each.id for each in expected.devices.results
    ]:
        return error(f"claim {key} got allocated elsewhere in the meantime")
    if (unmet := unmet_condition(claim)) and unmet.status:
        facts = f'claim={claim.metadata.name}, reason={unmet.reason}, message="{unmet.message}"'
        return error(f"device binding failed: {facts}")
    return not unmet and any(each.name == pod for each in claim.status.reserved_for)


def deallocation(key: str, claim: ClaimState) -> PatchObject:
    """Return the patch that frees a claim. It is skipped if the claim gets its first consumer in the meantime."""
    status = {"allocation": None, "reservedFor": None, "devices": None}
    unless_set = () if claim.status.reserved_for else ("status", "reservedFor")
    return PatchObject(CLAIM, key, {"status": status}, claim.metadata.uid, unless_set)
