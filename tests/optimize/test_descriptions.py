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


def units_of(said, call, problem):
    name, _, arguments = call.partition("(")
    parameters = ", ".join(each.partition("=")[0] for each in arguments.split(", "))
    entry = Methodology(
        name="Rule",
        when="it is asked for.",
        what="Calculate it.",
        function=f"def {name}({parameters}):\n    return sum([{parameters}])",
        examples=[SolvedProblem(problem=problem, call=call)],
    )
    return description({"units": said}, entry, [problem])["units"]


@pytest.mark.parametrize(
    ("said", "call", "problem", "right"),
    [
        (
            "weight in kg, height in m",
            "bmi(weight_kg=60, height_cm=180)",
            "60.0 kg; 180.0 cm.",
            "weight in kg, height in cm",
        ),
        ("height in inches, result in kg", "ideal(height=170)", "She is 170cm tall.", "height in cm, result in kg"),
        ("speed in meters per second", "distance(speed=90)", "It goes at 90 km/h.", "speed in km/h"),
        ("height in meters.", "target(height_in=70)", "Height: 70 in. What is it?", "height in inches."),
        (
            "Glucose: g/L; the result is mEq/L",
            "sodium(glucose=110)",
            "It is 110 mg/dL.",
            "Glucose: mg/dL; the result is mEq/L",
        ),
        (
            "loan term is in years and fee in dollars",
            "cost(loan_term=18, fee=25)",
            "A fee of $25, for 18 months.",
            "loan term is in months and fee in dollars",
        ),
    ],
)
def test_an_argument_has_the_unit_that_its_verified_call_passes(said, call, problem, right):
    assert units_of(said, call, problem) == right


@pytest.mark.parametrize(
    ("said", "call", "problem"),
    [
        ("height in centimeters", "bmi(height=180)", "180 cm"),
        ("BMI in kg/m²", "target(bmi=22.7)", "22.7 kg/m^2"),
        ("height in meters", "bmi(height=1.8)", "180 cm"),
        ("term in whole years", "interest(term=5)", "for 5 years"),
        ("years in whole numbers", "interest(years=5)", "for 5 years"),
        ("shift in hours", "pay(shift=9)", "a shift of 9 and a break"),
        ("shift in hours", "pay(shift=9)", "a shift of 9 in May"),
        ("weight in kg", "dose(weight=70)", "70 years, 70 kg"),
        ("quantity in items", "price(quantity=30)", "30 mugs"),
        ("CPI in points", "inflation(cpi=110)", "The CPI was 110 last year."),
        ("fee in dollars", "cost(fee=18)", "A fee of $18, for 18 months."),
        ("sales in millions", "margin(sales=5)", "Sales were $5m."),
    ],
)
def test_a_unit_that_no_call_contradicts_is_kept(said, call, problem):
    assert units_of(said, call, problem) == said
