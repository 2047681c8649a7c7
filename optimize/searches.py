"""DSPy's five optimizers, each with the sizes that we give it and the number of runs that those come to."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import dspy

from metareason.optimize.candidates import Candidate, is_worked
from metareason.optimize.options import Options
from metareason.optimize.reflection import ProposalAdapter, Reflection, Tally, voters
from metareason.optimize.replies import exemplary
from metareason.optimize.splits import Splits
from metareason.optimize.student import Lessons, Student, learned, metric
from metareason.optimize.trials import Run, Trials, raise_if_all_failed

_WAVE = 8  # Fixed, so that the result does not depend on the concurrency.
_MOST_TAUGHT = 32


class Work(NamedTuple):
    """The most runs with the starting prompts, runs with new ones, and calls to the reflection model.

    `taught_runs` are those of the runs that a teacher would make.
    """

    plain_runs: int
    tuned_runs: int
    reflections: int = 0
    taught_runs: int = 0


class Search(ABC):
    """One optimizer on one program.

    Attributes:
        validates: Whether it ranks candidates on validation problems.
        effort: Its number of trials, unless the options give one.
        tally: How its calls to the reflection model went.
    """

    validates: ClassVar[bool] = True
    adds_demos: ClassVar[bool] = True
    effort: int

    def __init__(self, trials: Trials, splits: Splits, options: Options) -> None:
        self.trials, self.splits, self.options, self.tally = trials, splits, options, Tally()
        self.effort = options.trials or self.effort
        self.lessons = Lessons(trials, options.teacher, for_feedback=not self.adds_demos)
        self.student, self.validation = Student(self.lessons), self.lessons.pose(splits.validation)
        self.teaching = {"lm": self.lessons.teacher} if options.teacher else {}
        self.reflection_model = options.reflection_model or options.teacher or dspy.settings.lm

    @abstractmethod
    def work(self, effort: int) -> Work:
        """What this many trials come to."""

    @abstractmethod
    def run(self) -> Candidate:
        """The optimizer's choice."""

    def best_so_far(self) -> Candidate:
        """The choice when the budget has stopped the optimizer. It calls no model."""
        return next(iter(self.trials.ranking(self.splits.validation)), {})


class _Bootstrapping(Search):
    """DSPy gathers demonstrations one problem at a time, so the problems are run first, several at once."""

    _taught: list[dspy.Example]

    def most_taught(self, effort: int) -> int:
        return min(len(self.splits.train), max(_MOST_TAUGHT, 4 * self.options.demos))

    def teach(self, wanted: int) -> list[dspy.Example]:
        """Run training problems until `wanted` of them give demonstrations. Returns all that were run."""
        problems = self.splits.train[: self.most_taught(self.effort)]
        runs: list[Run | None] = []
        while len(runs) < len(problems) and sum(map(self._well_worked, runs)) < wanted and all(runs):
            runs += self.trials.run_all({}, problems[len(runs) :][:_WAVE], self.lessons.teacher)
        raise_if_all_failed(runs)
        self._taught = self.lessons.pose([problem for problem, run in zip(problems, runs, strict=False) if run])
        solved = sum(run.right for run in runs if run)
        self.trials.progress(f"Demonstrations come from the {solved} of {len(self._taught)} training problems solved.")
        return self._taught

    def _well_worked(self, run: Run | None) -> bool:
        if run is None or not run.right:
            return False
        roles = self.trials.candidates.roles
        shown = [(roles[name], reply) for name, replies in run.replies.items() for reply in exemplary(replies)]
        return bool(shown) and all(is_worked(role.signature, reply.outputs) for role, reply in shown)

    def settings(self, demos: int) -> dict[str, Any]:
        # A labelled demonstration is a bare question and answer, which fits no role.
        sizes = {"max_bootstrapped_demos": demos, "max_labeled_demos": 0}
        return {"metric": metric, "teacher_settings": self.teaching, **sizes}

    def bootstrap(self) -> Candidate:
        if not self._taught:
            return {}
        # All are taken, since a role that is seldom called needs many problems. Each role then keeps its best.
        optimizer = dspy.BootstrapFewShot(**self.settings(len(self._taught)))
        return learned(optimizer.compile(self.student, trainset=self._taught))

    def best_so_far(self) -> Candidate:
        return super().best_so_far() or (self.bootstrap() if self.options.demos else {})


class Bootstrap(_Bootstrapping):
    """A trial is one training problem."""

    validates, effort = False, _MOST_TAUGHT

    def most_taught(self, effort: int) -> int:
        return min(len(self.splits.train), effort)

    def work(self, effort: int) -> Work:
        return Work(self.most_taught(effort), 0, 0, self.most_taught(effort))

    def run(self) -> Candidate:
        self.teach(2 * self.options.demos)
        return self.bootstrap()


class RandomSearch(_Bootstrapping):
    """A trial is one set of demonstrations."""

    effort = 6

    def work(self, effort: int) -> Work:
        taught = self.most_taught(effort)
        return Work(taught + len(self.validation), effort * len(self.validation), 0, taught)

    def run(self) -> Candidate:
        if not (taught := self.teach(3 * self.options.demos)):
            return {}
        optimizer = dspy.BootstrapFewShotWithRandomSearch(
            **self.settings(self.options.demos),
            num_candidate_programs=self.effort - 1,
            num_threads=self.options.concurrency,
        )
        return learned(optimizer.compile(self.student, trainset=taught, valset=self.validation))


class Mipro(_Bootstrapping):
    """A trial is one choice of an instruction and a set of demonstrations for every role."""

    effort = 8
    _SHOWN = 8

    def _choices(self, effort: int) -> int:
        return max(3, effort // 3)

    def work(self, effort: int) -> Work:
        taught = self.most_taught(effort)
        proposals = self._choices(effort) * len(self.student.roles) + taught // self._SHOWN + 2
        return Work(taught + len(self.validation), effort * len(self.validation), proposals, taught)

    def run(self) -> Candidate:
        taught = self.teach(3 * max(self.options.demos, 1))
        # It would pay for instructions of roles that are never called, and could not tell good ones from bad.
        self.student.roles = self.trials.heard(self.student.roles)
        if not (taught and self.student.roles):
            return {}
        optimizer = dspy.MIPROv2(
            **self.settings(self.options.demos),
            prompt_model=self.reflection_model,
            auto=None,
            num_candidates=self._choices(self.effort),
            num_threads=self.options.concurrency,
            seed=self.options.seed,
        )
        with dspy.context(adapter=ProposalAdapter(self.tally, [each.problem for each in taught])):
            student = optimizer.compile(
                self.student,
                trainset=taught,
                valset=self.validation,
                num_trials=self.effort,
                minibatch=False,
                view_data_batch_size=self._SHOWN,
                program_aware_proposer=False,
            )
        return learned(student)


class Gepa(Search):
    """A trial is one rewrite of one role's instruction, or of those of the roles that vote together."""

    adds_demos, effort = False, 8
    _BATCH = 4

    def _round(self) -> int:
        return 2 * min(self._BATCH, len(self.splits.train)) + len(self.validation)

    def work(self, effort: int) -> Work:
        at_once = max(1, len(voters(self.trials.candidates.roles)))
        return Work(len(self.validation), effort * self._round(), effort * at_once)

    def run(self) -> Candidate:
        reflection = Reflection(self.trials, self.tally)
        optimizer = dspy.GEPA(
            metric,
            # GEPA starts another round while it has one run left.
            max_metric_calls=len(self.validation) + (self.effort - 1) * self._round() + 1,
            gepa_kwargs={"stop_callbacks": [lambda state: reflection.rounds >= self.effort]},
            reflection_minibatch_size=min(self._BATCH, len(self.splits.train)),
            reflection_lm=self.reflection_model,
            instruction_proposer=reflection,
            component_selector=reflection.choose,
            num_threads=self.options.concurrency,
            seed=self.options.seed,
        )
        train = self.lessons.pose(self.splits.train)
        return learned(optimizer.compile(self.student, trainset=train, valset=self.validation))


class Simba(Search):
    """A trial is one batch: it is sampled several times, and the differences give demonstrations and rules."""

    validates, effort = False, 3
    _BATCH, _SAMPLES = 8, 3

    def _sizes(self, effort: int) -> tuple[int, int]:
        """Its training problems, which it ends by running every finalist on, and its batch."""
        return min(len(self.splits.train), effort * self._BATCH), min(len(self.splits.train), self._BATCH)

    def work(self, effort: int) -> Work:
        problems, batch = self._sizes(effort)
        later = effort * batch * (2 * self._SAMPLES + 1) + min(effort, self._SAMPLES) * problems
        first = batch * self._SAMPLES
        return Work(first + problems, later - first, effort * batch, effort * batch)

    def run(self) -> Candidate:
        problems, batch = self._sizes(self.effort)
        optimizer = dspy.SIMBA(
            metric=metric,
            bsize=batch,
            num_candidates=self._SAMPLES,
            max_steps=self.effort,
            max_demos=self.options.demos,
            prompt_model=self.reflection_model,
            teacher_settings=self.teaching,
            demo_input_field_maxlen=0,  # It would cut an input short.
            num_threads=self.options.concurrency,
        )
        train = self.lessons.pose(self.splits.train[:problems])
        with dspy.context(adapter=ProposalAdapter(self.tally, [each.problem for each in train])):
            return learned(optimizer.compile(self.student, trainset=train, seed=self.options.seed))


SEARCHES: dict[str, type[Search]] = {
    "bootstrap": Bootstrap,
    "random-search": RandomSearch,
    "mipro": Mipro,
    "gepa": Gepa,
    "simba": Simba,
}
