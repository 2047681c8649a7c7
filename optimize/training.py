"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from metareason.evaluate.failing import ErrorStreak
from metareason.evaluate.identity import problem_key
from metareason.evaluate.loop import in_order
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.optimize.options import Options
from metareason.programs.core.role import roles
from metareason.programs.storage.learned import modules_of, predictors_of, trained_on
from metareason.runtime.dspy_compat import mark_uncompiled
from metareason.runtime.errors import InputError, ModelError

MOST_FAILURES_IN_A_ROW = 5
_RUNS_A_REPORT = 20


@dataclass(frozen=True)
class Learned:
    """What one learner found.

    Attributes:
        candidates: New programs, by the name that the summary gives each.
        notes: Sentences for the summary, such as why there is no candidate.
    """

    candidates: dict[str, dspy.Module] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Training:
    """The problems that learners may use, and the running of programs on them.

    A learner is a function of `(program, training)` that returns `Learned`, and leaves `program` as it was. It runs
    under its share of the budget, so any call may raise `BudgetSpent`. It should then return what it has.

    Attributes:
        train: Problems whose answers may reach a prompt. They are shuffled, so the first few are a fair sample.
        validation: Problems that rank candidates. Their answers never reach a prompt.
        say: Tells the user of progress.
    """

    def __init__(
        self, train: list[dspy.Example], validation: list[dspy.Example], options: Options, say: Callable[[str], None]
    ) -> None:
        self.train, self.validation, self.options, self.say = train, validation, options, say
        self._records: dict[tuple[int, int, bool], tuple[dspy.Module, dspy.Example, Record]] = {}
        self._errors = ErrorStreak(MOST_FAILURES_IN_A_ROW)

    def run(self, program: dspy.Module, examples: Sequence[dspy.Example], *, taught: bool = False) -> list[Record]:
        """The records of the problems that the budget reaches, in order. A record's `index` is its place in `examples`.

        A program meets a problem once, however often it is asked to, so change no program after it has run. With
        `taught`, the teacher plays every role, if there is a teacher.
        """
        teacher = self.options.teacher if taught else None
        with dspy.context(**taught_by(teacher, program)):
            rows = self._run([program], examples, taught=teacher is not None)
        return [record for (record,) in rows]

    def run_each(self, programs: Sequence[dspy.Module], examples: Sequence[dspy.Example]) -> list[list[Record]]:
        """Each program's records, on the same problems. One that any was not scored on is left out for all.

        That is so where the budget has ended, or the model has failed, which says nothing about the prompts.
        """
        rows = [row for row in self._run(programs, examples, taught=False) if all(map(_is_fair, row))]
        return [[row[place] for row in rows] for place in range(len(programs))]

    def records_of(self, program: dspy.Module) -> list[Record]:
        """All that a program has been scored on without a teacher."""
        kept = [(ran, record) for (_, _, taught), (ran, _, record) in self._records.items() if not taught]
        return sorted((each for ran, each in kept if ran is program and _is_fair(each)), key=lambda each: each.problem)

    def _run(
        self, programs: Sequence[dspy.Module], examples: Sequence[dspy.Example], *, taught: bool
    ) -> list[list[Record]]:
        solvers = [Solver(Caller(program), metric=self.options.metric) for program in programs]

        # The programs take turns at a problem. They share some prompts, and so the later finds those in the cache.
        def solve(place: int) -> list[Record]:
            records = [self._record(solver, examples[place], taught) for solver in solvers]
            return [record.model_copy(update={"index": place}) for record in records]

        return [row for row in in_order(solve, range(len(examples)), self.options.concurrency) if row]

    def _record(self, solver: Solver, example: dspy.Example, taught: bool) -> Record:
        program = solver.call.program
        key = id(program), id(example), taught
        if key not in self._records:
            record = solver(example)
            self._errors.add(record, counts=not _is_fair(record))
            self._records[key] = program, example, record  # They are kept, so that their ids stay theirs.
            if len(self._records) % _RUNS_A_REPORT == 0:
                self.say(f"  {len(self._records):,} runs done")
        return self._records[key][2]


def _is_fair(record: Record) -> bool:
    """Whether its score is the program's doing. It is not if the model or the metric failed, or nothing scored it."""
    return record.scored and not (isinstance(record.exception, ModelError) or record.metric_failed)


def taught_by(teacher: dspy.BaseLM | None, program: dspy.Module) -> dict[str, Any]:
    """The settings of `dspy.context` under which a teacher plays every role."""
    return {"lm": teacher, "role_lms": {role.name: teacher for role in roles(program)}} if teacher else {}


def copy_of(program: dspy.Module) -> dspy.Module:
    """A copy to make a candidate from, with the very same models."""
    copy, originals = program.deepcopy(), predictors_of(program)
    for name, predictor in predictors_of(copy).items():
        predictor.lm = originals[name].lm
    for _, module in modules_of(copy):
        mark_uncompiled(module)
    vars(copy).pop("optimization", None)
    return copy


def mark_trained_on(program: dspy.Module, examples: Sequence[dspy.Example]) -> None:
    """Have a program remember these problems, so that `eval` can warn of scoring it on them."""
    program.trained_on = list(dict.fromkeys([*trained_on(program), *map(problem_key, examples)]))


def chosen_predictors(program: dspy.Module, names: Sequence[str] | None) -> dict[str, dspy.Predict]:
    """The predictors with these names, roles or groups, by their name in a saved file. None chooses all."""
    every = predictors_of(program)
    if not every:
        raise InputError(f"{type(program).__name__} has no role to tune.")
    if names is None:
        return every
    aliases = {key: (key, getattr(role, "name", None), getattr(role, "group", None)) for key, role in every.items()}
    known = dict.fromkeys(alias for each in aliases.values() for alias in each if alias)
    wanted = [name if name in known else name.lower().replace("-", "_") for name in names]
    for name in wanted or [""]:
        if name not in known:
            raise InputError(f"{type(program).__name__} has no role {name!r}. Its roles are {', '.join(known)}.")
    return {key: role for key, role in every.items() if set(aliases[key]) & set(wanted)}
