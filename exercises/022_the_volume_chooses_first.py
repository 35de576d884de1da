"""The volume chooses first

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

from labctl.lab import Checks, Lab, Record, claim, local_volume, pod, storage_class

CLAIM = "Immediate binding picks the node before the scheduler can."
PART = "filters"
POSITION = 4
TOPOLOGY = "workhorse"
MODES = {"Immediate": "lab-now", "WaitForFirstConsumer": "lab-later"}


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    sizes = lab.vary("sizes", (2, 5), permutations(range(2, 7), 2))
    has_larger = nodes[sizes.index(max(sizes))]
    lab.note("volumes", {node.name: size for node, size in zip(nodes, sizes, strict=True)})
    scene = f"There are volumes of {sizes[0]}Gi on {nodes[0].name} and {sizes[1]}Gi on {nodes[1].name}."
    for mode, name in MODES.items():
        lab.create(storage_class(name, mode))
        homes = {f"{name}-{number}": node for number, node in enumerate(nodes)}
        for (volume, node), size in zip(homes.items(), sizes, strict=True):
            lab.ready(lab.create(local_volume(volume, name, size, node)))
        data = lab.create(claim(name, name, 1))
        before = lab.volume_of(data) if mode == "Immediate" else lab.volume_of(data, 2)
        uses = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        placed = lab.place(mode, pod(name, on=[has_larger], volumes=uses))
        after = lab.volume_of(data)
        lab.note(mode, {"before": before and homes[before].name, "after": after and homes[after].name})

        if mode == "Immediate":
            asked = f"{scene} An Immediate claim asks for 1Gi. On which node is the volume that it gets?"
            why = "The volume controller takes the smallest volume that is large enough."
            lab.ask.name(
                "volume", asked, homes[before].name if before else "none", among=[n.name for n in nodes], why=why
            )
        why = (
            "The claim's volume is on the other node."
            if mode == "Immediate"
            else "The scheduler chose the node and the volume together."
        )
        asked = (
            f"A pod uses a new 1Gi claim whose class has the mode {mode}, and must run on {has_larger.name}. Is "
            "the pod placed?"
        )
        lab.ask.yes_or_no(mode, asked, bool(placed.placed), why=why)


def observe(lab: Lab) -> None:
    seen = lab.record
    rows = [(mode, *seen.facts[mode].values(), seen.placements[mode].pod.node or "Pending") for mode in MODES]
    lab.show.table("The node of the claim's volume", ["mode", "before the pod", "after it", "the pod"], rows)
    lab.show.refusals("What the scheduler said", *MODES)


def expect(seen: Record, check: Checks) -> None:
    volumes = seen.facts["volumes"]
    smaller, larger = min(volumes, key=volumes.get), max(volumes, key=volumes.get)
    check.equal("Immediate: the volume's node", seen.facts["Immediate"], {"before": smaller, "after": smaller})
    reasons = [reason for reason in seen.placements["Immediate"].pod.reasons if "olume" in reason]
    check.real("Immediate: why the pod is refused", reasons, wording=True)
    later = seen.facts["WaitForFirstConsumer"]
    check.equal("WaitForFirstConsumer: the volume's node", later, {"before": None, "after": larger})
    check.equal("WaitForFirstConsumer: the pod's node", seen.placements["WaitForFirstConsumer"].pod.node, larger)
