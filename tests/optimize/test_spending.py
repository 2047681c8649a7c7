"""The plan, the budget, resuming, failures of the model, and the comparison."""

import re
import threading

import dspy
import pytest
from dspy import lm15

import metareason as mr
from metareason.programs.baselines import CoT, SelfConsistency
from metareason.runtime.errors import ModelError
from support.learner import OPTIMIZERS, TIP, learner, number, problems, solver, taught, tune, working
from support.scripted import scripted


def test_a_candidate_that_does_worse_is_not_kept_but_can_be_read():
    lm = scripted(default=lambda call: working(number(call.last), not taught(call)))
    kept = tune(CoT(), "bootstrap", lm)
    outcome = kept.optimization
    assert (outcome.before.correct, outcome.after.correct, outcome.difference.accuracy) == (2, 0, -1)
    assert kept.solver.demos == [] and not hasattr(kept, "trained_on") and len(outcome.candidate.solver.demos) == 1
    assert str(outcome).endswith("Kept the starting program.")


def test_a_tie_keeps_the_start():
    kept = tune(CoT(), "bootstrap", scripted(default=lambda call: working(number(call.last))))
    assert kept.optimization.after.correct == 2 and kept.solver.demos == []


def test_a_rewrite_that_gepa_turned_down_can_be_read():
    outcome = tune(CoT(), "gepa", learner(reflector="Try harder.")).optimization
    assert outcome.after is None and outcome.candidate.solver.signature.instructions == "Try harder."


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_plan_comes_first_and_bounds_the_runs(optimizer, capsys):
    lm = learner()
    tune(CoT(), optimizer, lm, progress=True, dry_run=True)
    planned = int(
        re.search(r"At most (\d+) runs of the program: about \d+ calls and [\d,]+ tokens", capsys.readouterr().err)[1]
    )
    assert not lm.engine.calls
    outcome = tune(CoT(), optimizer, lm).optimization
    assert len(lm.engine.calls_of("solver")) <= planned
    assert outcome.usage.calls == len(lm.engine.calls)


@pytest.mark.parametrize("unit", ["calls", "tokens"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_too_small_a_budget_is_refused_with_a_figure_that_works(optimizer, unit):
    lm = learner()
    with pytest.raises(mr.InputError, match="too small") as refusal:
        tune(SelfConsistency(2), optimizer, lm, budget={unit: 3})
    assert not lm.engine.calls
    least = int(re.search(r"may need (\d+)", str(refusal.value))[1])
    assert tune(SelfConsistency(2), optimizer, lm, budget={unit: least}, dry_run=True)
    figure = int(re.search(r"Give (\d+)", str(refusal.value))[1])
    assert tune(SelfConsistency(2), optimizer, lm, budget={unit: figure}).optimization.stopped == "finished"


@pytest.mark.parametrize(
    ("optimizer", "runs"), [("bootstrap", 10), ("random-search", 16), ("mipro", 24), ("gepa", 19), ("simba", 90)]
)
def test_a_budget_that_runs_out_returns_the_best_so_far(optimizer, runs):
    # Its replies are far longer than the plan expects, and one kind of problem is never solved.
    def reply(call):
        n = number(call.last)
        return "So " * 3000 + (solver(call) if n % 4 != 1 else working(n, False)).partition(": ")[2]

    def short_demos(call):
        return solver(call) if number(call.last) % 2 == 0 and not taught(call) else reply(call)

    lm = learner(solver=short_demos)
    limit = runs * 3000
    outcome = tune(
        CoT(), optimizer, lm, problems(40), trials=40, held_out=4, budget={"tokens": limit}, demos=20
    ).optimization
    assert outcome.stopped != "finished" and outcome.usage.tokens <= limit + 3200
    assert outcome.improved and outcome.after.n == 4


def test_a_budget_spent_on_scoring_the_start_returns_the_start():
    lm = learner(solver=lambda call: "So " * 50_000 + solver(call))
    outcome = tune(CoT(), "bootstrap", lm, budget={"tokens": 20_000}).optimization
    assert (outcome.improved, outcome.after, len(lm.engine.calls)) == (False, None, 1)
    assert "limit on tokens" in outcome.stopped


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_interrupted_search_does_not_pay_twice(optimizer):
    whole, answered = learner(), []

    def interrupting(call):
        if len(answered) == 7:
            answered.append(None)
            raise KeyboardInterrupt
        answered.append(call)
        return solver(call)

    expected, lm = tune(CoT(), optimizer, whole).optimization, learner(cache=True, solver=interrupting)
    with pytest.raises(KeyboardInterrupt):
        tune(CoT(), optimizer, lm)
    resumed = tune(CoT(), optimizer, lm, concurrency=4).optimization
    assert len(lm.engine.calls) <= len(whole.engine.calls) + 1 and resumed.changes == expected.changes
    assert tune(CoT(), optimizer, lm).optimization.paid.calls == 0


def failing(error, after):
    def reply(call):
        reply.calls += 1
        if reply.calls > after:
            raise error
        return solver(call)

    reply.calls = 0
    return reply


@pytest.mark.parametrize("after", [0, 7])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_refused_key_stops_it(optimizer, after):
    lm = learner(solver=failing(lm15.AuthError("bad key"), after))
    with pytest.raises(mr.RunStopped, match="refused"):
        tune(CoT(), optimizer, lm)
    assert len(lm.engine.calls_of("solver")) == after + 1


@pytest.mark.parametrize(("error", "raised"), [(lm15.AuthError("no"), mr.RunStopped), (RuntimeError("no"), ModelError)])
@pytest.mark.parametrize("optimizer", ["mipro", "gepa"])
def test_a_reflection_model_that_never_works_stops_it(optimizer, error, raised):
    with pytest.raises(raised):
        tune(CoT(), optimizer, learner(), reflection_model=scripted(default=failing(error, 0)))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_model_that_breaks_down_is_not_scored_as_wrong(optimizer):
    with pytest.raises((mr.RunStopped, ModelError), match="out of memory"):
        tune(CoT(), optimizer, learner(solver=failing(RuntimeError("out of memory"), 3)))


def test_a_problem_on_which_the_model_failed_is_left_out_of_both_scores():
    lm = learner(solver=[failing(RuntimeError("no"), 0), solver])
    outcome = tune(CoT(), "bootstrap", lm).optimization
    assert (outcome.before.n, outcome.after.n, outcome.improved) == (1, 1, False)


def test_a_fault_in_a_users_module_is_raised():
    class Broken(dspy.Module):
        def __init__(self):
            self.inner = CoT()

        def forward(self, question):
            return {}["missing"]

    with pytest.raises(KeyError, match="missing"):
        tune(Broken(), "gepa", learner())


@pytest.mark.parametrize("optimizer", ["bootstrap", "gepa"])
def test_problems_run_at_once(optimizer):
    together = threading.Barrier(2, timeout=30)

    def reply(call):
        together.wait()
        return solver(call)

    assert tune(CoT(), optimizer, learner(solver=reply), concurrency=2, trials=2).optimization.improved


def test_a_compiled_program_is_an_ordinary_module(tmp_path):
    tuned, lm = tune(CoT(), "gepa", learner()), learner()
    mr.save(tuned, tmp_path / "p.json")
    loaded = mr.load(tmp_path / "p.json")
    with dspy.context(lm=lm):
        assert [each(problem=problems()[1].problem).answer for each in (tuned, loaded)] == ["70101"] * 2
    assert lm.engine.calls[0] == lm.engine.calls[1] and TIP in lm.engine.calls[0].prompt
    assert loaded.trained_on == tuned.trained_on and len(tuned.deepcopy().predictors()) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"optimizer": "best"}, "optimizer cannot be 'best'.*'gepa'"),
        ({"roles": ["judge"]}, "no role 'judge'. Its roles are solver"),
        ({"roles": []}, "no role"),
        ({"demos": 0}, "at least 1"),
        ({"trials": 0}, "trials cannot be 0"),
        ({"teacher": "gpt"}, "teacher cannot be"),
        ({"optimizer": "gepa", "teacher": scripted()}, "not a teacher"),
        ({"budget": {"euros": 3}}, "calls, tokens, dollars and seconds"),
        ({"budget": {"calls": -1}}, "above 0"),
        ({"budget": {"dollars": 1}}, "No price is known"),
        ({"held_out": 8}, "at least 9 different problems"),
        ({"examples": problems(1) * 9}, "there are 1"),
        ({"examples": [{"problem": "Why?"}] * 3}, "with answers"),
        ({"examples": "gsm8k"}, "must be a list"),
        ({"program": CoT}, "must be a dspy.Module"),
    ],
)
def test_bad_options_are_named(options, said):
    with dspy.context(lm=learner()), pytest.raises(mr.InputError, match=said):
        mr.compile(**{"program": CoT(), "examples": problems(8), "progress": False, **options})


def test_the_plan_prices_the_teacher_and_each_role_at_their_own_model():
    cheap, dear = (mr.lm(f"openai/{name}", api_key="unused") for name in ("gpt-4o-mini", "gpt-4o"))

    def cost(program, lm, **options):
        return tune(program, "bootstrap", lm, dry_run=True, **options).optimization.plan.usage.cost

    assert 2 * cost(CoT(), cheap) < cost(CoT(), cheap, teacher=dear) < cost(CoT(), dear)
    assert cost(CoT(models={"solver": dear}), cheap) == cost(CoT(), dear)


@pytest.mark.parametrize(("right", "said"), [(False, "No training problem was solved"), (True, "nothing could beat")])
def test_a_search_that_had_no_chance_says_why(right, said):
    outcome = tune(CoT(), "bootstrap", scripted(default=lambda call: working(number(call.last), right))).optimization
    assert said in outcome.notes[-1] and tune(CoT(), "bootstrap", learner()).optimization.notes == []
