from math import comb, sqrt

import pytest

from metareason.evaluate.statistics import interval, paired_difference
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
