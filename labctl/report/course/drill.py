"""The terminal display of `labctl drill`: one puzzle per screen, with an explanation after a wrong answer."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from labctl.course.drill import screen
from labctl.course.drill.model import SceneModel
from labctl.course.drill.puzzles import LEVELS, Puzzle
from labctl.course.learning.questions import Answer
from labctl.report.analysis import explain
from labctl.report.course.quiz import Quiz


def put(quiz: Quiz, puzzle: Puzzle, level: int, total: int | None, model: SceneModel) -> Answer:
    """Show one puzzle, read the answer, and explain the result if the answer was wrong."""
    out = quiz.out
    if quiz.interactive and out.is_terminal:
        out.print("\n" * out.height, end="")  # Push the previous screen into the scrollback.
        out.clear()
    elif quiz.answers:
        out.print()
    heading = f"Puzzle {len(quiz.answers) + 1}" + f" of {total}" * bool(total)
    out.print(Text.assemble((heading, "bold cyan"), (f"  {puzzle.question.topic}, level {level} of {LEVELS}", "dim")))
    for line in screen.lines(puzzle.scene):
        out.print(line, style="dim" if line.startswith(screen.PROMPT) else "", soft_wrap=True)
    answer = quiz.ask(puzzle.question)
    if not answer.right:
        out.print()
        explain.show_short(out, puzzle.explained.pod.name, model.explain(puzzle.explained))
    return answer


def goes_on(quiz: Quiz) -> bool:
    """Whether the learner wants another puzzle. Piped input always continues."""
    return not quiz.interactive or not quiz.line("\nEnter for the next, or q to stop > ").lower().startswith("q")


def show_score(out: Console, answers: Sequence[Answer]) -> None:
    marks: dict[str, list[bool]] = defaultdict(list)
    for answer in answers:
        marks[answer.question.topic].append(answer.right)
    out.print(f"\n{sum(answer.right for answer in answers)} of {len(answers)} right", style="bold")
    for kind, rights in marks.items():
        out.print(f"  {kind:<16}{sum(rights)} of {len(rights)}", style="" if all(rights) else "yellow")
