"""Generates a pod's placement rules: node selectors, affinity, topology spread constraints and tolerations."""

from collections.abc import Callable

from labctl.conform.generate.choices import APPS, HOST, REGION, ZONE, ZONES, Choices, present, requirement
from labctl.kube.objects.kinds import Object

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TOPOLOGY_KEYS = (HOST, HOST, ZONE, ZONE, "rack", REGION)
TAINT_KEYS = ("spot", "dedicated", "spot", "dedicated", "node.kubernetes.io/not-ready")
EFFECTS = ("NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute")


def node_requirement(dice: Choices) -> Object:
    return dice.pick(
        requirement(ZONE, dice.pick("In", "NotIn"), dice.some(ZONES)),
        requirement(ZONE, "In", dice.some(ZONES, 3)),
        requirement("disk", dice.pick("In", "NotIn"), [dice.pick("ssd", "hdd")]),
        requirement("rack", dice.pick("In", "NotIn"), dice.some(("r1", "r2", ""))),
        requirement(dice.pick("rack", ZONE, "disk"), dice.pick("Exists", "DoesNotExist")),
        requirement("gen", dice.pick("Gt", "Lt"), [dice.pick("2", "3", "04", "5")]),
        requirement(HOST, dice.pick("In", "NotIn"), dice.some(dice.nodes, 3)),
    )


def _name_requirement(dice: Choices) -> Object:
    return requirement("metadata.name", dice.pick("In", "In", "In", "NotIn"), [dice.choice([*dice.nodes, "gone"])])


def node_term(dice: Choices) -> Object:
    if dice.feature("matchFields", 0.25):
        return present(
            matchFields=dice.several(_name_requirement), matchExpressions=dice.maybe(0.3, [node_requirement(dice)])
        )
    return {} if dice.chance(0.03) else {"matchExpressions": dice.several(node_requirement)}


def node_affinity(dice: Choices, required: bool, preferred: bool) -> Object:
    preferences = dice.several(lambda dice: {"weight": dice.randint(1, 100), "preference": node_term(dice)}, 4)
    terms = {"nodeSelectorTerms": dice.several(node_term, 3)}
    return present(**{REQUIRED: terms if required else None, PREFERRED: preferences if preferred else None})


def pod_selector(dice: Choices) -> Object | None:
    """Generate a label selector. An empty selector matches every pod, and None matches no pod."""
    if dice.chance(0.1):
        return dice.pick({}, {}, None)
    if dice.feature_since(35, "copied labels", 0.12):  # the API server gives a bound pod its node's zone and region
        copied = dice.pick(requirement(ZONE, dice.pick("In", "NotIn"), dice.some(ZONES)), requirement(REGION, "Exists"))
        return {"matchExpressions": [copied]}
    if dice.chance(0.6):
        return {"matchLabels": {"app": dice.choice(APPS)}}
    expression = dice.pick(
        requirement("app", dice.pick("In", "In", "NotIn"), dice.some(APPS)),
        requirement(dice.pick("app", "tier"), dice.pick("Exists", "Exists", "DoesNotExist")),
    )
    return present(matchExpressions=[expression], matchLabels=dice.maybe(0.15, {"tier": "front"}))


def _pod_term(dice: Choices) -> Object:
    selector = pod_selector(dice)
    namespaces = dice.pick(
        {},
        {"matchLabels": {"tier": "gold"}},
        {"matchExpressions": [requirement("tier", dice.pick("Exists", "DoesNotExist"))]},
        {"matchLabels": {"tier": "none"}},
        {"matchExpressions": [requirement("tier", "NotIn", ["gold"])]},
        {"matchLabels": {"kubernetes.io/metadata.name": dice.pick("default", "team-b")}},
    )
    term = present(
        labelSelector=selector,
        topologyKey=dice.choice(TOPOLOGY_KEYS),
        namespaces=dice.maybe(0.2, dice.some(("default", "team-a", "team-b"))),
        namespaceSelector=dice.maybe(0.3, namespaces),
    )
    if selector is not None and dice.feature("label keys", 0.2):
        term[dice.pick("matchLabelKeys", "mismatchLabelKeys")] = dice.some(("rev", "absent"))
    return term


def _pod_affinity(dice: Choices, name: str, required: float) -> Object | None:
    def weighted(dice: Choices) -> Object:
        return {"weight": dice.randint(1, 100), "podAffinityTerm": _pod_term(dice)}

    rules: Object = {}
    if dice.feature(f"required {name}", required):
        rules[REQUIRED] = dice.several(_pod_term)
    if dice.feature(f"preferred {name}", 0.2):
        rules[PREFERRED] = dice.several(weighted, 3)
    return rules or None


def affinity(dice: Choices) -> Object | None:
    nodes = node_affinity(dice, dice.feature("required nodes", 0.16), dice.feature("preferred nodes", 0.25))
    if REQUIRED in nodes and dice.chance(0.05):  # the API takes this term, and the scheduler cannot parse it
        nodes[REQUIRED]["nodeSelectorTerms"].append({"matchExpressions": [requirement("gen", "Gt", ["new"])]})
    pods, anti = _pod_affinity(dice, "affinity", 0.08), _pod_affinity(dice, "anti-affinity", 0.1)
    return present(nodeAffinity=nodes or None, podAffinity=pods, podAntiAffinity=anti) or None


def spread_constraints(dice: Choices, selector: Callable[[], Object | None]) -> list[Object]:
    pairs = [(key, when) for key in (HOST, ZONE, "rack") for when in ("DoNotSchedule", "ScheduleAnyway")]
    constraints = []
    for key, when in dice.some(pairs, 3):
        chosen = selector()
        constraints.append(
            present(
                maxSkew=dice.pick(1, 1, 2, 3),
                topologyKey=key,
                whenUnsatisfiable=when,
                labelSelector=chosen,
                minDomains=dice.maybe(0.3 * (when == "DoNotSchedule"), dice.randint(1, 5)),
                nodeAffinityPolicy=dice.maybe(0.3, dice.pick("Ignore", "Ignore", "Honor")),
                nodeTaintsPolicy=dice.maybe(0.3, dice.pick("Ignore", "Honor", "Honor")),
                matchLabelKeys=dice.maybe(0.25 * (chosen is not None), dice.some(("rev", "absent"))),
            )
        )
    return constraints


def toleration(dice: Choices) -> Object:
    effect = dice.maybe(0.5, dice.choice(EFFECTS))
    if dice.chance(0.15):
        return present(operator="Exists", effect=effect)
    key = dice.pick(*TAINT_KEYS, "node.kubernetes.io/unschedulable")
    if dice.chance(0.5):
        return present(key=key, operator="Exists", effect=effect)
    return present(key=key, operator=dice.maybe(0.5, "Equal"), value=dice.pick("x", "y", None), effect=effect)
