"""`labctl local up`"""

from labctl.cli.options import Binaries, KubeVersion, Output, OutputFormat
from labctl.common.errors import TargetError
from labctl.report import local as report
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.local.cluster import chosen


def command(kube_version: KubeVersion = None, binaries: Binaries = None, output: Output = OutputFormat.text) -> None:
    """The first use of a release downloads its binaries from conda-forge, unless you supply them with --binaries."""
    cluster = chosen(kube_version, binaries, TerminalProgress())
    with cluster.up():
        if problems := cluster.problems():
            cure = f"Fix the manifests under {cluster.files.root}, or run `labctl local down` to start over."
            raise TargetError("\n".join([*problems, cure]))
        running = cluster.summary()
    print_json(running) if output is OutputFormat.json else report.show_up(running)
