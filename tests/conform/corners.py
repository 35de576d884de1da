"""Constructed cases for situations that random cases rarely reach. Their answers come from the real scheduler."""

import hashlib

from labctl.conform.cases import Case
from labctl.conform.generate import cluster
from labctl.conform.generate.choices import HOST, OLD_ZONE, ZONE, make, requirement
from labctl.conform.generate.placement import REQUIRED

LONG_DRIVER = "a-driver-whose-name-is-too-long-for-a-resource.test"
LONG_LIMIT = f"attachable-volumes-csi-{LONG_DRIVER[:23]}{hashlib.sha1(LONG_DRIVER.encode()).hexdigest()[:16]}"
ROOM = {"cpu": 8, "memory": "8Gi", "pods": 110}
LATE = {"volumeBindingMode": "WaitForFirstConsumer"}
OLD_CLASS = {"annotations": {"volume.beta.kubernetes.io/storage-class": "annotated"}}
ONCE = ["ReadWriteOnce"]
PROFILES = {
    "default-scheduler": {},
    "unscored": {"score": {"disabled": [{"name": "*"}]}},
    "late-zones": {
        "preFilter": {"disabled": [{"name": "VolumeZone"}]},
        "filter": {"disabled": [{"name": "VolumeBinding"}]},
    },
}


def node(name, labels, **room):
    return make("Node", name, metadata={"labels": {HOST: name, **labels}}, status={"allocatable": ROOM | room})


def pod(name, *claims, namespace="default", labels=None, **spec):
    volumes = [{"name": f"v{at}", "persistentVolumeClaim": {"claimName": each}} for at, each in enumerate(claims)]
    spec = {"containers": [{"name": "c", "image": "i"}], "terminationGracePeriodSeconds": 0, "volumes": volumes} | spec
    return make("Pod", name, namespace, {"labels": labels}, spec=spec)


def running(placed, minute):
    return placed | {"status": {"phase": "Running", "startTime": f"2026-01-01T00:0{minute}:00Z"}}


def claim(name, storage_class, namespace="default", modes=ONCE, metadata=None, **spec):
    wants = {"accessModes": modes, "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": storage_class}
    return make("PersistentVolumeClaim", name, namespace, metadata, spec=wants | spec)


def volume(name, *terms, size="1Gi", driver="disk.test", metadata=None, **spec):
    spec |= {"accessModes": ONCE, "capacity": {"storage": size}, "csi": {"driver": driver, "volumeHandle": name}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}}} if terms else {}
    return make("PersistentVolume", name, metadata=metadata, spec=spec, status={"phase": "Available"})


def bound(name, *terms, exists=True, **options):
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [claim(name, "", metadata=done, volumeName=name), *[volume(name, *terms, **options)] * exists]


def hosts(*names):
    return {"matchExpressions": [requirement(HOST, "In", names)]}


def named(*names):
    return {"matchFields": [requirement("metadata.name", "In", [name]) for name in names]}


def only(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def _bound_volumes():
    objects = [
        *bound("on-a", hosts("a")),
        *bound("on-b", hosts("b")),
        *bound("by-field", named("a")),
        *bound("host-or-zone", hosts("a"), {"matchExpressions": [requirement(ZONE, "In", ["z2"])]}),
        *bound("lost-volume", exists=False),
        *bound("old-zone", metadata={"labels": {OLD_ZONE: "z2"}}),
        *bound("long", driver=LONG_DRIVER),
        *bound("attached", driver="one.test"),
        *bound("unattached", driver="one.test"),
        make("CSINode", "a", spec={"drivers": [{"name": "one.test", "nodeID": "a", "allocatable": {"count": 1}}]}),
        make(
            "VolumeAttachment",
            "held",
            spec={"attacher": "one.test", "nodeName": "a", "source": {"persistentVolumeName": "attached"}},
        ),
    ]
    pods = [pod(name, name) for name in ("by-field", "host-or-zone", "old-zone", "long", "attached", "unattached")]
    return objects, [
        *pods,
        pod("two-hosts", "on-a", "on-b"),
        pod("two-hosts-high", "on-a", "on-b", priorityClassName="high"),
        pod("host-against-name", "on-a", affinity=only(named("b"))),
        pod("lost-second", "on-a", "lost-volume"),
        pod("lost-late", "old-zone", "lost-volume", schedulerName="late-zones"),
    ]


def _waiting_claims():
    classes = ("manual", "annotated", "attributes")
    objects = [
        *(make("StorageClass", name, provisioner="kubernetes.io/no-provisioner", **LATE) for name in classes),
        volume("small", hosts("a", "b"), storageClassName="manual"),
        volume("large", hosts("b"), size="2Gi", storageClassName="manual"),
        volume("annotated", hosts("c"), metadata=OLD_CLASS),
        volume("gold", hosts("a"), storageClassName="attributes", volumeAttributesClassName="gold"),
        volume("plain", hosts("b"), storageClassName="attributes"),
        claim("first", "manual"),
        claim("second", "manual"),
        claim("annotated", "annotated"),
        claim("gold", "attributes", volumeAttributesClassName="gold"),
        claim("plain", "attributes"),
        claim("selected", "manual", metadata={"annotations": {"volume.kubernetes.io/selected-node": "gone"}}),
    ]
    pods = [pod(name, name) for name in ("annotated", "gold", "plain", "selected")]
    return objects, [*pods, pod("two-claims", "first", "second"), pod("one-claim-twice", "first", "first")]


def _exclusive_claims():
    """Preemption mistakes a claim of the same name in another namespace for the one in use."""
    objects = [
        make("StorageClass", "anywhere", provisioner="disk.test", **LATE),
        *(claim("sole", "anywhere", namespace, ["ReadWriteOncePod"]) for namespace in ("default", "team-a")),
        running(pod("holder", "sole", nodeName="a", priorityClassName="mid"), 1),
        running(pod("namesake", "sole", namespace="team-a", nodeName="b", priorityClassName="low"), 2),
    ]
    return objects, [pod("rival", "sole", priorityClassName="high"), pod("weak-rival", "sole")]


def _without_volumes():
    avoids = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "shy"}}}]}}
    nominee = pod("nominee", affinity=avoids, nodeSelector={"nowhere": "true"}, priorityClassName="top")
    return [nominee | {"status": {"nominatedNodeName": "a"}}], [
        pod("shy", labels={"app": "shy"}),
        pod("one-term-conflicts", affinity=only(named("a", "b"), named("c"))),
        pod("unscored", schedulerName="unscored"),
        pod("gated", schedulingGates=[{"name": "example.test/wait"}]),
    ]


def _many_disks():
    """Each side of the limits that a node has when it gives none: 25 on a Nitro instance, and otherwise 39."""
    disks = [{"name": f"v{at}", "awsElasticBlockStore": {"volumeID": f"vol-{at}"}} for at in range(40)]
    return [], [pod(f"disks-{count}", volumes=disks[:count]) for count in (25, 26, 39, 40)]


def case(release):
    objects = [
        *cluster.LASTING,
        *(make("PriorityClass", name, value=value) for name, value in cluster.PRIORITIES.items()),
        make("PriorityClass", "top", value=9500, preemptionPolicy="Never"),
        node("a", {ZONE: "z1", "node.kubernetes.io/instance-type": "m5.large"}),
        node("b", {ZONE: "z2"}, **{LONG_LIMIT: 0}),
        node("c", {}),
    ]
    pods = []
    parts = [
        _bound_volumes,
        _waiting_claims,
        _without_volumes,
        *[_exclusive_claims, _many_disks] * (release.minor > 25),
    ]
    for its_objects, its_pods in (part() for part in parts):
        objects += its_objects
        pods += its_pods
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": name, "plugins": plugins} for name, plugins in PROFILES.items()],
    }
    return Case("corners", release.name, config, objects, pods)


def batch(release):
    """Like pods, of which each node takes one, on nodes of which some tie. One filter thread keeps their order."""
    nodes = [node(f"n{index}", {}, cpu=cpu) for index, cpu in enumerate((4, 4, 8, 8, 4, 16, 8, 16, 4))]
    holder = {"name": "c", "image": "pause", "ports": [{"containerPort": 80, "hostPort": 80}]}
    pods = [pod(f"p{index}", containers=[holder | {"resources": {"requests": {"cpu": 1}}}]) for index in range(4)]
    no_spreading = {"name": "PodTopologySpread", "args": {"defaultingType": "List"}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "parallelism": 1,
        "profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [no_spreading]}],
    }
    return Case("batch", release.name, config, nodes, pods, sequence=True)
