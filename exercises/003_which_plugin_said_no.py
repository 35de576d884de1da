"""Which plugin said no

Before any Filter plugin runs, each PreFilter plugin may narrow the search to a set of nodes. NodeAffinity does this for
a pod that is *pinned* to a node by name with `matchFields`, as every DaemonSet pod is. The scheduler takes the nodes
that are in every plugin's set, and runs the filters on those nodes only.

That saves time but loses information: no filter ran on the other nodes, so no filter has a reason for rejecting them.
Older releases leave those nodes out of the pod's FailedScheduling message, so its counts do not add up to the size of
the cluster. Newer releases name the plugins that narrowed the search.

## Steps

1. **Do.** Pin three pods: one to a node that is too small, one to a node that does not exist, and one to two nodes at
   once. Then, in labctl's simulator only, add a second PreFilter plugin called Licence. In a cluster of six nodes, it
   allows a different set from NodeAffinity's.
2. **Observe** each real message beside the simulator's explanation, which names a plugin for every node.
3. **Expect** a filter's reason for the pinned node only. With two PreFilter plugins, expect only the nodes that both
   allow to reach the filters.
4. **Teardown** deletes the pods.

## Write down

The three messages, and whether your release names the plugin in them.
"""

from collections.abc import Iterable
from itertools import combinations

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, questions

CLAIM = "PreFilter plugins narrow the nodes before any Filter runs, and a good message names the plugin that did."
PART = "filters"
POSITION = 6
TOPOLOGY = "workhorse"
PINNED, LICENSED = (1, 2, 3, 4), (3, 4, 5)  # of six nodes


def numbers(vary: Vary) -> tuple[int, ...]:
    vary("terms", 1, (1, 2))
    return vary("licensed", LICENSED, [each for each in combinations(range(2, 7), 3) if each[0] <= 4 < each[2]])


def do(lab: Lab) -> None:
    first, second = lab.pick(2)
    lab.note("pinned", first.name)
    allowed, both_names = numbers(lab.vary), [first.name, second.name]
    two_names = pod("two-names", pin=both_names)
    if lab.record.facts["terms"] == 2:
        two_names = pod("two-names", affinity=_any_of(both_names))
    cases = {
        "too small": pod("too-big", cpu=first.cpu + 1, pin=[first.name]),
        "conflict": two_names,
    }
    if lab.release.tolerates_missing_named_node:
        cases["no such node"] = pod("lost", pin=["no-such-node"])
    asks = {"too small": ask_about_the_small_node, "conflict": ask_about_two_names}
    for label, pinned in cases.items():
        lab.model.explain(label, pinned)
        lab.place(label, pinned)
        if label in asks:
            asks[label](lab)

    class Licence:
        """A PreFilter plugin for software that may run on three machines only."""

        def pre_filter(self, pod: object, nodes: object) -> set[str]:
            return set(_names(allowed))

    licensed = pod("licensed", affinity=_any_of(_names(PINNED)))
    lab.model.explain("two plugins", licensed, topology="fleet:6", plugins=[Licence])
    ask_about_two_plugins(lab)


@questions(in_every_version=True)
def ask_about_the_small_node(seen: Record, ask: Ask) -> None:
    refusals = seen.verdicts["too small"].rejected
    text = (
        f"Pod too-big is pinned to {seen.facts['pinned']}, and requests more CPU than that node has. For how many "
        f"of the {len(refusals)} nodes does the scheduler report Insufficient cpu?"
    )
    lacking = sum(refusal.plugin == "NodeResourcesFit" for refusal in refusals.values())
    wrong = dict.fromkeys(range(2, len(refusals) + 1), "No filter ran on the other nodes, however small they are.")
    wrong[0] = "PreFilter keeps the pinned node, so the filters do run on it."
    event = str(seen.placements["too small"].pod.message).split(". ")[0].removesuffix(".")
    why = f'The filters run only on the pinned node. The event begins: "{event}".'
    ask.count("filtered", text, lacking, of=len(refusals), why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_two_names(seen: Record, ask: Ask) -> None:
    shape = "two terms" if seen.facts.get("terms") == 2 else "one term with two requirements"
    text = f"Pod two-names has a node affinity of {shape}, each for the name of a different node. Is the pod placed?"
    why = "A node must meet every requirement in a term, and no node has two names."
    if seen.facts.get("terms") == 2:
        why = "A node needs to match only one term, so both named nodes pass."
    ask.yes_or_no("conflict", text, bool(seen.placements["conflict"].pod.node), why=why)


@questions(in_every_version=True)
def ask_about_two_plugins(seen: Record, ask: Ask) -> None:
    pinned, allowed, nodes = _names(PINNED), _names(seen.facts["licensed"]), _names(range(1, 7))
    text = (
        "Suppose that a cluster has six nodes, and a second PreFilter plugin, Licence, keeps licensed software "
        f"on certain machines. For one pod, NodeAffinity allows {pinned[0]} to {pinned[-1]}, and Licence allows "
        f"{', '.join(allowed)}. Which nodes go on to the Filter stage?"
    )
    wrong = {node: f"Licence leaves out {node}." for node in nodes if node not in allowed}
    wrong |= {node: f"NodeAffinity leaves out {node}." for node in nodes if node not in pinned}
    why = "Only the nodes that both plugins allow go on."
    ask.names("intersection", text, seen.verdicts["two plugins"].feasible, among=nodes, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    lab.show.refusals("What the scheduler said", *lab.record.placements)
    for label, placement in lab.record.placements.items():
        lab.show.rejections(f"The simulator's explanation for pod {placement.pod.name}", label)
    licensed = ", ".join(map(str, lab.record.facts["licensed"]))
    title = f"Two PreFilter plugins: NodeAffinity allows nodes 1 to 4, and Licence allows {licensed}"
    lab.show.rejections(title, "two plugins")


def expect(seen: Record, check: Checks) -> None:
    for label, placement in seen.placements.items():
        check.real(f"{label}: the message", placement.pod.message, wording=True, topology=True)
    if "no such node" not in seen.placements:
        check.skip("no such node: the message", f"{seen.release} treats a missing node as an internal error")
    small = seen.placements["too small"].pod
    check.real("the real message names NodeAffinity", "NodeAffinity" in str(small.message), wording=True)
    blamed = {node: refusal.plugin for node, refusal in seen.verdicts["too small"].rejected.items()}
    check.equal("a filter refused the pinned node", blamed.pop(seen.facts["pinned"]), "NodeResourcesFit")
    check.equal("PreFilter excluded the others", sorted(set(blamed.values())), ["NodeAffinity"])

    both, allowed = seen.verdicts["two plugins"], seen.facts.get("licensed", LICENSED)
    check.equal("the two sets are intersected", both.feasible, _names(each for each in PINNED if each in allowed))
    credited = [both.rejected[node].plugin for node in _names([PINNED[0], allowed[-1]])]
    check.equal("two nodes are each credited to the plugin that excluded it", credited, ["Licence", "NodeAffinity"])


def _any_of(names: list[str]) -> Object:
    """Return a node affinity with one term for each node name."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in names]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _names(numbers: Iterable[int]) -> list[str]:
    return [f"node-{number:04}" for number in numbers]
