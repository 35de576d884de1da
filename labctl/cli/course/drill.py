"""`labctl drill`"""

import secrets
from itertools import islice
from typing import Annotated

import typer

from labctl.cli.options import KubeVersion, Output, OutputFormat
from labctl.course.drill import coach
from labctl.course.drill.model import SceneModel
from labctl.course.drill.puzzles import kinds_in, puzzle
from labctl.course.learning.questions import as_json
from labctl.kube.versions import releases
from labctl.report.console import console
from labctl.report.course import drill as view
from labctl.report.course.quiz import Quiz
from labctl.report.stdout import print_json

PIPED_COUNT = 10


def command(
    count: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help=f"How many puzzles. Default: no limit on a terminal, otherwise {PIPED_COUNT}."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Get the same puzzles each time, whatever your answers.")
    ] = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    """The puzzles get harder as you answer correctly, and a kind that you get wrong comes up again.

    labctl exits 1 if any answer was wrong.
    """
    release, history, quiz = (
        releases.named(kube_version),
        coach.DrillHistory.load(),
        Quiz(console(stderr=output is OutputFormat.json)),
    )
    model, drawn = SceneModel(release), secrets.randbits(32) if seed is None else seed
    kinds = kinds_in(release)
    turns = coach.adaptive(drawn, kinds, history) if seed is None else coach.fixed(seed, kinds)
    count = count or (None if quiz.interactive else PIPED_COUNT)
    interrupted = False
    try:
        for number, (kind, level) in enumerate(islice(turns, count)):
            if number and not view.goes_on(quiz):
                break
            history.note(
                kind, view.put(quiz, puzzle(kind, level, f"{drawn}/{number}", model), level, count, model).right
            )
    except KeyboardInterrupt:
        interrupted = count is not None  # Ctrl-C is the normal way to end a drill with no --count.
    view.show_score(quiz.out, quiz.answers)
    if release.caveat:
        quiz.out.print(release.caveat, style="yellow")
    if output is OutputFormat.json:
        print_json({"answers": as_json(quiz.answers), "kubeVersion": release.version})
    raise typer.Exit(130 if interrupted else not all(answer.right for answer in quiz.answers))
