"""The API server's rules on updates of a Service."""

from labctl.kube.objects.fields import map_at, maps_at
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.validation.errors import invalid_value

_WITH_NODE_PORTS = ("NodePort", "LoadBalancer")


def without_fields_of_old_type(before: Object, after: Object) -> Object:
    """Return an updated Service without the unchanged fields that only its old type allows, as the API server does.

    A snapshot lacks some of those fields, and they then count as unchanged.
    """
    old, new, dropped = map_at(before, "spec"), map_at(after, "spec"), []
    if old.get("type") == "LoadBalancer" != new.get("type"):
        dropped.append("loadBalancerClass")
    if _is_external(old) and not _is_external(new):
        dropped.append("externalTrafficPolicy")
    changes: Object = {name: None for name in dropped if name in new and old.get(name, new[name]) == new[name]}
    if old.get("type") in _WITH_NODE_PORTS and new.get("type") not in _WITH_NODE_PORTS:
        allocated, ports = [each.get("nodePort") for each in maps_at(old, "ports")], maps_at(new, "ports")
        if ports and all(each["nodePort"] in allocated for each in ports if each.get("nodePort")):
            changes["ports"] = [each | {"nodePort": None} for each in ports]
    return amended(after, spec=changes) if new and changes else after


def check_cluster_ip(before: Object, after: Object) -> None:
    """Refuse a change of a Service's primary address. An update that omits the address keeps it."""
    old, new = map_at(before, "spec"), map_at(after, "spec")
    was, now = (each.get("clusterIP") or _first(each.get("clusterIPs")) for each in (old, new))
    if was and now and was != now and "ExternalName" not in (old.get("type"), new.get("type")):
        raise invalid_value("spec.clusterIPs[0]", now, "may not change once set")


def _first(items: object) -> object:
    return items[0] if isinstance(items, list) and items else None


def _is_external(spec: Object) -> bool:
    return spec.get("type") in _WITH_NODE_PORTS or bool(spec.get("externalIPs") and spec.get("type") != "ExternalName")
