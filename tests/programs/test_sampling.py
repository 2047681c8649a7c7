"""The baselines `cot` and `cot-sc`."""

import dspy

from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.scope import within
from support.scripted import CutOff, scripted


def solve(name, *replies, **settings):
    with dspy.context(lm=scripted(solver=list(replies))), within(in_order=True):
        return PROGRAMS[name](**settings)(problem="What is six times seven?")


def test_cot_makes_one_call_and_leaves_the_arithmetic_alone():
    result = solve("cot", "6 * 7 = 44\nThe answer is: 44")
    assert (result.answer, result.usage.calls) == ("44", 1) and "6 * 7 = 44" in result.solution


def test_cot_asks_once_more_after_a_cut_off_reply():
    assert solve("cot", CutOff("The answer is: 4"), "The answer is: 42").answer == "42"
    result = solve("cot", CutOff("The answer is: 4"))
    assert (result.answer, result.usage.cut_off) == (None, 2) and "cut off" in result.stopped


def test_cot_sc_draws_every_sample_even_when_they_agree():
    assert solve("cot-sc", "The answer is: 42").votes == {"42": 5}
    assert solve("cot-sc", "The answer is: 42", samples=9).usage.calls == 9


def test_cot_sc_groups_equal_answers_and_shows_a_winners_working():
    result = solve(
        "cot-sc",
        "\\boxed{3}",
        "Halve it: \\boxed{1/2}",
        "\\boxed{3}",
        "Halve it: \\boxed{0.5}",
        "Halve it: \\boxed{1/2}",
    )
    assert (result.answer, result.votes) == ("1/2", {"1/2": 3, "3": 2}) and result.solution.startswith("Halve it")


def test_a_cut_off_sample_casts_no_vote_and_is_not_replaced():
    result = solve("cot-sc", *[CutOff("The answer is: 4")] * 3, "The answer is: 42")
    assert (result.votes, result.usage.calls, result.usage.cut_off) == ({"42": 2}, 5, 3)
