"""Intervals over repeated problems, pass@k and maj@k."""

import random
from collections import Counter
from itertools import combinations
from statistics import fmean

import pytest

from metareason.evaluate import epochs, read_run
from metareason.evaluate.statistics import (
    clustered_difference,
    clustered_mean,
    interval,
    majority_at_k,
    paired_difference,
    pass_at_k,
)
from support.folders import write_run


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("right", [0, 3, 10])
def test_copies_of_a_result_add_no_certainty(right, copies):
    a, b, names = [at < right for at in range(10)], [at % 2 == 0 for at in range(10)], [*range(10)] * copies
    assert clustered_mean(a * copies, names) == pytest.approx((right / 10, *interval(right, 10)))
    assert clustered_difference(a * copies, b * copies, names) == pytest.approx(paired_difference(a, b), abs=1e-6)
    assert clustered_difference(a * copies, a * copies, names) == pytest.approx(paired_difference(a, a), abs=1e-6)


@pytest.mark.parametrize("shape", [0.2, 5])
def test_the_intervals_cover_the_truth_and_narrow_with_epochs(shape):
    chance, names = random.Random(0), [problem for problem in range(15) for _ in range(6)]
    means, differences = [], []
    for _ in range(300):
        ease = [chance.betavariate(shape, shape) for _ in range(15)]
        a, b = ([chance.random() < ease[name] * skill for name in names] for skill in (1, 0.6))
        means.append(clustered_mean(a, names))
        differences.append(clustered_difference(a, b, names))
    assert fmean(low <= 0.5 <= high for _, low, high in means) > 0.92
    assert fmean(low <= 0.2 <= high for _, low, high in differences) > 0.92
    assert fmean(high - low for _, low, high in means) < interval(7, 15).high - interval(7, 15).low


def test_pass_and_majority_equal_a_count_of_every_draw():
    def wins(draw):
        tally = Counter(answer for answer in draw if answer != "-")
        leaders = [answer for answer in tally if tally[answer] == max(tally.values())]
        return ("R" in leaders) / max(len(leaders), 1)

    chance = random.Random(0)
    for _ in range(200):
        tries = chance.choices("Rabc-", k=chance.randint(1, 8))
        k, right, wrong = chance.randint(1, len(tries)), tries.count("R"), [tries.count(each) for each in "abc"]
        draws = list(combinations(tries, k))
        assert pass_at_k(right, len(tries), k) == pytest.approx(fmean("R" in draw for draw in draws))
        assert majority_at_k(right, wrong, len(tries), k) == pytest.approx(fmean(map(wins, draws)))


def test_a_wrong_answer_in_two_spellings_outvotes_the_right_one(tmp_path):
    tries = [("1", "right"), ("0.5", "wrong"), ("1/2", "wrong"), (None, "error")]
    fields = [
        {"index": 0, "epoch": epoch, "problem": "One?", "answer": answer, "outcome": outcome}
        for epoch, (answer, outcome) in enumerate(tries)
    ]
    records = read_run(write_run(tmp_path / "run", fields, n=1, epochs=4)).records
    assert epochs.mean_accuracy(records).mean == pytest.approx(1 / 4)
    assert (epochs.pass_at(records, 4).mean, epochs.majority_at(records, 4).mean) == (1, 0)
    assert epochs.pass_at(records, 5) is None
    assert [epochs.sizes_to_show(n) for n in (1, 2, 4, 5)] == [[], [2], [2, 4], [2, 4, 5]]
