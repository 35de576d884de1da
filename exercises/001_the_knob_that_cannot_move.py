"""The knob that cannot move

`percentageOfNodesToScore` lets the scheduler stop searching once it has found enough nodes that fit a pod. It then
scores only those. "Enough" is that percentage of all the nodes, rounded down, but never fewer than 100 nodes. If it
cannot find that many, it evaluates every node.

The setting has no command-line flag. It goes in a config file, and kubeadm's scheduler starts without one, so most of
the work is adding that file safely. There are three traps:

- **The ignored flag.** With `--config`, the scheduler ignores `--kubeconfig`, and crashes if the file has no
  `clientConnection.kubeconfig`. The flag's value has to move into the file.
- **The unwatched file.** The kubelet restarts a static pod when its manifest changes, but not when a mounted file
  changes. labctl puts a hash of the config in an annotation to force a restart, and then asks the new process which
  config it is running.
- **The stray backup.** The kubelet reads a backup that is left in `manifests/` as a manifest, and the backup can
  silently replace the real one.

## Steps

1. **Do.** Read the function `numFeasibleNodesToFind`, and work it out for this cluster. Set the percentage to 1, and
   place 20 pods. Set it to 100, and place them again. The pods tolerate the control plane's taint, because with only
   one node to choose from, equal results would prove nothing.
2. **Observe** where the pods went in each run, beside the prediction, and how many nodes the log says were evaluated.
3. **Expect** the scheduler to evaluate every node in both runs. The pods per node can still differ when nodes have the
   same score: up to 1.34 the scheduler picks one at random, and from 1.35 the order in which it found them decides. So
   labctl replays each binding in its simulator, and checks that the first difference between the runs is at a tie.
4. **Teardown** deletes the pods, and restores the percentage and the log level. The config file and the backup stay for
   later exercises. `labctl teardown --restore` removes them too.

## Write down

The formula with both of its minimums, the smallest cluster on which the setting matters, and which flag moved to which
config field.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, deployment, nodes_to_find, questions

CLAIM = "percentageOfNodesToScore has no effect on a small cluster, and its formula shows why."
PART = "scores and configuration"
POSITION = 4
RUNS = {"at 1%": 1, "at 100%": 100}
RESET = {"percentageOfNodesToScore": 0}  # Step 4: labctl deletes the pods, undoes the settings and leaves this value.


def numbers(vary: Vary) -> int:
    vary("large cluster", 500, range(1000, 5001, 100))
    vary("share", 30, range(12, 60))
    return vary("replicas", 20, range(8, 31))


def do(lab: Lab) -> None:  # Step 1
    lab.read.sampling()
    lab.pick(2)
    nodes = lab.note("nodes", len(lab.nodes()))
    lab.need(nodes_to_find(nodes, 1) == nodes, f"a small cluster, and this one has {nodes} nodes")
    lab.note("first bite", next(size for size in range(1, 5000) if nodes_to_find(size, 1) < size))
    web = deployment("knob", numbers(lab.vary))
    ask_about_the_formula(lab)
    log_counts, backup = {"vmodule": "schedule_one=2"}, "/root/kube-scheduler.yaml.bak"
    for label, percentage in RUNS.items():
        lab.configure(label, percentageOfNodesToScore=percentage, flags=log_counts, backup=backup)
        if percentage == 100:
            lab.delete(web)
        lab.place(label, web)
        if percentage == 1:
            ask_about_this_cluster(lab)


@questions(in_every_version=True)
def ask_about_the_formula(seen: Record, ask: Ask) -> None:
    size, share = seen.facts["large cluster"], seen.facts["share"]
    text = f"Suppose that a pod fits on all of {size:,} nodes. At {share}%, how many nodes are scored?"
    wrong = {100: "100 is only the minimum.", size: "The search stops as soon as it has found enough nodes."}
    why = f"That is {share}% of {size:,}, which is above the minimum of 100."
    ask.count("formula", text, nodes_to_find(size, share), of=size, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_this_cluster(seen: Record, ask: Ask) -> None:
    nodes = seen.facts["nodes"]
    text = f"This cluster has {nodes} nodes. At 1%, how many does the scheduler evaluate for each pod?"
    why = "The scheduler looks for at least 100 nodes that fit, so it evaluates every node."
    wrong = dict.fromkeys((0, 1), "The percentage does not apply below the minimum.") | {100: "There are not so many."}
    ask.count("evaluated", text, seen.placements["at 1%"].evaluated[0], of=nodes, why=why, wrong=wrong)
    text = "What is the smallest number of nodes at which 1% and 100% behave differently?"
    why = "With 101 nodes, 1% stops at the minimum of 100, and 100% goes on to the last node."
    wrong = {100: "With 100 nodes, the minimum still covers every node."}
    ask.count("first bite", text, seen.facts["first bite"], why=why, wrong=wrong)


def observe(lab: Lab) -> None:  # Step 2
    nodes, smallest = lab.record.facts["nodes"], lab.record.facts["first bite"]
    lab.show.reading("How many nodes the scheduler looks for", "sampling")
    rows = [[n, *(nodes_to_find(n, p) for p in (1, 100, 0))] for n in sorted({nodes, smallest - 1, smallest, 500})]
    lab.show.table("The formula, worked out", ["nodes", *RUNS, "at 0 (adaptive)"], rows)
    lab.show.moved_flags("From flags to the config file", "at 1%")
    lab.show.comparison("Where the pods went", *RUNS)
    named = lab.note("log names the knob", "percentageofnodestoscore" in lab.log().lower())
    lab.show.text("Does the log name the setting?", "Yes." if named else "No, not once.")
    lab.show.finding(f"Both runs evaluated all {nodes} nodes. The setting does nothing below {smallest} nodes.")


def expect(seen: Record, check: Checks) -> None:  # Step 3. labctl also checks each run against its prediction.
    check.restarted("each run had its own process", *RUNS)
    for flag in seen.restarts["at 1%"].moved:
        check.real(f"the field for {flag.flag}", flag.field)
    for label, percentage in RUNS.items():
        run = seen.placements[label]
        check.equal(f"{label}: the percentage in effect", seen.restarts[label].percentage, percentage)
        check.equal(f"{label}: every node was evaluated for every pod", run.evaluated, [seen.facts["nodes"]])
        check.real(f"{label}: pods placed", run.placed)
        check.real(f"{label}: pods by node", run.counts, topology=True)  # The default topology's nodes never tie.
        check.real(f"{label}: feasibleNodes", run.feasible, topology=True)
    check.same_up_to_ties("the runs differ only through ties", *RUNS)
    floor = int(seen.readings["sampling"]["node floor"].value)
    check.equal("the knob first bites one node above the floor", seen.facts["first bite"], floor + 1)
    check.readings()
