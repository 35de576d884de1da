"""Claiming a device

A pod can ask for a GPU in two ways. The older one is an *extended resource*, such as `example.com/gpu: 1`. A node
reports only how many it has, and NodeResourcesFit counts them as it counts CPU. Every GPU looks the same.

The newer one, from 1.34, is a *ResourceClaim*. A driver lists each device with its attributes, such as its model, and a
claim can have a *selector* on them. The DynamicResources plugin passes a node only if it has a free device that
matches. It then allocates that device to the claim, and no other claim can have it.

A device belongs to a claim, and not to a pod. With a *ResourceClaimTemplate*, each pod gets a claim of its own. Pods
that name the same ResourceClaim share its device, so they all have to run on that device's node.

The fake nodes here offer their GPUs in both ways, and the exercise uses one way at a time.

## Steps

1. **Do.** On two nodes with different models of GPU, place replicas that each request one GPU as an extended resource.
   Replace them with replicas that each claim a GPU of one model, and then with replicas that share one such claim.
2. **Observe** where the replicas went, and the events of those that are Pending.
3. **Expect** the extended resource to use GPUs of both models. Expect the claims to use only the selected model, even
   if that leaves pods Pending beside idle GPUs. Expect all the pods that share a claim to run on one node.
4. **Teardown** deletes the pods, the claims and the template.

## Write down

How many replicas each way placed, and what a pod would need in order to choose a model with an extended resource.
"""

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, container, deployment, questions

CLAIM = "An extended resource only counts devices. A claim selects them by their attributes, and pods can share it."
PART = "filters"
POSITION = 7
DRIVER, RESOURCE = "gpu.example.com", "example.com/gpu"
GPUS = {"a100": ("gpu-a", 2), "t4": ("gpu-b", 3)}  # each model's node and count in the topology
TOTAL = sum(count for _, count in GPUS.values())
COUNTED, OWN, SHARED = "extended resource", "a claim each", "one shared claim"


def numbers(vary: Vary) -> tuple[int, str]:
    return vary("replicas", 6, range(4, 9)), vary("model", "a100", GPUS)


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    lab.need(lab.release.has_device_api, "Kubernetes 1.34 or later, for ResourceClaims")
    replicas, model = numbers(lab.vary)
    lab.set_topology("accelerators")

    counting = container("pause", resources={"limits": {RESOURCE: "1"}})
    lab.place(COUNTED, deployment("counted", replicas, containers=[counting]))
    ask_about_counting(lab)

    selector = {"cel": {"expression": f'device.attributes["{DRIVER}"].model == "{model}"'}}
    one_gpu = {
        "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, "selectors": [selector]}}]}
    }
    lab.clear()
    lab.create(_device_object("ResourceClaimTemplate", "one-each", {"spec": one_gpu}))
    lab.place(OWN, _claiming("selective", replicas, resourceClaimTemplateName="one-each"))
    ask_about_the_selector(lab)

    lab.clear()
    lab.create(_device_object("ResourceClaim", "one-for-all", one_gpu))
    lab.place(SHARED, _claiming("sharing", replicas, resourceClaimName="one-for-all"))
    ask_about_sharing(lab)


def _device_object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _claiming(name: str, replicas: int, **source: str) -> Object:
    """Return a Deployment whose pods use the claim, or the claim template, that `source` names."""
    user = container("pause", resources={"claims": [{"name": "gpu"}]})
    return deployment(name, replicas, containers=[user], resourceClaims=[{"name": "gpu", **source}])


def _scene() -> str:
    return "Node " + ", and ".join(f"{node} has {count} {model} GPUs" for model, (node, count) in GPUS.items()) + "."


@questions()
def ask_about_counting(seen: Record, ask: Ask) -> None:
    replicas, model = seen.facts["replicas"], seen.facts["model"]
    text = (
        f"{_scene()} {replicas} replicas each request {RESOURCE}: 1. Their program works only on the model {model}. "
        "How many get a node?"
    )
    wrong = {
        replicas: "Each replica takes a whole GPU, and the GPUs run out.",
        GPUS[model][1]: "The request cannot name a model, so the other node's GPUs count too.",
    }
    why = f"The scheduler sees {TOTAL} GPUs that are all alike, and gives each replica one while they last."
    ask.count("extended resource", text, seen.placements[COUNTED].placed, of=replicas, why=why, wrong=wrong)


@questions()
def ask_about_the_selector(seen: Record, ask: Ask) -> None:
    replicas, model = seen.facts["replicas"], seen.facts["model"]
    node, matching = GPUS[model]
    text = (
        f"{_scene()} All are free again. {replicas} replicas each get a claim from a template, for one GPU of the "
        f"model {model}. How many stay Pending?"
    )
    wrong = dict.fromkeys((0, max(replicas - TOTAL, 0)), "A selector is a filter, so the other model's GPUs stay idle.")
    wrong[matching] = "That is how many are placed."
    why = f"Only the {matching} GPUs of {node} match, and each claim takes one. That leaves {replicas} - {matching}."
    ask.count("selector", text, len(seen.placements[OWN].pending), of=replicas, why=why, wrong=wrong)


@questions()
def ask_about_sharing(seen: Record, ask: Ask) -> None:
    replicas, model = seen.facts["replicas"], seen.facts["model"]
    node, matching = GPUS[model]
    text = (
        f"All the GPUs are free again. {replicas} replicas all name the same ResourceClaim, for one GPU of the model "
        f"{model}. How many get a node?"
    )
    wrong = {
        1: "The device is allocated to the claim, which many pods can use.",
        matching: "There is only one claim, so only one GPU is needed.",
    }
    why = f"They all share one GPU, on {node}."
    ask.count("shared claim", text, seen.placements[SHARED].placed, of=replicas, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    rows = [(label, placement.summary) for label, placement in lab.record.placements.items()]
    lab.show.table("Where the pods went", ["pods with", "result"], rows)
    lab.show.refusals("Why some are Pending", COUNTED, OWN)


def expect(seen: Record, check: Checks) -> None:
    replicas, placed = seen.facts["replicas"], seen.placements
    node, matching = GPUS[seen.facts["model"]]
    check.equal("an extended resource counts GPUs", placed[COUNTED].placed, min(replicas, TOTAL))
    check.equal("a claim gets only the selected model", placed[OWN].counts, {node: matching})
    check.equal("pods that share a claim share its node", placed[SHARED].counts, {node: replicas})
    for label, placement in placed.items():
        check.real(f"{label}: placed and pending", [placement.placed, len(placement.pending)])
    for label in (COUNTED, OWN):
        reasons = {reason for each in placed[label].pending for reason in each.reasons}
        check.real(f"{label}: the reason", sorted(reasons), wording=True)
