"""What every learner is given, and what it gives back."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import dspy

from metareason.evaluate.loop import in_order
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.optimize.options import Options
from metareason.programs.core.role import roles
from metareason.programs.storage.learned import modules_of, predictors_of
from metareason.runtime.dspy_compat import mark_uncompiled
from metareason.runtime.errors import InputError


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
        self._lock = threading.Lock()

    def run(self, program: dspy.Module, examples: Sequence[dspy.Example], *, taught: bool = False) -> list[Record]:
        """The records of the problems that the budget reaches, in order. A record's `index` is its place in `examples`.

        A program meets a problem once, however often it is asked to, so change no program after it has run. With
        `taught`, the teacher plays every role, if there is a teacher.
        """
        teacher = self.options.teacher if taught else None
        models = {"lm": teacher, "role_lms": {role.name: teacher for role in roles(program)}} if teacher else {}
        solver = Solver(Caller(program), metric=self.options.metric)

        def solve(place: int) -> Record:
            example = examples[place]
            key = id(program), id(example), teacher is not None
            if key not in self._records:
                self._records[key] = program, example, solver(example)  # They are kept, so their ids stay theirs.
            return self._records[key][2].model_copy(update={"index": place})

        with dspy.context(**models):
            records = in_order(solve, range(len(examples)), self.options.concurrency)
        return [record for record in records if record]


def copy_of(program: dspy.Module) -> dspy.Module:
    """A copy to make a candidate from, with the very same models."""
    copy, originals = program.deepcopy(), predictors_of(program)
    for name, predictor in predictors_of(copy).items():
        predictor.lm = originals[name].lm
    for _, module in modules_of(copy):
        mark_uncompiled(module)
    vars(copy).pop("optimization", None)
    return copy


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
