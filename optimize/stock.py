"""Three of DSPy's own optimizers as learners."""

from collections.abc import Callable, Sequence
from typing import Any

import dspy

from metareason.evaluate.problems import Caller
from metareason.evaluate.solving import Solver
from metareason.optimize.demonstrations import FIXED_DEMOS, demos_that_fit
from metareason.optimize.options import Options
from metareason.optimize.splits import Splits
from metareason.optimize.training import Learned, Training, chosen_predictors, copy_of, taught_by
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of, predictors_of, with_menu
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.metering import every_call_metered

_SETS_OF_DEMOS, _MIPRO_TRIALS, _SIMBA_BATCHES = 6, 8, 3
_MOST_TAUGHT = 32  # They gather demonstrations one problem at a time.
_BATCH, _SAMPLES = 8, 3
_PROPOSALS = {"proposed_instruction", "module_advice"}


def random_search(program: dspy.Module, training: Training) -> Learned:
    """A trial is one set of demonstrations."""
    setup = _Setup(program, training)
    optimizer = dspy.BootstrapFewShotWithRandomSearch(
        **setup.shared,
        max_bootstrapped_demos=setup.demos,
        max_labeled_demos=setup.demos,
        num_candidate_programs=(training.options.trials or _SETS_OF_DEMOS) - 1,
    )
    return setup.learn("random search", optimizer.compile, trainset=setup.train(_MOST_TAUGHT), valset=setup.validation)


def runs_for_random_search(splits: Splits, options: Options) -> int:
    trials = options.trials or _SETS_OF_DEMOS
    return trials * min(len(splits.train), _MOST_TAUGHT) + (trials + 2) * len(splits.validation)


def mipro(program: dspy.Module, training: Training) -> Learned:
    """A trial is one choice of an instruction and a set of demonstrations for every role."""
    setup, trials = _Setup(program, training), training.options.trials or _MIPRO_TRIALS
    optimizer = dspy.MIPROv2(
        **setup.shared,
        max_bootstrapped_demos=setup.demos,
        max_labeled_demos=setup.demos,
        prompt_model=setup.writer,
        auto=None,
        num_candidates=_mipro_choices(trials),
        seed=training.options.seed,
    )
    sizes = {"num_trials": trials, "minibatch": False, "program_aware_proposer": False}
    return setup.learn(
        "MIPROv2", optimizer.compile, trainset=setup.train(_MOST_TAUGHT), valset=setup.validation, **sizes
    )


def runs_for_mipro(splits: Splits, options: Options) -> int:
    trials = options.trials or _MIPRO_TRIALS
    return _mipro_choices(trials) * min(len(splits.train), _MOST_TAUGHT) + (trials + 1) * len(splits.validation)


def _mipro_choices(trials: int) -> int:
    return max(3, trials // 3)


def simba(program: dspy.Module, training: Training) -> Learned:
    """A trial is one batch: it is sampled several times, and the differences give demonstrations and rules."""
    setup, batches = _Setup(program, training), training.options.trials or _SIMBA_BATCHES
    train = setup.train(batches * _BATCH)
    optimizer = dspy.SIMBA(
        **setup.shared,
        bsize=min(len(train), _BATCH),
        num_candidates=_SAMPLES,
        max_steps=batches,
        max_demos=setup.demos,
        prompt_model=setup.writer,
    )
    return setup.learn("SIMBA", optimizer.compile, trainset=train, seed=training.options.seed)


def runs_for_simba(splits: Splits, options: Options) -> int:
    batches = options.trials or _SIMBA_BATCHES
    sampled = batches * min(len(splits.train), _BATCH) * (2 * _SAMPLES + 1)
    return sampled + (_SAMPLES + 1) * min(len(splits.train), batches * _BATCH)


class _LenientWithProposals(MeteredAdapter):
    """Asks for the optimizers' proposals through our adapter. Under DSPy's, one reply in prose ends the search."""

    def __call__(self, lm: dspy.BaseLM, *args: Any, **call: Any) -> list[dict[str, Any]]:
        if call["signature"].output_fields.keys() & _PROPOSALS:
            return MeteredAdapter(PlainAdapter())(lm, *args, **call)
        return super().__call__(lm, *args, **call)


class _Setup:
    """What the three optimizers are given, and how their result becomes a candidate.

    Attributes:
        shared: The arguments that all three take.
    """

    def __init__(self, program: dspy.Module, training: Training) -> None:
        self._program, self._training, options = program, training, training.options
        self._solver = Solver(Caller(program), metric=options.metric)
        self._prepared: dict[int, dspy.Example] = {}
        self.validation = self._plain(training.validation)
        self.demos = FIXED_DEMOS if options.demos is None else options.demos
        self.writer = options.reflection_model or options.teacher or dspy.settings.lm
        teacher = options.teacher and options.teacher.copy()  # SIMBA writes into its teacher's settings.
        self.shared = {
            "metric": self._metric,
            "teacher_settings": taught_by(teacher, program),
            "num_threads": options.concurrency,
        }

    def train(self, most: int) -> list[dspy.Example]:
        return self._plain(self._training.train[:most])

    def learn(self, name: str, compile: Callable[..., dspy.Module], **arguments: Any) -> Learned:
        """A copy of the program with the prompts that the optimizer chose, as far as they fit."""
        student = copy_of(self._program)
        with every_call_metered(), dspy.context(adapter=_LenientWithProposals(dspy.settings.adapter)):
            tuned = predictors_of(compile(student, **arguments))
        candidate, options = copy_of(self._program), self._training.options
        loops = [module for _, module in modules_of(candidate) if isinstance(module, MethodologyLoop)]
        menus = {id(loop.selector): loop.methodologies() for loop in loops}
        has_changed = False
        for key, role in chosen_predictors(candidate, options.roles).items():
            before = role.signature.instructions, role.demos
            instructions = with_menu(tuned[key].signature.instructions, menus.get(id(role), []))
            if instructions != before[0] and len(instructions) <= options.max_prompt_chars:
                role.signature = role.signature.with_instructions(instructions)
            role.demos = demos_that_fit(role, tuned[key].demos, self.demos, options.max_prompt_chars) or role.demos
            has_changed |= (role.signature.instructions, role.demos) != before
        return Learned({name: candidate}) if has_changed else Learned(notes=[f"{name} found no new prompt."])

    def _plain(self, examples: Sequence[dspy.Example]) -> list[dspy.Example]:
        """The examples with only their inputs and labels, as DSPy's optimizers call a program and show it data."""
        call, plain = self._solver.call, []
        for example in examples:
            inputs = call.arguments(example)
            plain.append(dspy.Example(inputs | call.labels(example)).with_inputs(*inputs))
            self._prepared[id(plain[-1])] = example
        return plain

    def _metric(self, gold: dspy.Example, prediction: Any, trace: Any = None) -> float:
        """The score. While demonstrations are gathered there is a `trace`, and only a full score passes."""
        score = 0.0 if prediction is None else self._solver.score(self._prepared[id(gold)], prediction)
        return score if trace is None else float(score >= 1)
