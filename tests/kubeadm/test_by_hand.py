"""`learn --by-hand` over SSH, with the commands that its hints give."""

import subprocess
from contextlib import closing
from functools import partial

import pytest

from tests.course.learning.learner import Learner
from tests.kubeadm import lab
from tests.kubeadm.observe import CONFIG, MANIFEST, percentage

pytestmark = pytest.mark.kubeadm

TOOLS = """
ssh() { command ssh -F ssh_config "$@"; }
kubectl() { ssh cp sudo kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
"""


def test_001_by_its_hints_and_then_stopped_in_a_trap(user):
    def shell(script):
        subprocess.run(
            [lab.CLIENT, "bash", "-ec", TOOLS + script], cwd=user.folder, stdin=subprocess.DEVNULL, check=True
        )

    with closing(Learner(partial(user.start, "learn", "001", "--by-hand", "--yes", "--seed", 1), shell)) as me:
        for answer in ("644", "2", "101"):
            me.types(answer)
        while "You predicted" not in me.screen:
            me.follows_the_hints()
        assert "Right." in me.screen
        lab.sh(f"sed -i 's/Score: 1$/Score: 100/' {CONFIG}")
        assert "unwatched-file trap" in me.types()
        lab.sh(f"cp {MANIFEST} {MANIFEST}.bak")
        assert "stray-backup trap" in me.types()
        me.types("q")
        me.process.wait(60)
    assert percentage() == 1
    user.run("teardown", "--restore", "--yes")
