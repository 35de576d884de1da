"""Use of a lab, such as tests.kubeadm.lab, of which a machine has only one."""

import fcntl
from contextlib import contextmanager

import pytest


@contextmanager
def exclusive(lab):
    """Wait for the lab's lock, bring the lab up, and take it down at the end. One that is already up is left up."""
    if reason := lab.lacking():
        pytest.skip(reason)
    lab.STATE.parent.mkdir(parents=True, exist_ok=True)
    with (lab.STATE.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        borrowed = lab.is_up()
        try:
            if not borrowed:
                lab.up()
            yield
        finally:
            if not borrowed:
                lab.down()
