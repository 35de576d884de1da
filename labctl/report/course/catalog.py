"""Prints the list of exercises for `labctl list`, and one lesson for `labctl show`."""

from collections.abc import Mapping, Sequence, Set
from itertools import groupby
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from labctl.course.catalog import Lesson
from labctl.report.classroom.grid import show_grid, verdict
from labctl.report.console import badge, table
from labctl.report.wording import some

Verdicts = Mapping[str, Mapping[str, str]]  # {target: {id: status}}


def show_list(out: Console, lessons: Sequence[Lesson], learned: Set[str], verdicts: Verdicts) -> None:
    """Print the exercises part by part, with a column of results for each target, or a second table if many."""
    ids = [lesson.id for lesson in lessons]
    widths = [max([cell_len(each) for each in column], default=0) for column in (ids, [e.title for e in lessons])]
    widths += [max(len(name), len("12/12")) for name in ("learned", *verdicts)]
    beside = verdicts if len(verdicts) == 1 or sum(widths) + 3 * len(widths) - 1 <= out.width else {}
    rows: list[list[Text | str]] = []
    for part, members in groupby(lessons, lambda lesson: lesson.part):
        rows.append(["", Text(part.upper(), "bold cyan")])
        for lesson in members:
            mark = Text("yes", "green") if lesson.id in learned else Text("-", "dim")
            rows.append([lesson.id, lesson.title, mark, *(badge(done.get(lesson.id, "-")) for done in beside.values())])
    totals = [f"{len(learned & set(ids))}/{len(ids)}", *(_passed(done, ids) for done in beside.values())]
    out.print(table(["id", "exercise", "learned", *beside], [*rows, ["", "", *(Text(each, "dim") for each in totals)]]))
    if not beside:
        run = [each for each in sorted(ids) if any(each in done for done in verdicts.values())]
        grid = {
            name: [*(verdict(done.get(each)) for each in run), (_passed(done, ids), "")]
            for name, done in verdicts.items()
        }
        out.print()
        show_grid(out, "runs on", [*run, "passed"], grid)


def _passed(done: Mapping[str, str], ids: Sequence[str]) -> str:
    return f"{sum(done.get(each) == 'pass' for each in ids)}/{len(ids)}"


def show_left_out(out: Console, broken: Mapping[str, str], ignored: Sequence[Path]) -> None:
    for exercise_id, fault in broken.items():
        out.print(Text.assemble((f"{exercise_id} is broken: ", "red"), fault), soft_wrap=True)
    if ignored:
        names = some([path.name for path in ignored])
        out.print(f"These files in exercises/ are ignored, because they do not import labctl.lab: {names}", style="dim")


def show_lesson(out: Console, exercise: Lesson) -> None:
    from rich.markdown import Markdown

    out.print(f"{exercise.id}  {exercise.title}", style="bold cyan")
    out.print(Text.assemble(("Claim: ", "bold"), exercise.claim))
    out.print(Text.assemble(("Topology: ", "bold"), exercise.topology, "\n"))
    out.print(Markdown(exercise.lesson))
    out.print(f"\nRun it with `labctl run {exercise.id}`. Its code is in {exercise.path}", style="dim", soft_wrap=True)
