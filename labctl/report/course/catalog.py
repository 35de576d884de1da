"""The list of exercises, and one exercise's lesson."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from labctl.course.catalog import Lesson
from labctl.report.console import badge, table
from labctl.report.wording import some


def show_list(
    out: Console,
    exercises: Sequence[Lesson],
    broken: Mapping[str, str],
    progress: Mapping[str, Mapping[str, str]],
    passed_over: Sequence[Path],
) -> None:
    """`progress` is {target: {id: status}}."""
    rows: list[list[Text | str]] = [
        [exercise.id, exercise.title, *(badge(done.get(exercise.id, "-")) for done in progress.values())]
        for exercise in exercises
    ]
    passed = [[done.get(exercise.id) for exercise in exercises].count("pass") for done in progress.values()]
    rows.append(
        ["", Text("passed", style="dim"), *(Text(f"{count}/{len(exercises)}", style="dim") for count in passed)]
    )
    out.print(table(["id", "exercise", *progress], rows))
    for exercise_id, fault in broken.items():
        out.print(Text.assemble((f"{exercise_id} is broken: ", "red"), fault), soft_wrap=True)
    if passed_over:
        names = some([path.name for path in passed_over])
        out.print(f"Passed over in exercises/, for want of an import of labctl.lab: {names}", style="dim")
    out.print("Read one with `labctl show ID`, and run it with `labctl run ID`.", style="dim")


def show_lesson(out: Console, exercise: Lesson) -> None:
    from rich.markdown import Markdown

    out.print(f"{exercise.id}  {exercise.title}", style="bold cyan")
    out.print(Text.assemble(("Claim: ", "bold"), exercise.claim))
    out.print(Text.assemble(("Topology: ", "bold"), exercise.topology, "\n"))
    out.print(Markdown(exercise.lesson))
    out.print(f"\nRun it with `labctl run {exercise.id}`. Its code is in {exercise.path}", style="dim", soft_wrap=True)
