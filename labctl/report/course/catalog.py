"""The list of exercises, and one exercise's lesson."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from labctl.course.catalog import Exercise
from labctl.report.console import badge, table


def show_list(
    out: Console, exercises: Sequence[Exercise], broken: Mapping[str, str], progress: Mapping[str, Mapping[str, str]]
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
    out.print("Read one with `labctl show ID`, and run it with `labctl run ID`.", style="dim")


def show_lesson(out: Console, exercise: Exercise) -> None:
    from rich.markdown import Markdown

    out.print(f"{exercise.id}  {exercise.title}", style="bold cyan")
    out.print(Text.assemble(("Claim: ", "bold"), exercise.claim))
    out.print(Text.assemble(("Topology: ", "bold"), exercise.topology, "\n"))
    out.print(Markdown(exercise.lesson))
    out.print(f"\nRun it with `labctl run {exercise.id}`. Its code is in {exercise.path}", style="dim", soft_wrap=True)
