"""Commands that touch no cluster: list, show, new and report."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import ExerciseId, Format, InventoryFile, KubeVersion, On, Output, course_of

app = typer.Typer()


@app.command("list")
def list_(inventory: InventoryFile = None, kube_version: KubeVersion = None, output: Output = Format.text) -> None:
    """List the exercises, with your progress on each target."""
    from labctl.course.records import store
    from labctl.report.console import console, print_json
    from labctl.report.course.catalog import show_list

    found, catalog = course_of(inventory)
    exercises, broken = catalog.load_all()
    progress = store.progress([found.default, *found.clusters], kube_version)
    if output is Format.text:
        show_list(console(), exercises, broken, progress)
        return
    rows = [
        {
            "id": e.id,
            "title": e.title,
            "claim": e.claim,
            "progress": {on: done.get(e.id) for on, done in progress.items()},
        }
        for e in exercises
    ]
    print_json({"exercises": rows, "broken": broken})


@app.command()
def show(
    exercise_id: ExerciseId,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    """Read an exercise's lesson."""
    from labctl.report.console import console, print_json
    from labctl.report.course.catalog import show_lesson

    exercise = course_of(inventory)[1].get(exercise_id)
    if output is Format.text:
        show_lesson(console(), exercise)
    else:
        fields = {name: getattr(exercise, name) for name in ("id", "title", "claim", "topology", "lesson")}
        print_json(fields | {"path": str(exercise.path)})


@app.command()
def new(
    exercise_id: Annotated[str, typer.Argument(metavar="ID", help="Letters, digits and dashes.")],
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Start an exercise of your own, in exercises/."""
    from labctl.course import template
    from labctl.report.console import print_json

    path = template.write(course_of(inventory)[1], exercise_id)
    if output is Format.text:
        typer.echo(f"Wrote {path}\nRun it with `labctl run {exercise_id}`.")
    else:
        print_json({"id": exercise_id, "path": str(path)})


@app.command()
def report(
    on: On = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Its charts go in a folder beside it.")] = Path(
        "notebook.md"
    ),
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    """Write your notebook as Markdown, from the records of your runs."""
    from labctl.course.runner import verification
    from labctl.report.console import print_json
    from labctl.report.course import notebook

    found, catalog = course_of(inventory)
    entries = verification.of_target(catalog, found.target_name(on), kube_version, [])
    charts = notebook.write(out, entries)
    if output is Format.text:
        typer.echo(f"Wrote {out} (exercises: {len(entries)}, charts: {len(charts)})")
    else:
        print_json({"notebook": str(out), "charts": list(map(str, charts)), "exercises": [e.result for e in entries]})
