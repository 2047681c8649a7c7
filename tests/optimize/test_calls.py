"""Which calls of a record are fit to be demonstrations."""

import dspy
import pytest

import metareason as mr
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.solving import Solver
from metareason.optimize.calls import demonstrations
from metareason.programs.baselines import CoT, SelfConsistency
from metareason.runtime.scope import scope
from support.scripted import scripted

SUM = dspy.Example(problem="What is 40 + 2?", answer="42").with_inputs("problem")
RIGHT, WRONG = "We add: 40 + 2 = 42\nThe answer is: 42", "We add: 40 + 1 = 41\nThe answer is: 41"


def shown(program, lm, example=SUM, metric=None, good=True):
    [example] = prepare([example], program)
    with dspy.context(lm=lm):
        record = Solver(Caller(program), metric=metric)(example)
    assert not record.error
    return demonstrations(program, example, record, good=good)


def mdtoc_model(**scripts):
    """The branch of the concept "Guess" loses."""
    usual = {
        "planner": "Objective: the sum\nConcepts:\n1. Add them.\n2. Guess.",
        "sub_planner": lambda call: f"Sub concepts:\n1. {'Guess boldly' if 'Guess' in call.last else 'Add once'}.",
        "generator": lambda call: f"Calculation: {'1 + 1 = 2' if 'Guess' in call.last else '2 + 2 = 4'}\nFinished: yes",
        "evaluator": "Correct: yes",
        "solver": lambda call: WRONG if "Guess" in call.last else RIGHT,
        "reviewer": "Answer: 42",
    }
    return scripted(**usual | scripts)


def test_a_losing_branch_gives_no_demonstration():
    demos = shown(mr.MDToC(t=1), mdtoc_model())
    below_the_plan = [demos[role] for role in ("sub_planner", "generator", "solver")]
    assert all(below_the_plan) and "Guess" not in str(below_the_plan)


def test_a_record_that_is_not_good_gives_none():
    assert not any(shown(mr.MDToC(t=1), mdtoc_model(), good=False).values())


def test_a_refuted_calculation_is_shown_only_to_the_evaluator_as_a_rejection():
    def generator(call):
        later = "2 + 2 = 4" in call.last
        return "Calculation: We need the sum.\nFinished: yes" if later else "Calculation: 2 + 2 = 5\nFinished: no"

    demos = shown(mr.MDToC(c_min=1, c_max=1, t=2), mdtoc_model(generator=generator))
    assert [demo.calculation for demo in demos["generator"]] == ["We need the sum."]
    approval, rejection = demos["evaluator"][:2]
    assert approval.correct and (rejection.new_calculation, rejection.correct) == ("2 + 2 = 5", False)
    assert "4" in rejection.reason


def test_a_rejection_that_code_cannot_confirm_is_no_demonstration():
    lm = mdtoc_model(
        generator="Calculation: We need the sum.\nFinished: yes", evaluator=["Correct: no", "Correct: yes"]
    )
    assert [demo.correct for demo in shown(mr.MDToC(c_min=1, c_max=1, t=1), lm)["evaluator"]] == [True]


def test_a_right_answer_after_false_arithmetic_is_no_demonstration():
    assert shown(CoT(), scripted(default=f"First, 2 + 2 = 5.\n{RIGHT}")) == {"solver": []}


def test_only_the_samples_that_won_are_demonstrations():
    lm = scripted(default=lambda call: WRONG if scope().branch[0] == 2 else RIGHT)
    assert [demo.answer for demo in shown(SelfConsistency(3), lm)["solver"]] == ["42", "42"]


def test_a_false_equation_in_the_problem_costs_the_rereader_no_demonstration():
    example = SUM.copy(problem="Ann wrote 2 + 2 = 5. What is 40 + 2?")
    assert shown(mr.Auto(attempts=1, ways="reread"), scripted(default=RIGHT), example)["rereader"]


@pytest.mark.parametrize("wrap", [lambda module: module, lambda module: dspy.BestOfN(module, 1, lambda *_: 1.0, 1.0)])
def test_a_stock_module_needs_no_answer_field(wrap):
    example = dspy.Example(ticket="My card is lost.", team="cards").with_inputs("ticket")
    lm = scripted(default="<team>cards</team>")
    [[demo]] = shown(wrap(dspy.Predict("ticket -> team")), lm, example, lambda gold, pred: 0.7).values()
    assert (demo.ticket, demo.team) == ("My card is lost.", "cards")
