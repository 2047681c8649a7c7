import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import Game24Task, MathTask, equivalent, extract_answer
from metareason.metrics.steps import StepCheck, check_equations, check_step
from support import shared


def recorded(name):
    with gzip.open(shared(f"recorded/{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize(
    ("step", "repaired"),
    [
        ("3 boxes * $4 per box = $14 in all.", "3 boxes * $4 per box = $12"),
        ("2 + 2 = 4.\n4 * 3 = 14.\n14 + 1 = 16.", "2 + 2 = 4.\n4 * 3 = 12"),
        ("$13.00 * 0.5 = $7.50.", "$13.00 * 0.5 = $6.50"),
        ("$5 - $8 = $4", "$5 - $8 = -$3"),
        ("$8 - $5 = -$4", "$8 - $5 = $3"),
        ("610 * 31 = 19,110 pages", "610 * 31 = 18,910"),
        ("8 / 15 = 0.5666666666666667 each", "8 / 15 = 0.5333"),
        ("1/2 ÷ 3/4 = 3/8", "1/2 ÷ 3/4 = 2/3"),
        ("10 / 3 = 5", "10 / 3 = 3.33"),
        ("1/2 + 1/3 = 2/5", "1/2 + 1/3 = 5/6"),
        ("25/100 * 100% = 50% of them", "25/100 * 100% = 25%"),
        ("20 + 15 = 36%", "20 + 15 = 35%"),
        ("17 / 5 = 3 remainder 1.", "17 / 5 = 3 remainder 2"),
        (r"$6 \cdot 7 = \boxed{48}$", r"$6 \cdot 7 = \boxed{42}$"),
        (r"1 - \frac{1}{3} = \boxed{\frac{1}{3}}", r"1 - \frac{1}{3} = \boxed{\frac{2}{3}}"),
    ],
)
def test_the_first_wrong_value_is_corrected_in_the_writers_style(step, repaired):
    check = check_step(step)
    assert (check.holds, check.repaired, check.complete) == (False, repaired, False)
    assert check_step(repaired).holds is not False


def test_a_wrong_rewriting_gives_a_reason_and_no_repair():
    check = check_step("$20 - ($4 + $5) = $20 - $5 = $15")
    assert check == StepCheck(False, "$20 - ($4 + $5) = $20 - $5 is wrong: the left side comes to 11.")


def test_steps_that_hold_and_steps_with_nothing_to_check():
    assert check_step("3 * 4 = 12") == StepCheck(True)
    assert check_step("Let x be the price.") == StepCheck(None)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 9999), st.sampled_from("+-*/x"), st.integers(1, 999), st.integers(0, 9999), st.booleans())
def test_a_repaired_step_holds(a, sign, b, stated, money):
    unit = "$" * money
    check = check_step(f"She has {unit}{a} {sign} {b} = {unit}{stated}. Then she leaves.")
    if check.holds is False:
        assert check_step(check.repaired).holds
        assert check.repaired.startswith(f"She has {unit}{a} {sign} {b} = ")


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("bigbench_mistake_arithmetic", 0.96, 0.03), ("mr_gsm8k_errors", 0.25, 0.004), ("processbench", 0.04, 0.0008)],
)
def test_labelled_steps(name, least, most):
    wrong, clean = [], []
    for row in recorded(name):
        first = row["first_wrong_step"]
        clean += row["steps"][:first]
        wrong += [] if first is None else [row["steps"][first]]
    assert sum(check_equations(step).holds is False for step in wrong) >= least * len(wrong)
    assert sum(check_equations(step).holds is False for step in clean) <= most * len(clean)


def test_a_small_models_wrong_replies_are_repaired_and_its_right_ones_are_not():
    rows = [row for row in recorded("gsm8k_smollm2") if row["form"] == "words"]
    repaired = [row for row in rows if check_equations(row["text"]).repaired]
    assert len(repaired) >= 45
    assert not [row for row in repaired if equivalent(str(row["gold"]), extract_answer(row["text"]) or "")]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        (r"\[", r"\]"),
        (r"\[ ", r" \]"),
        (r"So \(", r"\)"),
        ("$", "$"),
        ("It costs $5, and $ ", " $"),
        ("$$", "$$"),
        ("**", "**"),
        ("**So $", "$**"),
        ("`", "`"),
        ("```\n", "\n```"),
        ("<<", ">>"),
        ("<b>", "</b>"),
        ("It is large (", ")"),
        ('"', '"'),
        (r"\[\boxed{", r"}\]"),
        (r"\[ \begin{aligned} ", r" \end{aligned} \]"),
        (r"$x$ is \left[", r"\right]"),
        ("First $2**3 = 8$ (so far), and **then** ", ""),
        ("It costs $", ""),
    ],
)
def test_a_correction_keeps_the_closing_delimiters(opening, closing):
    working = rf"{opening}17 \times 23 = 381{closing}" + "\nWith $y$ (or $5), 381 + 9 = 390.\nThe answer is 390."
    check = MathTask().check_working("What is 17 times 23, plus 9?", working)
    assert check.repaired == rf"{opening}17 \times 23 = 391{closing}"
    assert check.carried == working.replace("381", "391").replace("390", "400")


def test_the_closing_delimiter_is_kept_when_more_stands_before_it():
    assert check_step(r"\[ 3 \times 4 = 14 \text{ (cm)}. \] So").repaired == r"\[ 3 \times 4 = 12 \]"
    assert check_step("\\[\n3 - 4 = 2\n\\]").repaired == "\\[\n3 - 4 = -1 \\]"


@pytest.mark.parametrize("step", [r"\(4 + 8 = 13\) (left: 4 6 13)", r"\(4 + 8 = 12\) (left: 4 12)"])
def test_a_corrected_move_keeps_its_closing_delimiter(step):
    assert Game24Task(numbers=(4, 4, 6, 8)).check_step(step).repaired == r"\(4 + 8 = 12\) (left: 4 6 12)"


def test_a_reason_quotes_latex_in_delimiters():
    reason = check_equations(r"So $\frac{3}{4} \times 8 = 5$.").reason
    assert reason == r"\(\frac{3}{4} \times 8 = 5\) is wrong: the left side comes to 6."
