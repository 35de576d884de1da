"""`snapshot --context` and `--kubeconfig`."""

import json
import sys
from pathlib import Path

import pytest

from labctl.analysis.inputs import snapshot
from labctl.common.errors import InputError, TargetError
from labctl.kube.objects.kinds import KINDS
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.local.control_plane import ControlPlane
from labctl.targets.rest import path_of
from tests.analysis.objects import config, node, pod, saved
from tests.targets.ssh.api import Api

PLUGIN = f"""#!{sys.executable}
import json, os, sys
open("asked.json", "w").write(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps({{"kind": "ExecCredential", "status": json.loads(os.environ["STATUS"])}}))
"""


def logging_in(status, **more):
    """A user whose plugin is beside their kubeconfig."""
    Path("kube").mkdir(exist_ok=True)
    Path("kube/login").write_text(PLUGIN)
    Path("kube/login").chmod(0o700)
    env = [{"name": "STATUS", "value": json.dumps(status)}]
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "env": env, **more}}


def written(document, name="config"):
    Path("kube").mkdir(exist_ok=True)
    Path("kube", name).write_text(json.dumps(document))
    return f"kube/{name}"


def first_page(kind):
    return f"{path_of(kind, None)}?limit={snapshot.PAGE}"


@pytest.fixture
def servers(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    made = [Api(tmp_path / name) for name in ("lab", "production")]
    made[0].answers |= {first_page(kind): {"items": []} for kind in snapshot.kinds_read(DEFAULT)}
    made[0].answers["/version"] = {"gitVersion": "v1.31.13-eks-ecaa3a6"}
    made[0].answers[first_page("Node")] = {"items": [node("a")]}
    yield made
    for server in made:
        server.stop()


def test_only_the_named_context_is_used(servers, run, ask, monkeypatch):
    lab, production = servers
    files = [written(production.kubeconfig("production"), "first"), "gone", written(lab.kubeconfig("lab"))]
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    assert [obj["kind"] for obj in ask("snapshot", "--context", "lab")["items"]] == ["Node"]
    assert ask("snapshot", "--kubeconfig", files[2])["items"]

    both = production.kubeconfig("production")
    both["contexts"] += lab.kubeconfig("lab")["contexts"]
    with pytest.raises(InputError, match=r"(?s)several contexts.*--context with one of: production, lab"):
        run("snapshot", "--kubeconfig", written(both))
    for name in ("prod", ""):
        with pytest.raises(InputError, match="never uses current-context"):
            run("snapshot", "--context", name)
    assert not production.requests


def test_pages_are_followed_and_an_expired_list_is_taken_whole(servers, ask):
    lab = servers[0]
    lab.answers[first_page("Pod")] = {"items": [pod("p")], "metadata": {"continue": "a+b"}}
    lab.answers[f"{first_page('Pod')}&continue=a%2Bb"] = {"items": [pod("q")]}
    file = written(lab.kubeconfig())

    def names():
        return [obj["metadata"]["name"] for obj in ask("snapshot", "--kubeconfig", file)["items"]]

    assert names() == ["a", "p", "q"]
    lab.refusals[f"{first_page('Pod')}&continue=a%2Bb"] = 410
    lab.answers[path_of("Pod", None)] = {"items": [pod("p"), pod("r")]}
    assert names() == ["a", "p", "r"]


def test_a_plugin_s_certificate_and_token_are_used_and_kept_nowhere(servers, run):
    lab = servers[0]
    status = {"clientCertificateData": lab.pem["admin.crt"].decode(), "clientKeyData": lab.pem["admin.key"].decode()}
    document = lab.kubeconfig()
    document["users"][0]["user"] = logging_in(status | {"token": "hunter2"}, provideClusterInfo=True) | {"as": "viewer"}
    before = Path(file := written(document)).read_bytes()
    done = run("snapshot", "--kubeconfig", file)
    assert (lab.headers[-1]["Authorization"], lab.headers[-1]["Impersonate-User"]) == ("Bearer hunter2", "viewer")
    assert json.loads(Path("asked.json").read_text())["spec"]["cluster"]["server"] == lab.url
    assert "hunter2" not in done.output
    assert Path(file).read_bytes() == before


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (lambda: logging_in({}, command="no-such-login", installHint="Install it."), "no-such-login.*\nInstall it."),
        (lambda: logging_in({}, command="false"), "exit code 1"),
        (lambda: logging_in({}, command="echo", args=["hunter2"]), "printed no ExecCredential"),
        (lambda: logging_in({}, interactiveMode="Always"), "needs a terminal"),
        (lambda: {"auth-provider": {"name": "hunter2"}}, "cannot log in with `auth-provider`"),
        (lambda: {"exec": "hunter2"}, "not a complete kubeconfig"),
    ],
)
def test_a_login_that_fails_says_why(servers, run, user, message):
    document = servers[0].kubeconfig()
    document["users"][0]["user"] = user()
    with pytest.raises((InputError, TargetError), match=message) as raised:
        run("snapshot", "--kubeconfig", written(document))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("status", "message"), [(401, "log in again"), (403, "ClusterRole"), (500, "refused")])
def test_no_snapshot_comes_of_a_cluster_that_gives_nothing(servers, run, status, message):
    servers[0].refusals = dict.fromkeys(map(first_page, snapshot.kinds_read(DEFAULT)), status)
    with pytest.raises(TargetError, match=message):
        run("snapshot", "--kubeconfig", written(servers[0].kubeconfig()))


@pytest.mark.parametrize("path", ["/version", first_page("Pod")])
def test_another_server_s_json_is_not_taken_for_an_answer(servers, run, path):
    servers[0].answers[path] = {"message": "please log in"}
    with pytest.raises(TargetError, match="does not answer as a Kubernetes API server"):
        run("snapshot", "--kubeconfig", written(servers[0].kubeconfig()))


def test_a_forbidden_kind_is_named_in_the_snapshot_and_in_the_answers_that_it_could_change(servers, run, ask):
    servers[0].refusals = {first_page("LimitRange"): 403, first_page("CSINode"): 403}
    taken = ask("snapshot", "--kubeconfig", written(servers[0].kubeconfig()))
    assert taken["labctl"]["unread"] == {"LimitRange": "forbidden", "CSINode": "forbidden"}
    cluster, plain = saved("cluster", taken), saved("plain", pod("p"))
    disk = saved("disk", pod("p", volumes=[{"name": "v", "awsElasticBlockStore": {"volumeID": "vol-1"}}]))
    for command in ("explain", "simulate"):
        assert "LimitRange" in run(command, cluster, plain).stderr
        assert ask(command, cluster, plain)["unread"] == {"LimitRange": "forbidden"}
        assert ask(command, cluster, disk)["unread"] == taken["labctl"]["unread"]
    assert ask("capacity", cluster, plain, "--pod", "p")["unread"] == {"LimitRange": "forbidden"}
    assert ask("compare", cluster, plain, "--config", saved("config", config()))["unread"] == {
        "LimitRange": "forbidden"
    }
    assert "LimitRange" in ask("simulate", cluster, plain)["problems"]
    assert ask("simulate", cluster, plain)["kubeVersion"].startswith("1.31")


def test_without_its_nodes_a_snapshot_calls_no_pod_pending(servers, run, ask):
    servers[0].refusals = {first_page("Node"): 403}
    taken = saved("cluster", ask("snapshot", "--kubeconfig", written(servers[0].kubeconfig())))
    with pytest.raises(InputError, match=r"not modelled: the snapshot has no Node \(forbidden\)"):
        run("simulate", taken, saved("app", pod("p")))


def test_a_damaged_kubeconfig_is_located(servers, run):
    with pytest.raises(InputError, match='no user "admin", which the context'):
        run("snapshot", "--kubeconfig", written(servers[0].kubeconfig() | {"users": []}))
    Path("tabbed").write_text("users:\n\t- hunter2")
    with pytest.raises(InputError, match=r"cannot be read at line 2\.$"):
        run("snapshot", "--kubeconfig", "tabbed")


def test_the_documented_kubectl_list_has_the_kinds_that_the_model_reads():
    text = (Path(__file__).parents[2] / "docs/simulator/input.md").read_text().replace("\\\n", "")
    listed = text.partition("kubectl get -A -o json ")[2].split()[0]
    listed += "," + text.partition("From Kubernetes 1.34, add `")[2].partition("`")[0]
    assert sorted(listed.split(",")) == sorted(KINDS[kind].plural for kind in snapshot.kinds_read(DEFAULT))


@pytest.mark.binaries
def test_a_real_api_with_a_login_plugin_and_a_read_only_role_sees_only_reads(tmp_path, labctl):
    Path("tokens.csv").write_text("hunter2,reader,1\n")
    rules = [{"level": "Metadata", "users": ["reader"], "omitStages": ["RequestReceived"]}]
    Path("audit.json").write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    files = {"token-auth-file": "tokens.csv", "audit-policy-file": "audit.json", "audit-log-path": "audit.log"}
    with ControlPlane(
        tmp_path / "plane", DEFAULT, [f"--{flag}={tmp_path / at}" for flag, at in files.items()]
    ) as plane:
        api, rbac = plane.api(), "/apis/rbac.authorization.k8s.io/v1"
        allowed = [KINDS[kind].plural for kind in snapshot.kinds_read(DEFAULT) if kind != "PodDisruptionBudget"]
        named = {"metadata": {"name": "reader"}}
        rule = {"apiGroups": ["*"], "resources": allowed, "verbs": ["list"]}
        api.request("POST", f"{rbac}/clusterroles", named | {"rules": [rule]})
        bound = {"roleRef": {"kind": "ClusterRole", "name": "reader"}, "subjects": [{"kind": "User", "name": "reader"}]}
        api.request("POST", f"{rbac}/clusterrolebindings", named | bound)
        for index in range(snapshot.PAGE + 1):
            api.create(node(f"n{index}"))
        secretive = pod("p", "99")
        secretive["spec"]["containers"][0] |= {"image": "i", "env": [{"name": "PASSWORD", "value": "hunter2"}]}
        api.create(secretive)

        document = json.loads(plane.kubeconfig.read_text())
        document["users"][0]["user"] = logging_in({"token": "hunter2"})
        done = labctl("snapshot", "--context", "local", env={"KUBECONFIG": written(document)})

    assert "hunter2" not in done.stdout + done.stderr
    Path("cluster.yaml").write_text(done.stdout)
    answer = json.loads(labctl("explain", "cluster.yaml", "-o", "json").stdout)
    assert answer["pods"]["default/p"]["message"].startswith("0/501 nodes are available: 501 Insufficient cpu")
    assert answer["unread"] == {"PodDisruptionBudget": "forbidden"}
    audited = [json.loads(line) for line in Path("audit.log").read_text().splitlines()]
    assert {event["verb"] for event in audited} == {"get", "list"}
    assert sum("/nodes?" in event["requestURI"] for event in audited) == 2
