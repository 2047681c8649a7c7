import itertools
import re
import threading
import time
from collections import Counter

import dspy
import pytest

import metareason as mr
from support.everyone import answers_42
from support.scripted import CutOff, scripted

PROBLEM = "What is six times seven?"


def solve(lm, **settings):
    with dspy.context(lm=lm):
        return mr.MDToC(**settings)(problem=PROBLEM)


def plan(count):
    return "Objective: the product\nConcepts:\n" + "\n".join(f"{n}. Way-{n}." for n in range(1, count + 1))


def way(asked):
    return int(re.search(r"Way-(\d)", asked.last)[1])


def endless():
    """A generator that never repeats itself and never finishes."""
    numbers = itertools.count(1)
    return lambda asked: "Calculation: {0} + 0 = {0}\nFinished: no".format(next(numbers))


def calls(result):
    return {name: usage.calls for name, usage in result.usage.roles.items()}


def nodes(result, kind):
    return [step for step in result.steps[0].walk() if step.kind == kind]


@pytest.mark.parametrize(("preset", "size"), [("math", (2, 3, 1, 2, 2, 10)), ("game24", (1, 1, 1, 1, 10, 4))])
def test_presets_are_the_papers_settings(preset, size):
    settings = mr.MDToC(preset).settings
    assert tuple(settings[name] for name in ("c_min", "c_max", "sc_min", "sc_max", "c_s", "t")) == size
    assert mr.MDToC(preset, t=5).settings == {**settings, "t": 5}


def test_the_default_is_small_and_has_at_least_two_votes():
    assert mr.MDToC().settings == mr.MDToC("small").settings
    result = solve(answers_42())
    assert result.answer == "42" and result.votes["42"] >= 2 and "6 * 7 = 42" in result.solution


def test_the_papers_whole_tree_is_grown():
    lm = answers_42(planner=plan(3), sub_planner="Sub concepts:\n1. First.\n2. Second.", generator=endless())
    result = solve(lm, preset="math", faithful=True)
    assert calls(result) == {
        "planner": 1,
        "sub_planner": 3,
        "generator": 6 * 2 * 10,
        "evaluator": 6 * 2 * 10,
        "solver": 6 * 2,
        "reviewer": 1,
    }
    assert result.usage == result.paid and result.usage.calls == len(lm.engine.calls)
    assert Counter(step.kind for step in result.steps[0].walk()) == {
        "objective": 1,
        "concept": 3,
        "sub_concept": 6,
        "calculation": 120,
        "solution": 12,
    }
    assert result.votes == {"42": 12}


def test_a_chain_sees_its_own_plan_and_calculations_and_no_others():
    def generate(asked):
        number = 100 * way(asked) + len(re.findall(r"\d00 \+ \d =", asked.last))
        return f"Calculation: {number // 100}00 + {number % 100} = {number}\nFinished: no"

    lm = answers_42(planner=plan(2), generator=generate)
    solve(lm, t=3, faithful=True)
    assert len(lm.engine.calls_of("solver")) == 2
    for asked in lm.engine.calls_of("solver"):
        assert re.findall(r"\d00 \+ \d = (\d+)", asked.last) == [f"{way(asked)}0{step}" for step in range(3)]


def test_duplicates_merge_and_a_finished_chain_goes_to_the_solver():
    result = solve(answers_42(planner=plan(1)), preset="game24", faithful=True)
    assert (calls(result)["generator"], calls(result)["solver"], len(nodes(result, "calculation"))) == (10, 1, 1)


def test_independent_branches_run_at_the_same_time():
    together = threading.Barrier(3 * 2, timeout=20)

    def generate(asked):
        together.wait()
        return "Calculation: 6 * 7 = 42\nFinished: yes"

    assert solve(answers_42(planner=plan(3), generator=generate), c_s=2, faithful=True).votes == {"42": 3}


def test_the_tally_is_in_branch_order_whichever_branch_ends_first():
    def finish(asked):
        time.sleep(0.05 * (3 - way(asked)))
        return f"The answer is: {way(asked)}"

    result = solve(answers_42(planner=plan(3), solver=finish, reviewer=""), faithful=True)
    assert (list(result.votes), result.answer) == (["1", "2", "3"], "1")


def test_a_settled_vote_saves_the_last_concept_unless_faithful():
    assert solve(answers_42(planner=plan(3)), c_max=3, sc_max=1, c_s=1).stopped == "the vote was settled"
    assert solve(answers_42(planner=plan(3)), c_max=3, faithful=True).votes == {"42": 3}


def test_a_split_vote_opens_another_concept():
    lm = answers_42(planner=plan(3), solver=lambda asked: f"The answer is: {13 if way(asked) == 1 else 42}")
    result = solve(lm, c_max=3)
    assert (result.answer, result.votes) == ("42", {"42": 2, "13": 1})


@pytest.mark.parametrize("faithful", [False, True])
def test_the_reviewer_sees_the_working_behind_a_tie(faithful):
    lm = answers_42(
        planner=plan(2), solver=lambda asked: rf"By route {way(asked)}, \boxed{{{way(asked)}}}", reviewer=r"\boxed{2}"
    )
    result = solve(lm, faithful=faithful)
    assert (result.answer, result.votes) == ("2", {"1": 1, "2": 1}) and "By route 2" in result.solution
    assert all(f"By route {number}" in lm.engine.calls[-1].last for number in (1, 2))


def test_by_default_each_calculation_is_made_and_evaluated_alone():
    result = solve(answers_42(generator=endless()))
    assert calls(result) == {"planner": 1, "sub_planner": 2, "generator": 6, "evaluator": 6, "solver": 2}


@pytest.mark.parametrize("bad", ["", CutOff("The answer is: 4")])
def test_unusable_replies_cost_only_their_branch(bad):
    def only_way_2(good):
        return lambda asked: good if way(asked) == 2 else bad

    lm = answers_42(
        planner=plan(2), generator=only_way_2("Calculation: 6 * 7 = 42"), solver=only_way_2("The answer is: 42")
    )
    result = solve(lm, t=1)
    assert result.votes == {"42": 1} and len(nodes(result, "failure")) == 2


def test_a_failed_planner_leaves_unguided_branches():
    result = solve(answers_42(planner=""))
    assert result.answer == "42" and "planner" in nodes(result, "failure")[0].text


def test_a_model_that_says_nothing_gives_no_answer_and_a_reason():
    result = solve(scripted(default=""))
    assert result.answer is None and "unusable" in result.stopped
    assert result.usage.unparsable == result.usage.calls <= 15


def test_each_role_can_have_its_own_model_even_after_bootstrapping():
    main, strong = answers_42(), answers_42()
    program = mr.MDToC(faithful=True, models={"planner": strong, "evaluator": strong})
    example = dspy.Example(problem="What is 21 doubled?", answer="42").with_inputs("problem")
    with dspy.context(lm=main):
        optimizer = dspy.BootstrapFewShot(lambda gold, result, trace: result.answer == gold.answer, max_labeled_demos=0)
        compiled = optimizer.compile(program, trainset=[example])
        assert compiled(problem=PROBLEM).answer == "42"
    assert {each.role for each in strong.engine.calls} == {"planner", "evaluator"}
    assert {each.role for each in main.engine.calls} == {"sub_planner", "generator", "solver", "reviewer"}
    shown, _, asked = strong.engine.calls_of("planner")[-1].messages
    assert example.problem in shown and PROBLEM in asked
