"""What every learner is given, and what it gives back."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from metareason.evaluate.epochs import scores_of
from metareason.evaluate.failing import ErrorStreak
from metareason.evaluate.loop import in_order
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.optimize.options import Options
from metareason.programs.core.role import Role, roles
from metareason.programs.methodologies import Methodology
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of, predictors_of, trained_on
from metareason.runtime.budget import times_affordable
from metareason.runtime.dspy_compat import mark_uncompiled
from metareason.runtime.errors import InputError, ModelError
from metareason.runtime.usage import Usage

MOST_FAILURES_IN_A_ROW = 5
_RUNS_A_REPORT = 20
_FIRST_WAVE = 2
_MARGIN = 4  # A candidate may cost several times what the runs so far did.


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
        if teacher and any(each.lm and not isinstance(each, Role) for each in predictors_of(program).values()):
            program = copy_of(program)  # A plain predictor's own model would win over the teacher.
            for predictor in predictors_of(program).values():
                predictor.lm = None
        with dspy.context(**taught_by(teacher, program)):
            rows = self._run([program], examples, taught=teacher is not None)
        return [record for (record,) in rows]

    def run_each(self, programs: Sequence[dspy.Module], examples: Sequence[dspy.Example]) -> list[list[Record]]:
        """Each program's records, on the same problems.

        A problem is left out for all where the budget ended or the model failed, which says nothing about the prompts,
        and where the metric could score none of them.
        """
        rows = self._run(programs, examples, taught=False)
        fair = [row for row in rows if all(map(_is_fair, row)) and not all(each.metric_failed for each in row)]
        return [[row[place] for row in fair] for place in range(len(programs))]

    @property
    def metric_works(self) -> bool:
        """Whether the user's metric has scored any answer."""
        return self._errors.metric_works

    def records_of(self, program: dspy.Module) -> list[Record]:
        """All that a program has been scored on without a teacher."""
        kept = [(ran, record) for (_, _, taught), (ran, _, record) in self._records.items() if not taught]
        return sorted((each for ran, each in kept if ran is program and _is_fair(each)), key=lambda each: each.problem)

    def scores(self, records: Sequence[Record]) -> list[float]:
        """Their scores. A failure gets the lowest that any program has had, so that failing never pays."""
        return scores_of([*records, *(record for _, _, record in self._records.values())])[: len(records)]

    def _run(
        self, programs: Sequence[dspy.Module], examples: Sequence[dspy.Example], *, taught: bool
    ) -> list[list[Record]]:
        solvers = [Solver(Caller(program), metric=self.options.metric) for program in programs]

        # The programs take turns at a problem. They share some prompts, and so the later finds those in the cache.
        def solve(place: int) -> list[Record]:
            records = [self._record(solver, examples[place], taught) for solver in solvers]
            return [record.model_copy(update={"index": place}) for record in records]

        rows: list[list[Record]] = []
        while len(rows) < len(examples):
            places = range(len(rows), len(examples))[: self._wave(len(programs))]
            wave = in_order(solve, places, self.options.concurrency)
            rows += filter(None, wave)
            if not all(wave):
                break
        return rows

    def _wave(self, programs: int) -> int:
        """How many problems to start at once. The budget must not end among them, or timing would choose the rest."""
        usages = [record.usage for _, _, record in self._records.values()]
        if not usages:
            return _FIRST_WAVE
        runs = len(usages) * times_affordable(sum(usages, Usage()))
        return max(int(min(runs / programs / _MARGIN, sys.maxsize)), 1)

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
    """Whether its score is the program's doing. It is not if the model failed, or nothing scored it."""
    return record.scored and not isinstance(record.exception, ModelError)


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


def mark_trained_on(program: dspy.Module, keys: Iterable[str]) -> None:
    """Have a program remember problems by their keys, so that `eval` can warn of scoring it on them."""
    program.trained_on = list(dict.fromkeys([*trained_on(program), *keys]))


def menu_of(program: dspy.Module, role: dspy.Predict) -> list[Methodology]:
    """The methodologies that a role's instruction must list. There are none unless it is a selector."""
    loops = [module for _, module in modules_of(program) if isinstance(module, MethodologyLoop)]
    return next((loop.methodologies() for loop in loops if loop.selector is role), [])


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
