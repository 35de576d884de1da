"""Pods that the API server refuses, with what labctl's message must say. The real one is asked in test_binaries."""

from tests.scheduler.build import PREFERRED, REQUIRED, container, spread, term


def _resources(**resources):
    return {"containers": [container(resources=resources)]}


def _node_term(**fields):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [fields]}}}}


def _expression(**fields):
    return _node_term(matchExpressions=[{"key": "disk", **fields}])


def _selector(selector):
    return {"affinity": {"podAffinity": {REQUIRED: [term("web", labelSelector=selector)]}}}


BAD_SPECS = {
    "bad quantity": (_resources(requests={"memory": "1GB"}), 'resources.requests.memory: "1GB" is not a quantity'),
    "negative quantity": (_resources(limits={"cpu": -1}), 'spec.containers[0].resources.limits.cpu: "-1" is negative'),
    "misspelt resource": (_resources(requests={"memroy": "1Gi"}), 'unknown resource "memroy" (did you mean "memory"?)'),
    "request above limit": (_resources(requests={"cpu": 2}, limits={"cpu": 1}), "requests.cpu: must be less than"),
    "misspelt requests": (
        _resources(request={"cpu": 1}),
        'resources: unknown field "request" (did you mean "requests"?)',
    ),
    "misspelt resources": ({"containers": [container(resource={})]}, 'containers[0]: unknown field "resource"'),
    "requests too high up": ({"containers": [container(requests={})]}, '"requests": it belongs at another level'),
    "tolerations too deep": ({"containers": [container(tolerations=[])]}, '"tolerations": it belongs at another level'),
    "no containers": ({"containers": []}, "spec.containers"),
    "misspelt nodeSelector": (
        {"nodeSelecter": {}},
        'spec: unknown field "nodeSelecter" (did you mean "nodeSelector"?)',
    ),
    "wrong case": ({"nodename": "n1"}, 'unknown field "nodename" (did you mean "nodeName"?)'),
    "short priorityClassName": ({"priorityClass": "high"}, '(did you mean "priorityClassName"?)'),
    "unquoted value": ({"nodeSelector": {"ssd": True}}, "spec.nodeSelector: must be text"),
    "bad label key": ({"nodeSelector": {"a b": "c"}}, 'spec.nodeSelector: "a b" is not a valid label key'),
    "bad label value": ({"nodeSelector": {"a": "b c"}}, 'spec.nodeSelector.a: "b c" is not a valid label value'),
    "unknown class": ({"priorityClassName": "nope"}, "spec.priorityClassName: no PriorityClass with name nope"),
    "unknown runtime": ({"runtimeClassName": "nope"}, 'spec.runtimeClassName: RuntimeClass "nope" not found'),
    "misspelt effect": (
        {"tolerations": [{"key": "a", "effect": "NoSched"}]},
        'effect: "NoSched" is not one of',
    ),
    "Exists with a value": (
        {"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]},
        "tolerations[0].value",
    ),
    "Equal with no key": ({"tolerations": [{"value": "b"}]}, "spec.tolerations[0].operator"),
    "misspelt affinity": ({"affinity": {"nodeAfinity": {}}}, 'affinity: unknown field "nodeAfinity" (did you mean'),
    "no terms": ({"affinity": {"nodeAffinity": {REQUIRED: {}}}}, "nodeSelectorTerms: must have at least one term"),
    "bad operator": (_expression(operator="in", values=["a"]), 'matchExpressions[0].operator: "in" is not one of'),
    "In without values": (_expression(operator="In"), "matchExpressions[0].values: In takes one or more values"),
    "Exists with values": (_expression(operator="Exists", values=["a"]), "Exists takes no values"),
    "Gt with two values": (_expression(operator="Gt", values=["1", "2"]), "Gt takes exactly one value"),
    "another field": (_node_term(matchFields=[{"key": "spec.a", "operator": "In", "values": ["a"]}]), "matchFields[0]"),
    "bare labels": (_selector({"app": "web"}), 'labelSelector: unknown field "app"'),
    "Gt on pods": (
        _selector({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}),
        '"Gt" is not one',
    ),
    "no weight": ({"affinity": {"podAntiAffinity": {PREFERRED: [{"podAffinityTerm": term("a")}]}}}, "field weight"),
    "no topology key": ({"affinity": {"podAffinity": {REQUIRED: [term("a", "")]}}}, "[0].topologyKey"),
    "zero skew": ({"topologySpreadConstraints": [spread("a", maxSkew=0)]}, "topologySpreadConstraints[0].maxSkew"),
    "repeated constraint": ({"topologySpreadConstraints": [spread("a"), spread("b")]}, "Constraints[1]: repeats"),
    "soft minDomains": (
        {"topologySpreadConstraints": [spread("a", when="ScheduleAnyway", minDomains=2)]},
        "minDomains",
    ),
    "misspelt hostPort": ({"containers": [container(ports=[{"containerPort": 1, "hostport": 1}])]}, '"hostport"'),
    "misspelt claim": (
        {"volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", "persistentVolumeClam": {"claimName": "b"}}]},
        'spec.volumes[1]: unknown field "persistentVolumeClam"',
    ),
}
