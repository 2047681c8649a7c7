import pytest

from metareason.metrics import Grade, MathTask, task_from_dict, vote


@pytest.mark.parametrize(
    ("tolerance", "gold", "near", "far"),
    [
        (0.01, "3.14", ["3.15", "3.13", r"\pi", "22/7", "x = 3.141"], ["3.151", "-3.14", "x", "3.14i"]),
        ("± 1e-3", r"\sqrt{2}", ["1.414", "1.415"], ["1.41"]),
        ("1%", "200", ["198", "202 apples"], ["197.99", "202.01"]),
        ("1 %", "-200", ["-198"], ["198"]),
        ("1%", "0", ["0.0"], ["0.001"]),
        ("2 dp", "2/3", ["0.67", "0.6667", "0.665"], ["0.66", "0.7"]),
        ("2 Decimal Places", "-2.675", ["-2.68"], ["-2.67"]),
        ("0 d.p.", "7.4", ["7"], ["8"]),
        ("3 sf", "12345", ["12300", r"1.23 \times 10^4"], ["12400"]),
        ("2 s.f.", "0.00456", ["0.0046"], ["0.005"]),
        ("0.1", "5 m", ["505 cm", "4.9"], ["5.05 cm", "520 cm"]),
        ("0.1", "12.5%", ["0.1255", "12.6"], ["0.2"]),
        ("0.5", "30°", ["30.4", r"0.167\pi"], [r"0.2\pi"]),
        ("0.01", "(1/3, 2)", ["(0.33, 2.001)"], ["(2, 0.33)"]),
        ("0.01", "x + 1", ["1 + x"], ["x + 1.001"]),
        ("0", r"\sqrt{8}", [r"2\sqrt{2}"], ["2.828"]),
    ],
)
def test_a_number_may_be_within_the_tolerance(tolerance, gold, near, far):
    task = MathTask(tolerance=tolerance)
    assert [answer for answer in near + far if task.grade(gold, answer) is Grade.RIGHT] == near
    assert task_from_dict(task.model_dump(mode="json")) == task


@pytest.mark.parametrize("cell", [None, "", "  ", float("nan")])
def test_an_empty_cell_sets_no_tolerance(cell):
    assert MathTask(tolerance=cell).model_dump(exclude_defaults=True) == {}


@pytest.mark.parametrize("cell", ["close", "-0.1", "1,5", "2.5 dp", "0 sf", "inf", "1e999999", True, [1]])
def test_a_tolerance_that_cannot_be_read_is_refused(cell):
    with pytest.raises(ValueError, match=r"cannot be read\. Write 0\.01"):
        MathTask(tolerance=cell)


def test_near_answers_vote_together_but_form_no_chain():
    assert vote(["3.14", "3.1416", r"\pi", "3", "3"], MathTask(tolerance="2 dp")).tally == {"3.14": 3, "3": 2}
    assert vote(["1.0", "1.1", "1.2", "1.3"], MathTask(tolerance=0.1)).tally == {"1.0": 2, "1.2": 2}
