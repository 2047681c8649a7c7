"""Each of the four modules alone, and what they share."""

import asyncio
import inspect

import dspy
import pytest

import metareason as mr
import metareason.signatures
from metareason.metrics import Game24Task, TextTask
from metareason.programs.baselines import Workflow
from metareason.runtime.errors import BranchError
from metareason.runtime.sandbox import can_run_code
from support.everyone import answers_42
from support.scripted import CutOff, scripted

PROBLEM = "What is six times seven?"
ROLES = {
    mr.ConceptTree: {"planner", "sub_planner"},
    mr.VerifiedCalculation: {"generator", "evaluator", "fixer"},
    mr.MajorityReview: {"reviewer"},
    mr.MethodologyLoop: {
        *("selector", "analysis", "retrieval", "coding", "validation", "reflection", "flexibility", "conclusion")
    },
}


def call(module, lm, **inputs):
    with dspy.context(lm=lm):
        return module(**{"problem": PROBLEM, **inputs})


def order(lm):
    return [each.role for each in lm.engine.calls]


def plan(*concepts):
    return "Objective: the product\nConcepts:\n" + "\n".join(f"{n}. {text}" for n, text in enumerate(concepts, 1))


@pytest.mark.parametrize("module", ROLES)
def test_a_module_shows_optimizers_one_predictor_with_its_own_signature_for_each_role(module):
    predictors = module().predictors()
    assert {each.name for each in predictors} == ROLES[module]
    assert not any(a.signature.equals(b.signature) for a in predictors for b in predictors if a is not b)


def test_every_public_signature_is_typed():
    signatures = [getattr(metareason.signatures, name) for name in metareason.signatures.__all__]
    assert len(signatures) >= 10
    for signature in signatures:
        assert inspect.isclass(signature) and issubclass(signature, dspy.Signature)
        assert not any(field.json_schema_extra.get("IS_TYPE_UNDEFINED") for field in signature.fields.values())


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (lambda: mr.ConceptTree(c_min=4, c_max=2), r"c_min \(4\) is above c_max \(2\)"),
        (lambda: mr.MDToC(sc_min=3, sc_max=2), r"sc_min \(3\) is above sc_max \(2\)"),
        (lambda: mr.MDToC(t=0), "t cannot be 0"),
        (lambda: mr.MDToC(preset="huge"), "preset cannot be 'huge'"),
        (lambda: mr.CoM(rounds=3), "no setting 'rounds'"),
        (lambda: mr.CoM(without=["Dreaming"]), "no methodology 'Dreaming'"),
        (lambda: mr.CoM(budget_tokens=0), "tokens must be above 0"),
        (lambda: mr.CoM(budget_seconds=float("nan")), "seconds must be above 0"),
        (lambda: mr.MDToC(models={"poet": scripted()}), "no role 'poet'.*planner"),
        (lambda: mr.MDToC(models={"planner": "gpt"}), "must be a dspy.LM"),
    ],
)
def test_a_bad_setting_is_named(build, said):
    with pytest.raises(mr.InputError, match=said):
        build()


@pytest.mark.parametrize("module", [mr.ConceptTree, mr.VerifiedCalculation, mr.MDToC, mr.CoM, mr.Auto])
@pytest.mark.parametrize(
    ("problem", "said"),
    [(" \n", "empty"), (None, "empty"), (7, "text"), ("x" * 10_000_001, "limit")],
    ids=["blank", "none", "number", "long"],
)
def test_a_bad_problem_costs_no_call(module, problem, said):
    lm = answers_42()
    with pytest.raises(mr.InputError, match=said):
        call(module(), lm, problem=problem)
    assert order(lm) == []


def test_a_missing_model_is_named():
    with pytest.raises(mr.InputError, match="No model is set"):
        call(mr.MDToC(), None)


@pytest.mark.parametrize("program", [mr.MDToC, mr.Auto, Workflow])
def test_a_task_given_by_name_is_refused(program):
    with dspy.context(lm=answers_42()), pytest.raises(mr.InputError, match=r"must be a Task.*'math'"):
        program()(problem=PROBLEM, task="math")


def test_awaiting_a_program_or_a_role_logs_no_warning(monkeypatch):
    warnings, program = [], mr.MDToC()
    monkeypatch.setattr("dspy.primitives.module.logger.warning", warnings.append)
    with dspy.context(lm=answers_42()):
        results = [asyncio.run(module.acall(problem=PROBLEM)) for module in (program, program.solver)]
    assert ([result.answer for result in results], warnings) == (["42", "42"], [])


def test_a_single_round_is_reported_as_one():
    with dspy.context(lm=answers_42()):
        assert mr.CoM(k=1)(problem=PROBLEM).stopped == "ended after 1 round"


@pytest.mark.parametrize("program", [mr.MDToC, mr.CoM])
def test_one_program_serves_many_problems_at_once_with_separate_counts(program):
    async def three(built):
        return await asyncio.gather(*(built.acall(problem=f"{PROBLEM} ({n})") for n in range(3)))

    lm = answers_42()
    with dspy.context(lm=lm):
        results = asyncio.run(three(program()))
    assert [(result.answer, result.usage.calls) for result in results] == [("42", len(order(lm)) / 3)] * 3


def test_the_sub_planner_sees_the_objective_and_one_concept():
    lm = scripted(
        planner=plan("Multiply.", "Count up."),
        sub_planner=lambda asked: "Sub concepts:\n1. " + ("Use the table." if "Multiply." in asked.last else "Add."),
    )
    result = call(mr.ConceptTree(), lm)
    assert result.objective == "the product"
    assert result.concepts == {"Multiply.": ["Use the table."], "Count up.": ["Add."]}
    for asked in lm.engine.calls_of("sub_planner"):
        assert PROBLEM in asked.last and "the product" in asked.last
        assert ("Multiply." in asked.last) != ("Count up." in asked.last)


def test_a_plan_over_its_bounds_is_trimmed():
    lm = scripted(planner=plan("A.", "B.", "C.", "D."), sub_planner="Sub concepts:\n1. x\n2. y\n3. z")
    assert call(mr.ConceptTree(1, 2, 1, 2), lm).concepts == {"A.": ["x", "y"], "B.": ["x", "y"]}


def test_a_plan_under_its_bounds_is_asked_for_again():
    lm = scripted(
        planner=[plan("A.", "A."), plan("A.", "B.")],
        sub_planner=["Sub concepts:\n1. x", "Sub concepts:\n1. x\n2. y"],
    )
    result = call(mr.ConceptTree(2, 2, 2, 2), lm)
    assert result.concepts == {"A.": ["x", "y"], "B.": ["x", "y"]}
    assert (result.usage.calls, result.usage.unparsable) == (5, 2)


def test_a_rejected_calculation_returns_with_its_reason():
    lm = scripted(
        generator=["Calculation: 6 + 7 = 13", "Calculation: 6 * 7 = 42\nFinished: yes"],
        evaluator=["Correct: no\nReason: It asks for a product.", "Correct: yes"],
    )
    result = call(mr.VerifiedCalculation(faithful=True), lm, plan="Use the table.", previous=["2 * 3 = 6"])
    assert order(lm) == ["generator", "evaluator", "generator", "evaluator"]
    first, check, second, _ = (each.last for each in lm.engine.calls)
    assert all(text in first for text in (PROBLEM, "Use the table.", "2 * 3 = 6")) and "a product" not in first
    assert "6 + 7 = 13" in check and "2 * 3 = 6" in check
    assert "6 + 7 = 13" in second and "It asks for a product." in second
    assert (result.calculation, result.finished, result.steps[0].verdict) == ("6 * 7 = 42", True, "evaluator")
    assert [(each.text, each.by) for each in result.steps[0].rejected] == [("6 + 7 = 13", "evaluator")]


def test_the_fixer_runs_after_two_failed_attempts():
    lm = scripted(
        generator=["Calculation: 6 + 7 = 13", "Calculation: 7 - 6 = 1"],
        evaluator=["Correct: no\nReason: Not a sum.", "Correct: no\nReason: Not a difference."],
        fixer="Calculation: 6 * 7 = 42",
    )
    result = call(mr.VerifiedCalculation(faithful=True), lm)
    assert order(lm) == ["generator", "evaluator", "generator", "evaluator", "fixer"]
    assert "7 - 6 = 1" in lm.engine.calls[-1].last and "Not a difference." in lm.engine.calls[-1].last
    assert (result.calculation, result.steps[0].verdict) == ("6 * 7 = 42", "fixer")


@pytest.mark.parametrize(
    ("settings", "written", "kept", "roles"),
    [
        ({}, "6 * 7 = 42", "6 * 7 = 42", ["generator", "evaluator"]),
        ({}, "6 * 7 = 44", "6 * 7 = 42", ["generator", "evaluator"]),
        ({}, "Call the product p.", "Call the product p.", ["generator", "evaluator"]),
        ({"faithful": True}, "6 * 7 = 44", "6 * 7 = 44", ["generator", "evaluator"]),
    ],
)
def test_code_checks_arithmetic_before_the_evaluator(settings, written, kept, roles):
    lm = scripted(generator=f"Calculation: {written}", evaluator="Correct: yes")
    assert call(mr.VerifiedCalculation(**settings), lm).calculation == kept
    assert order(lm) == roles


@pytest.mark.parametrize(("strict", "roles"), [(False, ["generator"]), (True, ["generator", "evaluator"])])
def test_a_step_that_code_settles_in_full_needs_no_evaluator_unless_strict(strict, roles):
    lm = scripted(generator="Calculation: 4 + 8 = 12", evaluator="Correct: yes")
    call(mr.VerifiedCalculation(strict=strict), lm, task=Game24Task(numbers=(4, 4, 6, 8)))
    assert order(lm) == roles


def test_the_evaluator_works_before_its_verdict_and_an_unclear_one_is_asked_for_again():
    lm = scripted(generator="6 * 7 = 42", evaluator=["It is correct, but look at the units.", "Correct: yes"])
    assert call(mr.VerifiedCalculation(), lm).steps[0].verdict == "evaluator"
    asked = lm.engine.calls[-1].last
    assert order(lm).count("evaluator") == 2 and asked.index("your own brief working") < asked.index('"Correct:"')


@pytest.mark.skipif(not can_run_code(), reason="this system cannot confine a program")
@pytest.mark.parametrize("faithful", [False, True])
def test_a_calculation_can_use_the_tasks_tools_unless_faithful(faithful):
    lm = scripted(generator="```python\nprint(search('Oslo'))\n```", evaluator="Correct: yes")
    result = call(mr.VerifiedCalculation(faithful=faithful), lm, task=TextTask(passages=("Oslo: It is in Norway.",)))
    assert ("search(query" in lm.engine.calls[0].last, "Norway" in result.calculation) == (not faithful,) * 2


def test_a_silent_evaluator_leaves_the_step_marked_unchecked():
    lm = scripted(generator="Calculation: 6 * 7 = 42", evaluator="Hmm.")
    assert call(mr.VerifiedCalculation(faithful=True), lm).steps[0].verdict == "unchecked"


def test_a_cut_off_calculation_is_never_accepted():
    with pytest.raises(BranchError, match="cut off"):
        call(mr.VerifiedCalculation(), scripted(generator=CutOff("Calculation: 6 * 7 = 4")))


def test_a_review_drops_empty_answers_and_groups_equal_ones_with_no_call():
    lm = scripted()
    result = call(mr.MajorityReview(), lm, answers=["3", None, "1/2", "", " ", "0.5", r"\frac{1}{2}", "3"])
    assert (result.answer, result.votes, order(lm)) == ("1/2", {"1/2": 3, "3": 2}, [])
    assert call(mr.MajorityReview(), lm, answers=[None, ""]).answer is None


@pytest.mark.parametrize(("said", "winner"), [("Answer: 42", "42"), ("Answer: 99", "13"), ("", "13")])
def test_the_reviewer_breaks_a_tie_but_cannot_invent_an_answer(said, winner):
    assert call(mr.MajorityReview(), scripted(reviewer=said), answers=["13", "42"]).answer == winner


def test_a_faithful_reviewer_cannot_invent_an_answer_either():
    assert call(mr.MajorityReview(faithful=True), scripted(reviewer=r"\boxed{7}"), answers=[1, 1, 2]).answer == "1"


def test_a_faithful_reviewer_sees_every_answer_and_decides():
    lm = scripted(reviewer="Answer: 42")
    assert call(mr.MajorityReview(faithful=True), lm, answers=["13", "13", None, "42"]).answer == "42"
    assert lm.engine.calls[0].last.count("13") == 2
