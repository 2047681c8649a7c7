import re
from fractions import Fraction as F
from itertools import combinations, count, permutations, product
from math import factorial, sqrt

import pytest

from metareason.data import fingerprint, load
from metareason.metrics import MathTask


def first(condition):
    return next(n for n in count(1) if condition(n))


def share(outcomes, condition):
    outcomes = list(outcomes)
    return F(sum(map(condition, outcomes)), len(outcomes))


def paths(x, y, closed):
    if min(x, y) < 0 or (x, y) in closed:
        return 0
    return 1 if x == y == 0 else paths(x - 1, y, closed) + paths(x, y - 1, closed)


# The harder ones search or enumerate, so that they do not repeat the reasoning of the written solution.
COMPUTED = [
    lambda: 7 * 12 - 59,
    lambda: F(38 + 46, 6),
    lambda: 9 * 4 + 27,
    lambda: F(95 - 23, 8),
    lambda: F(135, 5) * 8,
    lambda: 142 - 57 + 34,
    lambda: (13 + 8) * 6,
    lambda: 4 * 6 * 15,
    lambda: F(156, 12) - 5,
    lambda: 17 + 3 * 17,
    lambda: 240 * F(75, 100) * F(105, 100),
    lambda: first(lambda n: 12 * n + 7 * (120 - n) == 1230),
    lambda: first(lambda n: F(4 * 78 + n, 5) == 81),
    lambda: sum(not (0 <= x < 18 and 0 <= y < 11) for x in range(-2, 20) for y in range(-2, 13)),
    lambda: first(lambda n: n % 12 == n % 18 == n % 28 == 0),
    lambda: 180 / (F(90, 45) + F(90, 30)),
    lambda: share(combinations("r" * 5 + "b" * 7, 2), lambda pair: pair[0] == pair[1]),
    lambda: sum(((11 + sign * sqrt(11**2 - 4 * 19)) / 2) ** 2 for sign in (1, -1)),
    lambda: 7**83 % 100,
    lambda: sum(len(set(members)) == 2 for members in combinations("t" * 6 + "p" * 5, 4)),
    lambda: F(abs(1 * (4 - 11) + 9 * (11 - 2) + 4 * (2 - 4)), 2),
    lambda: sum(19 + (n - 4) * F(61 - 19, 11 - 4) for n in range(1, 21)),
    lambda: sum((n % 4 == 0 or n % 6 == 0) and n % 9 != 0 for n in range(1, 901)),
    lambda: sum(not re.search("LL|OO", "".join(word)) for word in set(permutations("BALLOON"))),
    lambda: share(product(range(1, 7), repeat=3), lambda dice: dice[0] * dice[1] * dice[2] % 4 == 0),
    lambda: (2 + sqrt(3)) ** 5 + (2 + sqrt(3)) ** -5,
    lambda: sum((F(1, 60) - F(1, x)).numerator == 1 for x in range(61, 120)),
    lambda: sum("111" not in f"{n:011b}" for n in range(2**11)),
    lambda: first(lambda n: factorial(n) % 10**130 == 0),
    lambda: paths(7, 6, {(2, 2), (5, 4)}),
]


def test_every_answer_is_what_computation_gives():
    for example, compute in zip(load("sample"), COMPUTED, strict=True):
        assert float(F(example.answer)) == pytest.approx(float(compute()), abs=1e-9), example.id
        assert example.answer in example.solution


def test_the_first_ten_take_two_steps_and_the_rest_get_harder():
    examples = load("sample")
    assert [example.solution.count("=") for example in examples[:10]] == [2] * 10
    levels = [example.level for example in examples]
    assert levels == sorted(levels)
    assert set(levels) == set("12345")


def test_a_program_is_given_only_the_problem_and_the_task():
    assert set(load("sample")[0].inputs().keys()) == {"problem", "task"}


def test_a_fingerprint_follows_problems_tasks_answers_and_order():
    a, b = load("sample")[:2]
    changes = [{"problem": "?"}, {"answer": "0"}, {"answer": None}, {"task": MathTask(hints=("Add.",))}]
    sets = [[a, b], [b, a], [a], *([a.copy(**change), b] for change in changes)]
    assert len(set(map(fingerprint, sets))) == len(sets)
    assert fingerprint([a.copy(id="other", subject="Other"), b]) == fingerprint([a, b])


def test_a_fingerprint_that_run_folders_store_never_changes():
    assert fingerprint(load("sample")) == "6288d9749a76bbae5e4e7180fd64d3929b4bf46215e9e8a1fcd365331a3a8026"
