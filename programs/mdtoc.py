"""MDToC: a tree of concepts, worked out in verified calculations and settled by a vote."""

from dataclasses import dataclass
from typing import Literal, Unpack

import dspy

from metareason.metrics import Task, vote
from metareason.metrics.answers.extract import stated_answer
from metareason.programs.adapter.conversation import following
from metareason.programs.concept_tree import ConceptTree, concepts_of, plan_of
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose, why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import MOST_REPAIRS, attempt
from metareason.programs.core.steps import Step, record
from metareason.programs.majority_review import MajorityReview
from metareason.programs.verified_calculation import RefutedError, VerifiedCalculation
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError
from metareason.signatures import Finish

PRESETS = {
    "math": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 2, "c_s": 2, "t": 10},
    "game24": {"c_min": 1, "c_max": 1, "sc_min": 1, "sc_max": 1, "c_s": 10, "t": 4},
    "small": {"c_min": 2, "c_max": 3, "sc_min": 1, "sc_max": 1, "c_s": 1, "t": 3},
}
_FIRST_WAVE = 2


@dataclass(frozen=True)
class _Chain:
    """The calculations on the way from a sub-concept down to `tip`."""

    tip: Step
    calculations: tuple[str, ...] = ()
    finished: bool = False

    @property
    def states_answer(self) -> bool:
        return bool(self.calculations and stated_answer(self.calculations[-1]))


class MDToC(Program):
    """Plan a concept tree, grow verified calculations under each sub-concept, and vote on the finished nodes.

    The paper does not say which node grows next. Here each sub-concept keeps up to `c_s` live chains, and each of `t`
    iterations spreads `c_s` new calculations over them.

    Beyond the paper, a single chain (`c_s=1`) has nothing to branch on, so its generator may write ahead to the answer.
    The checks are the same, and the solver finishes only a chain that states no answer.

    Args:
        preset: `math` and `game24` are the paper's settings; `small` is what a CPU model can afford.
        c_min, c_max, sc_min, sc_max: The bounds on concepts and sub-concepts. None is the preset's.
        c_s, t: The calculations of an iteration, and the iterations. None is the preset's.
        attempts: How many tries a calculation gets before the fixer.
        faithful: Switch off all that is ours: writing ahead, exact arithmetic, counting in code, the early stop.
        strict: Work one step at a time, and ask the evaluator even when a step's arithmetic holds.

    Example:
        >>> MDToC(preset="math", faithful=True)(problem="How many primes are below 30?").answer
    """

    @configured
    def __init__(
        self,
        preset: Literal["small", "math", "game24"] = "small",
        *,
        c_min: Count | None = None,
        c_max: Count | None = None,
        sc_min: Count | None = None,
        sc_max: Count | None = None,
        c_s: Count | None = None,
        t: Count | None = None,
        attempts: Count = 2,
        faithful: bool = False,
        strict: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        size = {name: self.settings[name] or value for name, value in PRESETS[preset].items()}
        self.settings.update(size)
        self.c_s, self.t, self.faithful = size.pop("c_s"), size.pop("t"), faithful
        self.ahead = self.c_s == 1 and not (faithful or strict)
        self.tree = ConceptTree(size["c_min"], size["c_max"], size["sc_min"], size["sc_max"])
        self.calculation = VerifiedCalculation(attempts, faithful, strict)
        self.solver = Role("solver", Finish)
        self.review = MajorityReview(faithful)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        # A single chain gains nothing from sampling: its concept is what sets it apart.
        cool = {"preferred_temperature": dspy.settings.get("preferred_temperature", 0.0)} if self.ahead else {}
        opener = self.tree.sub_planner.signature if self.ahead and self.tree.sc_max == 1 else None
        with dspy.context(**cool):
            root = self.tree.plan(problem)

        def work(concept: Step) -> None:
            with dspy.context(**cool), following(opener):
                sub_concepts = self.tree.refine(problem, root, concept)
                fan_out(lambda sub: self._monitor(problem, task, plan_of(root, concept, sub), sub), sub_concepts)

        concepts, done = concepts_of(root), 0
        while done < len(concepts) and not self._decided(root, task, len(concepts) - done):
            wave = concepts if self.faithful else concepts[done : max(done + 1, _FIRST_WAVE)]
            fan_out(work, wave, start=done)
            done += len(wave)

        finished = _finished_nodes(root)
        answers = [node.answer for node in finished]
        count = vote(answers, task)
        shortlist = _undoubted(count.tied, finished, problem, task) if len(count.tied) > 1 and not self.faithful else []
        review = self.review(answers=shortlist or answers, problem=problem, task=task)
        root.credit()
        steps = [root, *review.steps]
        winner = next((node for node in finished if node.answer and node.answer == review.answer), None)
        stopped = "finished" if done == len(concepts) else "the vote was settled"
        return dspy.Prediction(
            answer=review.answer,
            solution=winner.text if winner else "",
            votes=count.tally,
            steps=steps,
            stopped=stopped if winner else why_unanswered(steps),
        )

    def _monitor(self, problem: str, task: Task, plan: str, sub_concept: Step) -> None:
        """Grow chains of calculations under one sub-concept, and have the solver finish each."""

        def extend(chain: _Chain) -> _Chain | Step:
            try:
                step = self.calculation(
                    problem=problem, task=task, plan=plan, previous=chain.calculations, ahead=self.ahead
                )
            except BranchError as error:
                rejected = error.rejected if isinstance(error, RefutedError) else []
                return record("failure", str(error), rejected=rejected)
            return _Chain(step.steps[0], (*chain.calculations, step.calculation), step.finished)

        def finish(chain: _Chain) -> Step:
            opening = "".join(f"{calculation}\n" for calculation in chain.calculations)
            if self.ahead and chain.finished and chain.states_answer:
                return record("solution", opening.strip(), answer=task.extract(opening))
            repairs = 0 if self.faithful else MOST_REPAIRS
            return attempt(self.solver, task, repairs=repairs, opening=opening, problem=problem, plan=plan)

        live, ended = [_Chain(sub_concept)], []
        for _ in range(self.t):
            parents = [live[draw % len(live)] for draw in range(self.c_s)]
            grown: dict[tuple[str, ...], _Chain] = {}
            for parent, child in zip(parents, fan_out(extend, parents), strict=True):
                if isinstance(child, Step):
                    parent.tip.children.append(child)
                elif not self.faithful and child.calculations[-1] in parent.calculations:
                    grown.setdefault(parent.calculations, _Chain(parent.tip, parent.calculations, finished=True))
                elif grown.setdefault(child.calculations, child) is child:  # Duplicates merge.
                    parent.tip.children.append(child.tip)
            if not grown:  # The solver may still get somewhere from what stands.
                break
            ended += [chain for chain in grown.values() if chain.finished]
            live = [chain for chain in grown.values() if not chain.finished]
            if not live:
                break
        for chain, node in zip(ended + live, fan_out(finish, ended + live), strict=True):
            if node.kind == "failure" and (chain.finished or chain.states_answer):
                # Its last calculation is the best answer so far.
                working = "\n".join(chain.calculations)
                chain.tip.children.append(record("solution", working, answer=task.extract(working)))
            chain.tip.children.append(node)

    def _decided(self, root: Step, task: Task, concepts_left: int) -> bool:
        """Whether the vote is settled, or the concepts left could not change it."""
        count = vote([node.answer for node in _finished_nodes(root)], task)
        # Each iteration can end all but one of its chains, and the last can end them all.
        most_votes_left = concepts_left * self.tree.sc_max * ((self.c_s - 1) * self.t + 1)
        return not self.faithful and (count.settled or count.lead > most_votes_left)


def _undoubted(tied: tuple[str, ...], finished: list[Step], problem: str, task: Task) -> list[str]:
    """The tied answers whose working shows code no sign of a misreading. The reviewer sees no working."""
    sound = [node.answer for node in finished if node.answer and not task.doubt(problem, node.text, node.answer)]
    return [answer for answer in tied if any(task.same(answer, other) for other in sound)]


def _finished_nodes(root: Step) -> list[Step]:
    return [step for step in root.walk() if step.kind == "solution"]
