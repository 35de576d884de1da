"""A node selector

The first line of this docstring is the exercise's title. The rest is its lesson, in Markdown, which `labctl show`
prints. `labctl learn` prints only the part above the steps.

## Steps

1. **Do.** Label one node, and place three replicas that select that label.
2. **Observe** where they went, and **expect** all of them on that node. labctl also compares that with its prediction.
3. **Teardown** is automatic: labctl deletes the pods and removes the label.
"""

from labctl.lab import Checks, Lab, Record, deployment

CLAIM = "A nodeSelector keeps pods on the nodes that have the label."
TOPOLOGY = "workhorse"  # The set of fake nodes on sim and local. A real cluster keeps its own nodes.


def do(lab: Lab) -> None:
    chosen, _ = lab.pick(2)  # Skips the exercise if the cluster has fewer than two usable nodes.
    lab.label(chosen, {"lesson/disk": "ssd"})
    lab.note("chosen", chosen.name)
    web = lab.place("selected", deployment("web", 3, nodeSelector={"lesson/disk": "ssd"}))
    # Only `labctl learn` asks questions.
    lab.ask.count("nodes", "The replicas select that label. How many nodes do they use?", len(web.counts))


def observe(lab: Lab) -> None:
    lab.show.placements("Where the replicas went", "selected")


def expect(seen: Record, check: Checks) -> None:
    check.equal("all are on the labelled node", seen.placements["selected"].counts, {seen.facts["chosen"]: 3})
