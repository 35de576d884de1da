"""Validates a defaulted config against every rule that kube-scheduler checks at any stage of its startup."""

import binascii
import re

from labctl.kube.config.arguments import VALIDATORS
from labctl.kube.config.decoder import version_of
from labctl.kube.config.defaults import enabled_anywhere, names
from labctl.kube.config.field_errors import Problems, invalid, label_name, unique
from labctl.kube.config.registry import VOLUME_LIMITS, Binary
from labctl.kube.config.schema import BIND_ADDRESSES, GROUP, args_type
from labctl.kube.encoding import gotext
from labctl.kube.objects.kinds import Object

JITTER = 1.2


def problems(document: Object, binary: Binary) -> Problems:
    if (burst := document["clientConnection"]["burst"]) < 0:
        yield invalid("clientConnection.burst", burst, "must be non-negative")
    if document["leaderElection"]["leaderElect"]:
        yield from _durations(document["leaderElection"], binary)
        yield from _lock(document["leaderElection"], binary)
    if document["parallelism"] <= 0:
        yield invalid("parallelism", document["parallelism"], "should be an integer value greater than zero")
    for index, profile in enumerate(document["profiles"]):
        yield from _profile(profile, f"profiles[{index}]", version_of(document), binary)
    yield from unique("profiles[{}].schedulerName", [profile["schedulerName"] for profile in document["profiles"]])
    yield from _queue_sort(document)
    for key in BIND_ADDRESSES:
        yield from _bind_address(key, document.get(key, ""))
    yield from _percentage(document, "")
    initial, most = document["podInitialBackoffSeconds"], document["podMaxBackoffSeconds"]
    if initial <= 0:
        yield invalid("podInitialBackoffSeconds", initial, "must be greater than 0")
    if most < initial:
        yield invalid("podMaxBackoffSeconds", most, "must be greater than or equal to PodInitialBackoffSeconds")
    yield from _extenders(document.get("extenders", []))


def _durations(election: Object, binary: Binary) -> Problems:
    times = {key: gotext.nanoseconds(election[key]) for key in ("leaseDuration", "renewDeadline", "retryPeriod")}
    for key, time in times.items():
        if time <= 0:
            yield invalid(f"leaderElection.{key}", election[key], "must be greater than zero")
    if times["leaseDuration"] <= times["renewDeadline"]:
        older = binary.release.lease_message_names_both_durations
        why = "LeaseDuration must be greater than RenewDeadline" if older else "must be greater than `RenewDeadline`"
        yield invalid("leaderElection.leaseDuration", election["leaseDuration"], f"{why} ({election['renewDeadline']})")
    if times["renewDeadline"] <= int(JITTER * times["retryPeriod"]):
        why = f"renewDeadline must be greater than retryPeriod*JitterFactor ({election['retryPeriod']} * {JITTER})"
        yield invalid("leaderElection.renewDeadline", election["renewDeadline"], why)


def _lock(election: Object, binary: Binary) -> Problems:
    locks = ["leases"] + ["endpointsleases", "configmapsleases"] * binary.release.locks_other_than_leases
    if election["resourceLock"] not in locks:
        why = f"resourceLock value must be {' or '.join(map(gotext.quote, locks))}"
        yield invalid("leaderElection.resourceLock", election["resourceLock"], why)
    for key in ("resourceName", "resourceNamespace"):
        if not election[key]:
            yield invalid(f"leaderElection.{key}", "", f"{key} is required")


def _percentage(owner: Object, path: str) -> Problems:
    if not 0 <= (percentage := owner.get("percentageOfNodesToScore", 0)) <= 100:
        yield invalid(f"{path}percentageOfNodesToScore", percentage, "not in valid range [0-100]")


def _profile(profile: Object, path: str, version: str, binary: Binary) -> Problems:
    if not profile["schedulerName"]:
        yield f"{path}.schedulerName: Required value"
    yield from _percentage(profile, f"{path}.")
    for point, plugins in profile["plugins"].items():
        for index, name in enumerate(names(plugins) if point != "multiPoint" else ()):
            yield from _withdrawn(name, f"{path}.plugins.{point}.enabled[{index}]", version, binary)
    entries = profile.get("pluginConfig", [])
    yield from unique(path + ".pluginConfig[{}]", [entry["name"] for entry in entries])
    for index, entry in enumerate(entries):
        name, at = entry["name"], f"{path}.pluginConfig[{index}]"
        yield from _withdrawn(name, at, version, binary)
        # Kube-scheduler's table of validators lists NodeResourcesFit under the wrong name, so its args are validated
        # only if the plugin is enabled.
        if name == "NodeResourcesFitArgs":
            yield invalid(f"{at}.name", name, "has to match plugin args (the plugin is NodeResourcesFit)")
        unchecked = name == "NodeResourcesFit" and name not in enabled_anywhere(profile)
        if name in VALIDATORS and args_type(name, binary.release.minor) and not unchecked:
            yield from VALIDATORS[name](entry["args"], f"{at}.args", binary)


def _withdrawn(name: str, path: str, version: str, binary: Binary) -> Problems:
    """Yield an error for a plugin that the binary has but no longer allows in a v1 config."""
    if (name == "SelectorSpread" and name in binary.plugins() and version == "v1") or (
        name in VOLUME_LIMITS and not binary.release.in_tree_volume_limits_are_valid
    ):
        yield invalid(path, name, f'was invalid in version "{GROUP}/v1"')


def _queue_sort(document: Object) -> Problems:
    first, *others = document["profiles"]
    sorters = names(first["plugins"]["queueSort"])
    if len(sorters) > 1:
        yield invalid("profiles[0].plugins.queueSort.enabled", sorters, "only one queue sort plugin can be enabled")
    why = "queueSort must be the same for all profiles"
    for index, profile in enumerate(others, 1):
        if profile["plugins"]["queueSort"] != first["plugins"]["queueSort"]:
            yield invalid(f"profiles[{index}].plugins.queueSort", profile["plugins"]["queueSort"], why)
        for name in sorters or ["PrioritySort"]:
            if _args(profile, name) != _args(first, name):
                yield invalid(f"profiles[{index}].pluginConfig", name, f"the arguments of {why}")


def _args(profile: Object, plugin: str) -> object:
    return next((entry.get("args") for entry in profile.get("pluginConfig", ()) if entry["name"] == plugin), None)


def _bind_address(key: str, address: str) -> Problems:
    if address and not re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,3}){3}|\[[0-9a-fA-F:.]{2,}\]):0+", address):
        yield invalid(key, address, "must be empty or with an explicit 0 port, after an IP address")


def _extenders(extenders: list[Object]) -> Problems:
    managed = set()
    for index, extender in enumerate(extenders):
        if extender["prioritizeVerb"] and extender["weight"] <= 0:
            yield invalid(f"extenders[{index}].weight", extender["weight"], "must have a positive weight applied to it")
        for place, resource in enumerate(extender.get("managedResources", ())):
            name, at = resource["name"], f"extenders[{index}].managedResources[{place}].name"
            yield from label_name(at, name)
            if "/" not in name or "kubernetes.io/" in name or name.startswith("requests."):
                yield invalid(at, name, "is an invalid extended resource name")
            if name in managed:
                yield invalid(at, name, "duplicate extender managed resource name")
            managed.add(name)
        if "tlsConfig" in extender:
            yield from _tls(extender["tlsConfig"], f"extenders[{index}].tlsConfig")
    if (binders := sum(bool(extender["bindVerb"]) for extender in extenders)) > 1:
        yield invalid(
            "extenders", f"found {binders} extenders implementing bind", "only one extender can implement bind"
        )


def _tls(tls: Object, path: str) -> Problems:
    if tls["insecure"] and (tls["caFile"] or "caData" in tls):
        yield f"{path}: specifying a root certificates file with the insecure flag is not allowed"
    paired = all(tls[f"{part}File"] or f"{part}Data" in tls for part in ("cert", "key"))
    for key in ("caData", "certData", "keyData") if paired else ("caData",):
        if key in tls and b"-----BEGIN " not in binascii.a2b_base64(tls[key]):
            yield f"{path}.{key}: unable to parse bytes as PEM block"
