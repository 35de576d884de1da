"""The volume chooses first

A pod gets storage through a *claim*, which is bound to a PersistentVolume of the claim's StorageClass.
A local PersistentVolume is on one node, and a pod that uses it must run on that node. So whichever component binds the
pod's claim to a volume has also chosen the pod's node.

With a StorageClass's default binding mode, `Immediate`, the volume controller binds the claim as soon as it exists. It
takes the smallest volume that is large enough, and knows nothing about the pod. With `WaitForFirstConsumer`, the claim
stays Pending until a pod uses it. The scheduler's VolumeBinding plugin then chooses the node and the volume together.

No container here mounts its volume, so nothing is read or written on any node.

## Steps

1. **Do.** For each mode, create a StorageClass, a volume on each of two nodes, and a claim. Then add a pod that uses
   the claim and must run on the node with the larger volume.
2. **Observe** each claim before and after its pod is created, and where the pod went.
3. **Expect** the Immediate claim to get the smaller volume, which leaves its pod with no node. Expect the other claim
   to wait, and then to get the volume on the pod's node.
4. **Teardown** deletes the pods, claims, volumes and classes.

## Write down

Which component chose the node in each case, and what it knew when it chose.
"""

from itertools import permutations

from labctl.lab import Ask, Checks, Lab, Record, Vary, claim, local_volume, pod, questions, storage_class

CLAIM = "Immediate binding picks the node before the scheduler can."
PART = "filters"
POSITION = 4
TOPOLOGY = "workhorse"
MODES = {"Immediate": "lab-now", "WaitForFirstConsumer": "lab-later"}


def numbers(vary: Vary) -> tuple[int, int]:
    return vary("sizes", (2, 5), permutations(range(2, 7), 2))


def do(lab: Lab) -> None:
    nodes, sizes = lab.pick(2), numbers(lab.vary)
    lab.note("volumes", {node.name: size for node, size in zip(nodes, sizes, strict=True)})
    wanted = [node for node in nodes if node.name == _pods_node(lab.record)]
    for (mode, name), ask in zip(MODES.items(), (ask_about_immediate, ask_about_waiting), strict=True):
        lab.create(storage_class(name, mode))
        homes = {f"{name}-{number}": node for number, node in enumerate(nodes)}
        for (volume, node), size in zip(homes.items(), sizes, strict=True):
            lab.ready(lab.create(local_volume(volume, name, size, node)))
        data = lab.create(claim(name, name, 1))
        before = lab.volume_of(data) if mode == "Immediate" else lab.volume_of(data, 2)
        bound = lab.note(mode, {"before": before and homes[before].name})
        if mode == "Immediate":
            ask_about_the_volume(lab)
        uses = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        lab.place(mode, pod(name, on=wanted, volumes=uses))
        after = lab.volume_of(data)
        bound["after"] = after and homes[after].name
        ask(lab)


def _by_size(seen: Record) -> list[str]:
    """Return the node with the smaller volume, and the node with the larger one."""
    return sorted(seen.facts["volumes"], key=seen.facts["volumes"].get)


def _listed(seen: Record) -> str:
    return " and ".join(f"{size}Gi on {node}" for node, size in seen.facts["volumes"].items())


def _pods_node(seen: Record) -> str:
    return _by_size(seen)[int(seen.facts.get("pod's node", 1))]  # Only some stored records have that fact.


@questions(in_every_version=True)
def ask_about_the_volume(seen: Record, ask: Ask) -> None:
    volumes = seen.facts["volumes"]
    text = (
        f"There are volumes of {_listed(seen)}. An Immediate claim asks for 1Gi. On which node is the volume that it "
        "gets?"
    )
    why = "The volume controller takes the smallest volume that is large enough."
    wrong = {_by_size(seen)[1]: "That volume is large enough, but the other one wastes less."}
    ask.name("volume", text, seen.facts["Immediate"]["before"] or "none", among=volumes, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_immediate(seen: Record, ask: Ask) -> None:
    text = f"A pod uses that claim, and must run on {_pods_node(seen)}. Is the pod placed?"
    why = f"The pod can run only where its claim's volume is, on {seen.facts['Immediate']['before']}."
    ask.yes_or_no("Immediate", text, bool(seen.placements["Immediate"].placed), why=why)


@questions()
def ask_about_waiting(seen: Record, ask: Ask) -> None:
    volumes, node = seen.facts["volumes"], _pods_node(seen)
    text = (
        f"There are new volumes of {_listed(seen)}, in a class with WaitForFirstConsumer. A pod uses a new 1Gi claim "
        f"of that class, and must run on {node}. On which node is the volume that the claim gets, or none?"
    )
    wrong = {
        "none": "The claim waits only until a pod uses it.",
        _by_size(seen)[0]: "That volume is smaller, but it is on a node that the pod cannot use.",
    }
    why = "The scheduler chose the node and the volume together, so the pod is placed."
    home = seen.facts["WaitForFirstConsumer"]["after"] or "none"
    ask.name("WaitForFirstConsumer", text, home, among=[*volumes, "none"], why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [(mode, *seen.facts[mode].values(), seen.placements[mode].pod.node or "Pending") for mode in MODES]
    lab.show.table("The node of the claim's volume", ["mode", "before the pod", "after it", "the pod"], rows)
    lab.show.refusals("What the scheduler said", *MODES)


def expect(seen: Record, check: Checks) -> None:
    smaller, wanted = _by_size(seen)[0], _pods_node(seen)
    check.equal("Immediate: the volume's node", seen.facts["Immediate"], {"before": smaller, "after": smaller})
    reasons = [reason for reason in seen.placements["Immediate"].pod.reasons if "olume" in reason]
    check.real("Immediate: why the pod is refused", reasons, wording=True)
    later = seen.facts["WaitForFirstConsumer"]
    check.equal("WaitForFirstConsumer: the volume's node", later, {"before": None, "after": wanted})
    check.equal("WaitForFirstConsumer: the pod's node", seen.placements["WaitForFirstConsumer"].pod.node, wanted)
