"""Optimizing Auto, whose roles vote."""

import dspy
import pytest
from fastapi.testclient import TestClient

import metareason as mr
from metareason.metrics import accuracy
from metareason.optimize import CalledRoles
from metareason.server import create_app
from support.learner import OPTIMIZERS, TIP, learner, number, problems, taught, tune

READERS = ["stepwise", "rereader"]


def boxed(call):
    """Ignores our format. Its wrong answers agree, and code sees nothing amiss in them."""
    n = number(call.last)
    return f"We have 70000 and {n}, and put them together.\n\\boxed{{{70000 + n if n % 2 == 0 or taught(call) else 5}}}"


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_it_is_improved_saved_loaded_and_served(optimizer, tmp_path):
    lm = learner(default=boxed)
    tuned = tune(mr.Auto(), optimizer, lm)
    outcome = tuned.optimization
    assert (outcome.before.correct, outcome.after.correct) == (1, 2)
    assert set(outcome.changes) <= {*READERS, "free"}
    mr.save(tuned, tmp_path / "p.json")
    with dspy.context(lm=lm):
        client = TestClient(create_app(mr.load(tmp_path / "p.json")), "http://localhost", client=("127.0.0.1", 1))
    reply = client.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "Case 301 is hard."}]})
    assert reply.json()["metareason"]["answer"] == "70301"


def test_one_trial_of_gepa_rewrites_the_readers_together():
    lm = learner(default=boxed)
    outcome = tune(mr.Auto(), "gepa", lm, trials=1).optimization
    assert outcome.improved and list(outcome.changes) == READERS
    assert [call.prompt.count("what is 70000") for call in lm.engine.calls_of("reflector")] == [4, 4]


def test_mipro_pays_for_no_instruction_of_a_role_that_is_never_called():
    lm = learner(default=boxed)
    tune(mr.Auto(), "mipro", lm)
    asked = "\n".join(call.prompt for call in lm.engine.calls_of("other"))
    assert "Solve the problem step by step." in asked and "Write a short Python program" not in asked


def test_simbas_advice_to_a_role_that_is_never_called_is_dropped():
    teacher = learner(
        default=lambda call: f"70000 and {number(call.last)} make\n\\boxed{{{70000 + number(call.last)}}}"
    )
    tuned = tune(mr.Auto(), "simba", learner(default=boxed), teacher=teacher, demos=0)
    assert list(tuned.optimization.changes) == READERS and TIP in tuned.ways.parts["stepwise"].signature.instructions


def test_feedback_names_the_sign_of_a_misreading():
    lm = learner(default="We have 70000.\nThe answer is: 70000")
    tune(mr.Auto(attempts=1), "gepa", lm, trials=1)
    assert "Feedback: The working never uses the problem's" in lm.engine.calls_of("reflector")[0].prompt


def test_a_false_equation_in_the_problem_costs_the_rereader_no_demonstration():
    examples = [each.copy(problem=f"Ann wrote 2 + 2 = 5. {each.problem}") for each in problems(8)]
    tuned = tune(mr.Auto(attempts=1, ways="reread"), "bootstrap", learner(default=boxed), examples)
    assert list(tuned.optimization.changes) == ["rereader"]


def test_the_plan_respects_the_programs_own_limits():
    def calls_a_run(**limits):
        plan = tune(mr.Auto(**limits), "bootstrap", learner(), dry_run=True).optimization.plan
        return plan.usage.calls / plan.runs

    assert calls_a_run(budget_calls=1) == 1 and calls_a_run(budget_tokens=300) < 4 == calls_a_run()


def test_with_our_selector_stock_gepa_spends_every_round_on_a_role_that_ran():
    program, lm, chosen = mr.Auto(ways="free"), learner(default=boxed), []

    def propose(candidate, reflective_dataset, components_to_update):
        chosen.extend(components_to_update)
        return {name: f"Try harder, {len(chosen)} times." for name in components_to_update}

    optimizer = dspy.GEPA(
        accuracy,
        max_metric_calls=12,
        reflection_minibatch_size=2,
        reflection_lm=lm,
        instruction_proposer=propose,
        component_selector=CalledRoles(program),
        num_threads=1,
    )
    with dspy.context(lm=lm):
        optimizer.compile(program, trainset=problems(2), valset=problems(2))
    assert len(chosen) == 3 and all("free" in name for name in chosen)


def test_a_users_metric_scores_the_prompts():
    def odd(gold, pred, trace=None):
        return pred.answer == gold.answer and int(pred.answer) % 2 == 1 and bool(pred.solution)

    outcome = tune(mr.Auto(), "gepa", learner(default=boxed), metric=odd).optimization
    assert (outcome.before.correct, outcome.after.correct) == (0, 1)
