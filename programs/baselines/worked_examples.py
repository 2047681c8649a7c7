"""Few-shot's examples where no data set supplies any: six for each kind of task, all model-written."""

from typing import Any

from metareason.metrics import ChoiceTask, Game24Task, MathTask, Task, TextTask


def _example(task: Task, problem: str, solution: str, answer: str) -> dict[str, Any]:
    return {"task": task, "problem": problem, "solution": solution, "answer": answer}


def _choice(question: str, choices: tuple[str, ...], solution: str, answer: str) -> dict[str, Any]:
    task = ChoiceTask(labels=tuple("ABCD"), choices=choices)
    lines = [f"({label}) {choice}" for label, choice in zip(task.labels, choices, strict=True)]
    return _example(task, "\n".join([question, *lines]), solution, answer)


def _puzzle(numbers: tuple[int, ...], moves: str, answer: str) -> dict[str, Any]:
    problem = (
        "Write an expression that equals 24. Use each of the numbers {}, {}, {} and {} exactly once, "
        "with only +, -, *, / and parentheses."
    )
    return _example(Game24Task(numbers=numbers), problem.format(*numbers), moves.replace("; ", "\n"), answer)


_MATH = [
    (
        "A gardener plants 9 rows of 14 tulips, and 37 of them fail to flower. How many flower?",
        "There are 9 * 14 = 126 tulips. Of these, 126 - 37 = 89 flower.",
        "89",
    ),
    ("Solve 5x - 8 = 2x + 13.", "Subtract 2x and add 8 on both sides: 3x = 21. So x is 21 / 3 = 7.", "7"),
    (
        "A jar holds 4 green and 6 white beads. Two are drawn without replacement. What is the probability that both "
        "are green?",
        "The first is green with probability 4/10, and then the second with 3/9. Both: (4/10) * (3/9) = 2/15.",
        "2/15",
    ),
    (
        "A lamp costs $60. Its price falls by 15%, and delivery adds $8. How many dollars is the total?",
        "The price falls by 60 * 0.15 = 9 dollars, to 60 - 9 = 51. With delivery it is 51 + 8 = 59 dollars.",
        "59",
    ),
    (
        "A rectangle has a diagonal of 17 and a side of 8. What is its area?",
        "The square of the other side is 17^2 - 8^2 = 225, so that side is 15. The area is 8 * 15 = 120.",
        "120",
    ),
    (
        "How many positive divisors does 200 have?",
        "200 = 2^3 * 5^2. A divisor takes one of 4 powers of 2 and one of 3 powers of 5, so there are 4 * 3 = 12.",
        "12",
    ),
]

_CHOICE = [
    (
        "Why do drops form on the outside of a glass of iced tea?",
        ("Tea seeps through the glass.", "Vapour in the air condenses.", "The glass melts.", "The ice evaporates."),
        "The cold glass cools the air beside it, and the vapour in that air turns to liquid.",
        "B",
    ),
    (
        "Which spoon would complete an electric circuit?",
        ("a wooden one", "a plastic one", "a glass one", "a steel one"),
        "A circuit needs a conductor. Metals conduct, and the other materials insulate.",
        "D",
    ),
    (
        "Which organism in a pond makes its own food?",
        ("a water lily", "a snail", "a newt", "a heron"),
        "Plants make food by photosynthesis, and animals must eat.",
        "A",
    ),
    (
        "Why does a flagpole's shadow move during the day?",
        ("The Moon orbits Earth.", "The Sun grows hotter.", "Earth rotates.", "The wind turns."),
        "A shadow points away from the Sun, which seems to cross the sky because Earth rotates.",
        "C",
    ),
    (
        "Which change to a nail makes a new substance?",
        ("bending it", "letting it rust", "cutting it", "cooling it"),
        "Rusting joins iron and oxygen into iron oxide. The other changes leave it iron.",
        "B",
    ),
    (
        "Which force slows a sledge on level snow?",
        ("friction", "magnetism", "buoyancy", "gravity"),
        "On level ground, the force against the motion is the rubbing of the runners on the snow.",
        "A",
    ),
]

_TEXT = [
    (
        "What is the capital of the country in which Machu Picchu stands?",
        "Machu Picchu is in Peru, whose capital is Lima.",
        "Lima",
    ),
    (
        "Were Frédéric Chopin and Marie Curie born in the same century?",
        "Chopin was born in 1810 and Curie in 1867, both in the 19th century.",
        "yes",
    ),
    (
        "Which river flows through the city that holds the Uffizi Gallery?",
        "The Uffizi is in Florence, which lies on the Arno.",
        "the Arno",
    ),
    (
        "Which was published first, Dracula or Frankenstein?",
        "Frankenstein appeared in 1818 and Dracula in 1897.",
        "Frankenstein",
    ),
    (
        "Are Kilimanjaro and Aconcagua on the same continent?",
        "Kilimanjaro is in Africa, and Aconcagua is in South America.",
        "no",
    ),
    (
        "In which language did the author of Don Quixote write?",
        "Its author is Miguel de Cervantes, who wrote in Spanish.",
        "Spanish",
    ),
]

# None is among the test puzzles, ranks 901 to 1000.
_GAME24 = [
    ((1, 3, 5, 8), "5 - 3 = 2 (left: 1 2 8); 2 + 1 = 3 (left: 3 8); 3 * 8 = 24 (left: 24)", "(5 - 3 + 1) * 8"),
    ((2, 3, 5, 9), "3 * 9 = 27 (left: 2 5 27); 5 - 2 = 3 (left: 3 27); 27 - 3 = 24 (left: 24)", "3 * 9 - (5 - 2)"),
    ((3, 6, 8, 8), "6 / 3 = 2 (left: 2 8 8); 2 * 8 = 16 (left: 8 16); 16 + 8 = 24 (left: 24)", "6 / 3 * 8 + 8"),
    ((2, 4, 7, 11), "2 + 4 = 6 (left: 6 7 11); 6 + 7 = 13 (left: 11 13); 13 + 11 = 24 (left: 24)", "2 + 4 + 7 + 11"),
    ((1, 5, 7, 9), "7 - 1 = 6 (left: 5 6 9); 9 - 5 = 4 (left: 4 6); 6 * 4 = 24 (left: 24)", "(7 - 1) * (9 - 5)"),
    ((2, 2, 7, 10), "10 / 2 = 5 (left: 2 5 7); 5 + 7 = 12 (left: 2 12); 12 * 2 = 24 (left: 24)", "(10 / 2 + 7) * 2"),
]

WORKED_EXAMPLES = {
    "math": [_example(MathTask(), *row) for row in _MATH],
    "choice": [_choice(*row) for row in _CHOICE],
    "text": [_example(TextTask(), *row) for row in _TEXT],
    "game24": [_puzzle(*row) for row in _GAME24],
}
