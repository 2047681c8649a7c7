"""The roles whose calls can be scored alone, and how each turns a record into cases to be tuned on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dspy

from metareason.evaluate.grading import Metric
from metareason.evaluate.problems import as_given
from metareason.evaluate.records import Record
from metareason.metrics import Task
from metareason.optimize.calls import demonstrations, verdicts_of_code
from metareason.programs.adapter.prompts import marked
from metareason.programs.core.program import MATH
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role, roles
from metareason.programs.core.solutions import answer_of
from metareason.programs.generator import listed_steps
from metareason.programs.mdtoc import MDToC
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.programs.storage.learned import modules_of
from metareason.programs.verified_calculation import VerifiedCalculation
from metareason.signatures.frame import Stated


class RoleCase(NamedTuple):
    """One recorded input of a role.

    Attributes:
        example: It has the role's `arguments` and the `task` as inputs, and whatever the role's metric reads.
        demo: A sound reply to that input, as a demonstration, if there is one.
        merit: How good that demonstration is, beside others of its kind.
        kind: A set of demonstrations should show each kind, such as both verdicts.
    """

    example: dspy.Example
    demo: dspy.Example | None
    merit: float = 1.0
    kind: Any = None


@dataclass(frozen=True)
class ScoredRole:
    """A role, the cases that it has in one record, and the metric of one call. With no metric, the task grades."""

    role: Role
    cases: Callable[[dspy.Example, Record], Iterator[RoleCase]]
    metric: Metric | None
    balanced: bool = False  # Whether it needs as many cases of one kind as of the other.


class RoleAlone(dspy.Module):
    """A program that makes one recorded call again."""

    def __init__(self, role: Role) -> None:
        super().__init__()
        self.role = role

    def forward(self, arguments: dict[str, Any], task: Task) -> dspy.Prediction:
        call = self.role(**arguments)
        if marked(self.role.signature.output_fields, Stated):
            return Result(answer=answer_of(call, task), solution=call.working)
        return call


class Listing(NamedTuple):
    """Code's verdict on a list of steps: the lines that it had, those that were legal and distinct, and the faults."""

    lines: list[str]
    legal: int
    distinct: list[str]
    faults: list[str]


def scored_roles(program: dspy.Module, task: Task, metric: Metric | None) -> Iterator[ScoredRole]:
    """The roles of a program whose calls can be scored alone, on problems of this task."""
    for _, module in modules_of(program):
        if isinstance(module, MDToC) and module.lists_steps(task):
            generator = module.calculation.generator
            yield ScoredRole(generator, partial(_listings, generator), _score_listing)
        if isinstance(module, VerifiedCalculation) and not module.faithful and task.checkers():
            yield ScoredRole(module.evaluator, partial(_verdicts, module), _score_verdict, balanced=True)
    # Inside another module, or under a signature, a conclusion's answer is not yet what the metric scores.
    if isinstance(program, MethodologyLoop) and program.interface is None:
        for role in roles(program):
            if role.group == "reasoner" and marked(role.signature.output_fields, Stated):
                yield ScoredRole(role, partial(_conclusions, program, role), metric)


def check_listing(task: Task, arguments: dict[str, Any], calculation: str) -> Listing:
    """Check each line that the generator wrote for these arguments. A line that code could correct is not legal."""
    previous = arguments["calculations_so_far"].splitlines()
    lines = listed_steps(calculation, arguments["alternatives"])
    legal, faults = 0, []
    by_state: dict[str, str] = {}
    for line in lines:
        check = task.check_step(line, previous)
        if check.holds is False:
            faults.append(check.reason)
            continue
        legal += 1
        first = by_state.setdefault(check.state or line, line)
        if first != line:
            faults.append(f"{line} leads to the same state as {first}.")
    return Listing(lines, legal, list(by_state.values()), faults)


def _listings(generator: Role, example: dspy.Example, record: Record) -> Iterator[RoleCase]:
    """Each listing. Its demonstration has only the model's own legal and distinct lines."""
    task = example.get("task") or MATH
    for predictor, shown, call in record.trace:
        if predictor is generator and call.arguments["alternatives"] > 1:
            lines = check_listing(task, call.arguments, call.calculation).distinct
            demo = dspy.Example(shown, augmented=True, calculation="\n".join(lines)) if lines else None
            yield RoleCase(_posed(record, task, call.arguments), demo, len(lines), shown["rule"])


def _score_listing(gold: dspy.Example, pred: dspy.Prediction) -> dspy.Prediction:
    """The share of the steps asked for that are legal and distinct."""
    listing, wanted = check_listing(gold.task, gold.arguments, pred.calculation), gold.arguments["alternatives"]
    count = f"Of the {wanted} steps that were asked for, {len(listing.distinct)} were legal and distinct."
    return dspy.Prediction(score=len(listing.distinct) / wanted, feedback=" ".join([count, *listing.faults]))


def _verdicts(module: VerifiedCalculation, example: dspy.Example, record: Record) -> Iterator[RoleCase]:
    """Each calculation that code proved or refuted."""
    for demo in verdicts_of_code(module, example, record, good=record.score >= 1):
        arguments = {name: demo[name] for name in module.evaluator.signature.input_fields}
        case = _posed(record, example.get("task") or MATH, arguments, correct=demo.correct, reason=demo.reason)
        yield RoleCase(case, demo, kind=demo.correct)


def _score_verdict(gold: dspy.Example, pred: dspy.Prediction) -> bool:
    return pred.correct == gold.correct


def _conclusions(program: dspy.Module, role: Role, example: dspy.Example, record: Record) -> Iterator[RoleCase]:
    """The first try at a conclusion."""
    calls = [inputs for predictor, inputs, _ in record.trace if predictor is role]
    if calls:
        fit = demonstrations(program, example, record, good=record.score >= 1)[role.name]
        labels = {**as_given(example), "answer": example.get("answer")}
        case = _posed(record, example.get("task") or MATH, calls[0], **labels)
        yield RoleCase(case, fit[0] if fit else None, record.score)


def _posed(record: Record, task: Task, arguments: dict[str, Any], /, **labels: Any) -> dspy.Example:
    """The example on which `RoleAlone` makes a call again."""
    example = dspy.Example(labels, problem=record.problem, task=task, arguments=dict(arguments))
    return example.with_inputs("arguments", "task")
