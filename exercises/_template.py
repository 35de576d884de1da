"""A node selector

The first line above is the title. The rest is the lesson, in Markdown, which `labctl show` renders.

## Steps

1. **Do.** Label one node, and place three replicas that select that label.
2. **Observe** where they went, and **expect** all of them on that node.
3. **Teardown** deletes the pods and takes the label off.
"""

from labctl.lab import Checks, Lab, Record, deployment

CLAIM = "A nodeSelector keeps pods on the nodes that have the label."
TOPOLOGY = "workhorse"  # the nodes on sim and local; a real cluster has its own


def do(lab: Lab) -> None:
    chosen, _ = lab.pick(2)  # skips the exercise where there are fewer
    lab.label(chosen, {"lesson/disk": "ssd"})
    lab.note("chosen", chosen.name)
    web = lab.place("selected", deployment("web", 3, nodeSelector={"lesson/disk": "ssd"}))
    lab.ask.count("nodes", "They select that label. How many nodes do they use?", len(web.counts))  # for `labctl learn`


def observe(lab: Lab) -> None:
    lab.show.placements("Where the replicas went", "selected")


def expect(seen: Record, check: Checks) -> None:
    check.equal("all are on the labelled node", seen.placements["selected"].counts, {seen.facts["chosen"]: 3})
