"""Spoils each field of typical objects in turn. labctl must accept or refuse each result as the API server does."""

import copy
from functools import reduce
from operator import getitem

import pytest

import labctl
from labctl.analysis.inputs import files
from labctl.common.errors import ApiError, InputError
from labctl.kube.objects.fields import merge
from labctl.kube.validation import schema, schema_table
from tests.analysis.objects import deployment, node
from tests.analysis.test_check import made
from tests.analysis.test_upgrades import CASES, of_release

TYPICAL = list(files.read([CASES.parent / "typical_objects.yaml"])[0].objects())
# labctl lets a workload omit its template and an autoscaler its target's version, and refuses an empty protocol.
DIFFERENCES = ("spec.template: 'removed'", "spec.scaleTargetRef.apiVersion:", "containers.0.ports.0.protocol: ''")
OTHER_VALUES = {str: ["", "Not valid!", 5], int: [-1, 70000, "5"], bool: ["true"], list: [[]], dict: [{}]}


def paths(value, path=()):
    for step in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield (*path, step)
        yield from paths(value[step], (*path, step))


def spoiled(obj):
    """Yield a description and a copy of the object for each way to change, remove, misspell or repeat one field."""
    for *parent, last in (each for each in paths(obj) if each[0] not in ("apiVersion", "kind")):
        old = reduce(getitem, parent, obj)[last]
        for edit in (*OTHER_VALUES[type(old)], "removed", "misspelt" if isinstance(last, str) else "repeated"):
            holder = reduce(getitem, parent, other := copy.deepcopy(obj))
            if edit == "repeated":
                holder.append(old)
            elif edit == "misspelt":
                holder[f"{last}x"] = holder.pop(last)
            elif edit == "removed":
                del holder[last]
            else:
                holder[last] = edit
            yield f"{'.'.join(map(str, (*parent, last)))}: {edit!r}", other


def refusal(obj, release="1.34"):
    """Return why the object's file does not load, or why labctl says that the API server would refuse it."""
    try:
        loaded = labctl.load(obj, kube_version=release).admitted[0]
    except InputError as error:
        return str(error)
    return next(iter(loaded.refused.values()), None)


def real_refusal(real, obj):
    version, kind = obj["apiVersion"], obj["kind"].lower()
    plural = {"ingress": "ingresses", "networkpolicy": "networkpolicies"}.get(kind, f"{kind}s")
    scope = "" if kind.startswith("cluster") else "/namespaces/default"
    try:
        real.api.request(
            "POST",
            f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}?dryRun=All&fieldValidation=Strict",
            obj,
        )
    except ApiError as error:
        return str(error)
    return None


@pytest.mark.parametrize("obj", TYPICAL, ids=lambda obj: obj["kind"])
def test_a_typical_object_is_accepted(obj):
    assert refusal(obj) is None


@pytest.mark.parametrize("obj", TYPICAL, ids=lambda obj: obj["kind"])
def test_a_spoiled_object_is_refused_if_the_api_server_refuses_it(real, obj):
    answers = [(edit, real_refusal(real, other), refusal(other)) for edit, other in spoiled(obj)]
    assert {bool(theirs) for _, theirs, _ in answers} == {True, False}
    wrong = [f"{edit}: {str(theirs)[-150:]} | {ours}" for edit, theirs, ours in answers if bool(theirs) != bool(ours)]
    wrong = [each for each in wrong if not any(known in each for known in DIFFERENCES)]
    assert not wrong, "\n".join(wrong)


def test_every_type_in_the_table_is_defined():
    for name in (*schema_table.KINDS, *schema_table.TYPES):
        for shape in schema.fields_of(name).types.values():
            assert "|" in shape or shape.strip("[]") in schema.VALUES.keys() | schema_table.TYPES.keys()


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (made("v1", "ConfigMap", data={"port": 80}), "data.port: must be text"),
        (made("v1", "Secret", data={"key": "hunter2"}), "data.key: illegal base64 data"),
        (made("v1", "Service", spec={"ports": [{"port": 80}, {"port": 443}]}), "spec.ports[0].name: Required"),
        (
            made("batch/v1beta1", "CronJob", spec=next(each for each in TYPICAL if each["kind"] == "CronJob")["spec"]),
            "1.25 removed",
        ),
        (deployment("web", 1, securityContext={"runAsUser": "1000"}), "runAsUser: expected int"),
        (deployment("web", 1, securityContext={"readOnlyRootFilesystem": True}), "unknown field"),
    ],
)
def test_a_refusal_fails_the_check_and_quotes_no_secret(obj, words):
    result = labctl.simulate(node("a"), obj)
    assert result.verdict == "fail"
    assert words in str(result.problems) and "hunter2" not in str(result.problems)


def test_whether_a_charts_unknown_field_is_refused_depends_on_the_version_of_helm():
    chart = deployment("web", 1, securityContext={"readOnlyRootFilesystem": True})
    assert labctl.simulate(node("a"), chart, helm_release="r").verdict == "unknown"
    installed = of_release(merge(deployment("web", 1), {"metadata": {"uid": "u", "generation": 1}}), "default")
    assert labctl.simulate(node("a"), installed, chart, helm_release="r").verdict == "pass"


def test_a_removed_api_version_in_a_chart_may_come_from_how_it_was_rendered():
    budget = made("policy/v1beta1", "PodDisruptionBudget", spec={"minAvailable": 1, "selector": {}})
    assert labctl.simulate(node("a"), budget, helm_release="r").verdict == "unknown"


@pytest.mark.parametrize(("label", "verdict"), [("true", "pass"), ("false", "fail")])
def test_admin_access_to_devices_needs_the_namespaces_label(label, verdict):
    namespace = merge(
        made("v1", "Namespace", "default", "u"),
        {"metadata": {"labels": {"resource.kubernetes.io/admin-access": label}}},
    )
    devices = {"requests": [{"name": "all", "exactly": {"deviceClassName": "gpu", "adminAccess": True}}]}
    template = made("resource.k8s.io/v1", "ResourceClaimTemplate", spec={"spec": {"devices": devices}})
    assert labctl.simulate(node("a"), namespace, template, kube_version="1.34").verdict == verdict
