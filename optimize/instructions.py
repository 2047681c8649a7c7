"""The learner of instructions: GEPA's engine, with an adapter over `Training`."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any, NamedTuple

import dspy
import gepa

from metareason.evaluate.records import Record
from metareason.optimize.calls import JudgedCall, judge_calls
from metareason.optimize.reflective_cases import Case, case_of, feedback_on, most_telling
from metareason.optimize.training import Learned, Training, chosen_predictors, copy_of
from metareason.optimize.writer import Writer
from metareason.programs.core.examples import text_of
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of, predictors_of
from metareason.runtime.budget import raise_if_halted
from metareason.runtime.errors import BudgetSpent

logger = logging.getLogger(__name__)

TRIALS = 8
BATCH = 8  # The training problems that one rewrite learns from, and is first tried on.
VALIDATION = 32  # The most problems that rank GEPA's own candidates.
_MOST_IDLE_ROUNDS = 8

Instructions = dict[str, str]


class _Run(NamedTuple):
    """GEPA's trajectory: what one program made of one problem."""

    program: dspy.Module
    example: dspy.Example
    record: Record


def learn_instructions(program: dspy.Module, training: Training) -> Learned:
    """Rewrite the instructions of the roles that are called, from the feedback on their calls.

    A trial rewrites one role, or the solvers that vote together. The candidate is the rewrite that did best on
    validation, of those that gained on their training problems.
    """
    adapter: Any = _Adapter(program, training)
    try:
        gepa.optimize(
            seed_candidate=adapter.start,
            trainset=training.train,
            valset=adapter.validation,
            adapter=adapter,
            module_selector=adapter.choose_roles,
            reflection_minibatch_size=min(BATCH, len(training.train)),
            skip_perfect_score=False,  # GEPA would take any score above 1 for a perfect one.
            stop_callbacks=adapter.should_stop,
            logger=adapter,
            track_best_outputs=False,
            seed=training.options.seed,
        )
    except BudgetSpent:
        raise_if_halted()
    return adapter.learned()


class _Adapter:
    """GEPA's adapter for one program, with its choice of roles, its stop and its log.

    Attributes:
        start: The instructions of the predictors that are to be tuned, by name.
    """

    def __init__(self, program: dspy.Module, training: Training) -> None:
        self._training, self._options = training, training.options
        self._roles = chosen_predictors(program, self._options.roles)
        self.start = {name: role.signature.instructions for name, role in self._roles.items()}
        self.validation = (training.validation or training.train)[:VALIDATION]
        loops = [module for _, module in modules_of(program) if isinstance(module, MethodologyLoop)]
        self._menus = {id(loop.selector): loop.methodologies() for loop in loops}
        self._writer = Writer(self._options.reflection_model or self._options.teacher or self._own_model())
        self._original = program
        self._programs = {tuple(self.start.values()): program}
        self._validated: list[tuple[float, dspy.Module]] = []
        self._rewrites = Counter[str]()
        self._trials = self._idle_rounds = 0
        self._highest_score = 1.0
        self._error: Exception | None = None

    def evaluate(
        self, batch: list[dspy.Example], candidate: Instructions, capture_traces: bool = False
    ) -> gepa.EvaluationBatch[_Run, None]:
        """Run a candidate on some problems. Raises `BudgetSpent` if the budget does not reach them all."""
        program = self._program_with(candidate)
        is_ranked = program is not self._original and list(map(id, batch)) == list(map(id, self.validation))
        if is_ranked:  # If the budget ends here, it is still better than no candidate.
            self._validated.append((-math.inf, program))
        records = self._training.run(program, batch)
        if len(records) < len(batch):
            raise BudgetSpent("The budget is spent.")
        scores = [record.score for record in records]
        self._highest_score = max(self._highest_score, *scores)
        if is_ranked:
            self._validated[-1] = (fmean(scores), program)
        runs = [_Run(program, example, record) for example, record in zip(batch, records, strict=True)]
        return gepa.EvaluationBatch([None] * len(batch), scores, runs if capture_traces else None)

    def choose_roles(
        self, state: Any, runs: list[_Run], scores: list[float], index: int, candidate: Instructions
    ) -> list[str]:
        """Of the roles that were called, the one rewritten least often, and of those the one with the most faults."""
        self._idle_rounds += 1
        if self._highest_score == 1 and all(score == 1 for score in scores):
            return []
        faults = Counter[str]()
        for run in runs:
            for name, calls in self._calls_in(run).items():
                call = most_telling(calls)
                faults[name] += 2 * bool(call.faults) + (not call.led_right)
        if not faults:
            return []
        chosen = min(faults, key=lambda name: (self._rewrites[name], -faults[name]))
        # One better voter would be outvoted by the others, and GEPA would see no gain in it.
        voters = [name for name in faults if getattr(self._roles[name], "group", None) == "solver"]
        together = voters if chosen in voters else [chosen]
        self._rewrites.update(together)
        self._trials += 1
        self._idle_rounds = 0
        return together

    def make_reflective_dataset(
        self, candidate: Instructions, eval_batch: gepa.EvaluationBatch[_Run, None], components_to_update: list[str]
    ) -> dict[str, list[Case]]:
        """For each role, its most telling call in each run, the worst runs first."""
        cases: dict[str, list[Case]] = {name: [] for name in components_to_update}
        runs = sorted(eval_batch.trajectories or [], key=lambda run: run.record.score) if cases else []
        with self._errors_kept():
            for run in runs:
                for name, calls in self._calls_in(run).items():
                    if name in cases:
                        cases[name].append(self._case(name, most_telling(calls), run))
        return cases

    def propose_new_texts(
        self, candidate: Instructions, reflective_dataset: Mapping[str, Sequence[Case]], components_to_update: list[str]
    ) -> Instructions:
        """The usable rewrites. With none, GEPA goes on to its next round without paying for a run."""
        if self._error:
            return {}
        rewritten = {}
        with self._errors_kept():
            for name in components_to_update:
                role = self._roles[name]
                demos = sum(len(text_of(demo, list(role.signature.fields))) for demo in role.demos)
                room = max(self._options.max_prompt_chars - demos, 0)
                menu = self._menus.get(id(role), [])
                if text := self._writer.rewrite(candidate[name], reflective_dataset[name], room, menu):
                    self._training.say(f"Trying a new instruction for {name}.")
                    rewritten[name] = text
        return {} if self._error else rewritten

    def should_stop(self, state: Any) -> bool:
        """Whether the trials are spent, or several rounds in a row found nothing to improve."""
        if self._error:
            raise self._error
        rounds_an_epoch = math.ceil(len(self._training.train) / BATCH)
        is_idle = self._idle_rounds >= min(2 * rounds_an_epoch, _MOST_IDLE_ROUNDS)
        return is_idle or self._trials >= (self._options.trials or TRIALS)

    def log(self, message: str) -> None:
        """GEPA would print its messages."""
        logger.debug(message)

    def learned(self) -> Learned:
        """The best rewrite so far. Of two that are level, the later has gained on more training problems."""
        notes = self._writer.notes()
        if self._validated:
            _, best = max(reversed(self._validated), key=lambda ranked: ranked[0])
            return Learned({"instructions": best}, notes)
        if self._trials:
            return Learned(notes=[*notes, "No new instruction did better on the problems that it was written from."])
        why = "the roles made no mistake to learn from" if self._idle_rounds else "the budget ended first"
        return Learned(notes=[f"No instruction was rewritten, because {why}."])

    def _own_model(self) -> dspy.BaseLM | None:
        first = next(iter(self._roles.values()))
        return dspy.settings.lm or getattr(first, "model", first.lm)

    def _program_with(self, candidate: Instructions) -> dspy.Module:
        """The program with these instructions. It is made once, so that `Training` knows what it has run."""
        key = tuple(candidate[name] for name in self.start)
        if key not in self._programs:
            self._programs[key] = copy_of(self._original)
            for name, predictor in predictors_of(self._programs[key]).items():
                if candidate.get(name) != self.start.get(name):
                    predictor.signature = predictor.signature.with_instructions(candidate[name])
        return self._programs[key]

    def _calls_in(self, run: _Run) -> dict[str, list[JudgedCall]]:
        """The calls of each role that is to be tuned and was called."""
        judged = judge_calls(*run, good=run.record.score >= self._highest_score)
        return {name: calls for name, calls in judged.items() if calls and name in self._roles}

    def _case(self, name: str, call: JudgedCall, run: _Run) -> Case:
        predictor = predictors_of(run.program)[name]
        # A metric that was written for `dspy.GEPA` knows predictors by DSPy's names.
        known_as = next((path for path, each in run.program.named_predictors() if each is predictor), name)
        feedback = feedback_on(known_as, predictor, call, run.example, run.record, self._options.metric)
        return case_of(call, run.example, run.record, feedback)

    @contextmanager
    def _errors_kept(self) -> Iterator[None]:
        """GEPA would log an error and go on, so it is kept for `should_stop` to raise."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self._error = error
