"""Challenge: a Score for fair shares

Two nodes were paid for by unequal shares, and pods are to be divided between them in the same proportion. Each node's
share is in its label `lesson/share`. No built-in plugin does this, so write a Score plugin that does.

A second scheduler runs your plugin as its only Score plugin. For each pod in turn, it calls `score_node` once for each
node, and binds the pod to the node with the highest score. A score is from 0 to 100, and a fraction is rounded down,
so 0.8 and 0.3 tie. `node.labels` has the node's labels, and `node.pods` the pods that are on it, each with its own
`labels`.

## Steps

1. **Do.** Label two nodes with their shares. Start from a plugin that scores by the share alone, and fix it.
2. **Observe** why that plugin fails.
3. **Expect** the first plugin to put every pod on one node, and the fixed one to divide them by the shares.
"""

from labctl.lab import Checks, ClusterState, Lab, Record, deployment

CLAIM = "The highest score always wins, so a plugin that divides pods has to count the pods that it has already placed."
PART = "challenges"
TOPOLOGY = "workhorse"
PLUGIN = '''\
from labctl.plugin import NodeInfo, PodInfo


class Shares:
    """A Score plugin that should divide the pods with the label app=web by the nodes' shares."""

    def score_node(self, pod: PodInfo, node: NodeInfo) -> int:
        share = int(node.labels["lesson/share"])
{}
'''
STARTERS = {"by share": "        return 10 * share", "by count": "        return 100 - 3 * len(node.pods) - share"}
SOLUTION = """\
        placed = sum(each.labels.get("app") == "web" for each in node.pods)
        return 100 * share // (share + placed)"""
CAUSE = (
    "A score is not a probability: the highest one always wins. A node's score has to fall as it gets pods, and to "
    "fall more slowly if its share is larger. Compare the nodes by their pods for each unit of share."
)


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    shares = lab.vary("shares", (3, 1), [(3, 1), (1, 3), (4, 1), (1, 4), (5, 2), (2, 5)])
    rounds, starter = lab.vary("rounds", 2, (2, 3)), lab.vary("fault", "by share", STARTERS)
    for node, share in zip(nodes, shares, strict=True):
        lab.label(node, {"lesson/share": str(share)})
    wanted = {node.name: share * rounds for node, share in zip(nodes, shares, strict=True)}
    name = lab.free_name("shares")
    web = deployment("web", sum(wanted.values()), on=nodes, schedulerName=name)

    def in_words(counts: dict[str, int]) -> str:
        return " and ".join(f"{counts.get(node, 0)} on {node}" for node in wanted)

    def uneven(now: ClusterState) -> str | None:
        counts = now.counts(web)
        lab.record.facts.setdefault("pods at the start", sorted(counts.values()))
        return None if counts == wanted else f"The pods are {in_words(counts)}, and should be {in_words(wanted)}."

    only_shares = {"disabled": [{"name": "*"}], "enabled": [{"name": "Shares"}]}
    lab.challenge(
        f"Change the plugin so that the {sum(wanted.values())} pods of the Deployment web end up {in_words(wanted)}.",
        [web],
        plugin=PLUGIN.format(STARTERS[starter]),
        profile={"schedulerName": name, "plugins": {"score": only_shares}},
        rules={
            "Use only scores: no plugin may filter nodes.": lambda now: (
                not any("filter" in each or "preFilter" in each for each in now.plugins.values())
            )
        },
        check=uneven,
        hints=["Work out both nodes' scores for the first few pods. When does the winner change?", CAUSE],
        solution=PLUGIN.format(SOLUTION),
    )


def observe(lab: Lab) -> None:
    lab.show.text("The idea", CAUSE)


def expect(seen: Record, check: Checks) -> None:
    check.real("the first plugin's pods per node", seen.facts["pods at the start"])
