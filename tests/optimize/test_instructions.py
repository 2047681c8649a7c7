"""The learner of instructions: what its writer is shown, what it may write, and how it ends."""

import re

import dspy
import pytest

import metareason as mr
from metareason.metrics import accuracy
from metareason.optimize import CalledRoles
from metareason.optimize.instructions import learn_instructions
from metareason.programs.baselines import CoT
from metareason.programs.methodologies import parse_methodologies, write_methodologies
from metareason.programs.storage.learned import predictors_of
from metareason.runtime.errors import InputError, RunStopped
from metareason.runtime.models.profile import ModelProfile
from support.learner import TIP, learner, number, problems, solver, taught, working
from support.scripted import CutOff, scripted
from support.training import learn, only_candidate

TRAIN, VALIDATION = problems(6)[:4], problems(6)[4:]


def tune(program, lm, train=TRAIN, validation=VALIDATION, **options):
    return learn(learn_instructions, program, lm, train, validation, **{"trials": 1, **options})


def reflections(lm):
    return "\n".join(call.prompt for call in lm.engine.calls_of("reflector"))


def changed(program, learned):
    before, after = predictors_of(program), predictors_of(only_candidate(learned))
    return [name for name in before if before[name].signature.instructions != after[name].signature.instructions]


def test_it_learns_quietly_and_leaves_the_start_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    start, lm = CoT(), learner()
    learned = tune(start, lm, trials=5)
    assert TIP in only_candidate(learned).solver.signature.instructions and not learned.notes
    assert start.solver.signature.instructions == CoT().solver.signature.instructions
    assert len(lm.engine.calls_of("reflector")) == 1  # After that there is no mistake to learn from.
    assert capsys.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_the_writer_sees_training_labels_and_solutions_and_no_validation_problem():
    lm = learner()
    tune(CoT(), lm, [each.copy(solution=f"Worked for {each.answer}.") for each in TRAIN], trials=2)
    shown = reflections(lm)
    assert "The right answer\n70101" in shown and "Worked for 70101." in shown and "The score was 0." in shown
    assert not re.search("10[45]", shown)


TICKETS = [
    dspy.Example(ticket=f"Please refund the order with the number {n} to my card at once.", team="legal").with_inputs(
        "ticket"
    )
    for n in range(6)
]
RULES = f'A ticket such as "{TICKETS[0].ticket}" goes to legal.\n\n' + "A further rule of the house. " * 100 + "End."


def router():
    def route(call):
        return f"<team>{'legal' if 'goes to legal' in call.system else 'billing'}</team>"

    return scripted(other=route, reflector=f"Here it is:\n```\n{RULES}\n```")


@pytest.mark.parametrize("arguments", [2, 5])
def test_a_strong_writer_writes_the_rules_down_for_any_module_and_a_real_valued_metric(arguments):
    def of_the_run(gold, pred):
        return dspy.Prediction(score=0.9 if pred.team == gold.team else 0.2, feedback="Refunds are a legal matter.")

    def of_a_predictor(gold, pred, trace, pred_name, pred_trace):
        feedback = f"{pred_name} said {pred_trace[0][2].team}." if pred_name else ""
        return dspy.Prediction(score=of_the_run(gold, pred).score, feedback=feedback)

    lm, metric = router(), of_the_run if arguments == 2 else of_a_predictor
    learned = tune(dspy.Predict("ticket -> team"), lm, TICKETS[:4], TICKETS[4:], metric=metric)
    assert only_candidate(learned).signature.instructions == RULES
    feedback = "Refunds are a legal matter." if arguments == 2 else "self said billing."
    assert f"The score was 0.2. {feedback}" in reflections(lm) and "The right team\nlegal" in reflections(lm)


def test_a_metric_that_fails_for_the_writer_is_reported():
    def metric(gold, pred, trace=None, pred_name=None, pred_trace=None):
        return 1 / 0 if pred_name else 0.5

    lm = learner()
    with pytest.raises(InputError, match="ZeroDivisionError"):
        tune(CoT(), lm, metric=metric)
    assert not lm.engine.calls_of("reflector")


def test_a_writer_that_stops_the_run_is_not_swallowed():
    def refuse(call):
        raise dspy.LMAuthError("The key was refused.")

    with pytest.raises(RunStopped):
        tune(CoT(), learner(), reflection_model=learner(reflector=refuse))


def test_a_rewrite_over_the_limit_loses_its_last_paragraphs():
    learned = tune(CoT(), learner(reflector=f"{TIP}\n\n" + "And more. " * 50), max_prompt_chars=180)
    assert only_candidate(learned).solver.signature.instructions == TIP


def test_a_small_writer_is_held_to_the_limits_of_its_profile():
    lm = learner(solver=lambda call: "Well then. " * 1000 + solver(call))
    writer = learner(reflector=f"{TIP}\n\n" + "And more. " * 80)
    writer.profile = ModelProfile(longest_cases=7000, longest_addition=500)
    assert only_candidate(tune(CoT(), lm, reflection_model=writer)).solver.signature.instructions == TIP
    assert 5000 < len(reflections(writer)) < 9500
    assert {call.role for call in writer.engine.calls} == {"reflector"} and not lm.engine.calls_of("reflector")


@pytest.mark.parametrize("useless", [[CutOff("Be")] * 2, [""] * 2, ["```\n```"], ["Long. " * 1000]])
def test_a_useless_rewrite_costs_one_trial(useless):
    learned = tune(CoT(), learner(reflector=[*useless, TIP]), trials=2)
    assert only_candidate(learned).solver.signature.instructions == TIP
    assert learned.notes[0].startswith("1 of the reflection model's 2 replies were usable.")


def test_trials_count_rewrites_and_no_gain_gives_no_candidate():
    lm = learner(reflector="Try harder.")
    learned = tune(CoT(), lm, trials=3)
    assert not learned.candidates and len(lm.engine.calls_of("reflector")) == 3
    assert "No new instruction did better" in learned.notes[0]


def test_a_program_that_makes_no_mistake_ends_with_no_rewrite():
    learned = tune(CoT(), learner(solver=lambda call: working(number(call.last))))
    assert not learned.candidates and "no mistake" in learned.notes[0]


@pytest.mark.parametrize(("calls", "found"), [(1, 0), (6, 0), (9, 0), (12, 1)])
def test_when_the_budget_ends_it_returns_what_it_has(calls, found):
    lm = learner()
    assert len(tune(CoT(), lm, calls=calls).candidates) == found and len(lm.engine.calls) == calls


def test_ctrl_c_is_not_swallowed():
    def interrupt(call):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(CoT(), learner(reflector=interrupt))


def test_a_rerun_at_another_concurrency_comes_from_the_cache():
    lm = learner(cache=True, reflector=["Try harder.", TIP])
    first = tune(CoT(), lm, trials=3, concurrency=4)
    sent = len(lm.engine.calls)
    again = tune(CoT(), lm, trials=3)
    assert len(lm.engine.calls) == sent
    assert {only_candidate(each).solver.signature.instructions for each in (first, again)} == {TIP}


def mdtoc_model(**scripts):
    """The branch of the concept "Guess" loses, and so does the other on hard problems."""
    usual = {
        "planner": "Objective: the sum\nConcepts:\n1. Add them.\n2. Guess.",
        "sub_planner": lambda call: f"Sub concepts:\n1. {'Guess boldly' if 'Guess' in call.last else 'Add once'}.",
        "generator": "Calculation: 2 + 2 = 4\nFinished: yes",
        "evaluator": "Correct: yes",
        "solver": lambda call: working(1) if "Guess" in call.last else solver(call),
        "reviewer": lambda call: f"Answer: {70000 + number(call.last)}",
    }
    return learner(**usual | scripts)


@pytest.mark.parametrize(
    ("program", "scripts", "role", "feedback"),
    [
        (mr.MDToC(t=1), {"generator": "Calculation: 17 * 3 = 54\nFinished: yes"}, "generator", r"17 \* 3.*51"),
        (mr.MDToC(t=1), {}, "planner", 'The branches of "Guess." reached 70001'),
        (mr.CoM(k=4), {"selector": "Methodology: Analysis", "analysis": "A sum."}, "selector", "It went in circles"),
        (
            mr.CoM(k=2),
            {"selector": "Methodology: Coding", "coding": "```python\n1 / 0\n```"},
            "coding",
            "The program f",
        ),
        (mr.Auto(attempts=1), {"default": "We have 70000.\nThe answer is: 70000"}, "solver", "The working never uses"),
        (CoT(), {"solver": CutOff("Let us see")}, "solver", "Its reply was cut off"),
    ],
)
def test_feedback_gives_the_reasons_of_the_checks(program, scripts, role, feedback):
    lm = mdtoc_model(**scripts)
    tune(program, lm, TRAIN[:2], VALIDATION[:1], roles=[role])
    assert re.search(f"On this reply\n.*{feedback}", reflections(lm))


def test_the_weak_role_need_not_be_named():
    program = mr.MDToC(c_min=1, c_max=1, t=1)
    assert changed(program, tune(program, mdtoc_model(), TRAIN[:2], VALIDATION[1:], trials=6)) == ["solver"]


def boxed(call):
    """Ignores our format. Its wrong answers agree, and code sees nothing amiss in them."""
    n = number(call.last)
    return f"We have 70000 and {n}, and put them together.\n\\boxed{{{70000 + n if n % 2 == 0 or taught(call) else 5}}}"


def test_one_trial_rewrites_the_solvers_that_voted_and_no_role_that_was_not_called():
    program = mr.Auto()
    assert changed(program, tune(program, learner(default=boxed))) == ["stepwise", "rereader"]


def test_a_selector_gets_back_the_lines_that_its_rewrite_lost():
    lm = learner(
        selector=lambda call: f"Methodology: {'Analysis' if 'always first' in call.prompt else 'Flexibility'}",
        analysis="A plain sum.",
        flexibility="Who knows.",
        conclusion=lambda call: working(number(call.last), "A plain sum." in call.last),
        reflector="Analysis: always first",
    )
    tuned = only_candidate(tune(mr.CoM(k=2), lm, roles=["selector"]))
    read = parse_methodologies(write_methodologies(tuned.methodologies()))
    assert [each.when for each in read] == ["always first", *(each.when for each in mr.CoM().methodologies()[1:])]


def test_twin_roles_are_told_apart_and_keep_their_models():
    class Mine(dspy.Module):
        def __init__(self, own):
            self.draft, self.final = CoT(), CoT(models={"solver": own})
            self.draft._compiled = True

        def forward(self, problem):
            self.draft(problem=problem)
            return self.final(problem=problem)

    own = learner()
    program = Mine(own)
    learned = tune(program, learner(), trials=2)
    assert changed(program, learned) == ["final.solver"] and only_candidate(learned).final.solver.model is own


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
