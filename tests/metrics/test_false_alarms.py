"""True steps, written as capable models write them, stand. The same steps with a wrong value are still refuted."""

import pytest

from metareason.metrics import MathTask, check_solution
from metareason.metrics.steps import check_step


@pytest.mark.parametrize(
    ("template", "right", "wrong"),
    [
        (r"7*12 = # \boxed{#}", "84", "85"),
        (r"7*12 = #\boxed{#}", "84", "85"),
        (r"$7*12 = #$ $\boxed{#}$", "84", "85"),
        (r"\(7*12 = #\) \((2 + 3) * 2 = 10\)", "84", "85"),
        (r"$\sqrt{8} \cdot \sqrt{2} = # \boxed{#}$", "4", "5"),
        ("- 13 humans * 2 legs = # legs", "26", "27"),
        ("  – 13 * 2 + 1 = #", "27", "28"),
        ("> - 13 * 2 = #", "26", "27"),
        ("Legs: - 13 humans * 2 legs = # legs", "26", "27"),
        ("Legs:\n-13 humans * 2 legs = # legs", "26", "27"),
        ("- 13 * 2 = #", "-26", "-27"),
        ("3 x 3 = 3<sup>#</sup>", "2", "3"),
        ("2<sup>4</sup> x 3<sup>2</sup> = #", "144", "145"),
        ("LCM(16, 36) = 2<sup>4</sup> * 3<sup>#</sup>", "2", "3"),
        ("Expanding, (2x + 3)^2 = 4x<sup>2</sup> + #x + 9", "12", "6"),
        ("2³² = #", "4294967296", "512"),
        ("-1.5^2 = #", "2.25", "3.25"),
        ("-1.5^2 = #", "-2.25", "-3.25"),
        ("632,461,000 × 858.3821 = #,000,000,000", "543", "545"),
        ("5 + 6 + 2 = # (carry the 1)", "14", "18"),
        ("18 hours = 64,800 seconds + 49 minutes = 2,940 seconds + 34 seconds = # seconds", "67,774", "67,775"),
        ("(-55) - -(12) becomes -55 + 12 = #", "-43", "-42"),
        ("30 minutes / 10 minutes * 2 degrees/10 minutes = #", "6", "7"),
        (r"3 \times \frac{2 \text{ degrees}}{10 \text{ minutes}} = #", "6", "7"),
        ("4 * $3/100 grams = $#", "12", "20"),
        ("30 minutes * 60 mph = # miles", "30", "1700"),
        ("2 years * $50 monthly = $#", "1200", "110"),
        ("2 weeks * 3 pills = # pills", "42", "43"),
    ],
)
def test_a_true_step_stands_and_a_false_one_does_not(template, right, wrong):
    assert check_step(template.replace("#", right)).holds is not False
    assert check_step(template.replace("#", wrong)).holds is False


@pytest.mark.parametrize(
    "step",
    [
        "7*12 = 84 (84)",
        "0x5938 = 22840",
        "101<sub>2</sub> + 1 = 6",
        "2 + 3 = 101<sub>2</sub>",
        "1/2 * 1/2 = 2<sup>-2</sup>",
        "25575 ÷ 5208 = 4 remainder 25575 - (4 * 5208) = 4743",
        "Mary's age = her age in 8 years - 8 = 38 - 8 = 30.",
        r"200 \div 50 / 250 \div 50 = 4/5",
        r"This is 8 \times 10^{12}, which is 13 digits.",
        r"\frac{1 \text{ km}}{2.5 \text{ hours}} = \frac{1000 \text{ meters}}{2.5 \times 3600 \text{ seconds}}",
        "GCD(9,582, 11,520) = 2 × 3 = 6",
        "Combine like terms:\n   1380*x**4 - 1500*x**4 = -120*x**4\n   -150*x**3",
    ],
)
def test_a_step_that_may_be_true_is_left_alone(step):
    assert check_step(step).holds is not False


def test_a_list_is_no_row_of_negative_numbers():
    solution = check_solution("How many legs?", "- 13 humans * 2 legs = 26 legs\n- 2 dogs * 4 legs = 9 legs")
    assert [step.verdict for step in solution.steps] == ["proved", "refuted"]
    assert solution.reason.endswith("comes to 8.")


def test_a_minus_after_an_equals_sign_is_carried_as_a_sign():
    check = MathTask().check_working(
        "What is 20 less 5 times 3?", "x = - 5 * 3 + 20 = 6\n6 * 2 = 12\nThe answer is 12."
    )
    assert check.carried == "x = - 5 * 3 + 20 = 5\n5 * 2 = 10\nThe answer is 10."


def test_a_rate_changes_no_right_answer():
    working = "30 minutes / 10 minutes * 2 degrees/10 minutes = 6\n55 - 6 = 49\nThe answer is 49."
    check = MathTask().check_working("It is 55 degrees, and cools 2 every 10 minutes. And in 30 minutes?", working)
    assert (check.holds, check.carried) == (True, None)
