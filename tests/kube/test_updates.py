"""Edits each field of each workload kind and of a claim. labctl must accept or refuse it as the API server does."""

import pytest

import labctl
from labctl.cluster.files.fingerprints import redact_all, without_digest
from labctl.common.errors import InputError
from labctl.kube.objects import unknown_fields
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import amended
from labctl.kube.objects.redact import redact
from labctl.targets.rest import path_of
from tests.analysis.objects import node
from tests.targets.helpers import obj, until

LABELS = {"app": "x"}
CONTAINER = {"name": "app", "image": "pause"}
TEMPLATE = {"metadata": {"labels": LABELS}, "spec": {"containers": [CONTAINER]}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}}
DATA = {"metadata": {"name": "data"}, "spec": CLAIM}
SELECTING = {"selector": {"matchLabels": LABELS}, "template": TEMPLATE}
JOB = {"template": merge(TEMPLATE, {"spec": {"restartPolicy": "Never"}}), "parallelism": 0, "completions": 2}
ON_EVICTION = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
WORKLOADS = {
    "deployment": ("Deployment", SELECTING | {"replicas": 0}),
    "replica-set": ("ReplicaSet", SELECTING | {"replicas": 0}),
    "controller": ("ReplicationController", {"selector": LABELS, "template": TEMPLATE, "replicas": 0}),
    "daemon-set": ("DaemonSet", SELECTING),
    "stateful-set": ("StatefulSet", SELECTING | {"replicas": 0, "serviceName": "a", "volumeClaimTemplates": [DATA]}),
    "job": ("Job", JOB),
    "suspended-job": ("Job", JOB | {"suspend": True}),
    "default-job": ("Job", {"template": JOB["template"], "suspend": True}),
    "indexed-job": ("Job", JOB | {"completionMode": "Indexed", "podFailurePolicy": ON_EVICTION}),
}

ZONES = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
APART = [{"topologyKey": "zone", "labelSelector": {"matchLabels": LABELS}}]
POD_EDITS = [
    {"nodeSelector": {"a": "b"}},
    {"tolerations": [{"operator": "Exists"}]},
    {"schedulingGates": [{"name": "wait"}]},
    {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ZONES}}},
    {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": APART}}},
    {"containers": [CONTAINER | {"image": "pause:2"}]},
    {"containers": [CONTAINER | {"resources": {"requests": {"cpu": "1"}}}]},
    {"terminationGracePeriodSeconds": 30},
    {"terminationGracePeriodSeconds": 5},
    {"activeDeadlineSeconds": 5},
    {"restartPolicy": "OnFailure"},
]
CLAIM_EDITS = [
    *({"resources": {"requests": {"storage": size}}} for size in ("1Gi", "2048Mi", "3Gi", "6Gi", "9Gi")),
    {"resources": {"limits": {"storage": "9Gi"}}},
    {"accessModes": ["ReadWriteMany"]},
    {"storageClassName": "other"},
    {"volumeMode": "Block"},
    {"volumeMode": "Filesystem"},
    {"volumeName": "other"},
    {"selector": {"matchLabels": LABELS}},
    {"dataSource": {"kind": "PersistentVolumeClaim", "name": "other"}},
]
COMMON = [
    {},
    {"template": {"metadata": {"labels": {"new": "label"}}}},
    {"template": {"metadata": {"annotations": {"new": "annotation"}}}},
    *({"template": {"spec": each}} for each in POD_EDITS),
]
SCALED = [{"replicas": 1}, {"minReadySeconds": 5}]
RELABELLED = {"template": {"metadata": {"labels": {"new": "label"}}}}
SELECTORS = [
    RELABELLED | {"selector": {"matchLabels": {"new": "label"}}},
    {"selector": {"matchLabels": None, "matchExpressions": [{"key": "app", "operator": "In", "values": ["x"]}]}},
]
HISTORY = [{"revisionHistoryLimit": 3}, {"revisionHistoryLimit": 10}]
EDITS = {
    "Deployment": [
        *(*SCALED, *SELECTORS, *HISTORY),
        {"paused": True},
        {"progressDeadlineSeconds": 60},
        {"strategy": {"type": "Recreate", "rollingUpdate": None}},
        {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 0}}},
    ],
    "ReplicaSet": [*SCALED, *SELECTORS],
    "ReplicationController": [*SCALED, RELABELLED | {"selector": {"new": "label"}}],
    "DaemonSet": [*SELECTORS, *HISTORY, {"minReadySeconds": 5}, {"updateStrategy": {"type": "OnDelete"}}],
    "StatefulSet": [
        *(*SCALED, *SELECTORS, *HISTORY),
        {"serviceName": "b"},
        {"ordinals": {"start": 1}},
        {"podManagementPolicy": "Parallel"},
        {"podManagementPolicy": "OrderedReady"},
        {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}},
        {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}},
        {"volumeClaimTemplates": []},
        {"volumeClaimTemplates": [DATA | {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}]},
        *({"volumeClaimTemplates": [merge(DATA, {"metadata": {part: LABELS}})]} for part in ("labels", "annotations")),
        *({"volumeClaimTemplates": [merge(DATA, {"spec": each})]} for each in CLAIM_EDITS),
    ],
    "Job": [
        {"parallelism": 3},
        {"completions": 3},
        {"completions": 3, "parallelism": 3},
        {"suspend": False},
        {"suspend": True},
        {"backoffLimit": 1},
        {"activeDeadlineSeconds": 5},
        {"ttlSecondsAfterFinished": 5},
        {"completionMode": "Indexed"},
        {"completionMode": "NonIndexed"},
        {"manualSelector": True},
        {"manualSelector": True, "selector": {"matchLabels": LABELS}},
        {"podFailurePolicy": ON_EVICTION},
        {"podReplacementPolicy": "Failed"},
        {"podReplacementPolicy": "TerminatingOrFailed"},
        {"backoffLimitPerIndex": 1},
        {"maxFailedIndexes": 1},
        {"successPolicy": {"rules": [{"succeededCount": 1}]}},
        {"managedBy": "example.test/queue"},
    ],
}


def test_every_field_of_a_workload_is_edited():
    edited = {name for edits in (COMMON, *EDITS.values()) for edit in edits for name in edit}
    assert edited == set(unknown_fields.CONTROLLER_SPEC.known)


def refusal(cluster, manifest, edit, release="1.34"):
    """Return labctl's reason for refusing the edited manifest, or None."""
    try:
        result = labctl.simulate(node("a"), cluster, merge(manifest, {"spec": edit}), kube_version=release)
    except InputError as error:
        return str(error)
    return next((why for why in result.problems.values() if "would refuse" in why), None)


def assert_agreement(real, manifest, edits, others=()):
    address = manifest["kind"], manifest["metadata"]["name"], manifest["metadata"]["namespace"]
    cluster, path = [real.api.get(*address), *others], path_of(address[0], address[2], address[1])
    answers = [
        (edit, real.refusal("PATCH", path, {"spec": edit}), refusal(cluster, manifest, edit, real.release))
        for edit in edits
    ]
    assert {bool(theirs) for _, theirs, _ in answers} == {True, False}
    wrong = [f"{edit}: {theirs!s:.200} | {ours}" for edit, theirs, ours in answers if bool(theirs) != bool(ours)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", WORKLOADS)
def test_edits_of_a_workload(real, name):
    kind, spec = WORKLOADS[name]
    real.api.create(manifest := obj(kind, name, real.namespace()["metadata"]["name"], spec=spec))
    assert_agreement(real, manifest, COMMON + EDITS[kind])


@pytest.mark.parametrize(("expands", "bound"), [(True, True), (False, True), (True, False)])
def test_edits_of_a_claim(real, expands, bound):
    api, name = real.api, real.namespace()["metadata"]["name"]
    limits = {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "8Gi"}}]}
    others = [
        api.create(obj("StorageClass", name, provisioner="example.test/disk", allowVolumeExpansion=expands)),
        api.create(obj("LimitRange", name, name, spec=limits)),
    ]
    if bound:
        volume = {"accessModes": CLAIM["accessModes"], "capacity": {"storage": "2Gi"}, "hostPath": {"path": "/data"}}
        others.append(api.create(obj("PersistentVolume", name, spec=volume | {"storageClassName": name})))
    api.create(manifest := obj("PersistentVolumeClaim", name, name, spec=CLAIM | {"storageClassName": name}))
    until(real.target, lambda: not bound or api.get(manifest["kind"], name, name)["status"]["phase"] == "Bound")
    assert_agreement(real, manifest, CLAIM_EDITS, others)


def stored(manifest, **status):
    return amended(manifest, metadata={"uid": "u"}, status=status)


BOUND = {"phase": "Bound", "capacity": {"storage": "1Gi"}}
STOPPED = {"startTime": "2026-01-01T00:00:00Z", "conditions": [{"type": "Suspended", "status": "True"}]}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "edit", "first_to_accept"),
    [
        (*WORKLOADS["indexed-job"], {}, {"completions": 3, "parallelism": 3}, 27),
        (*WORKLOADS["suspended-job"], {}, {"template": {"spec": POD_EDITS[6]}}, 36),
        (*WORKLOADS["suspended-job"], STOPPED, {"template": {"spec": POD_EDITS[0]}}, 36),
        ("StatefulSet", WORKLOADS["stateful-set"][1] | HISTORY[1], {}, HISTORY[0], 33),
        ("PersistentVolumeClaim", CLAIM, BOUND, {"resources": {"requests": {"storage": "1500Mi"}}}, 32),
        ("PersistentVolumeClaim", CLAIM, {}, {"storageClassName": "late"}, 26),
    ],
)
def test_what_newer_releases_accept(kind, spec, status, edit, first_to_accept):
    manifest = obj(kind, "x", spec=spec)
    assert refusal(stored(manifest, **status), manifest, edit, f"1.{first_to_accept - 1}")
    assert not refusal(stored(manifest, **status), manifest, edit, f"1.{first_to_accept}")


def test_a_field_that_an_old_snapshot_lacks_is_no_change():
    manifest = obj("StatefulSet", "x", spec=WORKLOADS["stateful-set"][1])
    old = without_digest(amended(redact(stored(manifest)), spec={"serviceName": None}))
    assert not refusal(old, manifest, {})


@pytest.mark.parametrize(
    ("edit", "verdict"), [({"tolerations": [{"operator": "Exists"}]}, "pass"), ({"hostname": "other"}, "unknown")]
)
def test_a_suspended_job_over_a_snapshot(edit, verdict):
    manifest = obj("Job", "x", spec=WORKLOADS["suspended-job"][1])
    snapshot = [node("a"), *redact_all([stored(manifest)])]
    assert labctl.simulate(snapshot, merge(manifest, {"spec": {"template": {"spec": edit}}})).verdict == verdict
    assert "immutable" in refusal(snapshot[1], manifest, {"template": {"spec": POD_EDITS[5]}})


def test_growth_is_unknown_without_the_storage_class():
    manifest = obj("PersistentVolumeClaim", "x", spec=CLAIM | {"storageClassName": "fast"})
    larger = merge(manifest, {"spec": {"resources": {"requests": {"storage": "9Gi"}}}})
    assert labctl.simulate(node("a"), stored(manifest, **BOUND), larger).verdict == "unknown"
