import random
from itertools import product
from math import comb, prod, sqrt

import pytest

from metareason.evaluate.statistics import interval, majority_at_k, paired_difference
from metareason.runtime.errors import InputError


def paired(wins, losses, ties):
    return paired_difference(
        [True] * wins + [False] * losses + [True] * ties, [False] * wins + [True] * losses + [True] * ties
    )


@pytest.mark.parametrize(
    ("correct", "n", "expected"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_intervals(correct, n, expected):
    assert interval(correct, n) == pytest.approx(expected, abs=1e-4)


def test_the_ends_are_exact_and_no_data_says_nothing():
    assert interval(0, 7).low == 0
    assert interval(7, 7).high == 1
    assert interval(0, 0) == (0, 1)
    assert paired_difference([], []) == (0, -1, 1)


def test_impossible_counts_are_refused():
    with pytest.raises(InputError):
        interval(3, 2)
    with pytest.raises(InputError):
        paired_difference([True], [True, False])


def test_a_paired_interval():
    assert paired(1, 7, 13) == pytest.approx((-6 / 21, -0.517, -0.026), abs=1e-3)


@pytest.mark.parametrize("n", [1, 5, 100])
def test_runs_that_never_disagree_may_still_differ(n):
    unseen = interval(0, n).high
    assert paired(0, 0, n) == pytest.approx((0, -unseen, unseen))


def test_winning_every_problem():
    assert paired(10, 0, 0) == pytest.approx((1, 2 * interval(10, 10).low - 1, 1))


def test_zero_is_left_out_exactly_when_mcnemar_rejects():
    for wins in range(1, 13):
        for losses in range(wins + 1):
            assert (paired(wins, losses, 9).low > 0) == ((wins - losses) / sqrt(wins + losses) > 1.96)


@pytest.mark.parametrize("n", [5, 10, 30])
def test_exact_coverage_in_small_samples(n):
    bounds = {(w, k): paired(w, k, n - w - k) for w in range(n + 1) for k in range(n + 1 - w)}
    chances = [0.01, 0.05, 0.1, 0.2, 0.3, 0.45]
    coverage = [
        sum(
            comb(n, w) * comb(n - w, k) * win**w * loss**k * (1 - win - loss) ** (n - w - k)
            for (w, k), found in bounds.items()
            if found.low <= win - loss <= found.high
        )
        for win in chances
        for loss in chances
    ]
    assert min(coverage) > 0.9
    assert 0.945 < sum(coverage) / len(coverage) < 0.99


def chance_of_winning(right, wrong, n, k):
    """maj@k by going through every split of the votes."""
    sizes, wins = [right, *wrong, n - right - sum(wrong)], 0
    for drawn in product(*(range(size + 1) for size in sizes)):
        if sum(drawn) == k and 0 < drawn[0] == max(drawn[:-1]):
            wins += prod(map(comb, sizes, drawn)) / drawn[:-1].count(drawn[0])
    return wins / comb(n, k)


@pytest.mark.parametrize("seed", range(30))
def test_a_majority_is_as_likely_as_counting_shows(seed):
    draw = random.Random(seed)
    right, wrong = draw.randint(0, 12), [draw.randint(0, 8) for _ in range(draw.randint(0, 3))]
    n = right + sum(wrong) + draw.randint(1, 4)
    k = draw.randint(1, n)
    assert majority_at_k(right, wrong, n, k) == pytest.approx(chance_of_winning(right, wrong, n, k), abs=1e-11)


@pytest.mark.parametrize("k", [1, 2, 512, 1024])
def test_a_majority_of_many_epochs(k):
    assert majority_at_k(1, [1] * 1023, 1024, k) == pytest.approx(1 / 1024, abs=1e-11)
    assert majority_at_k(4, [4] * 255, 1024, k) == pytest.approx(1 / 256, abs=1e-11)
    assert majority_at_k(512, [512], 1024, k) == 0.5
    assert majority_at_k(1024, [], 1024, k) == 1
    assert majority_at_k(0, [1024], 1024, k) == 0
