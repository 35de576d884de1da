"""Protecting other people's pods while an exercise makes the API server copy zone and region labels onto pods.

The API server copies a node's zone and region onto each pod that gets that node, over any value of the pod's own.
A taint cannot keep out a pod that tolerates everything or names its node. So an admission policy refuses pods that
set those labels themselves, for as long as the copying lasts, and other pods lose the copied labels afterwards.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from labctl.common.errors import ApiError
from labctl.common.progress import Progress
from labctl.kube.objects.controllers import CONTROLLERS, Controller
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import KINDS, LAST_APPLIED, Object, key
from labctl.kube.objects.types import Named
from labctl.surgery.journal.entries import Setting, is_ours
from labctl.surgery.managed_labels import OURS
from labctl.targets.base import Api

PREFIXES = ("topology.kubernetes.io/", "topology.k8s.io/")
POLICY_KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
POLICY_NAME = "labctl-protect-topology-labels"
POLICY_DELAY = 3  # seconds to wait for a new policy to apply; the API server reloads its policies every second


def policy(keys: Sequence[str], target: str) -> list[Object]:
    """Return an admission policy and its binding, which refuse other people's new pods that set one of these labels."""
    # A label that the pod's creator set is in managedFields. A label that the API server copied is not.
    labels = "m.?fieldsV1[?'f:metadata'][?'f:labels'].orValue({})"
    sets_one = " || ".join(f"'f:{name}' in {labels}" for name in keys)
    validation = {
        "expression": f"!object.metadata.?managedFields.orValue([]).exists(m, {sets_one})",
        "message": f"a labctl exercise is running that would overwrite this pod's {' or '.join(keys)} label. "
        f"Try again when it has ended, or run `labctl teardown --on {target}`",
    }
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    not_ours = [{"key": name, "operator": "NotIn", "values": [value]} for name, value in OURS.items()]
    match = {"resourceRules": [pods], "objectSelector": {"matchExpressions": not_ours}}
    specs = (
        {"failurePolicy": "Ignore", "matchConstraints": match, "validations": [validation]},
        {"policyName": POLICY_NAME, "validationActions": ["Deny"]},
    )
    return [
        {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": POLICY_NAME}, "spec": spec}
        for kind, spec in zip(POLICY_KINDS, specs, strict=True)
    ]


def on_some_node(api: Api, keys: Sequence[str]) -> bool:
    """Whether any node has one of these labels."""
    return any(name in keys for node in api.list("Node") for name in node["metadata"].get("labels") or ())


def remove_from_pods(api: Api, node: str, fake: Mapping[str, Setting], progress: Progress) -> None:
    """Remove the node's fake topology labels from its pods. A pod that had its own value gets that value back."""
    for pod in api.list("Pod") if fake else ():
        metadata = pod["metadata"]
        labels = metadata.get("labels") or {}
        copied = [name for name in fake if name in labels and is_ours(fake[name], labels[name])]
        if pod["spec"].get("nodeName") != node or not copied:
            continue
        # A label that the API server copied is not in managedFields.
        own, written = _own_labels(api, pod), str(metadata.get("managedFields"))
        unknown = [name for name in copied if name not in own and f"f:{name}" in written]
        for name in unknown:
            progress.note(
                f"warning: {key(pod)} set {name} itself, and has {node}'s {labels[name]} now. Check that label."
            )
        if wanted := {name: own.get(name) for name in copied if name not in unknown and own.get(name) != labels[name]}:
            try:
                api.patch("Pod", metadata["name"], metadata["namespace"], {"metadata": {"labels": wanted}})
            except ApiError as error:
                if error.status != 404:
                    raise


def _own_labels(api: Api, pod: Object) -> Object:
    """Return the labels that a pod was meant to have, from its controller's template or its last `kubectl apply`."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        if owner["kind"] in CONTROLLERS and (found := api.get(owner["kind"], owner["name"], metadata["namespace"])):
            return convert(found, Controller).labels
    with suppress(msgspec.DecodeError):
        applied = (metadata.get("annotations") or {}).get(LAST_APPLIED, "")
        return msgspec.json.decode(applied, type=Named).metadata.labels
    return {}
