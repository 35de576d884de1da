"""Streams the output of `explain -o json`, which can be far larger than memory."""

import msgspec

from labctl.analysis.explain.explainer import Explainer
from labctl.common.progress import Progress
from labctl.report import stdout


def print_all(explainer: Explainer, progress: Progress) -> None:
    """Print the JSON form of `Answers`, one pod at a time. An error before the first answer leaves stdout empty."""
    write, encode = stdout.for_document().write, msgspec.json.encode
    opening, separator = b'{"kubeVersion": %s, "pods": {' % encode(explainer.kube_version), b"\n"
    with progress.counting("explaining pods", sum(map(len, explainer.groups))) as advance:
        for keys, answer in explainer.one_by_one():
            encoded = encode(answer)
            for key in keys:
                write(b"%s%s  %s: %s" % (opening, separator, encode(key), encoded))
                opening, separator = b"", b",\n"
                advance(1)
    rest = map(encode, (explainer.not_modelled, explainer.not_created, explainer.unread, explainer.stalled))
    write(b'%s\n}, "notModelled": %s, "notCreated": %s, "unread": %s, "stalled": %s' % (opening, *rest))
    rest = map(encode, (explainer.reasons, explainer.cures, explainer.cures_cut_off()))
    write(b', "reasons": %s, "cures": %s, "curesCutOff": %s}\n' % tuple(rest))
