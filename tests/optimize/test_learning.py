"""What the optimizers learn from, and what they are never shown."""

import re

import dspy
import pytest

import metareason as mr
from metareason.evaluate import problem_key
from metareason.programs.baselines import CoT, SelfConsistency
from metareason.programs.methodologies import parse_methodologies, write_methodologies
from metareason.runtime.scope import scope
from support.learner import OPTIMIZERS, TIP, learner, number, problems, solver, tune, working
from support.scripted import CutOff, scripted

PLAN = "Objective: the sum\nConcepts:\n1. Add them.\n2. Guess."


def mdtoc_model(**scripts):
    """The branch of the concept "Guess" loses, and so does the other on hard problems."""

    def guessing(call):
        return "Guess" in call.last

    return learner(
        **{
            "planner": PLAN,
            "sub_planner": lambda call: f"Sub concepts:\n1. {'Guess boldly' if guessing(call) else 'Add once'}.",
            "generator": lambda call: f"Calculation: {'1 + 1 = 2' if guessing(call) else '2 + 2 = 4'}\nFinished: yes",
            "solver": lambda call: working(1) if guessing(call) else solver(call),
            "reviewer": lambda call: f"Answer: {70000 + number(call.last)}",
            **scripts,
        }
    )


def reflections(lm):
    return "\n".join(call.prompt for call in lm.engine.calls_of("reflector"))


@pytest.mark.parametrize("optimizer", ["bootstrap", "random-search", "mipro", "simba"])
def test_a_losing_branch_gives_no_demonstration(optimizer):
    program = tune(mr.MDToC(t=1), optimizer, mdtoc_model()).optimization.candidate
    shown = [*program.tree.sub_planner.demos, *program.calculation.generator.demos, *program.solver.demos]
    assert shown and "Guess" not in str(shown)


def test_a_refuted_calculation_is_no_demonstration_even_on_the_winning_branch():
    def generator(call):
        later = "2 + 2 = 4" in call.last
        return "Calculation: 3 + 3 = 6\nFinished: yes" if later else "Calculation: 2 + 2 = 5\nFinished: no"

    program = tune(mr.MDToC(t=2), "bootstrap", mdtoc_model(generator=generator), demos=4).optimization.candidate
    assert {demo.calculation for demo in program.calculation.generator.demos} == {"3 + 3 = 6"}


def test_a_right_answer_after_false_arithmetic_is_no_demonstration():
    lm = scripted(default=lambda call: f"First, 2 + 2 = 5.\n{working(number(call.last))}")
    outcome = tune(CoT(), "bootstrap", lm).optimization
    assert outcome.candidate is None and not outcome.improved


def test_only_the_samples_that_were_right_are_demonstrations():
    lm = scripted(default=lambda call: working(number(call.last), scope().branch[0] == 1 or len(call.messages) > 1))
    lm_most = scripted(default=lambda call: working(number(call.last), scope().branch[0] != 2))
    assert tune(SelfConsistency(3), "bootstrap", lm).optimization.candidate is None
    demos = tune(SelfConsistency(3), "bootstrap", lm_most, demos=4).optimization.candidate.solver.demos
    assert [int(demo.answer) - 70000 for demo in demos] == [number(demo.problem) for demo in demos] != []


def test_bare_and_rambling_replies_give_way_to_worked_ones():
    def reply(call):
        n = number(call.last)
        return [f"The answer is: {70000 + n}", f"{working(n)}\nI hope that helps.", working(n)][n % 3]

    with dspy.context(lm=scripted(default=reply)):
        demos = mr.compile(CoT(), problems(), progress=False).optimization.candidate.solver.demos
    assert [number(demo.problem) % 3 for demo in demos] == [2, 2]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_no_answer_of_a_judging_problem_reaches_a_prompt(optimizer):
    lm = learner()
    tuned = tune(CoT(), optimizer, lm, examples=problems(8) * 2, seed=0)
    asked = list(dict.fromkeys(number(call.last) for call in lm.engine.calls_of("solver")))
    # The held-out problems are run first. Validation comes next in GEPA, and after training in the others.
    judges = asked[:2] + {"gepa": asked[2:4], "random-search": asked[-2:], "mipro": asked[-2:]}.get(optimizer, [])
    prompts = "\n".join(call.prompt for call in lm.engine.calls)
    assert any(str(70000 + n) in prompts for n in asked)
    assert not any(str(70000 + n) in prompts for n in judges)
    assert set(tuned.optimization.candidate.trained_on) == {problem_key(problems(8)[n - 100]) for n in asked}


def test_optimizing_again_keeps_old_demonstrations_out_of_the_comparison():
    first, lm = tune(CoT(), "bootstrap", learner()), learner()
    for seed in range(4):
        lm.engine.calls.clear()
        again = tune(first, "bootstrap", lm, seed=seed)
        assert number(first.solver.demos[0].problem) not in [number(call.last) for call in lm.engine.calls[:2]]
        assert again.solver.demos == first.solver.demos


def test_feedback_names_the_refuted_claim_and_its_right_value():
    lm = mdtoc_model(generator="Calculation: 17 * 3 = 54\nFinished: yes")
    tune(mr.MDToC(t=1), "gepa", lm, roles=["generator"])
    assert re.search(r"Feedback: .*17 \* 3.*51", reflections(lm))


def test_feedback_names_the_concept_whose_branches_lost():
    lm = mdtoc_model()
    tune(mr.MDToC(t=1), "gepa", lm, roles=["planner"])
    assert 'The branches of "Guess." lost: they reached 70001.' in reflections(lm)


def test_feedback_names_a_programs_error():
    lm = learner(selector="Methodology: Coding", coding="```python\nprint(1 / 0)\n```")
    tune(mr.CoM(k=2), "gepa", lm, roles=["coding"], trials=1)
    assert re.search(r"(?s)Feedback: The program failed.*ZeroDivisionError", reflections(lm))


def test_feedback_names_a_selector_that_went_in_circles():
    lm = learner(selector="Methodology: Analysis", analysis="It is a sum.")
    tune(mr.CoM(k=4), "gepa", lm, roles=["selector"], trials=1)
    assert "It went in circles" in reflections(lm)


def test_a_role_whose_replies_are_all_cut_off_can_still_be_improved():
    lm = learner(solver=lambda call: solver(call) if TIP in call.prompt else CutOff("Let us see"))
    assert tune(CoT(), "gepa", lm).optimization.improved
    assert "cut off" in reflections(lm)


def test_gepa_passes_over_roles_that_are_never_called():
    lm = learner(selector="Methodology: Flexibility", flexibility="It is a sum.", reflector="")
    tune(mr.CoM(k=2), "gepa", lm, trials=3)
    assert lm.engine.calls_of("reflector") and "Check the result briefly" not in reflections(lm)


def test_the_reflection_prompt_stays_short_however_long_the_working():
    lm = learner(solver=lambda call: "Well then. " * 3000 + solver(call))
    assert tune(CoT(), "gepa", lm).optimization.improved
    assert max(len(call.prompt) for call in lm.engine.calls_of("reflector")) < 9000


@pytest.mark.parametrize(
    "useless", [CutOff("Be"), "", "The answer is: 70101", "Long. " * 1000, lambda call: call.last[:400]]
)
def test_a_useless_reflection_costs_one_trial(useless):
    tries = 2 if useless in (CutOff("Be"), "") else 1
    lm = learner(reflector=[*[useless] * tries, f'Here is the new instruction:\n\n"{TIP}"'])
    tuned = tune(CoT(), "gepa", lm)
    assert tuned.solver.signature.instructions == TIP
    assert "1 of the reflection model's 2 replies were usable." in tuned.optimization.notes


@pytest.mark.parametrize("optimizer", ["mipro", "simba"])
def test_cut_off_proposals_leave_the_demonstrations_to_help(optimizer):
    tuned = tune(CoT(), optimizer, learner(other=CutOff("Be")))
    assert tuned.optimization.improved and tuned.solver.signature.instructions == CoT().solver.signature.instructions


def test_simba_writes_a_rule_from_a_teachers_better_run():
    teacher = learner(solver=lambda call: working(number(call.last)))
    tuned = tune(CoT(), "simba", learner(), teacher=teacher, demos=0)
    assert tuned.solver.signature.instructions.endswith(TIP) and tuned.solver.demos == []


def test_tuned_methodologies_can_be_written_and_read_back():
    def conclusion(call):
        return working(number(call.last), TIP in call.prompt)

    def reflector(call):
        return "Analysis: always first" if "Name: when" in call.last else f"## Steps\n{TIP}"

    first = learner(selector="Methodology: Analysis", reflector=reflector, analysis="A sum.", conclusion=conclusion)
    # The selector's rewrite gains nothing, so it is taken as the candidate.
    program = tune(mr.CoM(k=2), "gepa", first, roles=["selector"]).optimization.candidate
    program = tune(program, "gepa", first, roles=["conclusion"])
    read = parse_methodologies(write_methodologies(program.methodologies()))
    assert (read[0].when, read[-1].what, len(read)) == ("always first", f"## Steps\n{TIP}", 7)
    called = len(first.engine.calls)
    with dspy.context(lm=first):
        assert mr.CoM(read, k=2)(problem=problems()[1].problem).answer == "70101"
    assert any("Analysis: always first" in call.prompt for call in first.engine.calls[called:])


@pytest.mark.parametrize("optimizer", ["bootstrap", "random-search", "mipro", "simba"])
def test_a_teacher_shows_what_the_model_cannot_do_alone(optimizer):
    own = learner(solver=lambda call: working(number(call.last), len(call.messages) > 1))
    teacher, main = learner(solver=lambda call: working(number(call.last))), scripted()
    tuned = tune(CoT(models={"solver": own}), optimizer, main, teacher=teacher, seed=0, trials=3)
    assert (tuned.optimization.before.correct, tuned.optimization.after.correct) == (0, 2)
    assert tuned.solver.model is own and not main.engine.calls and "rollout_id" not in teacher.kwargs


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_role_keeps_its_model_and_the_start_is_untouched(optimizer):
    main, planner, solving = mdtoc_model(), scripted(planner=PLAN), mdtoc_model()
    start = mr.MDToC(t=1, models={"planner": planner})
    start.solver.set_lm(solving)
    before = start.tree.planner.dump_state(json_mode=False)
    tuned = tune(start, optimizer, main, roles=["planner", "solver"]).optimization.candidate
    assert tuned.tree.planner.model is planner and tuned.solver.model is solving
    assert not main.engine.calls_of("planner") and not main.engine.calls_of("solver")
    assert start.tree.planner.dump_state(json_mode=False) == before and not hasattr(start, "trained_on")
    assert tuned.calculation.generator.demos == []


def test_a_reflection_model_writes_and_solves_nothing():
    main, strong = learner(), learner()
    assert tune(CoT(), "gepa", main, reflection_model=strong).optimization.improved
    assert {call.role for call in strong.engine.calls} == {"reflector"} and not main.engine.calls_of("reflector")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_no_prompt_outgrows_the_cap(optimizer):
    essay = f"{TIP}\n\n" + "And more. " * 50
    lm = learner(reflector=essay, other=essay)
    assert tune(CoT(), optimizer, lm, demos=4, max_prompt_chars=180).optimization.improved
    lengths = [len(call.prompt) for call in lm.engine.calls_of("solver")]
    assert min(lengths) < max(lengths) <= min(lengths) + 180


@pytest.mark.parametrize("proposal", ["We add them.\n\\boxed{70100}", "\n".join(each.problem for each in problems(8))])
@pytest.mark.parametrize("optimizer", ["mipro", "gepa"])
def test_a_solved_or_copied_problem_is_no_instruction(optimizer, proposal):
    lm = learner(other=proposal, reflector=proposal)
    outcome = tune(CoT(), optimizer, lm, demos=0).optimization
    assert outcome.candidate is None and len({call.system for call in lm.engine.calls_of("solver")}) == 1
