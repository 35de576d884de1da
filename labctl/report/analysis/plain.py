"""Rewrites the messages of the scheduler and the Eviction API in plain words."""

import re

from labctl.report.wording import counted

# The remarks of the PostFilter plugins follow the first sentence. They never say why the pod does not fit.
_NO_NODE = re.compile(
    r"0/\d+ nodes are available: (.*?)\.(?: (?:no new claims|still not|deallocation|preemption:|not found).*?)?"
    r"(?= \([A-Z]|$)"
)
_BUDGET = re.compile(
    r"Cannot evict pod as it would violate the pod's disruption budget\. \(([^\s,)]+)(?:\)|(, .*?)\)(?= \(|$))"
)
# A pod that names its node, as a DaemonSet's does, gets this for every other node. It is not why the pod is Pending.
_OTHER_NODES = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
_REASONS = {
    r"Insufficient (.*)": r"insufficient \1",
    r"Too many pods": "too many pods",
    r"node\(s\) were unschedulable": "cordoned",
    r"node\(s\) had untolerated taint\(s\)": "a taint that it does not tolerate",
    r"node\(s\) had untolerated taint \{(.*?)(?:: )?\}": r"the taint \1",
    r"node\(s\) didn't match Pod's node affinity/selector": "excluded by its node selector or affinity",
    r"node\(s\) didn't match pod topology spread constraints(.*)": r"ruled out by topology spreading\1",
    r"node\(s\) didn't match pod (affinity|anti-affinity) rules": r"ruled out by its pod \1",
    r"node\(s\) didn't satisfy existing pods anti-affinity rules": "ruled out by another pod's anti-affinity",
    r"node\(s\) didn't have free ports for the requested pod ports": "its host port is taken",
    r"node\(s\) (?:had volume node affinity conflict|didn't match PersistentVolume's node affinity)": (
        "cannot reach its volume"
    ),
    r"node\(s\) didn't find available persistent volumes to bind": "no volume for its claim",
    r"cannot allocate all claims": "no free device for its claims",
    r"node\(s\) (.*)": r"\1",
}


def plain(text: str) -> str:
    """Return the text with each message that it contains rewritten. Anything else is left as it is."""
    text = _BUDGET.sub(r"no eviction is allowed by the budget \1\2", text)
    return _NO_NODE.sub(lambda found: f"{_reasons(found[1])}.", text)


def _reasons(listed: str) -> str:
    """Rewrite a list such as "1 Too many pods, 2 Insufficient cpu", with the most common reason first."""
    counts = re.findall(r"(?:^|, )(\d+) (.*?)(?=, \d+ |$)", listed)
    counts = [each for each in counts if each[1] != _OTHER_NODES] or counts
    parts = [
        f"{_reason(reason)} ({counted(int(count), 'node')})"
        for count, reason in sorted(counts, key=lambda each: -int(each[0]))
    ]
    return "; ".join(parts) if listed[:1].isdigit() else listed


def _reason(reason: str) -> str:
    matches = ((re.fullmatch(pattern, reason), words) for pattern, words in _REASONS.items())
    return next((found.expand(words) for found, words in matches if found), reason)
