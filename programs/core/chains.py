"""Chains of calculations under a sub-concept, and two ways to choose which of them grow next."""

from collections.abc import Iterator
from dataclasses import dataclass

from metareason.metrics.steps import StepCheck
from metareason.programs.core.steps import Step


@dataclass(frozen=True, eq=False)
class Chain:
    """The calculations on the way down to `tip`, and what code found of the last."""

    tip: Step
    calculations: tuple[str, ...] = ()
    finished: bool = False
    check: StepCheck = StepCheck(None)  # noqa: RUF009  It is frozen.


class Levels:
    """The paper's tree. Each of `t` iterations spreads `c_s` new calculations over the newest chains.

    The paper does not say which node grows next, and its token counts rule out growing every one `c_s` times.
    """

    def __init__(self, root: Chain, c_s: int, t: int) -> None:
        self._c_s, self._t = c_s, t
        self._live, self._ended = [root], list[Chain]()
        self._grown: dict[tuple[str, ...], Chain] = {}

    def __iter__(self) -> Iterator[list[Chain]]:
        for _ in range(self._t):
            self._grown = {}
            yield [self._live[draw % len(self._live)] for draw in range(self._c_s)]
            if self._grown:
                self._ended += [chain for chain in self._grown.values() if chain.finished]
                self._live = [chain for chain in self._grown.values() if not chain.finished]
            if not (self._grown and self._live):
                return

    def add(self, parent: Chain, children: list[Chain]) -> None:
        """Take in what grew from a chain. Duplicates merge."""
        for child in children:
            if self._grown.setdefault(child.calculations, child) is child:
                parent.tip.children.append(child.tip)

    def ends(self) -> list[Chain]:
        """The chains that go to the solver."""
        return self._ended + self._live


class Search:
    """Ours: grow the deepest untried chains, `c_s` at a time, and go back when a level leads nowhere.

    It drops dead ends, never takes in one state twice, and stops at a proved answer. The model proposes every step.
    """

    def __init__(self, root: Chain, c_s: int, t: int, backtracks: int, listing: bool) -> None:
        self._c_s, self._t, self._backtracks, self._listing = c_s, t, backtracks, listing
        self._open = {root: 0}  # The chains that may grow, and how many children each has.
        self._ended: list[Chain] = []
        self._seen: set[str | tuple[str, ...]] = set()
        self._fallback = root

    def __iter__(self) -> Iterator[list[Chain]]:
        for _ in range(self._t + self._backtracks):
            parents = self._next()
            if not parents or self._proved() or len(self._ended) >= self._c_s:
                return
            before = dict(self._open)
            yield parents if self._listing else [parents[draw % len(parents)] for draw in range(self._c_s)]
            for parent in parents:
                if self._open[parent] == before[parent]:  # Nothing new came of it.
                    del self._open[parent]

    def _next(self) -> list[Chain]:
        """The deepest untried chains. Tried ones get another turn only while no chain has ended."""
        untried = [chain for chain, children in self._open.items() if not children]
        chains = untried or ([] if self._ended else list(self._open))
        depth = max((len(chain.calculations) for chain in chains), default=0)
        return [chain for chain in chains if len(chain.calculations) == depth][: self._c_s]

    def add(self, parent: Chain, children: list[Chain]) -> None:
        """Take in what grew from a chain."""
        for child in children:
            state = child.check.state or child.calculations
            if child.calculations[-1] in parent.calculations and not child.check.state:  # It has no more to say.
                self._ended += [] if parent in self._ended else [parent]
            elif state not in self._seen:
                self._seen.add(state)
                parent.tip.children.append(child.tip)
                self._place(parent, child)

    def _place(self, parent: Chain, child: Chain) -> None:
        if child.check.dead_end:
            child.tip.reason = "a dead end"
            return
        self._open[parent] += 1
        if child.finished or len(child.calculations) == self._t:
            self._ended.append(child)
        else:
            self._open[child] = 0
        if not child.check.state:  # A state that was searched in vain would only mislead the solver.
            self._fallback = max(self._fallback, child, key=lambda chain: len(chain.calculations))

    def _proved(self) -> list[Chain]:
        return [end for end in self._ended if end.check.answer][:1]

    def ends(self) -> list[Chain]:
        """A proved chain, or else those that go to the solver."""
        return self._proved() or self._ended[: self._c_s] or [self._fallback]
