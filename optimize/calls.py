"""What is known of each call in a record: its faults, whether it led to a right answer, and if it is fit to be shown.

DSPy's optimizers take every call of a successful run for a good one, and pick one call of a failed run at random.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dspy

from metareason.evaluate.records import Record
from metareason.metrics import MathTask, Task
from metareason.metrics.checks.doubts import weak_doubt
from metareason.programs.adapter.prompts import marked
from metareason.programs.core.program import MATH
from metareason.programs.core.steps import Step
from metareason.programs.storage.learned import has_settings, modules_of, predictors_of
from metareason.programs.verified_calculation import VerifiedCalculation
from metareason.signatures.frame import Context

# These fields quote working in order to have it judged or corrected.
_MAY_QUOTE_FAULTS = {"rejected", "reason", "faulty_calculation", "solutions"}


@dataclass(frozen=True)
class JudgedCall:
    """One call of a predictor. A call that gave nothing usable has no outputs.

    Attributes:
        faults: The reasons why its reply is known to be wrong.
        led_right: Whether its record is good, and a branch that used it reached that record's answer.
        misled: Whether it led right although it was shown a false step.
        remarks: What else a writer of instructions should know, such as the answers that it led to.
    """

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    faults: list[str]
    led_right: bool = False
    misled: bool = False
    remarks: list[str] = field(default_factory=list)

    @property
    def is_exemplary(self) -> bool:
        """Whether it is fit to be a demonstration. A second try is not, since a first try sees no rejected step."""
        return self.led_right and not (self.faults or self.misled or self.inputs.get("rejected"))


def judge_calls(
    program: dspy.Module, example: dspy.Example, record: Record, *, good: bool
) -> dict[str, list[JudgedCall]]:
    """The calls of each predictor, in order, by its name in a saved file. `program` must have made the record.

    The caller says whether the record's score is `good`, since a metric may have any scale.
    """
    judge = _Judge(example.get("task") or MATH, record, good)
    predictors = predictors_of(program)
    judged = {}
    for name, traced in _traced_calls(predictors, record).items():
        # Where steps hold a predictor's calls, a call that is in no step was dropped, as a duplicate is.
        in_steps = has_settings(type(program)) or any(id(reply) in judge.reached for _, reply in traced)
        signature = predictors[name].signature
        judged[name] = [judge.call(_own_inputs(signature, inputs), reply, in_steps) for inputs, reply in traced]
        if not traced or hasattr(predictors[name], "name"):  # Plain predictors share one count of lost replies.
            judged[name] += _lost_calls(predictors[name], record)
    return judged


def demonstrations(
    program: dspy.Module, example: dspy.Example, record: Record, *, good: bool
) -> dict[str, list[dspy.Example]]:
    """The calls that are fit to be shown, by predictor. None is from a losing branch, refuted or misled.

    An evaluator that gives approvals also gives the steps that code refuted, as rejections with code's reason.
    """
    shown = {}
    for name, calls in judge_calls(program, example, record, good=good).items():
        fit = [call for call in calls if call.is_exemplary]
        shown[name] = [dspy.Example({"augmented": True, **call.inputs, **call.outputs}) for call in fit]
    names = {id(predictor): name for name, predictor in predictors_of(program).items()}
    for _, module in modules_of(program):
        if isinstance(module, VerifiedCalculation) and (approvals := shown[names[id(module.evaluator)]]):
            rejections = [each for each in verdicts_of_code(module, example, record, good=good) if not each.correct]
            approvals[1:1] = rejections  # Whoever takes only the first two gets both kinds.
    return shown


def verdicts_of_code(
    module: VerifiedCalculation, example: dspy.Example, record: Record, *, good: bool
) -> list[dspy.Example]:
    """The module's calculations that code proved or refuted, each as the call that its evaluator should make.

    Where code can prove only a step's arithmetic, the step must also have led to the right answer.
    """
    judge = _Judge(example.get("task") or MATH, record, good)
    own_calls = {id(reply) for predictor, _, reply in record.trace if predictor is module.generator}
    verdicts = []
    for step in _all_steps(record):
        settled = [(each.text, each.reason, each.calls) for each in step.rejected if each.by == "code"]
        if step.kind == "calculation" and judge.is_proved(step):
            settled.append((step.text, "", step.calls))
        for text, reason, calls in settled:
            if calls and id(calls[0]) in own_calls:
                known = {name: calls[0].arguments[name] for name in ("problem", "plan", "calculations_so_far")}
                verdict = {"working": "", "correct": not reason, "reason": reason}
                verdicts.append(dspy.Example(augmented=True, **known, new_calculation=text, **verdict))
    return verdicts


class _Judge:
    """Judges the calls of one record.

    Attributes:
        reached: The answers that each call led to, by the `id` of its reply.
    """

    def __init__(self, task: Task, record: Record, good: bool) -> None:
        self._task, self._problem, self._good = task, record.problem, good
        self._steps = _all_steps(record)
        self._faults = _recorded_faults(self._steps)
        final = record.answer or record.best_guess
        self.reached = _answers_reached(record.steps, final)
        answers = {answer for each in self.reached.values() for answer in each}
        self._right: set[str] = set()
        if good:
            # A user's module may reword the one answer that its steps reached.
            self._right = {
                each for each in answers if len(answers) == 1 or each == final or task.same(each, final or "")
            }

    def call(self, inputs: dict[str, Any], reply: dspy.Prediction, in_steps: bool) -> JudgedCall:
        outputs = dict(reply.items())
        faults = list(dict.fromkeys(self._faults.get(id(reply)) or self._false_claims(outputs)))
        answers = self.reached.get(id(reply), [])
        led_right = not self._right.isdisjoint(answers) if in_steps else self._good
        misled = led_right and not faults and any(self._false_claims(inputs))
        remarks = list(self._losing_concepts(outputs))
        if not (faults or led_right):
            remarks += self._doubts(outputs)
        if answers and not led_right:
            remarks.append(f"This reply led to {', '.join(dict.fromkeys(answers))}.")
        return JudgedCall(inputs, outputs, faults, led_right, misled, remarks)

    def is_proved(self, step: Step) -> bool:
        led_right = any(node.answer in self._right for node in step.walk())
        return step.verdict == "code" or (led_right and bool(self._task.check_step(step.text).holds))

    def _false_claims(self, fields: Mapping[str, Any]) -> Iterator[str]:
        """Not every program checks its steps as it runs, and a right answer can follow a false equation."""
        for name, value in fields.items():
            texts = value if isinstance(value, list) else [value]
            for text in texts:
                if name in _MAY_QUOTE_FAULTS or not isinstance(text, str):
                    continue
                if text in self._problem or text.startswith(self._problem):  # A problem may quote anything.
                    continue
                check = self._task.check_working(self._problem, text)
                if check.holds is False:
                    yield check.reason

    def _doubts(self, outputs: Mapping[str, Any]) -> list[str]:
        """A sign that this working misread the problem, if there is one."""
        for step in self._steps:
            if step.kind == "solution" and step.text == outputs.get("working") and isinstance(self._task, MathTask):
                sign = step.reason or weak_doubt(self._problem, step.text, step.answer or "")
                return [sign] if sign else []
        return []

    def _losing_concepts(self, outputs: Mapping[str, Any]) -> Iterator[str]:
        """What became of each concept in the reply that did not lead to the right answer."""
        proposed = [item for value in outputs.values() if isinstance(value, list) for item in value]
        for step in self._steps:
            if step.kind in ("concept", "sub_concept") and step.text in proposed and step.children:
                answers = dict.fromkeys(node.answer for node in step.walk() if node.answer)
                if self._right.isdisjoint(answers):
                    yield f'The branches of "{step.text}" reached {", ".join(answers) or "no answer"}.'


def _all_steps(record: Record) -> list[Step]:
    return [step for root in record.steps for step in root.walk()]


def _traced_calls(predictors: Mapping[str, dspy.Predict], record: Record) -> dict[str, list[tuple[Any, Any]]]:
    """The inputs and the reply of each call, by predictor."""
    by_identity = {id(predictor): name for name, predictor in predictors.items()}
    # Modules such as `dspy.BestOfN` call copies of their predictors, which keep the signature.
    by_signature = {id(predictor.signature): name for name, predictor in predictors.items()}
    traced: dict[str, list[tuple[Any, Any]]] = {name: [] for name in predictors}
    for predictor, inputs, reply in record.trace:
        name = by_identity.get(id(predictor)) or by_signature.get(id(predictor.signature))
        if name:
            traced[name].append((inputs, reply))
    return traced


def _own_inputs(signature: type[dspy.Signature], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs in the signature's order. A context that several roles share opens the prompt, so it is left blank."""
    shared = marked(signature.input_fields, Context)
    return {name: "" if name == shared else inputs[name] for name in signature.input_fields if name in inputs}


def _lost_calls(predictor: dspy.Predict, record: Record) -> Iterator[JudgedCall]:
    """One call for each way in which the predictor's replies were lost. DSPy's trace holds none of them."""
    usage = record.usage.roles.get(getattr(predictor, "name", "other"))
    if usage and usage.cut_off:
        yield JudgedCall({"problem": record.problem}, {}, ["Its reply was cut off."])
    if usage and usage.unparsable:
        yield JudgedCall({"problem": record.problem}, {}, ["Its reply was not in the form that is asked for."])


def _recorded_faults(steps: Sequence[Step]) -> dict[int, list[str]]:
    """What the program itself found wrong with calls, by the `id` of each reply."""
    faults = defaultdict(list)
    for step in steps:
        for rejection in step.rejected:
            if rejection.calls:
                faults[id(rejection.calls[0])].append(rejection.reason)
        if not step.calls:
            continue
        if step.error:
            faults[id(step.calls[0])].append(f"The program failed: {step.error}")
        if step.kind == "failure":
            faults[id(step.calls[0])].append(step.text)
        if step.overruled and len(step.calls) > 1:
            faults[id(step.calls[-1])].append(f"It went in circles. {step.reason}")
    return faults


def _answers_reached(roots: Sequence[Step], final: str | None) -> dict[int, list[str]]:
    """The answers that each call led to, by the `id` of its reply."""
    reached = defaultdict[int, list[str]](list)
    for place, root in enumerate(roots):
        for step in root.walk():
            answers = [node.answer for node in step.walk()]
            if step.kind == "methodology":  # A sequence is flat. It leads to the next finished node, or else the end.
                answers = [next((later.answer for later in roots[place:] if later.kind == "solution"), final)]
            for call in step.calls:
                reached[id(call)] += filter(None, answers)
    return reached
