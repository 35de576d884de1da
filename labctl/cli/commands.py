"""The command table. A command's module is imported only when it is invoked, so that start-up stays quick."""

import inspect
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from labctl.common.errors import InputError, LabError
from labctl.report import stdout

GROUPS = {
    "scheduler": "Check, plan, apply and restore changes to the scheduler's config, or run a scheduler of your own.",
    "local": "Start or end a real control plane on this machine's loopback.",
}
# The module under labctl.cli whose `command` runs it, and the first line of its help. Its docstring is the rest.
COMMANDS = {
    "learn": ("course.learn", "Take the next exercise: predict, see what happens, and be marked."),
    "list": ("course.list", "List the exercises, with your progress on each target."),
    "show": ("course.show", "Read an exercise's lesson."),
    "drill": ("course.drill", "Solve short puzzles about the scheduler, marked by the model."),
    "new": ("course.new", "Start an exercise of your own, in exercises/."),
    "report": ("course.report", "Write your notebook as Markdown, or one file to hand in."),
    "grade": ("course.grade", "Turn a class's hand-ins into a table of marks."),
    "run": ("course.run", "Run exercises, and leave the lab standing."),
    "verify": ("course.verify", "Judge the newest records again, offline. On sim, try what has none."),
    "teardown": ("course.teardown", "Run the standing exercise's teardown."),
    "status": ("course.status", "Show what stands on a target, and any unfinished change."),
    "doctor": ("analysis.doctor", "Check that a target is fit for labctl, and say how to cure it."),
    "explain": ("analysis.explain", "Say why a pod goes to one node, or stays Pending."),
    "simulate": ("analysis.simulate", "Place pending pods as the scheduler would."),
    "compare": ("analysis.compare", "Show what two scheduler configs do with the same pods."),
    "capacity": ("analysis.capacity", "Say how many more pods fit, or nodes are needed, or which cannot be lost."),
    "snapshot": ("analysis.snapshot", "Print a cluster's objects and scheduler config."),
    "conform": ("analysis.conform", "Check the model against a real scheduler, on random clusters."),
    "scheduler check": ("scheduler.check", "Say whether the scheduler would accept a config file."),
    "scheduler plan": ("scheduler.plan", "Show the edits that a change needs, and make none."),
    "scheduler apply": (
        "scheduler.apply",
        "Change the scheduler's config, prove that it took, and roll back if it did not.",
    ),
    "scheduler backups": ("scheduler.backups", "List the original files that each host keeps."),
    "scheduler restore": ("scheduler.restore", "Put the cluster back as labctl found it, and archive that baseline."),
    "scheduler serve": ("scheduler.serve", "Run your Python plugins as a second scheduler, on a live cluster."),
    "local up": ("local.up", "Start the local cluster, or whatever of it has stopped."),
    "local down": ("local.down", "End the local cluster's processes and delete it."),
}


def set_debug(wanted: bool) -> None:
    if wanted:
        LabError.tracebacks = True


class Command(TyperCommand):
    """Every command takes --debug, and none drops the first of two values that an option was given."""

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
    """A group that lists placeholders, and swaps in the real command once one is chosen."""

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
