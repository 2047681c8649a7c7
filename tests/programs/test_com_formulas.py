import dspy
import pytest

import metareason as mr
from metareason.programs.baselines import Workflow
from metareason.programs.core.role import roles
from metareason.programs.methodologies import Methodology, read_methodologies
from metareason.runtime.errors import InputError
from metareason.runtime.sandbox import can_run_code
from support.scripted import scripted

pytestmark = pytest.mark.skipif(not can_run_code(), reason="this system cannot confine a program")

PROBLEM = "What is the operating margin of a firm with an income of 3 and a revenue of 12?"


def formula(name, parameters, value):
    source = f"def {name.lower().replace(' ', '_')}({parameters}):\n    return {value}"
    return Methodology(name=name, when=f"the {name.lower()} is asked for.", what="Follow the rule.", function=source)


MARGIN = formula("Operating margin", "income, revenue", "100 * income / revenue")
BONUS = formula("Bonus", "margin", "margin * 8")


def handbook(size):
    return [MARGIN, *(formula(f"Tariff {number:03}", "weight", f"weight * {number}") for number in range(size))]


def solve(program, *choices, problem=PROBLEM, **scripts):
    defaults = {"caller": "Call: operating_margin(3, 12)", "conclusion": r"\boxed{25}", "default": "Noted."}
    lm = scripted(selector=[f"Methodology: {name}" for name in choices], **defaults | scripts)
    with dspy.context(lm=lm):
        return program(problem=problem), lm.engine


def test_the_step_names_the_formula_and_its_arguments_and_the_conclusion_reads_the_result():
    watched = []
    with dspy.context(watch=lambda branch, step: watched.append(step.name)):
        result, engine = solve(mr.CoM(handbook(9)), "Operating margin", "Conclusion")
    step = result.steps[0]
    assert (step.name, step.code, step.output) == ("Operating margin", "operating_margin(income=3, revenue=12)", "25")
    assert "operating_margin(income=3, revenue=12)\nOutput: 25" in engine.calls_of("conclusion")[0].last
    assert (result.answer, result.stopped, watched) == ("25", "concluded", ["Operating margin", "Conclusion"])


def test_neither_the_cost_nor_the_roles_grow_with_the_list(tmp_path):
    few, many = mr.CoM(handbook(9)), mr.CoM(handbook(400))
    mr.save(many, tmp_path / "many.json")
    loaded = mr.load(tmp_path / "many.json")
    results = [solve(program, "Operating margin", "Conclusion")[0] for program in (few, many, loaded)]
    assert len({result.usage.tokens for result in results}) == 1 and results[-1].steps[0].output == "25"
    assert len(roles(many)) == len(roles(few))
    assert (tmp_path / "many.json").read_text().count("the tariff 399 is asked for") == 1
    assert loaded.methodologies() == handbook(400) + read_methodologies()


def test_loading_with_other_settings_adds_no_formula_to_the_selectors_instruction(tmp_path):
    mr.save(mr.CoM(handbook(9)), tmp_path / "com.json")
    assert "Tariff" not in mr.load(tmp_path / "com.json", k=4).selector.signature.instructions


def test_a_formula_may_take_an_earlier_result():
    calls = ["Call: operating_margin(3, 12)", "Call: bonus(25)"]
    result, engine = solve(mr.CoM([MARGIN, BONUS]), "Operating margin", "Bonus", "Conclusion", caller=calls)
    assert "Output: 25" in engine.calls_of("caller")[1].last and result.steps[1].output == "200"


def test_a_problem_that_no_formula_fits_is_solved_by_our_methodologies():
    scripts = {"caller": "Call: None", "coding": "```python\nprint(6 * 7)\n```", "conclusion": r"\boxed{42}"}
    result, _ = solve(mr.CoM([MARGIN]), "Operating margin", "Coding", "Conclusion", problem="6 times 7?", **scripts)
    assert "does not fit" in result.steps[0].error
    assert (result.steps[1].output, result.answer) == ("42", "42")


def test_later_rounds_read_the_error_of_a_call_that_failed_twice():
    result, engine = solve(mr.CoM([MARGIN]), "Operating margin", "Conclusion", caller="Call: operating_margin(3, 0)")
    assert len(engine.calls_of("caller")) == 2 and result.steps[0].output is None
    assert "ZeroDivisionError" in engine.calls_of("conclusion")[0].last


@pytest.mark.parametrize(("fits", "output"), [("yes", "25"), ("no", None)])
def test_a_selector_that_repeats_itself_is_moved_on_to_the_nearest_formula_if_that_fits(fits, output):
    result, _ = solve(mr.CoM(handbook(9), k=3), "Analysis", confirmer=f"Fits: {fits}")
    assert (result.steps[1].name, result.steps[1].output) == ("Operating margin", output)


def test_a_budget_that_ends_after_the_call_leaves_its_result_as_the_answer():
    assert solve(mr.CoM([MARGIN], budget_calls=2), "Operating margin", conclusion="unused")[0].answer == "25"


def test_the_users_own_last_methodology_ends_the_loop_though_formulas_follow_it():
    program = mr.CoM([Methodology(name="Verdict", when="last.", what="Decide."), MARGIN])
    result, _ = solve(program, "Verdict", verdict=r"\boxed{25}")
    assert ([step.name for step in result.steps], result.answer) == (["Operating margin", "Verdict"], "25")


@pytest.mark.parametrize("settings", [{"interpreter": False}, {"without": "Operating margin"}])
def test_a_formula_that_may_not_run_is_not_offered(settings):
    _, engine = solve(mr.CoM([MARGIN], **settings), "Analysis", "Conclusion")
    assert not any(MARGIN.when in call.prompt for call in engine.calls)


def test_a_formula_takes_the_place_of_ours_of_that_name_but_not_of_the_conclusion():
    reflection = formula("Reflection", "angle", "180 - angle")
    assert [each for each in mr.CoM([reflection]).methodologies() if each.name == "Reflection"] == [reflection]
    with pytest.raises(InputError, match="cannot be named Conclusion"):
        mr.CoM([formula("Conclusion", "x", "x")])


def test_a_workflow_may_name_any_formula():
    result, _ = solve(Workflow(["Tariff 007", "Conclusion"], handbook(20)), "unused", caller="Call: tariff_007(2)")
    assert result.steps[0].output == "14"


def test_a_formulas_result_need_not_have_the_type_of_the_signatures_output():
    program = mr.CoM([MARGIN], signature="problem -> healthy: bool")
    result, _ = solve(program, "Operating margin", "Conclusion", conclusion="Healthy: true")
    assert (result.steps[0].output, result.steps[0].error, result.healthy) == ("25", None, True)
