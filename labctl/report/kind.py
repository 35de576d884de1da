"""What `kind up` and `kind down` print. Lines are not wrapped, so that commands can be copied."""

from shlex import quote

from labctl.report.console import console
from labctl.targets.kind.cluster import KindSummary


def show_up(running: KindSummary, on: str) -> None:
    lines = (
        f"Kubernetes {running.version} is running in the kind cluster {running.name}. To point kubectl at it:",
        "",
        f"  export KUBECONFIG={quote(running.kubeconfig)}",
        f"  {running.kubectl} get nodes",
        "",
        f"To take an exercise on it: labctl learn --on {on}",
        "To remove it: labctl kind down",
    )
    console().print("\n".join(lines), soft_wrap=True)


def show_down(removed: str | None) -> None:
    console().print(
        f"Removed the kind cluster {removed}." if removed else "labctl has no kind cluster.", soft_wrap=True
    )
