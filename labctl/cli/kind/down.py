"""`labctl kind down`"""

from labctl.cli.options import Output, OutputFormat
from labctl.report import kind as report
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.kind import cluster


def command(output: Output = OutputFormat.text) -> None:
    """Your other kind clusters are left alone. Run records and the downloaded node image are kept."""
    removed = cluster.down(TerminalProgress())
    print_json({"removed": removed}) if output is OutputFormat.json else report.show_down(removed)
