"""Intervals, and their unions and differences."""

from itertools import pairwise

from metareason.metrics.answers.forms import Form, Named, Ordered, Quantity, Unordered
from metareason.metrics.answers.notation import exact

BELOW, ABOVE = Quantity(r"-\infty"), Quantity(r"\infty")
REALS = Ordered((BELOW, ABOVE), "()")


def interval(low: Form, high: Form, brackets: str) -> Ordered:
    return Ordered((low, high), ("(" if low == BELOW else brackets[0]) + (")" if high == ABOVE else brackets[1]))


def _is_interval(form: Form) -> bool:
    return isinstance(form, Ordered) and len(form.items) == 2 and bool(form.brackets)


def union(parts: list[Form]) -> Form:
    """Join the intervals that touch."""
    parts = [item for part in parts for item in (part.items if isinstance(part, Unordered) else [part])]
    spans = [part for part in parts if isinstance(part, Ordered) and _is_interval(part)]
    for a, b in ((a, b) for a in spans for b in spans if a is not b):
        if a.items[1] == b.items[0] and a.brackets[1] + b.brackets[0] != ")(":
            joined = interval(a.items[0], b.items[1], a.brackets[0] + b.brackets[1])
            return union([joined, *(part for part in parts if part is not a and part is not b)])
    return parts[0] if len(parts) == 1 else Unordered(tuple(parts))


def without(region: Form, points: list[Form]) -> Form | None:
    """An interval less some of its points, or None if it is no interval or their order is not plain."""
    region = region.value if isinstance(region, Named) else region
    if not (isinstance(region, Ordered) and _is_interval(region)):
        return None
    if len(points) > 1:
        places = {exact(point.latex) if isinstance(point, Quantity) else None: point for point in points}
        if None in places:
            return None
        points = [places[place] for place in sorted(place for place in places if place is not None)]
    low, high = region.items
    ends = [low, *(point for point in points if point not in region.items), high]
    opening = "(" if low in points else region.brackets[0]
    closing = ")" if high in points else region.brackets[1]
    brackets = opening + ")(" * (len(ends) - 2) + closing
    return union([interval(a, b, brackets[2 * i : 2 * i + 2]) for i, (a, b) in enumerate(pairwise(ends))])


def overlap(regions: list[Form]) -> Form | None:
    """What a lower and an upper bound both allow, or None if these are anything else."""
    if len(regions) < 2:
        return regions[0] if regions else REALS
    rays = sorted((ray for ray in regions if isinstance(ray, Ordered)), key=lambda ray: ray.items[0] == BELOW)
    if len(rays) == len(regions) == 2 and (rays[0].items[1], rays[1].items[0]) == (ABOVE, BELOW):
        return interval(rays[0].items[0], rays[1].items[1], rays[0].brackets[0] + rays[1].brackets[1])
    return None
