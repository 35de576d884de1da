"""Which plugin said no

Before any Filter runs, each PreFilter plugin may answer "only these nodes are worth trying". NodeAffinity does so for
a pod that is pinned by `matchFields`, as every DaemonSet pod is. The framework intersects the answers, and filters
only what is left.

That saves time and loses information: the other nodes were never filtered, so no filter has a reason for them. Older
releases leave them out of the message, and its counts do not add up to the cluster. Newer ones name the plugins that
narrowed the search. The issue YUNIKORN-2964 asks the same of another scheduler, whose message was a bare "node not
eligible".

## Steps

1. **Do.** Pin three pods: to a node that is too small, to a node that does not exist, and to two nodes at once. Then,
   in the model only, add a second PreFilter plugin, and let the two disagree about six nodes.
2. **Observe** each real message beside the model's account, which always names a plugin for every node.
3. **Expect** the pinned node to be the only one with a filter's reason, and only the nodes that both plugins allow to
   survive the intersection.
4. **Teardown** deletes the pods.

## Write down

The three messages, and whether your release names the plugin in them.
"""

from collections.abc import Iterable
from itertools import combinations

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "PreFilter plugins narrow the nodes before any Filter runs, and a good message names the plugin that did."
TOPOLOGY = "workhorse"
PINNED, LICENSED = (1, 2, 3, 4), (3, 4, 5)  # of six nodes


def do(lab: Lab) -> None:
    first, second = lab.pick(2)
    lab.note("pinned", first.name)
    cases = {
        "too small": pod("too-big", cpu=first.cpu + 1, pin=[first.name]),
        "conflict": pod("torn", pin=[first.name, second.name]),
    }
    if lab.release.tolerates_missing_named_node:
        cases["no such node"] = pod("lost", pin=["no-such-node"])
    for label, pinned in cases.items():
        lab.model.explain(label, pinned)
        lab.place(label, pinned)
    small, conflict = (lab.record.placements[label].pod for label in ("too small", "conflict"))
    lacking = sum(
        refusal.plugin == "NodeResourcesFit" for refusal in lab.record.verdicts["too small"].rejected.values()
    )
    asked = f"too-big is pinned to {first.name}, and has too large a request. How many nodes say Insufficient cpu?"
    lab.ask.count("filtered", asked, lacking, why=f"No Filter ran on the others. The message: {small.message}")
    asked = f"torn has one term, which requires the name {first.name} and the name {second.name}. Is it placed?"
    lab.ask.yes_or_no(
        "conflict", asked, bool(conflict.node), why="A term needs all its parts, and no node has two names."
    )

    allowed = lab.vary("licensed", LICENSED, [each for each in combinations(range(2, 7), 3) if each[0] <= 4 < each[2]])

    class Licence:
        """A PreFilter plugin for software that may run on three machines only."""

        def pre_filter(self, pod: object, nodes: object) -> set[str]:
            return set(_names(allowed))

    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in _names(PINNED)]
    any_of = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    both = lab.model.explain("two plugins", pod("licensed", affinity=any_of), topology="fleet:6", plugins=[Licence])
    low, *_, high = _names(PINNED)
    asked = f"NodeAffinity allows {low} to {high}, and Licence {', '.join(_names(allowed))}. Which get filtered?"
    lab.ask.names("intersection", asked, both.feasible, among=_names(range(1, 7)), why="Those that both plugins allow.")


def observe(lab: Lab) -> None:
    lab.show.refusals("What the scheduler said", *lab.record.placements)
    for label in lab.record.placements:
        lab.show.rejections(f"The model's account: {label}", label)
    licensed = ", ".join(map(str, lab.record.facts["licensed"]))
    title = f"Two PreFilter plugins: NodeAffinity allows nodes 1 to 4, and Licence allows {licensed}"
    lab.show.rejections(title, "two plugins")


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.real(f"{label}: the message", placement.pod.message, wording=True, topology=True)
    if "no such node" not in seen.placements:
        check.skip("no such node: the message", f"{seen.release} takes a missing node for an internal error")
    small = seen.placements["too small"].pod
    check.real("the real message names NodeAffinity", "NodeAffinity" in str(small.message), wording=True)
    blamed = {node: refusal.plugin for node, refusal in seen.verdicts["too small"].rejected.items()}
    check.equal("a filter refused the pinned node", blamed.pop(seen.facts["pinned"]), "NodeResourcesFit")
    check.equal("PreFilter excluded the others", sorted(set(blamed.values())), ["NodeAffinity"])

    both, allowed = seen.verdicts["two plugins"], seen.facts.get("licensed", LICENSED)
    check.equal("the two sets are intersected", both.feasible, _names(each for each in PINNED if each in allowed))
    credited = [both.rejected[node].plugin for node in _names([PINNED[0], allowed[-1]])]
    check.equal("two nodes are each credited to the plugin that excluded it", credited, ["Licence", "NodeAffinity"])


def _names(numbers: Iterable[int]) -> list[str]:
    return [f"node-{number:04}" for number in numbers]
