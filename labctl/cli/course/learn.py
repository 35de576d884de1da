"""`labctl learn`"""

from contextlib import suppress
from pathlib import Path
from random import SystemRandom
from shlex import join
from typing import Annotated

import typer

from labctl.cli.options import (
    Binaries,
    ExerciseId,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    OutputFormat,
    Yes,
    confirm_exercise_change,
    course_of,
    opened,
)
from labctl.common.errors import InputError, Quit
from labctl.course.api.manual_commands import other_terminal
from labctl.course.learning.questions import as_json
from labctl.course.runner import learning
from labctl.course.settings import RunSettings
from labctl.course.source.reader import root_of
from labctl.report.console import console
from labctl.report.course.tutor import Tutor
from labctl.report.stdout import print_json


def command(
    exercise_id: ExerciseId = "",
    on: On = None,
    by_hand: Annotated[
        bool, typer.Option("--by-hand", help="Do the steps yourself: in files on sim, and else with kubectl.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option("--seed", min=0, max=2**63 - 1, help="Picks the questions' numbers. Default: random.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A Kubernetes source tree for lessons to cite.")
    ] = None,
    yes: Yes = False,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    binaries: Binaries = None,
    output: Output = OutputFormat.text,
) -> None:
    """Without an ID, take the next exercise that you have not yet learned.

    With piped input, each line is one answer.
    """
    found, catalog = course_of(inventory)
    if binaries and found.target_name(on) != "local":
        raise InputError("--binaries is for the target local. Add --on local.")
    due = [catalog.get(exercise_id).id] if exercise_id else learning.due(catalog)
    chosen, seed = seed is not None, SystemRandom().randrange(10**6) if seed is None else seed
    settings = RunSettings(
        found.folder, source=source and root_of(source), seed=seed, seed_chosen=chosen, by_hand=by_hand
    )
    given = {"--on": on, "--kube-version": kube_version, "--binaries": binaries and str(binaries)}
    options = [word for name, value in given.items() if value for word in (name, value)] + ["--by-hand"] * by_hand
    tutor, attempt = Tutor(console(stderr=output is OutputFormat.json)), None
    has_quit = False
    if not due:
        tutor.out.print("You have learned every exercise. Name one to take it again, or try `labctl drill`.")
    else:
        with opened(on, inventory, kube_version, tutor, seed=seed, binaries=binaries) as target:
            tutor.other_terminal = other_terminal(target)
            for exercise in map(catalog.get, due):  # Stop after the first exercise that the target can run.
                confirm_exercise_change(
                    target, f"run {exercise.id}" + (f", which {exercise.disrupts}," if exercise.disrupts else ""), yes
                )
                try:
                    attempt = learning.run_with_learner(exercise, target, settings, tutor)
                except KeyboardInterrupt as stop:
                    with suppress(OSError):  # The terminal may have been closed.
                        tutor.out.print(f"\nStopped. Your answers to {exercise.id} were not saved.")
                        if any(effort.challenge for effort in tutor.efforts()):
                            same = join(["labctl", "learn", exercise.id, "--seed", str(seed), *options])
                            tutor.out.print(f"To get this same challenge again: {same}")
                    if not isinstance(stop, Quit):
                        raise
                    attempt, has_quit = None, True
                    break
                tutor.ended(
                    attempt, join(["labctl", "learn", exercise.id, *options]), join(["labctl", "learn", *options])
                )
                if attempt.result.checks or attempt.answers:
                    break
    if output is OutputFormat.json:
        answers = as_json(attempt.answers) if attempt else []
        print_json({"answers": answers, "seed": seed, "exercise": attempt and attempt.result})
    raise typer.Exit(int(has_quit or bool(attempt and not attempt.sound)))
