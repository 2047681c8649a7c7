import gzip
import json
import operator
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics.steps.game24 import check_move, expression_fault
from support import shared

NUMBERS = (4, 4, 6, 8)
SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@pytest.mark.parametrize(
    "expression",
    [
        "(4 + 8) * (6 - 4)",
        "Answer: (4 + 8) * (6 - 4) = 24",
        "24 = (4+8)(6-4)",
        "(4 + 8) x (6 − 4).",
        r"$\boxed{\left(4 + 8\right) \times (6 - 4) = 24}$",
    ],
)
def test_solutions(expression):
    assert expression_fault(NUMBERS, expression) is None


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("4 * 6 = 24", "uses 4 6"),
        ("4 + 4 + 6 + 8 = 24", "equals 22"),
        ("6 * 8 / (4 - 4)", "divides by zero"),
        ("(4 + 8 * (6 - 4)", "malformed"),
        ("4 ** 4 ** 6 ** 8", "only of numbers"),
        ("4! + 0 * 4", "only of numbers"),
        ("", "one expression"),
        ("4 + " * 2000, "longer than"),
    ],
    ids=range(8),
)
def test_faults(expression, fault):
    assert fault in expression_fault(NUMBERS, expression)


@pytest.mark.parametrize(
    "path",
    [
        ["4 + 8 = 12 (left: 4 6 12)", "6 - 4 = 2 (left: 2 12)", "2 * 12 = 24 (left: 24)", "Answer: (6-4)*(4+8) = 24"],
        ["1. 4 + 8 = 12 (left: 4, 6, 12)\n2. 6 - 4 = 2 (left: 12, 2)"],
        ["- 4 x 8 = 32. Remaining numbers: [4, 6, 32]"],
        ["Take two of those left: 4 + 8 = 12"],
        ["4 - 8 = -4 (left: -4 4 6)", "6 - (-4) = 10 (left: 4 10)"],
        ["4 - 8 = -4 (left: -4 4 6)", "-4 * 6 = -24 (left: 4 -24)"],
        ["8 / 6 = 4/3 (left: 4 4 4/3)", "4 / 4/3 = 3 (left: 3 4)"],
        ["8 / 6 ≈ 1.33 (left: ~1.33 4 4)", "4 / 1.33 = 3.01 (left: 3.01 4)"],
        ["8 / 6 = 1.33 (approx.) (left: 1.33 4 4)", "4 / 1.33 = 3 (left: 3 4)"],
        ["(4 + 8) * 6 = 12 * 6 = 72 (left: 4 72)"],
    ],
)
def test_legal_paths(path):
    check = check_move(NUMBERS, path[-1], path[:-1])
    assert (check.holds, check.complete) == (True, True)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (["6 + 6 = 12 (left: 4 4 12)"], "which are 4 4 6 8"),
        (["4 + 8 = 12 (left: 4 6 12)", "8 * 4 = 32 (left: 6 32)"], "which are 4 6 12"),
        (["4 + 8 = 12 (left: 6 12)"], "are 4 6 12, not 6 12"),
        (["4 + 8 = 12 (left: 4 6 8 12)"], "are 4 6 12, not"),
        (["8 / 6 = 1 (left: 1 4 4)"], "is 4/3, not 1"),
        (["4 - 4 = 0", "8 / 0 = 0"], "no legal move"),
        (["4 ^ 4 = 256 (left: 6 8 256)"], "Only + - * /"),
        (["8 = 8 (left: 4 4 6 8)"], "no legal move"),
        (["8 % 6 = 2"], "Only + - * /"),
        (["Let me think."], "No move"),
        (["4 + 8 = 12\n4 + y = 24"], "No move"),
        (["5 + 5 = 10", "4 + 4 = 8"], "An earlier step"),
    ],
)
def test_illegal_paths(path, reason):
    check = check_move(NUMBERS, path[-1], path[:-1])
    assert (check.holds, check.complete) == (False, True)
    assert reason in check.reason


def test_a_wrong_result_is_repaired():
    assert check_move(NUMBERS, "4 * 8 = 24 (left: 4 6 24)").repaired == "4 * 8 = 32 (left: 4 6 32)"


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 13), min_size=4, max_size=4), st.data())
def test_any_legal_game_passes_and_any_spoiled_move_fails(numbers, data):
    left, path = [(Fraction(number), str(number)) for number in numbers], []
    while len(left) > 1:
        (a, first), (b, second), *left = data.draw(st.permutations(left))
        sign = data.draw(st.sampled_from("+-*/" if b else "+-*"))
        value = SIGNS[sign](a, b)
        left.append((value, f"({first} {sign} {second})"))
        listed = " ".join(str(number) for number, _ in left)
        assert not check_move(numbers, f"({a}) {sign} ({b}) = {value + 1} (left: {listed})", path).holds
        assert not check_move(numbers, f"({a}) {sign} ({b}) = {value} (left: {listed} 1)", path).holds
        path.append(f"({a}) {sign} ({b}) = {value} (left: {listed})")
        assert check_move(numbers, path[-1], path[:-1]).holds
    assert (expression_fault(numbers, left[0][1]) is None) == (left[0][0] == 24)


def test_recorded_proposals():
    with gzip.open(shared("recorded/game24_gpt4_tot_steps.jsonl.gz"), "rt", encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["step"] < 3]
    illegal = 0
    for row in rows:
        for path in map(str.splitlines, row["candidates"]):
            check = check_move([int(number) for number in row["problem"].split()], path[-1], path[:-1])
            illegal += not check.holds
            listed = path[-1].partition("(left: ")[2].partition(")")[0].split()
            if check.holds and listed and "approx." not in listed:
                assert len(listed) == 3 - row["step"], path
    assert 237 <= illegal <= 400
