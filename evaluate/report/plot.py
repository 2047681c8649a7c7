"""Accuracy against tokens or dollars, as an SVG picture that stands alone or sits in the page."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from metareason.evaluate.report.comparison import Report
from metareason.evaluate.report.figures import RunFigures
from metareason.evaluate.report.tables import dollars, percent
from metareason.evaluate.report.templates import COLOURS, TEMPLATES, writable


class _Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlap(self, other: "_Rectangle") -> float:
        width = min(self.right, other.right) - max(self.left, other.left)
        return max(0, width) * max(0, min(self.bottom, other.bottom) - max(self.top, other.top))


_WIDE_FRAME, _NARROW_FRAME = _Rectangle(64, 44, 736, 366), _Rectangle(44, 12, 316, 270)
_LETTER, _LINE = 7.2, 18  # A label's size is estimated, since the font is the reader's.


@dataclass
class _Marker:
    """A run's point in the picture, with the ends of its interval and the place of its label."""

    run: RunFigures
    label: str
    spent: str
    colour: str
    x: float
    y: float
    top: float
    bottom: float
    label_x: float = 0
    label_y: float = 0


def plot(report: Report, against: Literal["tokens", "dollars"] = "tokens", narrow: bool = False) -> str | None:
    """Draw a point for each run, with its 95% interval, and a line through the runs of one program, model and data.

    A run with no accuracy or no known spending is left out, and the result is None if all are. A `narrow` picture fits
    a phone: its points are numbered, and an HTML list after it names them.
    """
    frame = _NARROW_FRAME if narrow else _WIDE_FRAME
    spending = [run.cost_per_problem if against == "dollars" else run.tokens_per_problem for run in report.runs]
    drawn = [
        (place, run, spent, run.accuracy, run.interval)
        for place, (run, spent) in enumerate(zip(report.runs, spending, strict=True))
        if run.accuracy is not None and run.interval and spent is not None
    ]
    if not drawn:
        return None
    smallest = 1e-6 if against == "dollars" else 1
    across, ticks, logarithmic = _axis([spent / smallest for _, _, spent, _, _ in drawn])
    if narrow:
        ticks = ticks[:: math.ceil(len(ticks) / 4)]
    floor = math.floor(min(bounds.low for *_, bounds in drawn) * 10) * 10
    ceiling = math.ceil(max(bounds.high for *_, bounds in drawn) * 10) * 10

    def x(spent: float) -> float:
        return round(frame.left + across(spent / smallest) * (frame.right - frame.left), 1)

    def y(share: float) -> float:
        return round(frame.bottom - (share * 100 - floor) / (ceiling - floor) * (frame.bottom - frame.top), 1)

    lines: dict[tuple[str, str | None, str], list[_Marker]] = defaultdict(list)
    for number, (place, run, spent, accuracy, bounds) in enumerate(drawn, 1):
        line = lines[run.program, run.model, run.data]
        # A line has the colour of its first run on the page, unless another line has taken that.
        taken = [other[0].colour for other in lines.values() if other]
        colour = line[0].colour if line else min([COLOURS[place % len(COLOURS)], *COLOURS], key=taken.count)
        said = dollars(spent) if against == "dollars" else f"{spent:,.0f} tokens"
        label = str(number) if narrow else f"{run.label} {percent(accuracy)}"
        line.append(_Marker(run, label, said, colour, x(spent), y(accuracy), y(bounds.high), y(bounds.low)))
    points = [point for line in lines.values() for point in line]
    _place_labels(points, frame)
    picture = TEMPLATES.get_template("plot.html").render(
        frame=frame,
        narrow=narrow,
        points=points,
        lines=[sorted(line, key=lambda point: point.x) for line in lines.values() if len(line) > 1],
        against=against,
        x_ticks=[(x(tick * smallest), _tick(tick * smallest, against)) for tick in ticks],
        y_ticks=[(y(tick / 100), f"{tick}%") for tick in range(floor, ceiling + 1, 10 if ceiling - floor > 30 else 5)],
        logarithmic=logarithmic,
        n=points[0].run.problems if report.same_problems else None,
    )
    return writable(picture)


def _tick(spent: float, against: str) -> str:
    return f"${spent:,.6f}".rstrip("0").rstrip(".") if against == "dollars" else f"{spent:,.0f}"


def _axis(counts: Sequence[float]) -> tuple[Callable[[float], float], list[float], bool]:
    """Choose the horizontal scale, which is logarithmic for a wide spread.

    Returns a function from a count to its place between 0 and 1, the ticks, and whether the scale is logarithmic.
    """
    least, most = min(counts), max(*counts, 5)
    rounds = [digit * 10.0**power for power in range(math.ceil(math.log10(most)) + 1) for digit in (1, 2, 5)]
    if least >= 1 and most / least > 8:
        low, high = least / 1.5, most * 1.8
        ticks = [tick for tick in rounds if low <= tick <= high]
        return lambda count: math.log(count / low, high / low), ticks if len(ticks) < 11 else ticks[::3], True
    end = most * 1.25
    step = next(step for step in rounds if end / step <= 8)
    return lambda count: count / end, [step * n for n in range(int(end / step) + 1)], False


def _place_labels(points: Sequence[_Marker], frame: _Rectangle) -> None:
    """Put each label in the nearest place beside its point that covers the least."""
    solid = [_Rectangle(point.x - 8, point.y - 8, point.x + 8, point.y + 8) for point in points]
    bars = [_Rectangle(point.x - 3, point.top, point.x + 3, point.bottom) for point in points]
    for point in points:
        width = len(point.label) * _LETTER
        places: list[tuple[int, int, _Rectangle, float, float]] = []
        for lines in sorted(range(-8, 9), key=abs):
            for side in (1, -1):
                left, middle = point.x + 12 if side > 0 else point.x - 12 - width, point.y + lines * _LINE
                box = _Rectangle(left, middle - _LINE / 2, left + width, middle + _LINE / 2)
                outside = width * _LINE - box.overlap(frame)
                covered = 10 * (outside + sum(map(box.overlap, solid))) + sum(map(box.overlap, bars))
                places.append((round(covered + 45 * abs(lines)), len(places), box, point.x + 12 * side, middle))
        _, _, box, point.label_x, point.label_y = min(places)
        solid.append(box)
