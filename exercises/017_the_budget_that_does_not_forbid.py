"""The budget that does not forbid

A PodDisruptionBudget is enforced in one place: the Eviction API, which `kubectl drain` and autoscalers call. If an
eviction would leave fewer healthy pods than the budget requires, that API rejects it with status 429, and the caller
tries again later.

The scheduler does not use the Eviction API. Preemption deletes its victims directly. It reads budgets only to prefer a
node where no budget would be violated. If there is no such node, it goes ahead anyway.

All the pods here have negative priorities, and the exercise is skipped if any other pod in the cluster could be
evicted.

## Steps

1. **Do.** Place some pods on a node, with a budget that requires a few of them to stay available. Try to evict each
   one, as a drain does. Then add a pod of higher priority that needs the whole node.
2. **Observe** the answer to each eviction, and which pods were preempted.
3. **Expect** the evictions to stop at the budget's minimum, and preemption to delete all the remaining pods.
4. **Teardown** deletes the pods, the budget and the priority classes.

## Write down

What a budget protects its pods from, and what would protect them from preemption.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, budget, pod, pods, priority_class, questions

CLAIM = "A drain must respect a PodDisruptionBudget, but preemption only prefers to."
PART = "preemption"
POSITION = 3
TOPOLOGY = "workhorse"


def numbers(vary: Vary) -> tuple[int, int]:
    return vary("pods and minimum", (3, 2), [(n, m) for n in range(3, 7) for m in range(1, n)])


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    count, wanted = numbers(lab.vary)
    for value in (-100, -1):
        lab.create(priority_class(f"lab{value}", value))
    guarded = pods("guarded", count, cpu=node.free_cpu // count, pin=[node.name], priorityClassName="lab-100")
    lab.place("guarded", *guarded)
    lab.create(budget("guarded", min_available=wanted))
    lab.note("answers", [lab.evict(each) for each in guarded])
    ask_about_the_evictions(lab)
    lab.place("urgent", pod("urgent", cpu=node.free_cpu, pin=[node.name], priorityClassName="lab-1"))
    ask_about_the_preemption(lab)


@questions(in_every_version=True)
def ask_about_the_evictions(seen: Record, ask: Ask) -> None:
    count, wanted = seen.facts["pods and minimum"]
    text = (
        f"{count} pods with no controller run on one node, and their budget has minAvailable: {wanted}. labctl "
        "tries to evict each one. How many evictions succeed?"
    )
    why = f"{count} - {wanted}, because no controller replaces the evicted pods."
    wrong = {
        0: "A budget allows an eviction that leaves its minimum running.",
        wanted: "That is how many must stay.",
        count: "The Eviction API enforces the budget.",
    }
    ask.count("drain", text, seen.facts["answers"].count(None), of=count, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_preemption(seen: Record, ask: Ask) -> None:
    count, wanted = seen.facts["pods and minimum"]
    text = (
        "The budget now allows no more disruptions. A pod of higher priority needs that whole node, and can run "
        "nowhere else. How many pods does it preempt?"
    )
    wrong = {
        0: "Preemption does not use the Eviction API, so the budget cannot stop it.",
        count: "The evicted pods are gone already.",
    }
    why = f"It preempts every one that remains, which is {wanted}, because a budget cannot forbid preemption."
    ask.count("preemption", text, len(seen.placements["urgent"].victims), of=wanted, why=why, wrong=wrong)


def observe(lab: Lab) -> None:
    answers, victims = lab.record.facts["answers"], lab.record.placements["urgent"].victims
    rows = [(f"guarded-{n}", answer or "evicted", f"guarded-{n}" in victims) for n, answer in enumerate(answers)]
    lab.show.table("Eviction and preemption under the same budget", ["pod", "the Eviction API", "preempted"], rows)
    lab.show.finding(f"A budget stops a drain, but not preemption. Protected pods preempted: {len(victims)}.")


def expect(seen: Record, check: Checks) -> None:
    (count, wanted), answers = seen.facts["pods and minimum"], seen.facts["answers"]
    check.equal(
        "evictions stop at the minimum", [bool(each) for each in answers], [False] * (count - wanted) + [True] * wanted
    )
    check.real("the refusal", answers[-1:], wording=True)
    check.equal("preemption takes the rest", len(seen.placements["urgent"].victims), wanted)
