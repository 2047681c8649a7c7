"""The race and the verdict, under noise and on real-valued scores."""

import random
import re

import dspy
import pytest

import metareason as mr
from metareason.evaluate.problems import prepare
from metareason.evaluate.statistics import clustered_difference
from metareason.optimize.comparing import Verdict, problems_to_settle, race, verdict_of, visible_gain
from metareason.optimize.options import Options
from metareason.optimize.splits import split
from metareason.optimize.training import Training
from metareason.runtime.budget import Meter
from support.scripted import scripted
from support.tickets import Route, noisy, number, reply, router, tickets


def compile_with(lm, examples, **options):
    with dspy.context(lm=lm):
        return mr.compile(dspy.Predict(Route), examples, progress=False, **options)


def sizes(count, **options):
    program = dspy.Predict(Route)
    parts = split(program, prepare(tickets(count), program), Options(**options), validates=True)
    return len(parts.train), len(parts.validation), len(parts.held_out)


def share_kept(problems, old, new, trials=600):
    draw = random.Random(0)
    kept = 0
    for _ in range(trials):
        before, after = ([draw.random() < chance for _ in range(problems)] for chance in (old, new))
        kept += verdict_of(clustered_difference(after, before, range(problems))) is Verdict.BETTER
    return kept / trials


@pytest.mark.parametrize("problems", [4, 10, 30, 100])
@pytest.mark.parametrize("chance", [0.5, 0.85])
def test_the_rule_keeps_a_useless_candidate_at_most_one_time_in_twenty(problems, chance):
    assert share_kept(problems, chance, chance) <= 0.05


def test_the_rule_nearly_always_finds_15_points_in_600_examples():
    assert share_kept(sizes(600)[2], 0.5, 0.65, trials=300) >= 0.94


def test_with_a_noisy_model_a_useless_candidate_is_seldom_kept():
    outcomes = [compile_with(noisy(seed, 0.6, 0.6), tickets(24), seed=seed).optimization for seed in range(20)]
    assert sum(outcome.improved for outcome in outcomes) <= 1
    assert any(outcome.difference.accuracy > 0.1 for outcome in outcomes)


def test_with_a_noisy_model_and_600_examples_15_points_are_kept():
    outcome = compile_with(noisy(0, 0.6, 0.75), tickets(600)).optimization
    assert (outcome.verdict, outcome.after.n) == ("better", 300)


def test_undecided_keeps_the_start_and_says_what_would_settle_it():
    kept = compile_with(noisy(1, 0.6, 0.6), tickets(40))
    assert kept.optimization.verdict == "undecided" and type(kept) is dspy.Predict and not hasattr(kept, "trained_on")
    assert int(re.search(r"About ([\d,]+) examples", str(kept.optimization))[1].replace(",", "")) >= 80


def test_a_tie_on_a_few_problems_claims_nothing_of_others():
    lm = scripted(default=lambda call: reply(call, "legal"))
    outcome = compile_with(lm, tickets(24), held_out=4).optimization
    assert "The two scored the same on each of the 4 held-out problems." in outcome.notes


def test_the_problems_that_would_settle_it_do_settle_it():
    gap = clustered_difference([1] * 14 + [0] * 10 + [1] * 16, [0] * 14 + [1] * 26, range(40))
    times = problems_to_settle(gap, 40) // 40
    more = clustered_difference(
        ([1] * 14 + [0] * 10 + [1] * 16) * times, ([0] * 14 + [1] * 26) * times, range(40 * times)
    )
    assert (verdict_of(gap), verdict_of(more)) == ("undecided", "better") and times < 20


def test_the_plan_says_what_gain_the_data_can_show(capsys):
    with dspy.context(lm=router()):
        mr.compile(dspy.Predict(Route), tickets(600), dry_run=True)
    assert "can show a gain of about 9 points" in capsys.readouterr().err
    assert share_kept(40, 0.75, 0.75 + visible_gain(40)) > 0.7


@pytest.mark.parametrize(
    ("without", "with_examples", "verdict"),
    [(0.2, 0.9, "better"), (0.95, 0.33, "worse"), (-7, -2, "better"), (4.5, 2, "worse"), (0.7, 0.7, "undecided")],
)
def test_the_metrics_real_values_decide(without, with_examples, verdict):
    lm = scripted(default=lambda call: reply(call, "legal" if len(call.messages) > 1 else "billing"))

    def metric(gold, pred, trace=None):
        return dspy.Prediction(score=with_examples if pred.team == "legal" else without, feedback="So so.")

    outcome = compile_with(lm, tickets(30), metric=metric).optimization
    assert (outcome.verdict, outcome.improved) == (verdict, verdict == "better")
    assert (outcome.before.accuracy, outcome.after.accuracy) == pytest.approx((without, with_examples))
    assert f"mean score {without:.3f}" in str(outcome)


def test_the_splits_grow_with_the_data():
    assert [sizes(count) for count in (3, 80, 800)] == [(1, 1, 1), (30, 10, 40), (358, 88, 354)]
    assert sizes(80, held_out=10, validation=5) == (65, 5, 10)


def test_problems_that_differ_in_case_spacing_or_punctuation_are_one():
    twins = [each.copy(ticket=f" {each.ticket.upper()[:-1]}!!").with_inputs("ticket") for each in tickets(20)]
    assert compile_with(router(), tickets(20) + twins).optimization.before.n == 10


def test_given_validation_examples_race_and_are_never_shown():
    lm, apart = router(), tickets(60)[50:]
    with dspy.context(lm=lm):
        tuned = mr.compile(dspy.ChainOfThought(Route), tickets(60), validation=apart, progress=False)
    asked = {number(call) for call in lm.engine.calls}
    shown = {int(n) for call in lm.engine.calls for n in re.findall(r"Ticket (\d+)", "".join(call.messages[:-1]))}
    assert asked >= set(range(50, 60)) and max(shown) < 50 and tuned.optimization.before.n == 25


def racing(styles):
    """The winner among candidates whose instructions tell the model how to reply, and each one's number of calls."""

    def route(call):
        gold = tickets(64)[number(call)].team
        team = "none" if "wrong" in call.system else gold
        return "So. " * 50 * ("wordy" in call.system) + f"<team>{team}</team>"

    lm = scripted(default=route)
    candidates = {style: dspy.Predict(dspy.Signature("ticket -> team", style)) for style in styles}
    training = Training([], prepare(tickets(64), candidates[styles[0]]), Options(), lambda message: None)
    with dspy.context(lm=lm), Meter().running():
        winner = race(candidates, training)
    return winner, [sum(style in call.system for call in lm.engine.calls) for style in styles]


def test_a_loser_drops_out_early_and_the_cheaper_of_two_that_are_level_wins():
    assert racing(["wrong", "wordy", "terse"]) == ("terse", [8, 64, 64])


def test_a_cheaper_candidate_that_is_behind_does_not_win():
    assert racing(["wrong", "wordy"]) == ("wordy", [8, 8])


def test_an_answer_on_which_the_metric_fails_counts_against_its_program():
    def route(call):
        n, is_shown = number(call), len(call.messages) > 1
        return f"<amount>\n{'n/a' if is_shown and n % 5 > 1 else n * (is_shown or n % 5 > 0)}\n</amount>"

    rows = [dspy.Example(ticket=each.ticket, amount=str(n)).with_inputs("ticket") for n, each in enumerate(tickets(40))]
    with dspy.context(lm=scripted(default=route)):
        tuned = mr.compile(
            dspy.Predict("ticket -> amount"), rows, metric=lambda gold, pred: int(pred.amount) == int(gold.amount)
        )
    assert tuned.optimization.after.n == 20 and tuned.optimization.difference.accuracy < 0
    assert "ended in an error" in str(tuned.optimization)


def test_the_starts_own_demonstrations_judge_nothing():
    start, lm = dspy.LabeledFewShot(12).compile(mr.Auto(Route, 1), trainset=tickets(30)[:12]), router()
    with dspy.context(lm=lm):
        mr.compile(start, tickets(30), "bootstrap", trials=1, progress=False)
    assert sum(number(call) < 12 for call in lm.engine.calls) <= 1  # That one is for training.


def test_under_a_budget_the_result_does_not_depend_on_the_concurrency():
    outcomes = [
        compile_with(noisy(0, 0.5, 0.9), tickets(100), budget={"tokens": 6000}, concurrency=count).optimization
        for count in (1, 8, 8)
    ]
    assert len({(each.after.n, each.after.correct, each.usage.tokens) for each in outcomes}) == 1
    assert 10 < outcomes[0].after.n < 50


def test_a_candidate_that_cannot_run_is_an_error():
    def refused(texts):
        raise RuntimeError("401 bad key")

    with pytest.raises(RuntimeError, match="401"):
        compile_with(router(), tickets(20), embedder=refused)


def test_examples_with_other_labels_are_told_the_outputs():
    with pytest.raises(mr.InputError, match=r"outputs \(team\)"):
        compile_with(router(), [dspy.Example(ticket=each.ticket, label=each.team) for each in tickets(9)])
