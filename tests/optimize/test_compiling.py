"""The plan, the budget, resuming, failures of the model, and the comparison."""

import re
import threading

import dspy
import pytest
from dspy import lm15

import metareason as mr
from metareason.programs.baselines import CoT
from metareason.runtime.errors import ModelError
from support.learner import OPTIMIZERS, TIP, learner, number, problems, solver, taught, tune, working
from support.scripted import scripted
from support.tickets import Route, reply, tickets
from support.tickets import number as tickets_number


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_improves_a_program_within_its_plan(optimizer, capsys):
    lm, start = learner(), CoT()
    tune(start, optimizer, lm, progress=True, dry_run=True)
    said = re.search(r"At most (\d+) runs of the program: about \d+ calls and [\d,]+ tokens", capsys.readouterr().err)
    assert not lm.engine.calls
    outcome = tune(start, optimizer, lm).optimization
    assert (outcome.verdict, outcome.after.correct, list(outcome.changes)) == ("better", 12, ["solver"])
    assert len(lm.engine.calls_of("solver")) <= int(said[1]) and outcome.usage.calls == len(lm.engine.calls)
    assert start.solver.dump_state() == CoT().solver.dump_state() and not hasattr(start, "trained_on")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_no_answer_of_a_held_out_problem_reaches_a_prompt(optimizer):
    lm = learner()
    assert tune(mr.Auto(), optimizer, lm, problems(8), held_out=problems(20)[8:]).optimization.improved
    prompts = "\n".join(call.prompt for call in lm.engine.calls)
    assert any(each.answer in prompts for each in problems(8))
    assert not any(each.answer in prompts for each in problems(20)[8:])


@pytest.mark.parametrize("optimizer", ["random-search", "mipro", "simba"])
def test_dspys_optimizers_take_an_ordinary_module_with_its_own_fields(optimizer):
    def route(call):
        return reply(call, tickets()[tickets_number(call)].team if call.messages[1:] else "billing")

    lm = scripted(default=route)
    writer = learner()
    options = {} if optimizer == "random-search" else {"reflection_model": writer}
    assert tune(
        dspy.ChainOfThought(Route), optimizer, lm, tickets(30), validation=5, trials=3, **options
    ).optimization.improved


def test_a_candidate_that_does_worse_is_not_kept_but_can_be_read():
    lm = scripted(default=lambda call: working(number(call.last), not taught(call)))
    kept = tune(CoT(), "bootstrap", lm)
    outcome = kept.optimization
    assert (outcome.before.correct, outcome.after.correct, outcome.difference.accuracy) == (12, 0, -1)
    assert kept.solver.demos == [] and not hasattr(kept, "trained_on") and len(outcome.candidate.solver.demos) == 1
    assert outcome.verdict == "worse" and str(outcome).endswith("Kept the starting program.")


def test_bare_and_rambling_replies_give_way_to_worked_ones():
    def reply(call):
        n = number(call.last)
        return [f"The answer is: {70000 + n}", f"{working(n)}\nI hope that helps.", working(n)][n % 3]

    outcome = tune(CoT(), "bootstrap", scripted(default=reply), problems(30), demos=2, trials=8).optimization
    assert [number(demo.problem) % 3 for demo in outcome.candidate.solver.demos] == [2, 2]


@pytest.mark.parametrize("optimizer", ["bootstrap", "examples"])
def test_a_teacher_shows_what_the_model_cannot_do_alone(optimizer):
    own = learner(solver=lambda call: working(number(call.last), "We add" in call.prompt))
    teacher, main = learner(solver=lambda call: working(number(call.last))), scripted()
    tuned = tune(CoT(models={"solver": own}), optimizer, main, teacher=teacher, validation=4)
    assert (tuned.optimization.before.correct, tuned.optimization.after.correct) == (0, 12)
    assert tuned.solver.model is own and not main.engine.calls


def test_auto_writes_instructions_only_with_a_writer():
    def needs_the_tip(call):
        return working(number(call.last), TIP in call.prompt)

    lm, writer = learner(solver=needs_the_tip), learner()
    assert not tune(CoT(), "auto", lm).optimization.improved and not lm.engine.calls_of("reflector")
    assert tune(CoT(), "auto", lm, reflection_model=writer).optimization.learner == "instructions"


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_no_prompt_outgrows_the_cap(optimizer):
    essay = f"{TIP}\n\n" + "And more. " * 50
    lm = learner(reflector=essay, other=essay)
    tuned = tune(CoT(), optimizer, lm, demos=4, max_prompt_chars=180)
    with dspy.context(lm=lm):
        for program in (CoT(), tuned):
            program(problem="Case 301 is hard.")
    plain, longer = (len(call.prompt) for call in lm.engine.calls[-2:])
    assert plain != longer <= plain + 180 + 80  # The adapter adds a few words to each demonstration.


@pytest.mark.parametrize("unit", ["calls", "tokens"])
def test_too_small_a_budget_is_refused_with_a_figure_that_works(unit):
    lm = learner()
    with pytest.raises(mr.InputError, match="too small") as refusal:
        tune(CoT(), "auto", lm, budget={unit: 3})
    assert not lm.engine.calls
    figure = int(re.search(r"Give (\d+)", str(refusal.value))[1])
    assert tune(CoT(), "auto", lm, budget={unit: figure}).optimization.stopped == "finished"


@pytest.mark.parametrize("optimizer", ["auto", "bootstrap"])
def test_the_budget_bounds_the_work_and_leaves_enough_for_a_verdict(optimizer):
    lm = learner()
    with dspy.context(lm=lm):
        outcome = mr.compile(CoT(), problems(800), optimizer, budget={"calls": 200}, progress=False).optimization
    assert len(lm.engine.calls) == 200 and "limit on calls" in outcome.stopped
    assert outcome.improved and 25 <= outcome.after.n < 100 and "held-out problems were compared" in str(outcome)


@pytest.mark.parametrize("optimizer", ["random-search", "mipro", "simba", "gepa"])
def test_a_search_that_outruns_its_share_ends_with_a_note(optimizer):
    outcome = tune(
        CoT(), optimizer, learner(), problems(60), validation=20, trials=40, budget={"calls": 40}
    ).optimization
    assert outcome.usage.calls <= 40 and outcome.before.n and "spent its share" in str(outcome)


def test_a_budget_spent_on_the_first_problem_returns_the_start():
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


@pytest.mark.parametrize("optimizer", ["mipro", "gepa"])
def test_a_reflection_model_whose_key_is_refused_stops_it(optimizer):
    with pytest.raises(mr.RunStopped):
        tune(CoT(), optimizer, learner(), reflection_model=scripted(default=failing(lm15.AuthError("no"), 0)))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_model_that_breaks_down_is_not_scored_as_wrong(optimizer):
    with pytest.raises((mr.RunStopped, ModelError), match="out of memory"):
        tune(CoT(), optimizer, learner(solver=failing(RuntimeError("out of memory"), 3)))


def test_a_problem_on_which_the_model_failed_is_left_out_of_both_scores():
    lm = learner(solver=[failing(RuntimeError("no"), 0), solver])
    outcome = tune(CoT(), "bootstrap", lm).optimization
    assert (outcome.before.n, outcome.after.n, outcome.improved) == (11, 11, True)


def test_a_fault_in_a_users_module_is_raised():
    class Broken(dspy.Module):
        def __init__(self):
            self.inner = CoT()

        def forward(self, question):
            return {}["missing"]

    with pytest.raises(KeyError, match="missing"):
        tune(Broken(), "gepa", learner())


def test_problems_run_at_once():
    together = threading.Barrier(2, timeout=30)

    def reply(call):
        together.wait()
        return solver(call)

    assert tune(CoT(), "bootstrap", learner(solver=reply), concurrency=2).optimization.improved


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
        ({"optimizer": "examples", "demos": 0}, "at least 1"),
        ({"trials": 0}, "trials cannot be 0"),
        ({"teacher": "gpt"}, "teacher cannot be"),
        ({"optimizer": "examples", "reflection_model": scripted()}, "not a reflection model"),
        ({"optimizer": "gepa", "embedder": len}, "An embedder finds"),
        ({"validation": []}, "no problems"),
        ({"metric": lambda gold, pred: pred.missing}, "No answer could be scored"),
        ({"budget": {"euros": 3}}, "calls, tokens, dollars and seconds"),
        ({"budget": {"calls": -1}}, "above 0"),
        ({"budget": {"dollars": 1}}, "No price is known"),
        ({"held_out": 8}, "at least 10 different problems"),
        ({"examples": problems(1) * 9}, "there are 1"),
        ({"examples": [{"problem": "Why?"}] * 3}, "with answers"),
        ({"examples": "gsm8k"}, "must be a list"),
        ({"program": CoT}, "must be a dspy.Module"),
    ],
)
def test_bad_options_are_named(options, said):
    with dspy.context(lm=learner()), pytest.raises(mr.InputError, match=said):
        mr.compile(**{"program": CoT(), "examples": problems(8), "progress": False, **options})


def test_the_plan_prices_each_role_at_its_own_model():
    cheap, dear = (mr.lm(f"openai/{name}", api_key="unused") for name in ("gpt-4o-mini", "gpt-4o"))

    def cost(program, lm, **options):
        return tune(program, "bootstrap", lm, dry_run=True, **options).optimization.plan.usage.cost

    assert 2 * cost(CoT(), cheap) < cost(CoT(), dear)
    assert cost(CoT(models={"solver": dear}), cheap) == cost(CoT(), dear)


@pytest.mark.parametrize(("right", "said"), [(False, "No training problem was solved"), (True, "nothing could beat")])
def test_a_search_that_had_no_chance_says_why(right, said):
    outcome = tune(CoT(), "bootstrap", scripted(default=lambda call: working(number(call.last), right))).optimization
    assert said in str(outcome) and said not in str(tune(CoT(), "bootstrap", learner()).optimization)
