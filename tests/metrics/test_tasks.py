import dspy
import pytest
from dspy.utils import DummyLM

from metareason.metrics import ChoiceTask, Game24Task, Grade, MathTask, TextTask, accuracy, task_from_dict
from metareason.runtime.errors import InputError

GASES = ChoiceTask(labels=tuple("ABCD"), choices=("carbon", "carbon dioxide", "a noble gas", "It does not burn."))
NUMBERED = ChoiceTask(labels=tuple("1234"), choices=("ice", "rain", "snow", "hail"))
AMOUNTS = ChoiceTask(labels=tuple("ABCD"), choices=("2", "1", "0.5 m", "<"))
SPELLED = ChoiceTask(labels=tuple("ABCD"), choices=("One", "two legs", "four", "eight"))
GAME = Game24Task(numbers=(3, 3, 8, 8))


@pytest.mark.parametrize(
    ("task", "text", "label"),
    [
        (GASES, "B", "B"),
        (GASES, "(b)", "B"),
        (GASES, "Not A. The answer is B.", "B"),
        (GASES, "The answer is B. Plants need it.", "B"),
        (GASES, "The answer is B because (A) is a solid.", "B"),
        (GASES, "Answer: **B) carbon dioxide**", "B"),
        (GASES, "Answer: B carbon dioxide", "B"),
        (GASES, r"\boxed{\text{(B)}}", "B"),
        (GASES, "The answer is option B.", "B"),
        (GASES, "The answer is Carbon Dioxide.", "B"),
        (GASES, "The answer is a noble gas.", "C"),
        (GASES, "A noble gas.", "C"),
        (GASES, "A plant takes in carbon dioxide.", "B"),
        (GASES, "So I would choose (D).", "D"),
        (GASES, "The gas must be B.", "B"),
        (GASES, "We see that it does not burn.", "D"),
        (GASES, "The answer is B.\nExplanation: the other answer is too heavy.", "B"),
        (GASES, "B. carbon dioxide\n\nPlants use it to make sugar.", "B"),
        (GASES, "The answer is 2.", "B"),
        (GASES, "<think>The answer is A.</think>C", "C"),
        (GASES, "The answer is B or C.", None),
        (GASES, "The answer is (A), (B).", None),
        (GASES, "It is not (A).", None),
        (GASES, "A. carbon\nB. carbon dioxide\nI cannot tell.", None),
        (GASES, "The answer is E.", None),
        (GASES, "", None),
        (NUMBERED, "The answer is (3).", "3"),
        (NUMBERED, "The answer is C.", "3"),
        (NUMBERED, "It falls as snow.", "3"),
        (NUMBERED, "The answer is 3.5.", None),
        (NUMBERED, "The answer is .3", None),
        (AMOUNTS, "The answer is 1.", "B"),
        (AMOUNTS, "The answer is 1/2 meter.", "C"),
        (AMOUNTS, "The answer is 3.", None),
        (SPELLED, r"So \boxed{4}", "C"),
        (SPELLED, "The answer is 2.", "B"),
        (SPELLED, "The answer is 3.", None),
        (ChoiceTask(labels=("A", "B"), choices=("Tt", "tt")), "The answer is tt.", "B"),
        (ChoiceTask(labels=tuple("ABC"), choices=("BB", "b", "Bb")), "The answer is Bb.", "C"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_choice_is_found(task, text, label):
    assert task.extract(text) == label


def test_a_choice_is_graded_by_label_or_text():
    verdicts = [GASES.grade("B", answer) for answer in ("carbon dioxide", "carbon", "B or C", None)]
    assert verdicts == [Grade.RIGHT, Grade.WRONG, Grade.WRONG, Grade.NO_ANSWER]
    assert AMOUNTS.grade("D", "<") is NUMBERED.grade(3, "snow") is Grade.RIGHT
    assert GASES.grade("Z", "Z") is Grade.UNGRADABLE


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("He wrote it.\nThe answer is **John F. Kennedy**.", "John F. Kennedy"),
        ("The answer is Mt. Everest.", "Mt. Everest"),
        ("The answer is Martin Luther King Jr. Day. It is in January.", "Martin Luther King Jr. Day"),
        (r"\boxed{\text{Simon \& Schuster}}", "Simon & Schuster"),
        ('Answer: "Yes, Minister"', "Yes, Minister"),
        ("The answer is Not Fade Away.", "Not Fade Away"),
        ("The answer is Right Said Fred.", "Right Said Fred"),
        ("Yes, both are American.", "Yes"),
        ("The answer is No. 9.", "No. 9"),
        ("Let me see.\n1,500 miles", "1,500 miles"),
        ("<think>Paris", None),
    ],
)
def test_short_text_is_found(text, answer):
    assert TextTask().extract(text) == answer


@pytest.mark.parametrize(
    ("gold", "answer", "exact", "f1"),
    [
        ("The Beatles", "beatles.", 1, 1),
        ("Chief of Protocol", "the US Chief of Protocol", 0, 6 / 7),
        ("yes", "yes indeed", 0, 0),
        ("No Doubt", "no", 0, 0),
        ("1/2", "0.5", 0, 0),
        ("Paris", None, 0, 0),
    ],
)
def test_text_is_scored_as_hotpotqa_scores_it(gold, answer, exact, f1):
    scores = TextTask().scores(gold, answer)
    assert (scores["exact_match"], scores["f1"]) == (exact, pytest.approx(f1))
    assert (TextTask().grade(gold, answer) is Grade.RIGHT) == exact


def test_passages_can_be_searched():
    passages = (
        "The Seine: It is the river that flows through the capital of France.",
        "Lima: Lima was founded in 1535 by Francisco Pizarro, near the coast, and has grown ever since.",
        "Rome: What is the city that was the seat of the empire?",
    )
    search = TextTask(passages=passages).tools()["search"]
    assert search("What is the year that Lima was founded?", k=1) == passages[1]
    assert search("river of France", k=2).startswith(passages[0] + "\n\n")
    assert search("Fransisco Pizaro", k=1) == passages[1]
    assert TextTask().tools() == {}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Answer: 8 / (3 - 8 / 3) = 24", Grade.RIGHT),
        (r"So $\boxed{\frac{8}{3-\frac{8}{3}}}$", Grade.RIGHT),
        ("We find 8 / (3 - 8 / 3) = 24.\nThe answer is 24.", Grade.RIGHT),
        ("8 / (3 - 8 / 3) = 24\nThat uses each number once.", Grade.RIGHT),
        ("8 / (3 - 8 / 3) = 24\nThat makes 24.", Grade.RIGHT),
        ("8 / (3 - 8 / 3)\nAnswer: 8 + 8 + 3 + 3", Grade.WRONG),
        ("Answer: 8 * 3", Grade.WRONG),
        ("The answer is 24.", Grade.WRONG),
        ("", Grade.NO_ANSWER),
    ],
)
def test_a_game_of_24_answer_is_an_expression(text, verdict):
    assert GAME.grade("24", GAME.extract(text)) is verdict


@pytest.mark.parametrize("task", [MathTask(hints=("h",)), GASES, TextTask(passages=("p",)), GAME])
def test_a_task_survives_json(task):
    assert task_from_dict(task.model_dump(mode="json")) == task


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"kind": "poem"}, "poem"),
        ({"kind": []}, "kind must be"),
        ({"kind": "game24"}, "numbers: Field required"),
        ({"kind": "choice", "labels": ["A"], "choices": ["x", "y"]}, "one label"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        task_from_dict(data)


def test_accuracy_takes_what_optimizers_pass():
    gold = dspy.Example(answer=0.5)
    assert accuracy(gold, dspy.Prediction(answer="1/2"), [], "solver", []) == 1.0
    assert accuracy(gold, dspy.Prediction(answer=r"1 - 1/2 is $\boxed{\frac12}$."), trace=[]) == 1.0
    assert accuracy(gold, dspy.Prediction(answer="not 0.5")) == accuracy(gold, None) == accuracy(gold, object()) == 0.0
    assert accuracy(dspy.Example(answer="B", task=GASES.model_dump()), dspy.Prediction(answer="carbon dioxide")) == 1.0


def test_accuracy_works_in_the_threads_of_dspy_evaluate():
    examples = [dspy.Example(problem=f"p{n}", answer=rf"\sqrt{{{n}}}").with_inputs("problem") for n in (7, 8, 9, 10)]
    with dspy.context(lm=DummyLM([{"answer": r"2\sqrt{2}"}] * 4)):
        result = dspy.Evaluate(devset=examples, metric=accuracy, num_threads=2)(dspy.Predict("problem -> answer"))
    assert result.score == 25


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        (TextTask(), "Paris"),
        (ChoiceTask(labels=("A", "B", "C"), choices=("red", "green", "blue")), "B"),
        (Game24Task(numbers=(1, 2, 3, 4)), "1*2*3*4"),
        (MathTask(parts=("x", "y")), "x=1, y=2"),
    ],
)
def test_a_repeated_hint_is_no_answer(task, answer):
    stated = f"The answer is {answer}."
    assert task.extract(task.answer_hint) is None
    assert task.extract(f"{stated}\n{task.answer_hint}") == task.extract(stated) is not None
