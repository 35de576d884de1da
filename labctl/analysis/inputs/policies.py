"""Finds the cluster's admission policies that may deny an applied workload or its pods.

labctl runs no policy, so it reads only whether one is enforced and what it matches. A condition in a policy's own
language is taken to hold.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from labctl.cluster.files.helm import is_hook
from labctl.cluster.files.read import Manifest
from labctl.kube.admission import NAMESPACE_LABEL
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import FieldError, convert, map_at, maps_at
from labctl.kube.objects.kinds import Object, group_of
from labctl.kube.objects.selectors import LabelSelector, flatten, matches

_BUILT_IN = "admissionregistration.k8s.io"
_GROUPS = {"Deployment": "apps", "ReplicaSet": "apps", "StatefulSet": "apps", "DaemonSet": "apps"}
_GROUPS |= {"Job": "batch", "CronJob": "batch"}
# The kinds that lie between a workload and its pods.
_CREATES = {"Deployment": "ReplicaSet", "CronJob": "Job"}


class _Request(NamedTuple):
    """What a policy's match rules can see of a request to the API server."""

    operation: str
    kind: str
    namespace: str
    name: str  # empty if a controller chooses it
    labels: Object
    namespace_labels: Object | None  # None if the files leave the namespaces out


def is_policy(obj: Object) -> bool:
    """Whether an object configures admission, as a policy, a policy's binding or a webhook."""
    group = group_of(obj)
    is_kyvernos = group in ("kyverno.io", "policies.kyverno.io") and obj["kind"].endswith("Policy")
    return is_kyvernos or group in (_BUILT_IN, "constraints.gatekeeper.sh", "mutations.gatekeeper.sh")


def unjudged(stored: Iterable[Object], applied: Sequence[Manifest], cluster: Cluster) -> dict[str, str]:
    """Return each enforced policy among the `stored` objects that matches an applied workload, with the reason."""
    policies, found = list(filter(is_policy, stored)), {}
    requests = [(each.ref, request) for each in applied for request in _requests(each, cluster)] if policies else []
    for policy in policies:
        may_deny, metadata = _matcher(policy, policies), policy["metadata"]
        in_scope = (each for each in requests if metadata.get("namespace") in (None, "", each[1].namespace))
        if ref := next((ref for ref, request in in_scope if may_deny(request)), None):
            subject = "/".join(
                str(each) for each in (policy["kind"], *map(metadata.get, ("namespace", "name"))) if each
            )
            found[subject] = f"this enforced policy covers {' '.join(ref)} or its pods, and labctl does not run it"
    return found


def _requests(manifest: Manifest, cluster: Cluster) -> Iterator[_Request]:
    """Yield the requests that applying a workload or a pod leads to."""
    kind, namespace = manifest.ref.kind, manifest.ref.namespace
    if not (template := manifest.pod_template):
        return
    is_unknown = "Namespace" in cluster.gaps.kinds and namespace not in cluster.objects["Namespace"]
    labels = None if is_unknown else dict(cluster.namespace_labels(namespace))
    operation = "UPDATE" if manifest.original and not is_hook(manifest.obj) else "CREATE"
    yield _Request(operation, kind, namespace, manifest.ref.name, map_at(manifest.obj, "metadata", "labels"), labels)
    for created in () if kind == "Pod" else {_CREATES.get(kind, "Pod"), "Pod"}:
        yield _Request("CREATE", created, namespace, "", map_at(template, "metadata", "labels"), labels)


def _matcher(policy: Object, policies: Sequence[Object]) -> Callable[[_Request], bool]:
    """Return a function that says whether a policy is enforced for a request."""
    spec, group = map_at(policy, "spec"), group_of(policy)
    if group == "constraints.gatekeeper.sh":
        return partial(_gatekeeper_may_deny, spec)
    if group == "kyverno.io":
        return lambda request: any(_kyverno_may_deny(spec, rule, request) for rule in maps_at(spec, "rules"))
    bindings = [spec] if group == "policies.kyverno.io" else []  # these name their own actions
    if policy["kind"] == "ValidatingAdmissionPolicy":
        bindings = [map_at(each, "spec") for each in policies if each["kind"] == "ValidatingAdmissionPolicyBinding"]
        bindings = [each for each in bindings if each.get("policyName") == policy["metadata"].get("name")]
    denying = [map_at(each, "matchResources") for each in bindings if "Deny" in _texts(each, "validationActions")]
    constraints = map_at(spec, "matchConstraints")
    return lambda request: any(_covers(each, request) and _covers(constraints, request) for each in denying)


def _covers(match: Object, request: _Request) -> bool:
    """Whether a policy's matchConstraints, or a binding's matchResources, cover a request."""

    def is_named_by(rule: Object) -> bool:
        resource = f"{request.kind.lower()}s"
        return (
            _allows(rule, "operations", request.operation)
            and _allows(rule, "apiGroups", _GROUPS.get(request.kind, ""))
            and bool({"*", "*/*", resource, f"{resource}/*"} & {*_texts(rule, "resources")})
            and _allows(rule, "resourceNames", request.name)
            and rule.get("scope") != "Cluster"
        )

    rules = maps_at(match, "resourceRules")
    return (
        (not rules or any(map(is_named_by, rules)))
        and not any(map(is_named_by, maps_at(match, "excludeResourceRules")))
        and _selects(match, "objectSelector", request)
    )


def _gatekeeper_may_deny(spec: Object, request: _Request) -> bool:
    match, group = map_at(spec, "match"), _GROUPS.get(request.kind, "")
    actions = [spec.get("enforcementAction") or "deny"]
    if actions == ["scoped"]:
        actions = [each.get("action") for each in maps_at(spec, "scopedEnforcementActions")]
    kinds = maps_at(match, "kinds") or [{}]
    return (
        "deny" in actions
        and match.get("scope") != "Cluster"
        and any(_allows(each, "apiGroups", group) and _allows(each, "kinds", request.kind) for each in kinds)
        and _allows(match, "namespaces", request.namespace)
        and not (match.get("excludedNamespaces") and _allows(match, "excludedNamespaces", request.namespace))
        and (not request.name or _allows(match, "name", request.name))
        and _selects(match, "labelSelector", request)
    )


def _kyverno_may_deny(spec: Object, rule: Object, request: _Request) -> bool:
    def is_enforced(check: Object) -> bool:
        overrides = maps_at(check, "failureActionOverrides") or maps_at(spec, "validationFailureActionOverrides")
        actions = (each.get("action") for each in overrides if _kyverno_covers(each, request))
        action = next(actions, None) or check.get("failureAction") or spec.get("validationFailureAction")
        return str(action).lower() == "enforce"

    def holds(block: Object, *, if_unsure: bool) -> bool:
        def covers(each: Object) -> bool:
            resources = map_at(each, "resources")
            # The files do not show who applies them, the names of new pods, or what a webhook adds.
            is_unsure = any(map(each.get, ("subjects", "roles", "clusterRoles"))) or resources.get("annotations")
            is_unsure = is_unsure or (not request.name and (resources.get("names") or resources.get("name")))
            is_unsure = is_unsure or (request.namespace_labels is None and resources.get("namespaceSelector"))
            return (if_unsure if is_unsure else bool(resources)) and _kyverno_covers(resources, request)

        every = maps_at(block, "all")
        return all(map(covers, every)) if every else any(map(covers, maps_at(block, "any") or [block]))

    checks = filter(None, (map_at(rule, "validate"), *maps_at(rule, "verifyImages")))
    return (
        spec.get("admission") is not False
        and any(map(is_enforced, checks))
        and holds(map_at(rule, "match"), if_unsure=True)
        and not holds(map_at(rule, "exclude"), if_unsure=False)
    )


def _kyverno_covers(resources: Object, request: _Request) -> bool:
    kinds = [each.rpartition("/")[2] for each in _texts(resources, "kinds")]  # a kind may follow its group and version
    return (
        _allows({"kinds": kinds}, "kinds", request.kind)
        and _allows(resources, "operations", request.operation)
        and _allows(resources, "namespaces", request.namespace)
        and (not request.name or all(_allows(resources, field, request.name) for field in ("name", "names")))
        and _selects(resources, "selector", request)
    )


def _selects(match: Object, field: str, request: _Request) -> bool:
    """Whether the label selector in `field`, and the namespaceSelector, may both select a request's object."""
    try:
        of_object, of_namespace = (
            flatten(convert(map_at(match, each), LabelSelector)) or () for each in (field, "namespaceSelector")
        )
    except FieldError:
        return True
    labels = request.namespace_labels
    if labels is None:
        labels = {NAMESPACE_LABEL: request.namespace}
        of_namespace = tuple(each for each in of_namespace if each.key == NAMESPACE_LABEL)
    has_wildcard = "*" in str(match.get(field))  # only Kyverno allows one
    return (has_wildcard or matches(of_object, request.labels)) and matches(of_namespace, labels)


def _allows(rule: Object, field: str, value: str) -> bool:
    """Whether a field has no patterns, or has one that matches the value."""
    return any(fnmatchcase(value, pattern) for pattern in _texts(rule, field) or ["*"])


def _texts(rule: Object, field: str) -> list[str]:
    value: Any = rule.get(field) or []
    return list(map(str, value if isinstance(value, list) else [value]))
