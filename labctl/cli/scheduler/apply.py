"""`labctl scheduler apply`"""

from labctl.cli.options import (
    SCHEDULER_RESTART,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    OutputFormat,
    Yes,
    confirm,
    opened,
)
from labctl.cli.scheduler.change import ConfigFile, Sets, Unsets, change_of
from labctl.cli.scheduler.notes import on_plans
from labctl.cli.scheduler.settle import settle
from labctl.report import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.surgery.plan import show_notes, show_plans
from labctl.report.surgery.status import rollout_json, show_rollout
from labctl.surgery.rollout import survey
from labctl.surgery.session import begin


def command(
    sets: Sets = None,
    unsets: Unsets = None,
    config: ConfigFile = None,
    on: On = None,
    yes: Yes = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    change = change_of(sets, unsets, config)
    out, progress = console.console(stderr=output is OutputFormat.json), TerminalProgress()
    with opened(on, inventory, kube_version, progress) as target:
        settle(target, progress, yes)
        plans = survey.plan_hosts(target, change)
        show_plans(out, plans)
        survey.require_default_scheduler(target, plans)
        show_notes(out, notes := on_plans(plans.values(), target))
        if any(plan.edits for plan in plans.values()):
            confirm(target, "restart the scheduler with this config", yes, SCHEDULER_RESTART)
        with begin(target, progress) as session:
            rollout = session.scheduler(change, as_shown=plans)
    if output is OutputFormat.json:
        print_json(rollout_json(target.name, rollout) | {"notes": notes})
    else:
        show_rollout(out, rollout)
