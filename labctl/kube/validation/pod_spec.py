"""Validation of the fields of a pod spec that affect scheduling, beyond what their types enforce."""

from labctl.common.errors import suggestion
from labctl.kube.objects import quantity, storage, unknown_fields, unmodelled_fields
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.resources import check_amounts
from labctl.kube.objects.selectors import NodeSelectorTerm
from labctl.kube.objects.types import (
    Affinity,
    NodeAffinitySpec,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Resources,
)
from labctl.kube.validation.names import check_label_key, check_labels, check_requirements, check_selector

_BARE = PodSpec(())  # a spec that omits a field shares this default, so `is` tells whether it was given
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def decode(raw: Object, path: str = "spec") -> PodSpec:
    """Decode and check a pod's spec."""
    unknown_fields.refuse_mistakes(unknown_fields.in_pod_spec(raw, path))
    spec = convert(raw, PodSpec, path)
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            _check_resources(container.resources, f"{path}.{field}[{index}].resources")
    if spec.volumes:
        storage.pod_volumes(spec.volumes, f"{path}.volumes")
    for index, entry in enumerate(spec.resource_claims):
        if not entry.source and bool(entry.resource_claim_name) == bool(entry.resource_claim_template_name):
            problem = "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"
            raise FieldError(f"{path}.resourceClaims[{index}]", problem)
    if spec.resources is not _BARE.resources:
        _check_resources(spec.resources, f"{path}.resources")
    if spec.overhead:
        check_amounts(spec.overhead, f"{path}.overhead")
    if spec.node_selector:
        check_labels(spec.node_selector, f"{path}.nodeSelector")
    if spec.tolerations:
        _check_tolerations(spec, f"{path}.tolerations")
    if spec.topology_spread_constraints:
        _check_spread(spec, f"{path}.topologySpreadConstraints")
    if spec.affinity is not _BARE.affinity:
        _check_affinity(spec.affinity, f"{path}.affinity")
    return spec


def check_defaulted(spec: PodSpec, limit_ranges: bool) -> None:
    """Check a new pod's resources after defaulting. Only LimitRange defaults can put a limit below a request."""
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            requests, limits = container.resources.requests, container.resources.limits
            if limit_ranges:
                _check_resources(container.resources, f"spec.{field}[{index}].resources")
            for name in requests:
                exact = name not in _NATIVE_RESOURCES and "kubernetes.io/" not in name
                if exact and (name not in limits or quantity.milli(limits[name]) != quantity.milli(requests[name])):
                    problem = "Limit must be set for non overcommitable resources, and must equal the request"
                    raise FieldError(f"spec.{field}[{index}].resources.limits.{name}", problem)


def remove_unknown(raw: Object, path: str = "spec") -> list[str]:
    """Remove from a pod's spec, in place, the fields and choices that `decode` does not know, and describe them."""
    found, volumes = unmodelled_fields.remove_unknown(raw, PodSpec, path), raw.get("volumes")
    for index, volume in enumerate(volumes if isinstance(volumes, list) else ()):
        for name in sorted(volume.keys() - storage.VOLUME_FIELDS) if isinstance(volume, dict) else ():
            found.append(unmodelled_fields.field(f"{path}.volumes[{index}]", name))
            del volume[name]
    return found


def _check_resources(resources: Resources, path: str) -> None:
    for field, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        if amounts:
            check_amounts(amounts, f"{path}.{field}")
        for name in amounts:
            if name not in _NATIVE_RESOURCES and "/" not in name and not name.startswith("hugepages-"):
                raise FieldError(f"{path}.{field}", f'unknown resource "{name}"{suggestion(name, _NATIVE_RESOURCES)}')
    for name, limit in resources.limits.items():
        if quantity.milli(resources.requests.get(name, 0)) > quantity.milli(limit):
            raise FieldError(f"{path}.requests.{name}", f"must be less than or equal to the limit of {limit}")


def _check_node_term(term: NodeSelectorTerm, path: str) -> None:
    operators = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
    check_requirements(term.match_expressions, operators, f"{path}.matchExpressions")
    check_requirements(term.match_fields, ("In", "NotIn"), f"{path}.matchFields")
    for index, each in enumerate(term.match_fields):
        if each.key != "metadata.name" or len(each.values) != 1:
            raise FieldError(f"{path}.matchFields[{index}]", "must have the key metadata.name and exactly one value")


def _check_affinity(affinity: Affinity, path: str) -> None:
    _check_node_affinity(affinity.node_affinity, f"{path}.nodeAffinity")
    _check_pod_affinity(affinity.pod_affinity, f"{path}.podAffinity")
    _check_pod_affinity(affinity.pod_anti_affinity, f"{path}.podAntiAffinity")


def _check_node_affinity(affinity: NodeAffinitySpec, path: str) -> None:
    if affinity.required is not None:
        where = f"{path}.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
        if not affinity.required.node_selector_terms:
            raise FieldError(where, "must have at least one term")
        for index, term in enumerate(affinity.required.node_selector_terms):
            _check_node_term(term, f"{where}[{index}]")
    for index, each in enumerate(affinity.preferred):
        _check_node_term(each.preference, f"{path}.preferredDuringSchedulingIgnoredDuringExecution[{index}].preference")


def _check_pod_affinity(affinity: PodAffinity, path: str) -> None:
    for index, term in enumerate(affinity.required):
        _check_pod_term(term, f"{path}.requiredDuringSchedulingIgnoredDuringExecution[{index}]")
    for index, each in enumerate(affinity.preferred):
        where = f"{path}.preferredDuringSchedulingIgnoredDuringExecution[{index}].podAffinityTerm"
        _check_pod_term(each.pod_affinity_term, where)


def _check_pod_term(term: PodAffinityTerm, path: str) -> None:
    check_label_key(term.topology_key, f"{path}.topologyKey")
    check_selector(term.label_selector, f"{path}.labelSelector")
    check_selector(term.namespace_selector, f"{path}.namespaceSelector")


def _check_spread(spec: PodSpec, path: str) -> None:
    seen = set()
    for index, each in enumerate(spec.topology_spread_constraints):
        check_selector(each.label_selector, f"{path}[{index}].labelSelector")
        if (each.topology_key, each.when_unsatisfiable) in seen:
            raise FieldError(
                f"{path}[{index}]", "repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
            )
        seen.add((each.topology_key, each.when_unsatisfiable))
        if each.min_domains and each.when_unsatisfiable != "DoNotSchedule":
            raise FieldError(f"{path}[{index}].minDomains", "needs whenUnsatisfiable: DoNotSchedule")


def _check_tolerations(spec: PodSpec, path: str) -> None:
    for index, each in enumerate(spec.tolerations):
        if each.operator == "Exists" and each.value:
            raise FieldError(f"{path}[{index}].value", "must be empty when the operator is Exists")
        if each.operator != "Exists" and not each.key:
            raise FieldError(f"{path}[{index}].operator", "must be Exists when the key is empty")
