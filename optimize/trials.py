"""Running candidates on problems. Each pair runs once, however often an optimizer asks for it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import dspy

from metareason.evaluate.loop import in_order
from metareason.evaluate.problems import Caller
from metareason.evaluate.solving import Solver
from metareason.evaluate.statistics import interval
from metareason.optimize.candidates import Candidate, Candidates
from metareason.optimize.options import Options, is_right
from metareason.optimize.replies import Reply, judge
from metareason.programs.core.program import Program
from metareason.programs.core.role import Role, roles
from metareason.programs.storage.learned import predictors_of
from metareason.runtime.budget import halt
from metareason.runtime.dspy_compat import input_keys
from metareason.runtime.errors import InputError, ModelError, RunStopped
from metareason.runtime.usage import Usage

_MOST_FAILURES_IN_A_ROW = 5

Value = TypeVar("Value")


@dataclass(frozen=True)
class Run:
    """One candidate on one problem. `error` is what the program raised."""

    answer: str | None
    right: bool
    replies: dict[str, list[Reply]]
    usage: Usage
    error: Exception | None

    @property
    def fair(self) -> bool:
        """False if the model failed, which says nothing about the prompts."""
        return not isinstance(self.error, ModelError)


@dataclass
class _Entry:
    candidate: Candidate
    program: dspy.Module
    scores: dict[str, bool] = field(default_factory=dict)


class Trials:
    """Everything that one optimization has run. All copies of its student share it.

    Attributes:
        used: The problems that were run, by their text.
    """

    def __init__(self, candidates: Candidates, options: Options, progress: Callable[[str], None]) -> None:
        self.candidates, self.concurrency, self.progress = candidates, options.concurrency, progress
        self._metric = options.metric
        self.used: dict[str, dspy.Example] = {}
        self._adapter = dspy.settings.adapter  # A search sets another, for its own prompts.
        self._entries: dict[str, _Entry] = {}
        self._runs: dict[tuple[Any, ...], Run] = {}
        self._turns: dict[tuple[Any, ...], threading.Lock] = {}
        self._failures: list[ModelError] = []
        self._heard: set[str] = set()
        self._lock = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Trials":
        return self

    def run(self, candidate: Candidate, example: dspy.Example, teacher: dspy.BaseLM | None = None) -> Run:
        """Run with DSPy's current model, or with a teacher in every role."""
        key = repr(sorted(candidate.items()))
        sample = (example.problem, teacher is not None, dspy.settings.lm.kwargs.get("rollout_id"))
        with self._lock:
            if key not in self._entries:
                self._entries[key] = _Entry(candidate, self.candidates.build(candidate))
            entry, turn = self._entries[key], self._turns.setdefault(sample, threading.Lock())
        # Candidates take turns on a problem. They share some prompts, and if two sent one at once, a rerun would find
        # only one of the replies in the cache. It also keeps DSPy from paying twice for a run that it finds slow.
        with turn:
            if (key, sample) not in self._runs:
                run = self._attempt(entry.program, example, teacher)
                with self._lock:
                    self._runs[key, sample], self.used[example.problem] = run, example
                    if teacher is None:
                        entry.scores[example.problem] = run.right
                    if len(self._runs) % 10 == 0:
                        self.progress(f"  {len(self._runs)} runs done")
            return self._runs[key, sample]

    def run_all(
        self, candidate: Candidate, examples: Sequence[dspy.Example], teacher: dspy.BaseLM | None = None
    ) -> list[Run | None]:
        """Run on several problems at once. None stands for one that the budget did not reach."""
        return in_order(lambda example: self.run(candidate, example, teacher), examples, self.concurrency)

    def _attempt(self, program: dspy.Module, example: dspy.Example, teacher: dspy.BaseLM | None) -> Run:
        models = {"lm": teacher, "role_lms": {role.name: teacher for role in roles(program)}} if teacher else {}
        with dspy.context(adapter=self._adapter, **models):
            record = Solver(Caller(program))(example.without("answer").with_inputs(*input_keys(example)))
        error, trace = record.exception, record.trace
        result = dspy.Prediction() if error else record.prediction
        if not isinstance(result, dspy.Prediction) or not (error or "answer" in result):
            raise InputError(f"{type(self.candidates.start).__name__} must return a dspy.Prediction with an `answer`.")
        with self._lock:
            self._failures = [*self._failures, error] if isinstance(error, ModelError) else []
        if self.is_failing(_MOST_FAILURES_IN_A_ROW):
            raise halt(RunStopped(f"{_MOST_FAILURES_IN_A_ROW} problems in a row failed. {error}"))
        answer = None if result.get("answer") is None else str(result.answer)
        tuned = {name: role for name, role in predictors_of(program).items() if name in self.candidates.roles}
        with self._lock:
            self._heard.update(name for name, role in tuned.items() if _took_part(role, record.usage, trace))
        right = not error and is_right(self._metric, example, result)
        replies = judge(example, result, trace, tuned, self._metric, every_call_placed=isinstance(program, Program))
        return Run(answer, right, replies, record.usage, error)

    def heard(self, by_role: Mapping[str, Value]) -> dict[str, Value]:
        """Without the roles whose prompts no run has sent."""
        return {name: value for name, value in by_role.items() if name in self._heard}

    def solved_any(self, examples: Sequence[dspy.Example]) -> bool | None:
        """Whether any run solved one of these problems. None if none was run."""
        problems = {example.problem for example in examples}
        return max((run.right for (_, sample), run in self._runs.items() if sample[0] in problems), default=None)

    def is_failing(self, in_a_row: int) -> ModelError | None:
        """The model's last error, if it failed on this many of the latest runs."""
        failures = self._failures
        return failures[-1] if len(failures) >= in_a_row else None

    def failed_runs(self) -> int:
        """The runs on which the model failed."""
        return sum(not run.fair for run in self._runs.values())

    def forget_scores(self) -> None:
        """Keep the runs so far, those on held-out problems, out of the ranking."""
        self._entries.clear()

    def settle(self) -> None:
        """Wait for the runs that a stopped optimizer left in flight, so that their calls are counted."""
        for turn in list(self._turns.values()):
            with turn:
                pass

    def ranking(self, validation: Sequence[dspy.Example]) -> list[Candidate]:
        """Those that were tried, best first: by the validation problems solved, then by what all their runs show."""
        problems = {example.problem for example in validation}

        def merit(entry: _Entry) -> tuple[int, float]:
            solved = [problem for problem, right in entry.scores.items() if right]
            return len(problems.intersection(solved)), interval(len(solved), len(entry.scores)).low

        tried = [entry for entry in self._entries.values() if entry.scores]
        return [entry.candidate for entry in sorted(tried, key=merit, reverse=True)]


def _took_part(role: dspy.Predict, usage: Usage, trace: Sequence[Any]) -> bool:
    """Whether it was called, or quoted as a selector is to its reasoners. Only our roles are metered by name."""
    if not isinstance(role, Role) or role.name in usage.roles:
        return True
    given = (value for _, inputs, _ in trace for value in inputs.values() if isinstance(value, str))
    return role.signature.instructions in given


def raise_if_all_failed(runs: Sequence[Run | None]) -> None:
    """A program or a model that cannot run at all must not pass for one that is merely wrong."""
    errors = [run.error for run in runs if run]
    if errors and all(errors) and errors[0]:
        raise errors[0]
