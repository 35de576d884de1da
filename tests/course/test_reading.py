import pytest

from labctl.course.source import citations
from tests.course import gotree
from tests.course.world import named, result_of


@pytest.fixture
def tree(tmp_path):
    return gotree.write(tmp_path / "k8s")


def line_at(tree, cited):
    path, _, number = cited.where.rpartition(":")
    return (tree / path).read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize(
    ("subject", "what", "value", "on_the_line"),
    [
        ("sampling", "function", "numFeasibleNodesToFind", "func (s *Scheduler)"),
        ("sampling", "early return", "size < minFeasibleNodesToFind", "if size <"),
        ("sampling", "node floor", "100", "= 100"),
        ("sampling", "percentage floor", "5", "= 5"),
        ("sampling", "adaptive percentage", "50 - nodes/125", "size/125"),
        ("scoring", "method", "Score", "Score(node"),
        ("NodeName", "name", "NodeName", 'NodeName = "NodeName"'),
        ("NodeName", "registered", "nodename.Name: nodename.New", "nodename.New"),
        ("NodeName", "interfaces", "FilterPlugin, EnqueueExtensions", "var _ fwk.FilterPlugin"),
        ("NodeName", "code", "UnschedulableAndUnresolvable", "NewStatus(fwk.Unsched"),
        ("NodeUnschedulable", "refuses if", "node.Cordoned && !tolerated", "if !node.Cordoned"),
        ("NodeUnschedulable", "string", "node(s) were unschedulable", "const ErrReason"),
        ("NodeUnschedulable", "length", "22 lines", "}"),
        ("TaintToleration", "refuses if", "barred", "if !barred"),
        ("TaintToleration", "string", "node(s) had untolerated taint {%s: %s}", "Sprintf"),
        ("TaintToleration", "unused constant", "node(s) had taints that the pod didn't tolerate", "const ErrReason"),
    ],
)
def test_each_answer_cites_its_line(tree, subject, what, value, on_the_line):
    cited = citations.read(tree, subject)[what]
    assert cited.value == value
    assert on_the_line in line_at(tree, cited)


@pytest.mark.parametrize("exercise", ["000", "001"])
def test_with_a_source_nothing_is_skipped(tree, exercise):
    plugin = tree / "pkg/scheduler/framework/plugins/tainttoleration/plugin.go"
    plugin.write_text(plugin.read_text().replace("taint {%s: %s}", "taint(s)"))
    result = result_of(exercise, source=tree)
    assert (result.status, named(result, "skip")) == ("pass", [])


def test_words_that_are_not_the_events_are_named(tree):
    (skipped,) = [check for check in result_of("000", source=tree).checks if check.status == "skip"]
    assert skipped.reason == "the source has 'node(s) had untolerated taint {%s: %s}', but 1.34.3 words it differently"


def test_a_source_that_disagrees_with_the_model_fails(tree):
    (tree / "pkg/scheduler/schedule_one.go").write_text(gotree.SAMPLING.replace("125", "250"))
    assert named(result_of("001", source=tree), "fail") == ["sampling: the source agrees with the model"]


@pytest.mark.parametrize(
    ("file", "text"), [("CHANGELOG/CHANGELOG-1.25.md", ""), ("../../modules.txt", "# k8s.io/kubernetes v1.25.3\n")]
)
def test_a_tree_of_another_release_is_named_and_proves_nothing(tmp_path, file, text):
    tree = gotree.write(tmp_path / "vendor/k8s.io/kubernetes")
    (tree / file).parent.mkdir(exist_ok=True)
    (tree / file).write_text(text)
    (skipped,) = [check for check in result_of("001", source=tree).checks if check.status == "skip"]
    assert skipped.reason == "the source is of Kubernetes 1.25, and the cluster runs 1.34.3"


def test_a_vendored_tree_is_found(labctl, tmp_path):
    gotree.write(tmp_path / "other/vendor/k8s.io/kubernetes")
    assert "schedule_one.go:4" in labctl("run", "001", "--source", "other").stdout


def test_a_folder_without_the_source_is_refused_before_any_change(labctl, tmp_path):
    assert "does not hold Kubernetes' pkg/scheduler" in labctl("run", "001", "--source", ".", code=2).stderr
    assert not (tmp_path / "state").exists()


def test_a_file_without_the_function_is_named(labctl, tree):
    (tree / "pkg/scheduler/schedule_one.go").write_text("package scheduler\n")
    assert "schedule_one.go has no numFeasibleNodesToFind" in labctl("run", "001", "--source", tree, code=2).stderr
