import re
from fractions import Fraction

import metareason as mr

SPLITS = {split: mr.data.load("shop", split) for split in ("train", "validation", "test")}
ROWS = [row for rows in SPLITS.values() for row in rows]


def recomputed(problem):
    """The answer by the house rule, and the one that the question alone suggests."""
    dollars = int(re.search(r"\$(\d+)", problem)[1])
    other = int(re.search(r"(\d+)(?: days| hours|%)", problem)[1])
    if "hire" in problem:
        return dollars * other * Fraction("1.08") + 5, dollars * other
    if "Sunday" in problem:
        return dollars * other * Fraction("1.35") + 12, dollars * other
    return Fraction((dollars - 750) * other, 100), Fraction(dollars * other, 100)


def test_every_answer_follows_its_house_rule_and_cannot_be_guessed():
    for row in ROWS:
        by_rule, guessed = recomputed(row.problem)
        assert Fraction(row.answer) == by_rule != guessed
        assert row.solution.endswith(f"= {row.answer}.")


def test_the_splits_are_apart_and_each_has_every_rule():
    assert [len(rows) for rows in SPLITS.values()] == [30, 6, 12]
    assert len({row.problem for row in ROWS}) == 48
    assert all(len({row.subject for row in rows}) == 3 for rows in SPLITS.values())
