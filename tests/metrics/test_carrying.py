"""Carrying a corrected value forward, and the signs of a misreading."""

import pytest

from metareason.metrics.checks.carrying import carry_corrections
from metareason.metrics.checks.doubts import weak_doubt


@pytest.mark.parametrize(
    ("working", "carried"),
    [
        ("48 * 3 = 142\n142 + 10 = 152\nThe answer is 152.", "48 * 3 = 144\n144 + 10 = 154\nThe answer is 154."),
        ("48 * 30 = $1,420. The answer is $1420.", "48 * 30 = $1,440. The answer is $1,440."),
        ("3 * 4 = 14, not 140 or 1.14. The answer is 14.", "3 * 4 = 12, not 140 or 1.14. The answer is 12."),
    ],
)
def test_a_wrong_value_is_replaced_wherever_it_is_used(working, carried):
    assert carry_corrections(working, "") == carried


@pytest.mark.parametrize(
    ("problem", "working"),
    [
        ("There are 14 cats.", "3 * 4 = 14\n14 + 14 = 28\nThe answer is 28."),  # Which 14 is which?
        ("", "3 * 4 = 14\nSo 2x = 14 and x is 7.\nThe answer is 7."),  # Code cannot redo the algebra.
        ("", "3 - 9 = 6\nThe answer is 6."),
        ("", "3 * 4 = 12\nThe answer is 12."),
    ],
)
def test_nothing_is_guessed(problem, working):
    assert carry_corrections(working, problem) is None


@pytest.mark.parametrize(
    ("problem", "working", "answer", "doubted"),
    [
        ("What is 20% of 1,500?", "0.2 * 1500 = 300", "300", False),
        ("What is 20% of 1,500, plus 7?", "0.2 * 1500 = 300", "300", True),
        ("How many are left of 3 if 5 go?", "3 - 5 = -2", "-2", True),
        ("What is 3 - 5?", "3 - 5 = -2", "-2", False),
        ("How many of 7 does each of 2 get?", "7 / 2 = 3.5", "3.5", True),
        ("How much is 7 times $0.50?", "7 * 0.5 = 3.5", "3.50", False),
        ("How much is 7 times $2?", "7 * 2 = 14.00", "14.00", False),
    ],
)
def test_signs_of_a_misreading(problem, working, answer, doubted):
    assert bool(weak_doubt(problem, working, answer)) == doubted
