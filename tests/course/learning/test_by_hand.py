"""`learn --by-hand` on real binaries, through a real terminal, with real kubectl in another shell."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.course.learning.learner import Learner

pytestmark = pytest.mark.binaries

MANIFEST, CONFIG = "etc/kubernetes/manifests/kube-scheduler.yaml", "etc/kubernetes/sched-config.yaml"


class LocalLearner(Learner):
    def __init__(self, running, exercise):
        self.host = Path(running["folder"], "host")
        command = [sys.executable, "-m", "labctl", "learn", exercise, "--on", "local", "--by-hand", "--seed", "1"]
        env = {"KUBECONFIG": running["kubeconfig"], "HOME": str(Path.cwd())}
        env["PATH"] = f"{Path(running['kubectl']).parent}:{os.defpath}"
        super().__init__(
            lambda env, **streams: subprocess.Popen(command, env=os.environ | env, **streams),
            lambda script: subprocess.check_output(["bash", "-ec", script], cwd=self.host, env=env, text=True),
        )

    def edits(self, path, old, new):
        text = (self.host / path).read_text()
        assert old in text
        (self.host / path).write_text(text.replace(old, new, 1))


@pytest.fixture
def learner(labctl):
    running, started = json.loads(labctl("local", "up", "-o", "json").stdout), []
    yield lambda exercise: started.append(LocalLearner(running, exercise)) or started[-1]
    for each in started:
        each.close()
    labctl("local", "down")


def files(host):
    return {path: path.read_bytes() for top in ("etc", "root") for path in (host / top).rglob("*") if path.is_file()}


def test_001_with_each_trap_and_then_rightly(labctl, learner):
    me = learner("001")
    original = files(me.host)
    assert "Predict first" in me.types("644 nodes")
    me.types("two")
    assert "Back up" in me.types("101")

    me.shell(f"cp {MANIFEST} {MANIFEST}.bak")
    assert "stray-backup trap" in me.types()
    me.shell(f"mv {MANIFEST}.bak root/")
    assert "Done. Task: Write a config file" in me.types()

    head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    (me.host / CONFIG).write_text(f"{head}percentageOfNodesToScore: 1\n")
    assert "ignored-flag trap" in me.types()
    me.edits(CONFIG, "percentage", "clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}\npercentage")
    assert "Done." in me.types()

    me.edits(MANIFEST, "--kubeconfig=/etc/kubernetes/scheduler.conf", f"--config=/{CONFIG}")
    assert "no --vmodule" in me.types()
    me.edits(MANIFEST, "    - --config", "    - --vmodule=schedule_one=2\n    - --config")
    assert "still has --leader-elect" in me.types()
    me.edits(MANIFEST, "    - --leader-elect=true\n", "")
    assert "kube-scheduler has crashed" in me.types()
    assert "Done" not in me.screen
    assert f"{CONFIG}: no such file or directory" in me.types("s")
    assert "is not mounted at" in me.types()
    me.edits(MANIFEST, "    volumeMounts:\n", f"    volumeMounts:\n    - {{name: config, mountPath: /{CONFIG}}}\n")
    assert 'Not found: "config"' in me.types()
    me.edits(MANIFEST, "  volumes:\n", f"  volumes:\n  - {{name: config, hostPath: {{path: /{CONFIG}, type: File}}}}\n")
    assert "Task: Place Deployment knob" in me.types()

    me.shell("kubectl -n sched-lab create deployment knob --image=pause")
    assert "Not yet. In Deployment knob, spec.replicas is 1" in me.types()
    me.shell("kubectl -n sched-lab delete deployment knob --cascade=foreground")
    me.follows_the_hints()
    assert "You predicted: two\n    Right." in me.screen

    me.edits(CONFIG, "Score: 1", "Score: 100")
    assert "unwatched-file trap" in me.types()
    me.edits(MANIFEST, "metadata:\n", "metadata:\n  annotations: {mine: again}\n")
    assert "Task: Delete" in me.types()
    me.follows_the_hints()
    me.follows_the_hints()
    assert "3 of 3 right: 001 is learned" in me.screen
    assert me.process.wait() == 0

    labctl("teardown", "--on", "local")
    assert "percentageOfNodesToScore: 0" in (me.host / CONFIG).read_text()
    assert me.shell("kubectl get deployments,pods -A -o name") == ""
    labctl("scheduler", "restore", "--on", "local")
    assert files(me.host) == original


def test_a_learner_who_breaks_the_scheduler_and_leaves_gets_it_back(labctl, learner):
    me = learner("008")
    original = files(me.host)
    me.gives_up_on_questions()
    assert "Task: In ./etc/kubernetes/manifests" in me.types("d")
    me.shell(f"cp {MANIFEST} {MANIFEST}~; echo 'kind: [' > {MANIFEST}")
    me.process.send_signal(signal.SIGHUP)
    me.read()
    assert me.process.wait() != 0
    assert files(me.host) == original
    labctl("local", "up")
    labctl("teardown", "--restore", "--on", "local")


def test_slips_made_for_a_task_go_with_the_exercise(labctl, learner):
    me = learner("009")
    me.gives_up_on_questions()
    me.shell("kubectl taint node w1 lesson=009:NoSchedule; kubectl taint node w2 lesson=oops:NoExecute")
    assert "w1 has changed" in me.types()
    me.shell("kubectl taint node w1 lesson-")
    assert "w2 has the taint lesson=oops:NoExecute, and should have" in me.types()
    assert "Task: Place" in me.types("d")
    me.shell("kubectl -n sched-lab run stcuk --image=pause; kubectl run not-the-labs --image=pause")
    assert "Pod stcuk is not part of this task" in me.types()
    me.types("q")
    labctl("teardown", "--on", "local")
    assert me.shell("kubectl get pods -A -o name") == "pod/not-the-labs\n"
    assert "lesson" not in me.shell("kubectl get nodes -o yaml")


def test_a_challenge_with_kubectl(labctl, learner):
    me = learner("041")
    assert "Fix it with kubectl" in me.screen
    me.shell("kubectl -n sched-lab scale deployment worker --replicas=0")
    assert "worker has replicas: 0" in me.types()
    me.shell("kubectl -n sched-lab scale deployment worker --replicas=4")
    me.shell("kubectl taint nodes -l lesson/disk=fast lesson/team-")
    assert 'breaks the rule "Leave the nodes as they are."' in me.types()
    me.shell("kubectl -n sched-lab create deployment mine --image=pause")
    assert "labctl solved 041 for you" in me.types("d")
    assert "did not do all" not in me.screen
    assert me.process.wait() == 1

    me = learner("041")
    me.follows_the_hints()
    assert "041 is learned" in me.screen
    labctl("teardown", "--on", "local")
    assert me.shell("kubectl get deployments,pods -A -o name") == ""
