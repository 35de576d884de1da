"""What `local up` and `local down` print. Lines are not wrapped, so that commands can be copied."""

from shlex import quote

from labctl.report.console import console
from labctl.targets.local.cluster import LocalSummary, Removed


def show_up(running: LocalSummary) -> None:
    lines = (
        f"Kubernetes {running.version} is running at {running.server}. To point kubectl at it:",
        "",
        f"  export KUBECONFIG={quote(running.kubeconfig)}",
        f"  {quote(running.kubectl)} get nodes",
        "",
        "Running an exercise with --on local adds nodes. To remove the cluster: labctl local down",
    )
    console().print("\n".join(lines), soft_wrap=True)


def show_down(removed: list[Removed]) -> None:
    lines = [
        f"Removed the local cluster of Kubernetes {each.version}, and stopped {', '.join(each.ended) or 'no process'}."
        for each in removed
    ]
    console().print("\n".join(lines) or "There is no local cluster.", soft_wrap=True)
