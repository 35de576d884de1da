"""The commands that labctl prints for a kind node use the container engine, and never ssh, sudo or the node's vi."""

import re
import shutil

import pytest

from labctl.course.api import manual_commands
from labctl.course.api.tasks import files
from labctl.course.narrator import Narrator
from labctl.kube.component.descriptor import SCHEDULER
from labctl.surgery.session import begin
from labctl.targets.base import ManualAccess
from tests.surgery import world as w

NOT_ON_KIND = re.compile(r"\b(ssh|sudo|vi)\b")


def reached_by(program, layout="pair"):
    target = w.cluster(layout)
    target.name, target.disposable = "kind:mine", False
    for host in target.hosts:
        host.manual = ManualAccess(program, (host.name,), container=program != "ssh")
    return target


def printed(target):
    """Return every task and hint of a change of the config, the commands of --step, and the terminal's set-up."""
    texts = [manual_commands.edit(target, SCHEDULER, w.knob(50)), manual_commands.kill(target, target.hosts[0])]

    class Reader(Narrator):
        def task(self, task):
            texts.extend([task.text, *task.hints, *task.solutions])
            return False

    with begin(target) as session:
        handovers = session.hand_over(SCHEDULER, w.knob(50), w.COPY)
        files.by_hand(target, handovers, w.knob(50), "the knob", Reader(), None)
    return "\n".join([*texts, manual_commands.other_terminal(target)])


def test_tasks_hints_and_steps_use_the_engine_and_the_users_editor():
    text = printed(reached_by("podman"))
    assert not NOT_ON_KIND.search(text)
    assert NOT_ON_KIND.search(printed(reached_by("ssh")))
    for command in (
        "podman exec -it cp bash",
        f"podman exec -i cp cp {w.MANIFEST} {w.COPY}",
        f"podman exec -i cp tee {w.CONFIG} <",
        f"labctl edit {w.MANIFEST} --on kind:mine\n",
    ):
        assert command in text


def test_the_edit_command_names_the_host_if_there_are_several():
    assert f"labctl edit {w.CONFIG} --on kind:mine --host cp2\n" in printed(reached_by("docker", "ha"))


@pytest.mark.parametrize(
    ("kubectl", "built_from", "expected"),
    [
        (None, None, "alias kubectl='docker exec -i cp kubectl --kubeconfig /etc/kubernetes/admin.conf'"),
        ("/bin/kubectl", None, "alias kubectl='kubectl --context kind-mine'"),
        ("/bin/kubectl", "pair", "export KUBECONFIG="),
    ],
)
def test_the_second_terminals_kubectl_reaches_this_cluster(monkeypatch, kubectl, built_from, expected):
    monkeypatch.setattr(shutil, "which", lambda program: kubectl)
    target = reached_by("docker")
    target.built_from = built_from
    assert expected in manual_commands.other_terminal(target)
