"""Judging each reply of a run: which may be a demonstration, and what to say of the one that went wrong.

DSPy's optimizers take every call of a successful run for a good one, and pick one call of a failed run at random.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from metareason.evaluate.grading import Metric
from metareason.metrics import MathTask
from metareason.metrics.checks.doubts import weak_doubt
from metareason.optimize.options import is_right
from metareason.programs.adapter.prompts import marked
from metareason.programs.core.result import Result
from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage
from metareason.signatures.frame import Context

_FAULTY_BY_DESIGN = {"problem", "rejected", "reason", "faulty_calculation", "solutions"}


@dataclass(frozen=True)
class Reply:
    """One call of a role.

    Attributes:
        faults: What is known to be wrong with it.
        led_right: Whether a branch that used it reached the right answer.
        feedback: Its faults and its fate, in words.
        misled: Whether it was shown a false step.
    """

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    faults: list[str]
    led_right: bool
    feedback: str
    misled: bool = False


def judge(
    example: dspy.Example,
    result: dspy.Prediction,
    trace: Sequence[Any],
    roles: Mapping[str, dspy.Predict],
    metric: Metric,
    *,
    every_call_placed: bool = False,
) -> dict[str, list[Reply]]:
    """The replies of each of these roles in one run. A call that gave nothing usable is a reply with no outputs.

    `every_call_placed` says that the result's steps hold every call that was used, as those of our own programs do.
    """

    @functools.cache
    def right(answer: str | None) -> bool:
        return answer is not None and is_right(metric, example, dspy.Prediction(**{**result, "answer": answer}))

    answer = None if result.get("answer") is None else str(result.answer)
    outcome = "The final answer was right." if right(answer) else _missed(answer, example.answer)
    roots = Result.of(result).steps
    steps = [step for root in roots for step in root.walk()]
    known_faults, reached = _known_faults(steps), _answers_reached(roots, answer)
    judged: dict[str, list[Reply]] = {}
    for name, role in roles.items():
        calls = [(inputs, reply) for predictor, inputs, reply in trace if predictor is role]
        # Where steps hold a role's calls, one that is in no step was dropped, as a duplicate is.
        credited = every_call_placed or any(id(reply) in reached for _, reply in calls)
        shared = marked(role.signature.input_fields, Context)
        judged[name] = []
        for inputs, reply in calls:
            inputs = {key: "" if key == shared else inputs[key] for key in role.signature.input_fields if key in inputs}
            outputs = dict(reply.items())
            faults = list(dict.fromkeys(known_faults.get(id(reply)) or _false_claims(example, outputs)))
            answers = reached.get(id(reply), []) if credited else [answer]
            led_right = any(map(right, answers))
            said = [*faults, *_lost_concepts(outputs, steps, right)]
            if not (faults or led_right):
                said += _doubts(example, outputs, steps)
            if credited and answers and not led_right and answers != [answer]:
                said.append(f"This reply led to {', '.join(dict.fromkeys(map(str, answers)))}, which is wrong.")
            misled = not faults and led_right and any(_false_claims(example, inputs))
            judged[name].append(Reply(inputs, outputs, faults, led_right, " ".join([*said, outcome]), misled))
        for fault in _lost_replies(result, role):
            judged[name].append(Reply({"problem": example.problem}, {}, [fault], False, f"{fault} {outcome}"))
    return judged


def exemplary(replies: Sequence[Reply]) -> list[Reply]:
    """The first and the last reply that led to the right answer, with no false calculation in it or before it."""
    sound = [each for each in replies if each.led_right and not each.faults and not each.misled]
    # A second try shows the rejected calculation, which a first try never sees.
    sound = [each for each in sound if not each.inputs.get("rejected")]
    return sound[:1] + sound[1:][-1:]


def most_telling(replies: Sequence[Reply]) -> list[Reply]:
    """The reply to learn from, if there is any: the first with a known fault, or else the first that lost."""
    return sorted(replies, key=lambda each: (not each.faults, each.led_right))[:1]


def _lost_replies(result: dspy.Prediction, role: dspy.Predict) -> Iterator[str]:
    """How the role's replies were lost, if any were."""
    usage = result.get("usage")
    spent = usage.roles.get(getattr(role, "name", "")) if isinstance(usage, Usage) else None
    if spent and spent.cut_off:
        yield "It failed: its reply was cut off."
    if spent and spent.unparsable:
        yield "It failed: its reply was unusable, since it was not in the form that is asked for."


def _known_faults(steps: Sequence[Step]) -> dict[int, list[str]]:
    """What the program itself found wrong with calls, by the `id` of each."""
    faults = defaultdict(list)
    for step in steps:
        for rejection in step.rejected:
            faults[id(rejection.calls[0])].append(rejection.reason)
        if step.error:
            faults[id(step.calls[0])].append(f"The program failed: {step.error}")
        if step.overruled and len(step.calls) > 1:
            faults[id(step.calls[-1])].append(f"It went in circles. {step.reason}")
        if step.kind == "failure" and step.calls:
            faults[id(step.calls[0])].append(step.text)
    return faults


def _answers_reached(roots: Sequence[Step], final: str | None) -> dict[int, list[str | None]]:
    """The answers that each call led to, by its `id`."""
    reached = defaultdict[int, list[str | None]](list)
    for place, root in enumerate(roots):
        for step in root.walk():
            answers: list[str | None] = [node.answer for node in step.walk() if node.answer]
            if step.kind == "methodology":  # A sequence is flat. It leads to the next finished node, or else the end.
                answers = [*(later.answer for later in roots[place:] if later.kind == "solution"), final][:1]
            for call in step.calls:
                reached[id(call)] += filter(None, answers)
    return reached


def _missed(answer: str | None, gold: Any) -> str:
    given = f"The final answer was {answer}" if answer else "There was no final answer"
    return f"{given}, and the right one is {gold}."


def _false_claims(example: dspy.Example, fields: Mapping[str, Any]) -> Iterator[str]:
    """Not every program checks its steps as it runs, and a right answer can follow a false equation."""
    for name, value in fields.items():
        if name in _FAULTY_BY_DESIGN or (isinstance(value, str) and value == fields.get("problem")):
            continue
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and (check := example.task.check_working(example.problem, text)).holds is False:
                yield check.reason


def _doubts(example: dspy.Example, outputs: Mapping[str, Any], steps: Sequence[Step]) -> list[str]:
    """A sign that this working misread the problem, if there is one."""
    nodes = (step for step in steps if step.kind == "solution" and step.text == outputs.get("working"))
    signs = (node.reason or weak_doubt(example.problem, node.text, node.answer or "") for node in nodes)
    return [sign for sign in signs if sign][:1] if isinstance(example.task, MathTask) else []


def _lost_concepts(outputs: Mapping[str, Any], steps: Sequence[Step], right: Callable[[str], bool]) -> Iterator[str]:
    proposed = [item for value in outputs.values() if isinstance(value, list) for item in value]
    for step in steps:
        if step.kind in ("concept", "sub_concept") and step.text in proposed and step.children:
            answers = list(dict.fromkeys(node.answer for node in step.walk() if node.answer))
            if not any(map(right, answers)):
                yield f'The branches of "{step.text}" lost: they reached {", ".join(answers) or "no answer"}.'
