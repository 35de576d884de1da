"""Labels that arrive with the binding

A pod cannot read its node's labels, but a database may need to know which zone it runs in. Since 1.33, Kubernetes can
copy the node's zone and region labels onto the pod, where the downward API can read them. This looks like the
scheduler's work, but PodTopologyLabels is an admission plugin. It runs in the API server, on each request that assigns
a pod to a node, and the node's values replace any that the pod has.

1.33 and 1.34 copy different label keys, so this exercise sets both kinds on a node. If the node already has a zone or
region, that value is kept. A taint keeps other pods from landing on the node and getting a fake zone. If one of your
pods tolerates the taint, labctl removes the copied labels when it restores the node. The exercise is skipped if one of
your pods could lose a zone label of its own, and while it runs, the API server refuses new pods that set one.

## Steps

1. **Do.** Turn on the feature gate in kube-apiserver's manifest (from 1.35 it is on by default), with the same backup
   and rollback as for the scheduler. On a kubeadm cluster, **the API server is down for about 40 seconds**. Label a
   node, and assign pods to nodes in six different ways.
2. **Observe** which labels each pod ends up with.
3. **Expect** the zone and the region on a scheduled pod, on a pod that bypassed the scheduler, and on a pod that had
   set its own value. Expect no other label to be copied. Expect no labels from a node that does not exist, or from a
   Binding whose target does not have the kind Node.
4. **Teardown** restores the manifest and the node's labels.

## Write down

The label keys that your release copies, and the evidence that the scheduler does not do the copying.
"""

from labctl.lab import Checks, Lab, Object, Record, pod

CLAIM = "PodTopologyLabels is API server admission, and copies a node's zone and region onto the pod."
PART = "extending the scheduler"
POSITION = 2
TOPOLOGY = "pair"
DISRUPTS = "stops the API server for about 40 s"
NODE_LABELS = {
    f"{domain}/{level}": f"lab-{level}"
    for domain in ("topology.kubernetes.io", "topology.k8s.io")
    for level in ("zone", "region")
} | {"lesson/rack": "lab-rack"}
COPIED_TO = ("scheduled", "named-node", "own-value")


def do(lab: Lab) -> None:
    keys = lab.release.topology_labels
    lab.need(keys, "Kubernetes 1.33 or later")
    (node,) = lab.pick(1)
    lab.enable_api_feature("PodTopologyLabelsAdmission")
    lab.taint(node, "lesson", "004")
    site = lab.vary("site", "lab", ("north", "south", "east", "west", "hill", "lake", "city", "port"))
    labels = {key: node.labels.get(key, value.replace("lab", site)) for key, value in NODE_LABELS.items()}
    lab.label(node, labels)

    there: Object = {"on": [node], "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}
    scheduled = [pod("scheduled", **there), pod("own-value", labels={keys[0]: "my-own"}, **there)]
    lab.place("scheduled", *scheduled)
    direct = [pod("named-node", nodeName=node.name), pod("missing-node", nodeName="no-such-node")]
    by_hand = {kind: pod(f"bound-to-{kind.lower() or 'no-kind'}", schedulerName="nobody") for kind in ("", "Pod")}
    for each in (*direct, *by_hand.values()):
        lab.create(each)
    lab.note("refusals", [lab.bind(each, {"kind": kind, "name": node.name}) for kind, each in by_hand.items()])

    pods = [lab.get(each)["metadata"] for each in (*scheduled, *direct, *by_hand.values())]
    lab.note("labels", {pod["name"]: {k: v for k, v in pod["labels"].items() if k in NODE_LABELS} for pod in pods})
    lab.note("predicted", {key: labels[key] for key in keys})

    copied = lab.record.facts["labels"]
    asked = (
        f"Pod own-value was created with the label {keys[0]}=my-own, and was then scheduled to {node.name}. What "
        "is the value of that label now?"
    )
    among = ["my-own", *(labels[key] for key in keys)]
    lab.ask.name("own value", asked, copied["own-value"][keys[0]], among=among, why="The node's value overwrites it.")
    asked = (
        f"Pod named-node was created with nodeName: {node.name}, so the scheduler never handled it. Does it get "
        "the node's zone and region labels?"
    )
    lab.ask.yes_or_no("no scheduler", asked, bool(copied["named-node"]), why="The API server does the copying.")
    asked = "The node also has the label lesson/rack. Is that label copied to a pod that is scheduled there?"
    lab.ask.yes_or_no(
        "other labels", asked, "lesson/rack" in copied["scheduled"], why="Only the zone and the region are copied."
    )


def observe(lab: Lab) -> None:
    lab.show.table("The node's labels that each pod has", ["pod", "labels"], lab.record.facts["labels"].items())
    lab.show.text("The API's answer to a binding whose target is a Pod", str(lab.record.facts["refusals"][1]))


def expect(seen: Record, check: Checks) -> None:
    for name, labels in seen.facts["labels"].items():
        check.equal(f"{name} has the predicted labels", labels, seen.facts["predicted"] if name in COPIED_TO else {})
    check.real("the keys that are copied", sorted(seen.facts["labels"]["scheduled"]))
    check.real("bindings refused: with no kind, and of kind Pod", [bool(text) for text in seen.facts["refusals"]])
