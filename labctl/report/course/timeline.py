"""Draws a timeline in the terminal, with a row for each pod or other subject and a letter for each event."""

import math
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions
from rich.text import Text

from labctl.course.records.record import Timeline

WIDEST = 100


class Lanes:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def __rich_console__(self, out: Console, options: ConsoleOptions) -> Iterator[Text]:
        moments, letters = self._timeline.moments, self._timeline.letters
        margin = min(max((len(each.subject) for each in moments), default=0), 24) + 2
        end = max(math.ceil(max((each.at for each in moments), default=0)), 1)
        width = max(min(options.max_width, WIDEST) - margin - 6, 10)
        for subject in dict.fromkeys(each.subject for each in moments):
            lane, place = Text(f"{subject[:24]:<{margin}}"), -1
            for each in (each for each in moments if each.subject == subject):
                # Events that would share a column are drawn side by side, in order.
                gap = max(round(each.at / end * width) - place - 1, 0)
                lane.append("-" * gap, style="dim").append(letters[each.what], style="bold cyan")
                place += gap + 1
            yield lane.append("-" * (width - place), style="dim")
        step = next(each for each in (1, 2, 5, 10, 30, 60, 300, math.inf) if each * width / end >= 6 or each > end)
        axis = ""
        for second in range(0, end + 1, int(min(step, end))):
            axis = axis.ljust(round(second / end * width)) + str(second)
        yield Text(f"{'':<{margin}}{axis} s")
        yield Text(", ".join(f"{letter}: {what}" for what, letter in letters.items()), style="dim")
