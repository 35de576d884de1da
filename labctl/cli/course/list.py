"""`labctl list`"""

from labctl.cli.options import InventoryFile, KubeVersion, Output, OutputFormat, course_of
from labctl.course.learning import worksheets
from labctl.course.records import store
from labctl.report.console import console
from labctl.report.course.catalog import show_left_out, show_list
from labctl.report.stdout import print_json


def command(
    inventory: InventoryFile = None, kube_version: KubeVersion = None, output: Output = OutputFormat.text
) -> None:
    found, catalog = course_of(inventory)
    exercises, broken = catalog.lessons()
    progress = store.progress([found.default, *found.clusters], kube_version)
    learned = worksheets.learned()
    if output is OutputFormat.text:
        out = console()
        show_list(out, exercises, learned, progress)
        show_left_out(out, broken, catalog.ignored)
        out.print("`labctl learn` starts the next exercise. `labctl run ID` demonstrates one.", style="dim")
        return
    rows = [
        {
            "id": e.id,
            "title": e.title,
            "part": e.part,
            "claim": e.claim,
            "learned": e.id in learned,
            "progress": {on: done.get(e.id) for on, done in progress.items()},
        }
        for e in sorted(exercises, key=lambda lesson: lesson.id)
    ]
    order = [lesson.id for lesson in exercises]
    print_json({"exercises": rows, "order": order, "broken": broken, "passedOver": list(map(str, catalog.ignored))})
