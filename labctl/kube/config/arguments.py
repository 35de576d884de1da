"""Validation of the in-tree plugins' arguments."""

import re
from collections.abc import Callable
from itertools import pairwise

from labctl.kube.config.defaults import SHAPES, has_binding_timeout
from labctl.kube.config.field_errors import Problems, invalid, label_name, label_value, one_of, unique, within
from labctl.kube.config.registry import Binary
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.gates import stage

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")


def _preemption(args: Object, path: str, binary: Binary) -> Problems:
    percentage, absolute = args["minCandidateNodesPercentage"], args["minCandidateNodesAbsolute"]
    yield from within(f"{path}.minCandidateNodesPercentage", percentage, 0, 100)
    if absolute < 0:
        yield invalid(f"{path}.minCandidateNodesAbsolute", absolute, "not in valid range [0, inf)")
    if percentage == absolute == 0:
        why = "cannot be zero at the same time as minCandidateNodesAbsolute"
        yield invalid(f"{path}.minCandidateNodesPercentage", 0, why)


def _dynamic_resources(args: Object, path: str, binary: Binary) -> Problems:
    release = binary.release
    if "filterTimeout" in args:
        if release.proved and not release.gate("DRASchedulerFilterTimeout"):
            yield f"{path}.filterTimeout: Forbidden: DRASchedulingFilterTimeout feature gate is disabled"
        elif gotext.nanoseconds(args["filterTimeout"]) < 0:
            yield invalid(f"{path}.filterTimeout", args["filterTimeout"], "must be zero or positive")
    if "bindingTimeout" in args:
        if release.proved and not has_binding_timeout(release):
            gates = "DRADeviceBindingConditions or DRAResourceClaimDeviceStatus"
            yield f"{path}.bindingTimeout: Forbidden: {gates} feature gate is disabled"
        elif gotext.nanoseconds(args["bindingTimeout"]) < 10**9:
            yield invalid(f"{path}.bindingTimeout", args["bindingTimeout"], "must be at least 1 second")


def _inter_pod_affinity(args: Object, path: str, binary: Binary) -> Problems:
    yield from within(f"{path}.hardPodAffinityWeight", args["hardPodAffinityWeight"], 0, 100)


def _node_affinity(args: Object, path: str, binary: Binary) -> Problems:
    required, preferred = (f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred"))
    added = args.get("addedAffinity", {})
    for index, term in enumerate(added.get(required, {}).get("nodeSelectorTerms", ())):
        yield from _term(term, f"{path}.addedAffinity.{required}.nodeSelectorTerms[{index}]")
    for index, term in enumerate(added.get(preferred, ())):
        if term["weight"]:
            yield from _term(term["preference"], f"{path}.addedAffinity.{preferred}[{index}]")


def _term(term: Object, path: str) -> Problems:
    for index, expression in enumerate(term.get("matchExpressions", ())):
        yield from _expression(expression, f"{path}.matchExpressions[{index}]")
    for index, field in enumerate(term.get("matchFields", ())):
        yield from one_of(f"{path}.matchFields[{index}].operator", field["operator"], _OPERATORS[:2])
        if len(values := field.get("values", [])) != 1:
            yield invalid(f"{path}.matchFields[{index}].values", values, "must have one element")


def _expression(expression: Object, path: str) -> Problems:
    operator, values = expression["operator"], expression.get("values", [])
    yield from one_of(f"{path}.operator", operator, _OPERATORS)
    yield from label_name(f"{path}.key", expression["key"])
    if operator in ("In", "NotIn") and not values:
        yield invalid(f"{path}.values", values, "for 'in', 'notin' operators, values set can't be empty")
    if operator in ("Exists", "DoesNotExist") and values:
        yield invalid(f"{path}.values", values, "values set must be empty for exists and does not exist")
    if operator in ("Gt", "Lt") and len(values) != 1:
        yield invalid(f"{path}.values", values, "for 'Gt', 'Lt' operators, exactly one value is required")
    for index, value in enumerate(values):
        if operator in ("Gt", "Lt") and not (re.fullmatch("[0-9]{1,63}", value) and gotext.fits(int(value), 64)):
            yield invalid(f"{path}.values[{index}]", value, "for 'Gt', 'Lt' operators, the value must be an integer")
        yield from label_value(f"{path}.values[{index}]", value)


def _balanced_allocation(args: Object, path: str, binary: Binary) -> Problems:
    yield from unique(path + ".resources[{}].name", [resource["name"] for resource in args["resources"]])
    for index, resource in enumerate(args["resources"]):
        if resource["weight"] != 1:
            yield invalid(f"{path}.resources[{index}].weight", resource["weight"], "must be 1")


def _fit(args: Object, path: str, binary: Binary) -> Problems:
    for key in ("ignoredResources", "ignoredResourceGroups"):
        for index, name in enumerate(args.get(key, ())):
            if key == "ignoredResourceGroups" and "/" in name:
                yield invalid(f"{path}.{key}[{index}]", name, "resource group name can't contain '/'")
            yield from label_name(f"{path}.{key}[{index}]", name)
    strategy, path = args["scoringStrategy"], f"{path}.scoringStrategy"
    yield from one_of(f"{path}.type", strategy["type"], ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"))
    for index, resource in enumerate(strategy["resources"]):
        if not 0 < resource["weight"] <= 100:
            why = f"resource weight of {resource['name']} not in valid range (0, 100]"
            yield invalid(f"{path}.resources[{index}].weight", resource["weight"], why)
    wanted, strict = strategy["type"] == "RequestedToCapacityRatio", binary.release.ratio_needs_its_strategy
    if "requestedToCapacityRatio" in strategy and strict and not wanted:
        yield f"{path}.requestedToCapacityRatio: Forbidden: must be nil when type is not RequestedToCapacityRatio"
    elif "requestedToCapacityRatio" in strategy:
        yield from _shape(strategy["requestedToCapacityRatio"].get("shape", []), f"{path}.requestedToCapacityRatio")
    elif wanted:
        why = "must be specified when type is RequestedToCapacityRatio"
        why = why if strict else "without it, the scheduler panics on a nil pointer"
        yield f"{path}.requestedToCapacityRatio: Required value: {why}"


def _shape(points: list[Object], path: str) -> Problems:
    if not points:
        yield f"{path}.shape: Required value: at least one point must be specified"
    for index, (earlier, point) in enumerate(pairwise(points), 1):
        if earlier["utilization"] >= point["utilization"]:
            why = "utilization values must be sorted in increasing order"
            yield invalid(f"{path}.shape[{index}].utilization", point["utilization"], why)
    for index, point in enumerate(points):
        yield from within(f"{path}.shape[{index}].utilization", point["utilization"], 0, 100)
        yield from within(f"{path}.shape[{index}].score", point["score"], 0, 10)


def _topology_spread(args: Object, path: str, binary: Binary) -> Problems:
    constraints = args.get("defaultConstraints", [])
    yield from one_of(f"{path}.defaultingType", args["defaultingType"], ("System", "List"))
    if args["defaultingType"] == "System" and constraints:
        yield invalid(f"{path}.defaultingType", "System", "when .defaultConstraints are not empty (set it to List)")
    pairs = [f"{{{c['topologyKey']}, {c['whenUnsatisfiable']}}}" for c in constraints]
    yield from unique(path + ".defaultConstraints[{}]", pairs)
    for index, constraint in enumerate(constraints):
        at = f"{path}.defaultConstraints[{index}]"
        if constraint["maxSkew"] <= 0:
            yield invalid(f"{at}.maxSkew", constraint["maxSkew"], "not in valid range (0, inf)")
        yield from label_name(f"{at}.topologyKey", constraint["topologyKey"])
        yield from one_of(
            f"{at}.whenUnsatisfiable", constraint["whenUnsatisfiable"], ("DoNotSchedule", "ScheduleAnyway")
        )
        if "labelSelector" in constraint:
            yield f"{at}.labelSelector: Forbidden: constraint must not define a selector, as they deduced for each pod"


def _volume_binding(args: Object, path: str, binary: Binary) -> Problems:
    if args["bindTimeoutSeconds"] < 0:
        why = "invalid BindTimeoutSeconds, should not be a negative value"
        yield invalid(f"{path}.bindTimeoutSeconds", args["bindTimeoutSeconds"], why)
    gate = next(gate for gate in SHAPES if stage(binary.release.minor, gate) != "absent")
    if binary.release.gate(gate):
        yield from _shape(args["shape"], path)
    elif "shape" in args and binary.release.proved:
        why = f"unexpected field `shape`, remove it or turn on the feature gate {gate}"
        yield invalid(f"{path}.shape", args["shape"], why)


VALIDATORS: dict[str, Callable[[Object, str, Binary], Problems]] = {
    "DefaultPreemption": _preemption,
    "DynamicResources": _dynamic_resources,
    "InterPodAffinity": _inter_pod_affinity,
    "NodeAffinity": _node_affinity,
    "NodeResourcesBalancedAllocation": _balanced_allocation,
    "NodeResourcesFit": _fit,
    "PodTopologySpread": _topology_spread,
    "VolumeBinding": _volume_binding,
}
