"""A tree in the shape of Kubernetes' scheduler source, with just the declarations that the reading steps look for."""

SAMPLING = """package scheduler

const (
	minFeasibleNodesToFind           = 100
	minFeasibleNodesPercentageToFind = 5
)

func (s *Scheduler) numFeasibleNodesToFind(share, size int32) int32 {
	if size < minFeasibleNodesToFind {
		return size
	}
	start := int32(50)
	return size * max(start - size/125, share) / 100
}
"""

SCORING = "package framework\n\ntype ScorePlugin interface {\n\tPlugin\n\tScore(node string) int\n}\n"

PLUGIN = """package {package}

{assertions}

const Name = names.{name}
const ErrReason = "{constant}"

type {name} struct{{}}

func (p *{name}) Filter(pod *Pod, node *Node) *fwk.Status {{
	if node == nil {{
		return fwk.NewStatus(fwk.Error, "no node")
	}}
{body}
}}
"""

REFUSES = "	if {test} {{\n		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, ErrReason)\n	}}\n	return nil"
LETS_THROUGH = """	if !barred {
		return nil
	}
	why := fmt.Sprintf("node(s) had untolerated taint {%s: %s}", key, value)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)"""

PLUGINS = {
    "NodeName": ("node(s) didn't match the requested node name", REFUSES.format(test="pod.Wants != node.Name"), []),
    "NodeUnschedulable": (
        "node(s) were unschedulable",
        "\tif !node.Cordoned {\n\t\treturn nil\n\t}\n" + REFUSES.format(test="!tolerated"),
        [],
    ),
    "TaintToleration": (
        "node(s) had taints that the pod didn't tolerate",
        LETS_THROUGH,
        ["PreScorePlugin", "ScorePlugin"],
    ),
}


def write(root):
    files = {
        "schedule_one.go": SAMPLING,
        "framework/interface.go": SCORING,
        "framework/plugins/names/names.go": "package names\n" + "".join(f'const {n} = "{n}"\n' for n in PLUGINS),
        "framework/plugins/registry.go": "package plugins\nvar all = Registry{\n"
        + "".join(f"\t{name.lower()}.Name: {name.lower()}.New,\n" for name in PLUGINS)
        + "}\n",
    }
    for name, (constant, body, more) in PLUGINS.items():
        assertions = "\n".join(
            f"var _ fwk.{each} = &{name}{{}}" for each in ["FilterPlugin", *more, "EnqueueExtensions"]
        )
        text = PLUGIN.format(package=name.lower(), name=name, constant=constant, body=body, assertions=assertions)
        files[f"framework/plugins/{name.lower()}/plugin.go"] = text
    for name, text in files.items():
        path = root / "pkg/scheduler" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root
