"""One pod through the log

At `-v=10` the scheduler logs everything that it does with a pod, and each line belongs to one stage. First, the
scheduler's watch on the API sees the new pod and adds it to the queue. The *scheduling cycle* takes the pod from the
queue, filters the nodes, scores those that pass, and reserves the best one. The *binding cycle* then posts a Binding
for the pod to the API server.

Scheduling cycles run one at a time. A binding cycle has to wait for the network, so it runs in parallel with the next
pods' scheduling cycles. That is safe because the scheduler has *assumed* the pod: its cache already counts the pod on
the chosen node.

`-v=10` would also log the body of every API request, so this exercise uses `--vmodule` to raise the level for only a
few of the scheduler's source files.

## Steps

1. **Do.** Raise the log level. Place one pod that has two nodes to choose from. Then hold several pods back with a
   taint, and remove the taint, so that they all enter the queue at once.
2. **Observe** the single pod's log lines with their stages, and its logged scores beside the simulator's.
3. **Expect** the stages in order, the same scores from both, and a pod's scheduling cycle to start before the previous
   pod is bound.
4. **Teardown** deletes the pods, and restores the node and the log level.

## Write down

The log line that ends the scheduling cycle, and what the scheduler's cache says about the pod from then on.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, pods, questions

CLAIM = "Each line of the log belongs to an extension point, and the next pod starts before this one is bound."
PART = "queues and time"
POSITION = 4
TOPOLOGY = "workhorse"
LEVELS = "schedule_one=10,eventhandlers=3,default_binder=3"
ATTEMPT, BOUND = "Attempting to schedule pod", "Successfully bound pod to node"
STAGES = {
    "Add event for unscheduled pod": "PreEnqueue, QueueSort",
    ATTEMPT: "PreFilter, Filter",
    "Plugin scored node for pod": "PreScore, Score",
    "Calculated node's final score for pod": "Reserve, Permit next",
    "Attempting to bind pod to node": "Bind",
    BOUND: "PostBind",
}


def numbers(vary: Vary) -> tuple[int, int]:
    return vary("cpu", 100, range(20, 100, 10)), vary("burst", 8, range(6, 13))


def do(lab: Lab) -> None:
    nodes, (cpu, count) = lab.pick(2, cpu=200), numbers(lab.vary)
    lab.configure("logging", flags={"vmodule": LEVELS})
    lab.place("ballast", pod("ballast", cpu=nodes[0].free_cpu // 2, on=nodes[:1]))
    single = pod("single", cpu=cpu, on=nodes)
    lab.model.explain("single", single)
    lab.place("single", single)
    lines = [line for line in lab.log_lines(single) if line.message in STAGES]
    lab.note("lines", list(dict.fromkeys(line.message for line in lines)))
    scored = [line.values for line in lines if "plugin" in line.values and line.values["score"] != "0"]
    lab.note("scores", {f"{each['plugin']} on {each['node']}": int(each["score"]) for each in scored})
    lab.note("final scores", sum(line.message.startswith("Calculated") for line in lines))
    ask_about_the_scores(lab)

    lab.taint(nodes[1], "lesson", "013")
    burst = pods("burst", count, on=nodes[1:])
    lab.place("held back", *burst)
    lab.pause(2, "their back-off")
    earlier = len(lab.log_lines(*burst))
    lab.untaint(nodes[1], "lesson")
    lab.look_again("let go", *burst)
    order = [line.message for line in lab.log_lines(*burst)[earlier:] if line.message in (ATTEMPT, BOUND)]
    lab.note("order", ["attempt" if message == ATTEMPT else "bound" for message in order])
    ask_about_the_bindings(lab)


@questions()
def ask_about_the_scores(seen: Record, ask: Ask) -> None:
    verdict = seen.verdicts["single"]
    nodes = len(verdict.feasible) + len(verdict.rejected)
    text = (
        f"Pod single's node affinity allows two of the {nodes} nodes, and it fits on both. For how many nodes does "
        "the scheduler log a final score?"
    )
    why = f"Each node that passes the filters is scored. {verdict.arithmetic}"
    wrong = {1: "The winner is known only after both have a score.", nodes: "A rejected node is not scored."}
    ask.count("final scores", text, seen.facts["final scores"], of=nodes, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_bindings(seen: Record, ask: Ask) -> None:
    count = seen.facts["burst"]
    text = f"With the taint gone, {count} pods that all fit are in the queue at once. How many Bindings are posted?"
    why, wrong = "Each pod has a binding cycle of its own.", {1: "A Binding names one pod, so they are not batched."}
    ask.count("bindings", text, seen.facts["order"].count("bound"), of=count, why=why, wrong=wrong)
    text = "Does any pod's scheduling cycle start before the API server has answered an earlier pod's Binding?"
    why = "The cache already counts the earlier pod on its node, so the next cycle need not wait."
    ask.yes_or_no("overlap", text, _overlap(seen) > 1, why=why)


def _overlap(seen: Record) -> int:
    """Return the largest number of pods that had been attempted but not yet bound at one time."""
    order: list[str] = seen.facts["order"]
    return max(order[:end].count("attempt") - order[:end].count("bound") for end in range(len(order) + 1))


def _modelled(seen: Record) -> dict[str, int]:
    scores = seen.verdicts["single"].scores
    return {f"{plugin} on {node}": score for node in scores for plugin, score in scores[node].items() if score}


def observe(lab: Lab) -> None:
    seen = lab.record
    lab.show.table("One pod's lines", ["stage", "line"], [(STAGES[line], line) for line in seen.facts["lines"]])
    rows = [(what, seen.facts["scores"].get(what), score) for what, score in sorted(_modelled(seen).items())]
    lab.show.table("The pod's weighted scores", ["", "logged", "simulated"], rows)
    lab.show.text(
        "Attempts and bindings of the pods that were queued at once, in log order", " ".join(seen.facts["order"])
    )
    lab.show.finding(
        f"The logged scores match the simulator's. Up to {_overlap(seen)} pods were between attempt and "
        "binding at once."
    )


def expect(seen: Record, check: Checks) -> None:
    check.real("one pod's lines, in their order", seen.facts["lines"], wording=True)
    check.equal("the logged scores are the model's", seen.facts["scores"], _modelled(seen))
    overlap = _overlap(seen)
    check.that("a cycle starts before the last pod is bound", overlap > 1, expected="2 or more at once", actual=overlap)
