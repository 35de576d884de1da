"""The knob that cannot move

`percentageOfNodesToScore` lets the scheduler stop searching once it has found enough nodes that fit. "Enough" is that
percentage of all the nodes, rounded down, but never fewer than 100. If it cannot find so many, it looks at them all.

The setting has no flag. It lives in a config file, which kubeadm's scheduler does not have, so most of the work is
giving it one safely. Three traps lie on the way:

- **The ignored flag.** With `--config`, the `--kubeconfig` flag is ignored, and a file without
  `clientConnection.kubeconfig` crashes the scheduler. The flag has to move into the file.
- **The unwatched file.** The kubelet restarts a static pod when its manifest changes, and not when a mounted file does.
  labctl puts a hash of the config in an annotation, and then asks the new process what it is running.
- **The stray backup.** A copy left in `manifests/` is read as a manifest, and silently takes the real one's place.

## Steps

1. **Do.** Read `numFeasibleNodesToFind`, and put the real number of nodes into it. Set the percentage to 1, and place
   20 pods. Set it to 100, and place them again. The pods tolerate the control plane's taint: with only one node to
   choose from, equal results would prove nothing.
2. **Observe** both distributions beside their predictions, and how many nodes the log says were looked at.
3. **Expect** every node to be looked at both times. The counts may still differ where nodes tie: up to 1.34 the
   scheduler draws lots between them, and from 1.35 the order in which it found them decides. So labctl replays each
   binding through the model, and shows that the runs part ways only at a tie.
4. **Teardown** deletes the pods, and puts the percentage and the logging back. The config file and the backup stay,
   for later exercises. `labctl teardown --restore` removes those too.

## Write down

The formula with both floors, the smallest cluster on which the setting matters, and which flag went to which field.
"""

from itertools import count

from labctl.lab import Checks, Lab, Record, deployment, nodes_to_find

CLAIM = "percentageOfNodesToScore does nothing on a small cluster, and arithmetic proves it."
TOPOLOGY = "pair"
REPLICAS = 20
RUNS = {"at 1%": 1, "at 100%": 100}
LOG_COUNTS = {"vmodule": "schedule_one=2"}


def do(lab: Lab) -> None:
    lab.read.sampling()
    nodes = len(lab.nodes())
    lab.need(nodes_to_find(nodes, 1) == nodes, f"a small cluster, and this one has {nodes} nodes")
    lab.pick(2)
    lab.note("nodes", nodes)
    lab.note("first bite", next(size for size in count(1) if nodes_to_find(size, 1) < size))

    size, share = lab.vary("large cluster", 500, range(1000, 5001, 100)), lab.vary("share", 30, range(12, 60))
    asked = f"First on paper. {size:,} nodes all fit a pod, and the percentage is {share}. How many get scored?"
    lab.ask.count(
        "formula", asked, nodes_to_find(size, share), why=f"{size:,} × {share} ÷ 100, which is above the floor."
    )

    workload = deployment("knob", lab.vary("replicas", REPLICAS, range(8, 31)))
    for label, percentage in RUNS.items():
        lab.configure(
            label, percentageOfNodesToScore=percentage, flags=LOG_COUNTS, backup="/root/kube-scheduler.yaml.bak"
        )
        if lab.record.placements:
            lab.delete(workload)
        lab.place(label, workload)
        if percentage == 1:
            asked = f"This cluster has {nodes} nodes. At 1%, how many does the scheduler look at for each pod?"
            why = f"1% of {nodes} rounds down to nothing, the floor raises that to 100, and there are only {nodes}."
            lab.ask.count("evaluated", asked, _logged(lab.record, label)[0][0], why=why)
    asked = "How many nodes has the smallest cluster on which 1% and 100% differ?"
    lab.ask.count(
        "first bite", asked, lab.record.facts["first bite"], why="Up to 100 nodes, the floor covers them all."
    )


def observe(lab: Lab) -> None:
    seen = lab.record
    lab.show.reading("How many nodes to find", "sampling")
    sizes = sorted({seen.facts["nodes"], seen.facts["first bite"] - 1, seen.facts["first bite"], 500})
    rows = [[size, *(nodes_to_find(size, percentage) for percentage in (1, 100, 0))] for size in sizes]
    lab.show.table("The formula, worked out", ["nodes", *RUNS, "at 0 (adaptive)"], rows)
    moved = [(flag.flag, flag.field, flag.outcome) for flag in seen.restarts["at 1%"].moved]
    lab.show.table("From flags to the config file", ["flag", "config field", "outcome"], moved)

    lab.show.placements("Where the pods went", *RUNS)
    lab.show.text("The difference", f"{_difference(seen)} {_parting(seen)[1]}")
    logged = [(label, *_logged(seen, label)) for label in RUNS]
    lab.show.table("What the log says of each pod", ["run", "evaluatedNodes", "feasibleNodes"], logged)
    lab.note("log names the knob", "percentageofnodestoscore" in lab.log().lower())
    lab.show.text("Does the log name the setting?", "Yes." if seen.facts["log names the knob"] else "No, not once.")
    lab.show.finding(
        f"At 1% as at 100%, the scheduler looked at all {seen.facts['nodes']} nodes for every pod. "
        f"The setting does nothing below {seen.facts['first bite']} nodes."
    )


def expect(seen: Record, check: Checks) -> None:
    first, second = (seen.restarts[label] for label in RUNS)
    distinct = set(first.processes).isdisjoint(second.processes)
    check.that("each run had its own process", distinct, expected="two", actual="two" if distinct else "one")
    for flag in first.moved:
        check.real(f"the field for {flag.flag}", flag.field)
    for label, percentage in RUNS.items():
        check.equal(f"{label}: the percentage in effect", seen.restarts[label].percentage, percentage)
        check.equal(f"{label}: every node was evaluated for every pod", _logged(seen, label)[0], [seen.facts["nodes"]])
        check.real(f"{label}: pods placed", seen.placements[label].placed)
        # The pair's nodes differ in memory, so on them no pod meets a tie.
        check.real(f"{label}: pods by node", seen.placements[label].counts, topology=True)
        check.real(f"{label}: feasibleNodes", _logged(seen, label)[1], topology=True)
    check.predictions()
    if all(placement.prediction for placement in seen.placements.values()):
        only_ties, how = _parting(seen)
        check.that("the runs differ only through ties", only_ties, expected="no parting, or one at a tie", actual=how)
    floor = int(seen.readings["sampling"]["node floor"].value)
    check.equal("the knob first bites one node above the floor", seen.facts["first bite"], floor + 1)
    check.readings()


def teardown(lab: Lab) -> None:
    lab.clear()
    lab.reset(percentageOfNodesToScore=0)


def _logged(seen: Record, label: str) -> tuple[list[int], list[int]]:
    pods = seen.placements[label].pods
    return sorted({pod.evaluated or 0 for pod in pods}), sorted({pod.feasible or 0 for pod in pods})


def _difference(seen: Record) -> str:
    before, after = (seen.placements[label].counts for label in RUNS)
    changes = {node: after.get(node, 0) - before.get(node, 0) for node in sorted(before | after)}
    return (", ".join(f"{node} {change:+}" for node, change in changes.items() if change) or "None in the counts") + "."


def _parting(seen: Record) -> tuple[bool, str]:
    """Until the runs part they have the same cluster, so a pod that goes two ways must have met a tie."""
    for number, (one, other) in enumerate(zip(*(seen.placements[label].pods for label in RUNS), strict=False), 1):
        if one.node != other.node:
            if not (one.best and other.best):
                return False, f"They part at pod {number}. With no prediction, labctl cannot say whether that is a tie."
            tied = one.node in other.best and other.node in one.best
            return (
                tied,
                f"They part at pod {number}, where {one.node} and {other.node} {'tie' if tied else 'do not tie'}.",
            )
    return True, "Pod by pod, both runs chose the same nodes."
