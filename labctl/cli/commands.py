"""The table of commands. A command's module is imported only when it is invoked, so that start-up stays quick."""

import inspect
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from labctl.common.errors import InputError, LabError
from labctl.report import stdout

GROUPS = {
    "scheduler": "Change the scheduler's config, or run your own scheduler.",
    "local": "Start or delete a real control plane on this machine.",
    "kind": "Create or delete a real cluster in containers.",
}
# For each command: the module under labctl.cli that has its `command` function, and the first line of its help. That
# function's docstring is the rest of the help.
COMMANDS = {
    "learn": ("course.learn", "Take the next exercise, and predict what will happen."),
    "list": ("course.list", "List the exercises and your progress."),
    "show": ("course.show", "Print an exercise's lesson."),
    "drill": ("course.drill", "Practise with short, generated scheduling puzzles."),
    "new": ("course.new", "Create a new exercise in exercises/ from a template."),
    "report": ("course.report", "Write your results as a notebook, or a file to hand in."),
    "grade": ("course.grade", "Grade the files that a class has handed in."),
    "run": ("course.run", "Run exercises, and leave the last one set up."),
    "verify": ("course.verify", "Check the saved results of exercises again, offline."),
    "teardown": ("course.teardown", "Remove what the active exercise has set up."),
    "status": ("course.status", "Show what labctl has set up or changed on a cluster."),
    "doctor": ("analysis.doctor", "Check that labctl can use a cluster, and suggest fixes."),
    "edit": ("edit", "Edit a file of a control-plane host in your own editor."),
    "explain": ("analysis.explain", "Explain why a pod goes to a node, or stays Pending."),
    "simulate": ("analysis.simulate", "Predict the result of an apply, a drain or a lost node."),
    "compare": ("analysis.compare", "Compare how two scheduler configs place the same pods."),
    "capacity": ("analysis.capacity", "Find how many pods fit, or nodes to add or safely lose."),
    "snapshot": ("analysis.snapshot", "Print a cluster's objects and scheduler config."),
    "conform": ("analysis.conform", "Test the simulator against real Kubernetes binaries."),
    "scheduler check": ("scheduler.check", "Check whether the scheduler would accept a config file."),
    "scheduler plan": ("scheduler.plan", "Preview the file edits that a config change needs."),
    "scheduler apply": (
        "scheduler.apply",
        "Change the scheduler's config, and roll back on failure.",
    ),
    "scheduler backups": ("scheduler.backups", "List the backups of original files on each host."),
    "scheduler restore": ("scheduler.restore", "Undo labctl's changes, and archive the backups."),
    "scheduler serve": ("scheduler.serve", "Run your Python plugins as a second scheduler."),
    "local up": ("local.up", "Start the local cluster, or restart its stopped processes."),
    "local down": ("local.down", "Stop the local cluster and delete it."),
    "kind up": ("kind.up", "Create labctl's kind cluster, or start its stopped nodes."),
    "kind down": ("kind.down", "Delete labctl's kind cluster."),
}


def set_debug(wanted: bool) -> None:
    if wanted:
        LabError.tracebacks = True


class Command(TyperCommand):
    """A labctl command.

    It takes --debug, and refuses an option that is given twice, so that no value is silently lost.
    """

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params.append(
            TyperOption(
                param_decls=["--debug"],
                is_flag=True,
                expose_value=False,
                callback=lambda _ctx, _param, wanted: set_debug(wanted),
                help="Print an error's traceback.",
            )
        )

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag or option.count)
            if single and given.count(option) > 1 and option.name != "output" and not ctx.resilient_parsing:
                raise InputError(f"`{ctx.command_path}` takes {option.opts[0]} only once")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with stdout.reserved() if ctx.params.get("output") in ("json", "csv") else nullcontext():
            return super().invoke(ctx)


class OnDemand(TyperGroup):
    """A command group that lists placeholders in its help, and imports the real command only once it is chosen."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        own = self.name if self.name in GROUPS else ""
        summaries = {words.rpartition(" "): summary for words, (_, summary) in COMMANDS.items()}
        listed = {name: TyperCommand(name, help=text) for (group, _, name), text in summaries.items() if group == own}
        self.commands = {**listed, **self.commands}

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, placeholder, rest = super().resolve_command(ctx, args)
        words = f"{self.name} {name}" if self.name in GROUPS else name
        if words not in COMMANDS:
            return name, placeholder, rest
        module, summary = COMMANDS[words]
        command = import_module(f"labctl.cli.{module}").command
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, cls=Command, help=f"{summary}\n\n{inspect.getdoc(command) or ''}")(command)
        return name, typer.main.get_command(app), rest


def register(app: typer.Typer) -> None:
    for name, summary in GROUPS.items():
        app.add_typer(typer.Typer(cls=OnDemand, no_args_is_help=True, help=summary), name=name)
