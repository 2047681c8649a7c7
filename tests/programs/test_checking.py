"""Every check that a program makes is its task's."""

import dspy
import pytest

import metareason as mr
from metareason.evaluate.problems import Caller
from metareason.evaluate.solving import Solver
from metareason.metrics import MathTask
from metareason.metrics.steps import StepCheck
from metareason.optimize.calls import judge_calls
from metareason.programs.baselines import CoT
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import try_solution
from metareason.signatures import Solve
from support.everyone import answers_42
from support.scripted import scripted

SLIP = "6 * 7 = 44\nThe answer is: 44"


class Unchecked(MathTask):
    def checkers(self):
        return []


class NoSixes(MathTask):
    def checkers(self):
        return [*super().checkers(), lambda step, previous: StepCheck(False if "6" in step else None, "No sixes.")]


class OwnStep(MathTask):
    def check_step(self, step, previous=()):
        return StepCheck(False, "No sixes.")


def rejections(program, lm, task):
    with dspy.context(lm=lm):
        result = program(problem="What is six times seven?", task=task)
    return [each for root in result.steps for step in root.walk() for each in step.rejected]


@pytest.mark.parametrize("program", [mr.Auto, mr.MDToC, mr.CoM])
def test_a_task_can_switch_the_arithmetic_off(program):
    lm = answers_42(default=SLIP, generator="6 * 7 = 44\nFinished: yes")
    assert rejections(program(), lm, MathTask())
    assert not rejections(program(), lm, Unchecked())


@pytest.mark.parametrize("program", [mr.Auto, mr.MDToC, mr.CoM])
@pytest.mark.parametrize("task", [NoSixes(), OwnStep()])
def test_a_task_can_add_a_check(program, task):
    assert {each.reason for each in rejections(program(), answers_42(), task)} == {"No sixes."}


def solve(*replies):
    lm = scripted(solver=list(replies))
    with dspy.context(lm=lm):
        return try_solution(
            Role("solver", Solve), NoSixes(), checked=True, problem="What is half of twelve?"
        ), lm.engine.calls


def test_the_model_is_told_of_a_fault_and_its_first_answer_is_kept_as_withdrawn():
    step, calls = solve(r"\boxed{6}", r"\boxed{5}")
    assert [node.answer for node in step.walk()] == ["5", "6"] and "No sixes." in calls[1].last


@pytest.mark.parametrize("second", ["", r"\boxed{12/2}"])
def test_an_answer_that_does_not_change_votes_once(second):
    step, _ = solve(r"\boxed{6}", second)
    assert [MathTask().same(node.answer, "6") for node in step.walk()] == [True]


@pytest.mark.parametrize(("task", "faults"), [(MathTask(), 1), (Unchecked(), 0)])
def test_the_optimizers_feedback_is_the_tasks_too(task, faults):
    program = CoT()
    example = dspy.Example(problem="What is six times seven?", answer="42", task=task)
    with dspy.context(lm=scripted(solver=SLIP)):
        record = Solver(Caller(program))(example)
    [call] = judge_calls(program, example, record, good=True)["solver"]
    assert len(call.faults) == faults
