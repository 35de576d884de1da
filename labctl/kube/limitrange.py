"""The LimitRanger admission plugin: a namespace's default requests and limits, and its bounds on them."""

from collections.abc import Iterator, Sequence

from labctl.kube.objects import quantity, resources
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.resources import Totals, in_milli
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Limit, PodSpec


def set_defaults(spec: Object, limits: Sequence[Limit]) -> None:
    for limit in (each for each in limits if each.type == "Container"):
        default_limits = limit.max | limit.default
        default_requests = limit.min | default_limits | limit.default_request
        for container in spec["containers"] + spec.get("initContainers", []):
            amounts = container.setdefault("resources", {})
            amounts["limits"] = default_limits | amounts.get("limits", {})
            amounts["requests"] = default_requests | amounts.get("requests", {})


def pod_problem(spec: PodSpec, limits: Sequence[Limit]) -> str:
    """Return the API server's message for a pod that breaks the limits, or an empty string."""
    problems: list[str] = []
    for limit in limits:
        for each in spec.containers + spec.init_containers if limit.type == "Container" else ():
            problems += _breaches(limit, in_milli(each.resources.requests), in_milli(each.resources.limits))
        if limit.type == "Pod":
            requests = resources.over_containers(spec, lambda each: in_milli(each.resources.requests))
            ceilings = resources.over_containers(spec, lambda each: in_milli(each.resources.limits))
            pod_level = spec.resources
            problems += _breaches(limit, requests | in_milli(pod_level.requests), ceilings | in_milli(pod_level.limits))
    return _joined(problems)


def claim_problem(claim: Claim, limits: Sequence[Limit]) -> str:
    """Return the API server's message for a claim that breaks the limits, or an empty string."""
    requests = in_milli(claim.spec.resources.requests)
    bounds = (limit for limit in limits if limit.type == "PersistentVolumeClaim")
    return _joined([problem for limit in bounds for problem in _breaches(limit, requests, None)])


def _joined(problems: list[str]) -> str:
    problems = list(dict.fromkeys(problems))
    return f"[{', '.join(problems)}]" if len(problems) > 1 else "".join(problems)


def _breaches(limit: Limit, requests: Totals, ceilings: Totals | None) -> Iterator[str]:
    """Yield a message for each bound that is broken. `ceilings` are the resource limits, and None for a claim."""
    for name, least in in_milli(limit.min).items():
        rule = f"minimum {name} usage per {limit.type} is {quantity.canonical(least, name)}"
        if name not in requests:
            yield f"{rule}.  No request is specified"
        elif requests[name] < least:
            yield f"{rule}, but request is {quantity.canonical(requests[name], name)}"
    for name, most in in_milli(limit.max).items():
        rule = f"maximum {name} usage per {limit.type} is {quantity.canonical(most, name)}"
        side, amounts = ("request", requests) if ceilings is None else ("limit", ceilings)
        if name not in amounts:
            yield f"{rule}.  No {side} is specified"
        elif amounts[name] > most:
            yield f"{rule}, but {side} is {quantity.canonical(amounts[name], name)}"
    for name, ratio in in_milli(limit.max_limit_request_ratio).items() if ceilings is not None else ():
        rule = f"{name} max limit to request ratio per {limit.type} is {quantity.canonical(ratio, 'cpu')}"
        request, ceiling = requests.get(name, 0), (ceilings or {}).get(name, 0)
        if not request or not ceiling:
            side = "limit" if request else "request"
            yield f"{rule}, but no {side} is specified or {side} is 0"
        elif ceiling * 1000 > request * ratio:
            yield f"{rule}, but provided ratio is {ceiling / request:f}"
