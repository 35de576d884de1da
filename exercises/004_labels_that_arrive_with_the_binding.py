"""Labels that arrive with the binding

A pod cannot read its node's labels, yet a database wants to know which zone it is in. Since 1.33 Kubernetes can copy
the zone and the region onto the pod, where the downward API reaches them. It looks like the scheduler's work. But
PodTopologyLabels is an admission plugin: it sits in the API server, and sees each request that gives a pod a node.

The label keys are the plugin's configuration, and 1.33 and 1.34 chose different ones. So the node gets both kinds.
A zone or region that it has already is used as it is. A taint keeps other pods from arriving and taking a made-up one.
If a pod tolerates that too, labctl takes the copy off it when it gives the node back. The exercise skips where one of
your pods could lose a zone label of its own.

## Steps

1. **Do.** Turn on the feature gate in kube-apiserver's manifest (from 1.35 it is on by default), with the same backup
   and rollback as for the scheduler. On a kubeadm cluster **the API is away for about 40 seconds**. Label a node, and
   bring pods to it in six ways.
2. **Observe** which labels each pod ends up with.
3. **Expect** the zone and the region on a scheduled pod and on one that never met the scheduler, even over a value of
   the pod's own. Expect no other label to be copied, and nothing from a node that does not exist or from a binding
   whose target does not say that it is a Node.
4. **Teardown** restores the manifest and the node's labels.

## Write down

The label keys that your release copies, and the evidence that the scheduler is not the one copying.
"""

from labctl.lab import Checks, Lab, Object, Record, pod

CLAIM = "PodTopologyLabels is API server admission, and copies a node's zone and region onto the pod."
TOPOLOGY = "pair"
DISRUPTS = "takes the API away for about 40 s"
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
    asked = f"own-value set {keys[0]} to my-own, and was scheduled to {node.name}. What is that label's value now?"
    among = ["my-own", *(labels[key] for key in keys)]
    lab.ask.name("own value", asked, copied["own-value"][keys[0]], among=among, why="The node's value overwrites it.")
    asked = f"named-node was created with nodeName: {node.name}, and never met the scheduler. Does it get the labels?"
    lab.ask.yes_or_no("no scheduler", asked, bool(copied["named-node"]), why="The API server does the copying.")
    asked = "Does the scheduled pod get the node's label lesson/rack?"
    lab.ask.yes_or_no("other labels", asked, "lesson/rack" in copied["scheduled"], why="Only the zone and the region.")


def observe(lab: Lab) -> None:
    lab.show.table("The node's labels that each pod has", ["pod", "labels"], lab.record.facts["labels"].items())
    lab.show.text("The API's answer to a binding whose target is a Pod", str(lab.record.facts["refusals"][1]))


def expect(seen: Record, check: Checks) -> None:
    for name, labels in seen.facts["labels"].items():
        check.equal(f"{name} has the predicted labels", labels, seen.facts["predicted"] if name in COPIED_TO else {})
    check.real("the keys that are copied", sorted(seen.facts["labels"]["scheduled"]))
    check.real("bindings refused: with no kind, and of kind Pod", [bool(text) for text in seen.facts["refusals"]])
