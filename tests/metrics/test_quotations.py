"""Code passes over what the input itself says, and still refutes the writer's own slips."""

import pytest

import metareason as mr
from metareason.metrics import MathTask
from support.everyone import answers_42
from support.scripted import scripted
from support.typed import ask

INVOICE = "Widgets: 3 * 20 = 80. What total does the invoice state?"
QUOTING = "The invoice says 3 * 20 = 80.\nThe answer is: 80"


@pytest.mark.parametrize(
    "problem",
    [
        INVOICE,
        "3 x $20.00 = $80.00",
        r"Line 1: 20 \times 3 = 80",
        "3 widgets at $20 each, total $80",
        "3 widgets at 20 EUR each come to EUR 80",
        "| Widget | 3 | 20 | 80 |",
        "widget,3,20,80",
        "Qty: 3\nPrice: 20\nRef 7731\nTotal due: 80",
        '{"quantity": 3, "price": 20, "total": 80}',
        "A pupil wrote that 3 times 20 is 80.",
    ],
)
@pytest.mark.parametrize("working", ["The line is 3 * 20 = 80.", r"So \( 3 \times \$20 = \$80 \)."])
def test_what_the_input_says_is_no_fault(problem, working):
    assert MathTask().check_working("", working).holds is False
    assert MathTask().check_working(problem, working).holds is not False


@pytest.mark.parametrize(
    ("problem", "working"),
    [
        ("Ann has $80. She buys 3 pens at $20 each.", "3 * 20 = 80"),
        ("Ann buys 3 pens at $20 each and pays with $80.", "3 * 20 = 80"),
        ("Ann buys 3 pens at $20 each. Her budget is $80.", "3 * 20 = 80"),
        ("There are 3 boxes of 20, and some loose. The total is 80.", "3 * 20 = 80"),
        ("Add up 2, 3, 6.", "2 + 3 = 6"),
        ("We know that 3 + 20 = 23.", "3 * 20 = 23"),
        (INVOICE, "3 * 20 = 70"),
        (INVOICE, "4 * 30 = 80"),
        ("Solve 2x + 1 = 7. Is it (A) x = 4 or (B) x = 3?", "2x + 1 = 7\nSo x = 4."),
    ],
)
def test_a_slip_of_the_writers_own_is_refuted(problem, working):
    assert MathTask().check_working(problem, working).holds is False


def test_a_slip_after_a_quotation_is_corrected_and_the_quotation_is_kept():
    check = MathTask().check_working(f"{INVOICE} Add 15.", "It says 3 * 20 = 80.\n80 + 15 = 97.\nThe answer is: 97")
    assert check.repaired == "It says 3 * 20 = 80.\n80 + 15 = 95"
    assert "3 * 20 = 80" in (check.carried or check.repaired)


def test_quoted_algebra_is_no_fault():
    working = "Expanding, (x + 3)^2 = x^2 + 9."
    assert MathTask().check_working("Expand (x + 3)^2.", working).holds is False
    assert MathTask().check_working("The note reads $(x+3)^2 = x^2+9$. Copy it.", working).holds is not False


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM])
@pytest.mark.parametrize("signature", [None, "invoice -> stated_total: int"])
def test_no_program_corrects_the_input(kind, signature):
    lm = answers_42(default=QUOTING, generator="Calculation: 3 * 20 = 80\nFinished: yes")
    result = ask(kind(signature=signature), lm, problem=INVOICE)
    assert result.answer == "80"
    assert not any("60" in call.prompt or "a fault." in call.last for call in lm.engine.calls)


@pytest.mark.parametrize(("checks", "total"), [(None, 60), (False, 80)])
def test_a_setting_switches_the_checks_off(checks, total):
    lm = scripted(default=["3 * 20 = 80\nTotal: 80", "3 * 20 = 60\nTotal: 60"] if checks is None else QUOTING)
    assert ask(mr.Auto("order -> total: int", checks=checks), lm, order="3 pens at $20 each").total == total


def test_without_checks_equal_answers_still_agree():
    lm = scripted(default=[r"\boxed{0.5}", r"\boxed{\frac{1}{2}}"])
    assert ask(mr.Auto(checks=False), lm, problem="Half of 1?").votes == {"0.5": 2}
    assert "checks" not in mr.Auto().settings


def test_an_output_is_never_checked_as_working():
    lm = scripted(default="Wrong option: Since 2 + 2 = 5, we have five apples left over.")
    result = ask(mr.Auto("topic -> wrong_option"), lm, topic="sums")
    assert (result.wrong_option, len(lm.engine.calls)) == ("Since 2 + 2 = 5, we have five apples left over.", 1)


@pytest.mark.parametrize(
    "invoice",
    [
        "3 chairs at $20. The total is $80.",
        "Total due: $80\nItems: 3 chairs at $20",
        "3 chairs at $20 each. Please pay $80 by Friday.",
        "3 Stühle à 20, Gesamt: 80",
    ],
)
def test_a_typed_programs_input_may_have_any_layout(invoice):
    lm = scripted(default="The invoice has 3 * 20 = 80.\nStated total: 80")
    result = ask(mr.Auto("invoice -> stated_total: int"), lm, invoice=invoice)
    assert (result.stated_total, len(lm.engine.calls)) == (80, 2)
