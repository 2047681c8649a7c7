"""Carrying a corrected value forward, and the signs of a misreading."""

import pytest

from metareason.metrics import MathTask
from metareason.metrics.checks.carrying import carry_corrections
from metareason.metrics.checks.doubts import weak_doubt


@pytest.mark.parametrize(
    ("working", "carried"),
    [
        ("48 * 3 = 142\n142 + 10 = 152\nThe answer is 152.", "48 * 3 = 144\n144 + 10 = 154\nThe answer is 154."),
        ("48 * 30 = $1,420. The answer is $1420.", "48 * 30 = $1,440. The answer is $1,440."),
        ("3 * 4 = 14, not 140 or 1.14. The answer is 14.", "3 * 4 = 12, not 140 or 1.14. The answer is 12."),
        ("3 * 4 = 14\n14 + 2 = <<14+2=16>>16\nA: 16", "3 * 4 = 12\n12 + 2 = <<12+2=14>>14\nA: 14"),
    ],
)
def test_a_wrong_value_is_replaced_wherever_it_is_used(working, carried):
    assert MathTask().check_working("There are 48 rows of 30.", working).carried == carried


@pytest.mark.parametrize(
    ("problem", "working"),
    [
        ("There are 14 cats.", "3 * 4 = 14\n14 + 14 = 28\nThe answer is 28."),  # Which 14 is which?
        ("", "3 * 4 = 14\nSo 2x = 14 and x is 7.\nThe answer is 7."),  # Code cannot redo the algebra.
        ("", "3 - 9 = 6\nThe answer is 6."),
        ("", "3 * 4 = 12\nThe answer is 12."),
        ("", "3 * 4 = 14\nThe answer is 12."),  # The answer is already the right value.
        ("", "3 * 4 = 14\n2 * 7 = 14\nThe answer is 14."),  # It has another source.
        ("", "6 * 7 = 44\n44 + 5 = 47\nThe answer is 47."),  # The writer went on from 42.
        ("", "6 + 7 = 42\nThe answer is 42."),  # The sign is the slip.
        ("", "We have 9 and 8.\n9 * 7 = 72\nThe answer is 72."),  # So is the 7.
        ("", "317 + 215 = 540\nThe answer is 540."),  # Nothing shows where 317 came from.
        ("", "(2^5 + 3) / 5 = 8\nThe answer is 8."),
        ("Work in base 8.", "7 + 7 = 16\nThe answer is 16."),
        ("Let a * b = ab + 1. What is 3 * 5?", "3 * 5 = 16\nThe answer is 16."),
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


def test_only_a_negative_amount_is_doubted_by_default():
    assert MathTask().doubt("How many are left of 3 if 5 go?", "3 - 5 = -2", "-2") == "An amount cannot be negative."
    assert MathTask().doubt("How many of 7 does each of 2 get, on day 9?", "7 / 2 = 3.5", "3.5") is None
