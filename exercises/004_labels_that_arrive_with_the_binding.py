"""Labels that arrive with the binding

A pod cannot read its node's labels, but a database may need to know which zone it runs in. Since 1.33, Kubernetes can
copy the node's zone and region labels onto the pod, where the downward API can read them. This looks like the
scheduler's work, but PodTopologyLabels is an admission plugin. It runs in the API server, on each request that gives
a pod a node: a Binding, or the creation of a pod with a `nodeName`. The node's values replace any that the pod has.

1.33 and 1.34 copy different label keys, so this exercise sets both kinds on a node. If the node already has a zone or
region, that value is kept. A taint keeps other pods from landing on the node and getting a fake zone. If one of your
pods tolerates the taint, labctl removes the copied labels when it restores the node. The exercise is skipped if one of
your pods could lose a zone label of its own, and while it runs, the API server refuses new pods that set one.

## Steps

1. **Do.** Turn on the feature gate in kube-apiserver's manifest (from 1.35 it is on by default), with the same backup
   and rollback as for the scheduler. On a real cluster, **the API server and scheduling stop for about a minute**, and
   again when the gate is turned off. Label a node, and assign pods to nodes in six different ways.
2. **Observe** which labels each pod ends up with.
3. **Expect** the zone and the region on a scheduled pod, on a pod that bypassed the scheduler, and on a pod that had
   set its own value. Expect no other label to be copied. Expect no labels from a node that does not exist, or from a
   Binding whose target does not have the kind Node.
4. **Teardown** restores the manifest and the node's labels.

## Write down

The label keys that your release copies, and the evidence that the scheduler does not do the copying.
"""

from collections.abc import Iterable

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, questions

CLAIM = "PodTopologyLabels is API server admission, and copies a node's zone and region onto the pod."
PART = "extending the scheduler"
POSITION = 2
TOPOLOGY = "pair"
DISRUPTS = (
    "stops the API server and scheduling twice, for about a minute each time, "
    "and refuses new pods that set their own zone or region label"
)
NODE_LABELS = {
    f"{domain}/{level}": f"lab-{level}"
    for domain in ("topology.kubernetes.io", "topology.k8s.io")
    for level in ("zone", "region")
} | {"lesson/rack": "lab-rack"}
COPIED_TO = ("scheduled", "named-node", "own-value")


def numbers(vary: Vary) -> str:
    vary("pod asked about", "named-node", ("named-node", "missing-node"))
    vary("label asked about", "rack", ("rack", "region"))
    return vary("site", "lab", ("north", "south", "east", "west", "hill", "lake", "city", "port"))


def do(lab: Lab) -> None:
    keys = lab.release.topology_labels
    lab.need(keys, "Kubernetes 1.33 or later")
    (node,) = lab.pick(1)
    lab.enable_api_feature("PodTopologyLabelsAdmission")
    lab.taint(node, "lesson", "004")
    site = numbers(lab.vary)
    labels = {key: node.labels.get(key, value.replace("lab", site)) for key, value in NODE_LABELS.items()}
    lab.label(node, labels)
    lab.note("predicted", {key: labels[key] for key in keys})
    copied: dict[str, Object] = lab.note("labels", {})

    def note_labels(pods: Iterable[Object]) -> None:
        for metadata in (lab.get(each)["metadata"] for each in pods):
            copied[metadata["name"]] = {key: value for key, value in metadata["labels"].items() if key in NODE_LABELS}

    there: Object = {"on": [node], "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}
    scheduled = [pod("scheduled", **there), pod("own-value", labels={keys[0]: "my-own"}, **there)]
    lab.place("scheduled", *scheduled)
    note_labels(scheduled)
    ask_about_scheduled_pods(lab)

    direct = {"named-node": node.name, "missing-node": "no-such-node"}
    for name, node_name in direct.items():
        note_labels([lab.create(pod(name, nodeName=node_name))])
        if name == lab.record.facts["pod asked about"]:
            ask_about_node_name(lab)
    by_hand = {kind: pod(f"bound-to-{kind.lower() or 'no-kind'}", schedulerName="nobody") for kind in ("", "Pod")}
    for each in by_hand.values():
        lab.create(each)
    lab.note("refusals", [lab.bind(each, {"kind": kind, "name": node.name}) for kind, each in by_hand.items()])
    note_labels(by_hand.values())


@questions(in_every_version=True)
def ask_about_scheduled_pods(seen: Record, ask: Ask) -> None:
    copied, node = seen.facts["labels"], seen.placements["scheduled"].named("own-value").node
    (region_key, region), (zone_key, zone) = sorted(seen.facts["predicted"].items())
    text = (
        f"Pod own-value was created with the label {zone_key}=my-own, and was then scheduled to {node}, which is in "
        f"the zone {zone} of the region {region}. This release uses that key for the zone. What is the value of the "
        "pod's label now?"
    )
    wrong = {"my-own": "The pod's own value is not kept.", region: "That goes into the region label."}
    among, why = ["my-own", zone, region], "The node's zone overwrites it."
    ask.name("own value", text, copied["own-value"][zone_key], among=among, why=why, wrong=wrong)
    key = region_key if seen.facts.get("label asked about") == "region" else "lesson/rack"
    text = f"The node also has the label {key}. Is that label copied to a pod that is scheduled there?"
    why = "The zone and the region are copied, and no other label is."
    ask.yes_or_no("other labels", text, key in copied["scheduled"], why=why)


@questions(in_every_version=True)
def ask_about_node_name(seen: Record, ask: Ask) -> None:
    name = seen.facts.get("pod asked about", "named-node")
    node = "the labelled node" if name == "named-node" else "a node that does not exist"
    text = (
        f"Pod {name} is created with a nodeName already, so the scheduler never handles it. It names {node}. Does it "
        "get zone and region labels?"
    )
    why = "The API server copies them, with no help from the scheduler, if it can find the node."
    ask.yes_or_no("no scheduler", text, bool(seen.facts["labels"][name]), why=why)


def observe(lab: Lab) -> None:
    lab.show.table("The node's labels that each pod has", ["pod", "labels"], lab.record.facts["labels"].items())
    lab.show.text(
        "Why three pods have none",
        "The nodeName of missing-node names no real node. The other two were sent a Binding whose target has an empty "
        "kind, or the kind Pod. The plugin copies labels only if that kind is Node.",
    )
    lab.show.text("The API's answer to a binding whose target is a Pod", str(lab.record.facts["refusals"][1]))


def expect(seen: Record, check: Checks) -> None:
    for name, labels in seen.facts["labels"].items():
        check.equal(f"{name} has the predicted labels", labels, seen.facts["predicted"] if name in COPIED_TO else {})
    check.real("the keys that are copied", sorted(seen.facts["labels"]["scheduled"]))
    check.real("bindings refused: with no kind, and of kind Pod", [bool(text) for text in seen.facts["refusals"]])
