"""The words of learned entries. The faulty ones are as SmolLM3 wrote them."""

import pytest

from metareason.optimize.methodologies.descriptions import description
from metareason.programs.methodologies import Methodology, SolvedProblem

PROBLEMS = [f"{name} makes $1700 of sales at 3%. What is the commission?" for name in ("Hugo", "Ben", "Ivy")]
FORMULA = "round((sales - 750) * percent / 100, 2)"
COMMISSION = Methodology(
    name="Commission",
    when="the commission is asked for.",
    what="Calculate it.",
    function=f"def commission(sales, percent):\n    return {FORMULA}",
    examples=[SolvedProblem(problem=PROBLEMS[0], call="commission(sales=1700, percent=3)")],
)


def described(**said):
    return description(said, COMMISSION, PROBLEMS)


def test_code_says_how_a_percentage_is_given():
    assert described(units="sales in dollars, percentage as a decimal")["units"] == (
        "percent is 5 for 5%; sales in dollars."
    )


@pytest.mark.parametrize(
    "what",
    [
        "Multiply the sales by the percentage.",
        "Take $750 off the sales, and add a 12.5% tax.",
        "Take $750 off the sales, and multiply by the percentage (expressed as a decimal).",
    ],
)
def test_words_that_the_function_belies_give_way_to_its_formula(what):
    assert described(what=what)["what"] == f"Calculate {FORMULA}."


def test_true_words_are_kept():
    said = {
        "when": "A commission is asked for.",
        "what": "Take that share of the sales over $750, to 2 decimal places.",
    }
    assert said.items() <= described(**said).items()


def test_a_person_of_one_problem_is_not_when_it_applies():
    assert "when" not in described(when="Hugo's commission is calculated based on his sales.")


@pytest.mark.parametrize("name", ["Commission Calculation", "Calculate Commission", "commission_formula"])
def test_a_name_has_no_word_that_any_entry_could_have(name):
    assert described(name=name)["name"].capitalize() == "Commission"
