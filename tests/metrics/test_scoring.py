import dspy
import pytest

from metareason.metrics import ChoiceTask, Grade, MathTask, TextTask, accuracy, extract_answer
from metareason.metrics.scoring import grade_answer

MATH = MathTask()


@pytest.mark.parametrize(
    ("problem", "gold", "copy", "right"),
    [
        ("Factor $x^2 - 9$.", "(x-3)(x+3)", "x^{2}-9", "(x+3)(x-3)"),
        ("Let f(x) = x² - 9. Factor f(x).", "(x-3)(x+3)", "f(x) = x^2 - 9", "f(x) = (x-3)(x+3)"),
        ("Expand x(x+2)", "x^2+2x", r"x \cdot (x + 2)", "2x + x^2"),
        (r"Compute $17 \times 23$.", "391", r"The answer is \boxed{17 \times 23}.", "391"),
        ("Solve: 17 * 23 = ?", "391", r"17 \cdot 23", "391.0"),
        ("What is 1,700 times 23?", "39100", r"1700 \times 23", "39,100"),
        (r"Simplify $\dfrac68$.", r"\frac{3}{4}", "6/8", "0.75"),
        ("Express 0.75 as a fraction.", "3/4", ".75", r"\frac34"),
        ("Write 25% as a decimal.", "0.25", r"25\%", ".25"),
        ("Convert 5 m to centimetres.", "500 cm", "5 m", "500"),
        ("Find the prime factorization of 60.", r"2^2 \cdot 3 \cdot 5", "60", "2*2*3*5"),
        ("Expand: \\begin{align*}\n2(x+1)\n\\end{align*}", "2x+2", "2(x+1)", "2+2x"),
        (r"Compute $\dbinom{31}{28}$.", "4495", r"\binom{31}{28}", "4,495"),
        ("Put 2x - y = 0 in slope-intercept form.", "y = 2x", "2x - y = 0", "y=2x"),
        ("Sort these: 3, 1, 2", "1, 2, 3", "3, 1, 2", "1,2,3"),
        ("Put $3$, $1$ and $2$ in order.", "1, 2, 3", "3,1,2", "1, 2 and 3"),
    ],
)
def test_the_problems_own_expression_is_not_the_answer(problem, gold, copy, right):
    assert grade_answer(MATH, "", gold, copy) is Grade.RIGHT
    assert grade_answer(MATH, problem, gold, copy) is Grade.WRONG
    assert grade_answer(MATH, problem, gold, right) is Grade.RIGHT
    example = dspy.Example(problem=problem, answer=gold)
    assert [accuracy(example, dspy.Prediction(answer=answer)) for answer in (copy, right)] == [0, 1]


@pytest.mark.parametrize(
    ("problem", "gold", "answer"),
    [
        ("Factor $x^2 + 9$, if you can.", "x^{2}+9", "x^2 + 9"),
        ("Simplify $x + 1$.", "1 + x", "x+1"),
        ("Which is larger, $2^{10}$ or $10^3$?", "2^{10}", "2^10"),
        ("Which holds: x > y, or not? Is x > y?", "x>y for all x", "x > y"),
        ("Sort 1, 2, 3.", "1,2,3", "1, 2, 3"),
        ("A coin shows heads with chance 1/2. And tails?", "0.5", "1/2"),
        ("A square has sides of 5 cm. Write down its height.", r"5 \text{ cm}", "5"),
        ("Ann has $5. Write down what Bo has, who has as much.", r"\$5.00", "5"),
        ("Divide $(x+1)^2 - 1 + 1$ by $2x+2$, and double it.", r"\frac{2x+2}{2}", "x+1"),
    ],
)
def test_an_answer_may_stand_in_the_problem(problem, gold, answer):
    assert grade_answer(MATH, problem, gold, answer) is Grade.RIGHT


def test_choices_and_words_are_meant_to_be_copied():
    choice = ChoiceTask(labels=("A", "B"), choices=("x + 1", "x + 2"))
    assert grade_answer(choice, "Which is less? A. x + 1; B. x + 2", "A", "x + 1") is Grade.RIGHT
    assert grade_answer(TextTask(), "Who came first, U2 or Blur?", "the U2", "U2") is Grade.RIGHT


def test_only_a_right_grade_is_true():
    assert [grade for grade in Grade if grade] == [Grade.RIGHT]
    assert not MATH.grade("18", "17")


@pytest.mark.parametrize(
    "reply",
    [
        "18 is not the answer.",
        "So **18** isn’t the correct answer.",
        r"$\boxed{18}$ is not the answer.",
        "$18.00 cannot be the answer.",
        "18 eggs is certainly not the answer",
        "The answer is not 18.",
        "The answer can't be 18.",
        "It is not 18.",
        "9 * 2 = 18. But 18 is wrong.",
        "The answer is 1,800. Wait, 1800 is not the answer.",
    ],
)
def test_a_denied_value_is_no_answer(reply):
    assert extract_answer(reply) is None
    assert not grade_answer(MATH, "", "18", reply)


@pytest.mark.parametrize(
    "reply",
    [
        "17 is not the answer. It is 18.",
        "The answer is 18. 17 is not the answer.",
        "She has 18, not 17.",
        "The answer is not 17 but 18.",
        "18 is not the answer. Wait, it is: the answer is 18.",
        "The answer is 18. Note that the remainder is not 18.",
        "So statement 18 is wrong.",
    ],
)
def test_a_denial_leaves_the_answer_that_is_given(reply):
    assert extract_answer(reply) == "18"


@pytest.mark.parametrize(
    "token",
    [
        *("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|endoftext|>", "<|end|>", "</s>", "<eos>", "<|return|>"),
        *("<｜end▁of▁sentence｜>", "<|END_OF_TURN_TOKEN|>", "<|im_start|>user", "<|user|>", "[INST]"),
    ],
)
def test_a_reply_ends_with_its_turn(token):
    reply = f"The answer is 18.{token}\nAnd 2 + 3?\n<think>Easy.</think>\\boxed{{5}}"
    assert extract_answer(reply) == TextTask().extract(reply) == "18"
    assert grade_answer(MATH, "", "18", reply) is Grade.RIGHT


def test_a_denial_is_graded_as_no_answer():
    assert grade_answer(MATH, "", "18", "18 is not the answer.") is Grade.NO_ANSWER


def test_an_invented_turn_gives_no_answer_to_a_reply_that_has_none():
    assert grade_answer(MATH, "", "5", "Hm.<|im_end|>The answer is 5.") is not Grade.RIGHT
    assert grade_answer(MATH, "", "18", "18<|im_end|>The answer is 5.") is Grade.RIGHT


def test_striking_out_ends_no_turn():
    assert extract_answer("It is <s>17</s> more. The answer is 18.") == "18"
