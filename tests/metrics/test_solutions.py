import pytest

from metareason.metrics import check_solution
from metareason.runtime.errors import InputError
from support.manual import blocks


def test_each_step_has_a_verdict_and_the_first_wrong_one_is_named():
    checked = check_solution("How many?", ["Count the boxes.", "2 + 1 = 3", "3 * 4 = 14", "14 + 1 = 16"])
    assert [step.verdict for step in checked.steps] == ["not checked", "proved", "refuted", "refuted"]
    assert (checked.first_wrong, checked.reason) == (2, "3 * 4 = 14 is wrong: the left side comes to 12.")


def test_a_solution_is_never_called_right():
    checked = check_solution("What is 3 + 4?", "Multiply.\n3 * 4 = 12")
    assert checked.first_wrong is None
    assert checked.reason == "No fault was found in 1 of 2 steps checked. The solution may still be wrong."


def test_a_step_is_checked_against_the_problem_and_the_steps_before():
    assert check_solution("Solve 3x + 5 = 20.", "3x = 15\nx = 6").first_wrong == 1
    assert check_solution("Expand (x + 3)^2.", "(x + 3)^2 = x^2 + 9").first_wrong == 0
    assert check_solution("Add in base 8.", "7 + 1 = 10").first_wrong is None


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("a\r\nb\n", ["a", "b"]),
        ("a\nb\n\nc", ["a\nb", "c"]),
        ("Step 1: a\nb\nStep 2: c", ["Step 1: a\nb", "Step 2: c"]),
        ("So\n\\[\n1 + 1\n\n= 2\n\\]\nDone", ["So\n\\[\n1 + 1\n= 2\n\\]\nDone"]),
        ("90 - 10\n- 5 - 5 = 70\nDone", ["90 - 10\n- 5 - 5 = 70", "Done"]),
        ("- 2 * 3 = 6\n- 6 + 1 = 7", ["- 2 * 3 = 6", "- 6 + 1 = 7"]),
    ],
)
def test_a_text_is_split_into_steps(text, steps):
    assert [step.text for step in check_solution("", text).steps] == steps


@pytest.mark.parametrize(
    ("steps", "message"),
    [([], "empty"), (" \n", "empty"), ([1], "list of texts"), (None, "list of texts"), ("a" * 100_001, "limit")],
    ids=range(5),
)
def test_bad_steps_are_refused(steps, message):
    with pytest.raises(InputError, match=message):
        check_solution("", steps)


def test_the_documented_examples():
    for block in [*blocks("checking", "python"), blocks("extend", "python")[-1]]:
        exec(block, {"__name__": "manual"})
