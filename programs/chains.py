"""Chains of calculations under a sub-concept, and two ways to choose which of them grow next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from metareason.metrics import Task
from metareason.metrics.steps import StepCheck
from metareason.programs.core.steps import Step


@dataclass(frozen=True, eq=False)
class Chain:
    """The calculations on the way down to `tip`, what code found of the last, and whether it reaches the objective."""

    tip: Step
    calculations: tuple[str, ...]
    check: StepCheck
    finished: bool = False

    def extended(self, step: Step, finished: bool, task: Task) -> "Chain":
        """The chain with one more calculation."""
        check = task.check_step(step.text, self.calculations)
        if check.state:  # Where code follows the whole state, it knows better than the generator.
            finished = bool(check.answer)
        tip = step.copy_with(reason="a dead end") if check.dead_end else step
        return Chain(tip, (*self.calculations, step.text), check, finished)


class ChainTree:
    """The chains under one sub-concept. Iterating gives, for each iteration, the chains that are to grow."""

    def __init__(self, root: Chain, c_s: int, t: int) -> None:
        self._root, self._c_s, self._t = root, c_s, t
        self._children = defaultdict[Chain, list[Chain | Step]](list)
        self._ended: list[Chain] = []

    def __iter__(self) -> Iterator[list[Chain]]:
        raise NotImplementedError

    def add(self, parent: Chain, child: Chain) -> None:
        """Take in a chain that grew from another."""
        raise NotImplementedError

    def ends(self) -> list[Chain]:
        """The chains that go to the solver."""
        raise NotImplementedError

    def add_leaf(self, parent: Chain, leaf: Step) -> None:
        """Put a failure or a finished node under a chain."""
        self._children[parent].append(leaf)

    def as_step(self, chain: Chain | None = None) -> Step:
        """The tip of a chain, or the sub-concept, with all that has grown under it."""
        chain = chain or self._root
        children = [each if isinstance(each, Step) else self.as_step(each) for each in self._children[chain]]
        return chain.tip.copy_with(children=children)

    def _spread(self, parents: list[Chain]) -> list[Chain]:
        """The parent of each of an iteration's `c_s` calculations."""
        return [parents[draw % len(parents)] for draw in range(self._c_s)]


class Levels(ChainTree):
    """The paper's tree. Each of `t` iterations spreads `c_s` new calculations over the newest chains.

    The paper does not say which node grows next, and its token counts rule out growing every one `c_s` times.
    """

    def __init__(self, root: Chain, c_s: int, t: int) -> None:
        super().__init__(root, c_s, t)
        self._live = [root]
        self._grown: dict[tuple[str, ...], Chain] = {}

    def __iter__(self) -> Iterator[list[Chain]]:
        for _ in range(self._t):
            self._grown = {}
            yield self._spread(self._live)
            if not self._grown:
                return
            self._ended += [chain for chain in self._grown.values() if chain.finished]
            self._live = [chain for chain in self._grown.values() if not chain.finished]
            if not self._live:
                return

    def add(self, parent: Chain, child: Chain) -> None:
        if child.calculations not in self._grown:  # Duplicates merge.
            self._grown[child.calculations] = child
            self._children[parent].append(child)

    def ends(self) -> list[Chain]:
        return self._ended + self._live


class DepthFirst(ChainTree):
    """Ours: grow the deepest untried chains, `c_s` at a time, and go back when a level leads nowhere.

    It drops dead ends, never takes in one state twice, and stops at a proved answer. The model proposes every step.

    Args:
        backtracks: The iterations that it may spend beyond `t`.
        listing: Whether one call proposes all of a chain's next steps, so that a chain is grown once an iteration.
    """

    def __init__(self, root: Chain, c_s: int, t: int, backtracks: int, listing: bool) -> None:
        super().__init__(root, c_s, t)
        self._backtracks, self._listing = backtracks, listing
        self._open = {root: 0}  # The chains that may grow, and how many live children each has.
        self._seen: set[str | tuple[str, ...]] = set()
        self._fallback = root

    def __iter__(self) -> Iterator[list[Chain]]:
        for _ in range(self._t + self._backtracks):
            parents = self._deepest()
            if not parents or self._proved() or len(self._ended) >= self._c_s:
                return
            before = dict(self._open)
            yield parents if self._listing else self._spread(parents)
            for parent in parents:
                if self._open[parent] == before[parent]:  # Nothing new came of it.
                    del self._open[parent]

    def add(self, parent: Chain, child: Chain) -> None:
        state = child.check.state or child.calculations
        if child.calculations[-1] in parent.calculations and not child.check.state:  # It has no more to say.
            if parent not in self._ended:
                self._ended.append(parent)
        elif state not in self._seen:
            self._seen.add(state)
            self._children[parent].append(child)
            if not child.check.dead_end:
                self._keep(parent, child)

    def ends(self) -> list[Chain]:
        return self._proved() or self._ended[: self._c_s] or [self._fallback]

    def _deepest(self) -> list[Chain]:
        """The deepest untried chains. Tried ones get another turn only while no chain has ended."""
        chains = [chain for chain, children in self._open.items() if not children]
        if not chains and not self._ended:
            chains = list(self._open)
        depth = max((len(chain.calculations) for chain in chains), default=0)
        return [chain for chain in chains if len(chain.calculations) == depth][: self._c_s]

    def _keep(self, parent: Chain, child: Chain) -> None:
        self._open[parent] += 1
        if child.finished or len(child.calculations) == self._t:
            self._ended.append(child)
        else:
            self._open[child] = 0
        if not child.check.state:  # A state that was searched in vain would only mislead the solver.
            self._fallback = max(self._fallback, child, key=lambda chain: len(chain.calculations))

    def _proved(self) -> list[Chain]:
        return [end for end in self._ended if end.check.answer][:1]
