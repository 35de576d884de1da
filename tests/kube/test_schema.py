"""Spoils each field of typical objects in turn. labctl must accept or refuse each result as the API server does."""

import copy
import json
from functools import reduce
from operator import getitem

import pytest

import labctl
from labctl.analysis.inputs import files
from labctl.common.errors import ApiError, InputError
from labctl.kube.objects.fields import merge
from labctl.kube.validation import schema, schema_table
from labctl.kube.versions.releases import DEFAULT
from labctl.kube.versions.removed_apis import removal
from tests.analysis.next_questions.objects import stored
from tests.analysis.objects import deployment, node
from tests.analysis.test_check import made
from tests.analysis.test_upgrades import CASES, of_release

TYPICAL = list(files.read([CASES.parent / "typical_objects.yaml"])[0].objects())
CLAIM = next(each for each in TYPICAL if each["kind"] == "PersistentVolumeClaim")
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
        loaded = labctl.load(node("a"), obj, kube_version=release).admitted[0]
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
    answers = [(edit, real_refusal(real, other), refusal(other, real.release)) for edit, other in spoiled(obj)]
    assert {bool(theirs) for _, theirs, _ in answers} == {True, False}
    wrong = [f"{edit}: {str(theirs)[-150:]} | {ours}" for edit, theirs, ours in answers if bool(theirs) != bool(ours)]
    wrong = [each for each in wrong if not any(known in each for known in DIFFERENCES)]
    assert not wrong, "\n".join(wrong)


def test_the_table_has_every_field_that_the_api_server_has(real):
    def missing(shape, described):
        theirs = types[described["$ref"].rpartition("/")[2]]["properties"]
        ours = {name: each.strip("[]") for name, each in schema.fields_of(shape).types.items()}
        yield from (f"{shape}.{name}" for name in theirs.keys() - ours.keys())
        for name in theirs.keys() & ours.keys():
            if ours[name] in schema_table.TYPES:
                yield from missing(ours[name], theirs[name].get("items", theirs[name]))

    types = real.api.request("GET", "/openapi/v2")["definitions"]
    kinds = {
        f"{each['group']}/{each['version']} {each['kind']}".lstrip("/"): {"$ref": name}
        for name, described in types.items()
        for each in described.get("x-kubernetes-group-version-kind", ())
    }
    assert not {field for kind in schema_table.KINDS for field in missing(kind, kinds[kind])}


def with_container(**fields):
    return deployment("web", 1, containers=[{"name": "web", "image": "web", **fields}])


@pytest.mark.parametrize(
    "fields",
    [
        {"env": [{"name": "A", "valueFrom": {"futureRef": {}}}]},
        {"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "status.future"}}}]},
        {"terminationMessagePolicy": "Future"},
    ],
)
def test_a_newer_release_may_have_other_fields_and_choices(fields):
    assert refusal(with_container(**fields))
    assert refusal(with_container(**fields), "1.40") is None
    assert refusal(stored(with_container(**fields))) is None


def test_the_rule_on_env_names_was_relaxed_in_1_32():
    obj = with_container(env=[{"name": "Logging:Level"}])
    assert "environment variable name" in refusal(obj, "1.31")
    assert refusal(obj, "1.32") is None


def test_what_the_api_server_overlooks_is_accepted():
    assert refusal(with_container(envFrom=[{"secretRef": {"name": "web-", "optional": True}}])) is None
    assert refusal(deployment("web", 1, serviceAccount="Not used", serviceAccountName="web")) is None
    role = made("rbac.authorization.k8s.io/v1", "ClusterRole")
    assert refusal(merge(role, {"metadata": {"namespace": "Not used"}})) is None


def test_a_manifest_may_omit_the_fields_of_a_claim_that_no_tool_has_applied():
    partial = made("v1", "PersistentVolumeClaim", "data", spec={"resources": CLAIM["spec"]["resources"]})
    applied = {"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(CLAIM)}}}
    assert labctl.simulate(node("a"), stored(CLAIM), partial).verdict == "pass"
    assert labctl.simulate(node("a"), stored(merge(CLAIM, applied)), partial).verdict == "fail"
    assert "accessModes: Required" in refusal(partial)


def test_a_kind_may_outlast_the_rest_of_its_api_version():
    assert "1.16" in removal("extensions/v1beta1", "NetworkPolicy", DEFAULT)
    assert "1.22" in removal("extensions/v1beta1", "Ingress", DEFAULT)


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
