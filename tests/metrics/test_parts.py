import pytest

from metareason.metrics import Grade, MathTask, task_from_dict, vote

TASK = MathTask(parts=("width", "floor_area"))
GOLD = "width = 3, floor_area = 1200"


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{\text{width} = 3,\ \text{floor\_area} = 1{,}200}",
        r"\boxed{\text{Floor area: } 1200 \text{ m}^2; \text{Width: } 3 \text{ m}}",
        r"\boxed{(3, 1200)}",
        r"\boxed{3} and \boxed{1200}",
        "Floor area: $\\boxed{1200}$\nWidth: $\\boxed{3}$",
        r"The floor area is \boxed{1200} and the width is \boxed{3}.",
        "Try width = 2.\nNo. The width is 3, and the floor area is 1,200.",
        '{"floor_area": 1200, "width": "6/2"}',
        '{"answer": {"floor_area": 1200, "width": 3}}',
        r"\boxed{\begin{aligned}\text{width}&=3\\\text{floor area}&=1200\end{aligned}}",
    ],
)
def test_parts_are_found_by_name_or_in_order(reply):
    assert TASK.grade(GOLD, TASK.extract(reply)) is Grade.RIGHT, TASK.extract(reply)


@pytest.mark.parametrize("gold", [GOLD, "3; 1,200", "3, 1200", {"width": 3, "floor_area": 1200}])
def test_every_part_must_be_right_and_each_is_scored(gold):
    answers = ["floor area = 1200, width = 3", "1200, 3", "width = 3", "width = 3, width = 4, floor area = 1200", "N/A"]
    assert [TASK.grade(gold, answer) for answer in answers] == [Grade.RIGHT, *[Grade.WRONG] * 3, Grade.NO_ANSWER]
    assert TASK.scores(gold, "width = 3; floor_area = 5") == {"width": 1.0, "floor_area": 0.0}


def test_a_gold_answer_without_the_parts_cannot_grade():
    assert TASK.grade("3", "3, 1200") is Grade.UNGRADABLE


def test_parts_may_be_lettered_and_have_a_tolerance():
    task = MathTask(parts=("a", "b"), tolerance="2 dp")
    assert task.grade("a = 1/3; b = (1, 2)", task.extract("(a) \\boxed{0.33}\n(b) \\boxed{(1,2)}")) is Grade.RIGHT
    assert task_from_dict(task.model_dump(mode="json")) == task


def test_an_answer_that_lacks_a_part_loses_the_vote():
    assert TASK.violation("width = 3") == "It does not give floor_area."
    assert vote(["width = 3"] * 3 + ["3, 1200", GOLD], TASK).tally == {"3, 1200": 2}


def test_the_model_is_told_the_names():
    assert "width, floor_area" in TASK.answer_hint and not MathTask().answer_hint


@pytest.mark.parametrize("parts", [("a", "a"), ("a", ""), (" a",)])
def test_each_part_needs_its_own_name(parts):
    with pytest.raises(ValueError, match="a name of its own"):
        MathTask(parts=parts)
