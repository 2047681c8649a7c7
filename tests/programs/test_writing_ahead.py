"""MDToC's generator writing a whole chain in one reply, and what llama.cpp is sent for it."""

import dspy
import pytest

import metareason as mr
from metareason.metrics import Game24Task
from metareason.runtime.scope import within
from metareason.signatures import Refine
from support.everyone import REPLIES, answers_42
from support.scripted import CutOff, chat_server

PROBLEM = "What is six times seven, plus 8?"
WHOLE = "6 * 7 = 42\n42 + 8 = 50\nThe answer is: 50"
AHEAD = 'End with "The answer is'


def solve(program=None, task=None, **scripts):
    lm = answers_42(**scripts)
    with dspy.context(lm=lm):
        result = (program or mr.MDToC(c_min=1, c_max=1))(problem=PROBLEM, task=task)
    return result, lm.engine.calls[2:]


def roles(calls):
    return [call.role for call in calls]


def calculations(result):
    return [step for step in result.steps[0].walk() if step.kind == "calculation"]


def test_a_chain_that_code_can_check_costs_one_call():
    result, calls = solve(generator=WHOLE)
    assert (result.answer, result.solution, roles(calls)) == ("50", WHOLE, ["generator"])
    assert [step.verdict for step in calculations(result)] == ["code"]


def test_a_wrong_value_is_carried_to_the_answer():
    result, calls = solve(generator="6 * 7 = 44\n44 + 8 = 52\nThe answer is: 52")
    assert (result.answer, result.solution, roles(calls)) == ("50", WHOLE, ["generator"])


def test_the_solver_goes_on_from_a_correction_that_code_cannot_carry():
    result, calls = solve(generator="6 * 7 = 44\nAdd eight.\nThe answer is: 52", solver="The answer is: 50")
    assert (result.answer, roles(calls)) == ("50", ["generator", "solver"])
    assert "6 * 7 = 42" in calls[1].last and "52" not in calls[1].last


def test_working_that_the_evaluator_rejects_is_redone_one_step_at_a_time():
    result, calls = solve(
        generator=["It is plain.\nThe answer is: 13", REPLIES["generator"]], evaluator="Correct: no\nReason: It adds."
    )
    assert (result.votes, roles(calls)) == ({"42": 1}, ["generator", "evaluator", "generator", "solver"])
    assert "It adds." in calls[2].last and AHEAD not in calls[2].last


def test_a_wrong_value_from_the_fixer_is_corrected_too():
    scripts = {"generator": "It is plain.", "evaluator": "Correct: no", "fixer": "Calculation: 6 * 7 = 44"}
    result, _ = solve(mr.MDToC(c_min=1, c_max=1, t=1), **scripts)
    assert [(step.text, step.verdict) for step in calculations(result)] == [("6 * 7 = 42", "fixer")]


def test_working_too_long_for_one_reply_is_redone_one_step_at_a_time():
    result, calls = solve(generator=[CutOff("The answer is: 5"), REPLIES["generator"]])
    assert result.votes == {"42": 1} and "cut off" in calculations(result)[0].reason
    assert [AHEAD in call.last for call in calls if call.role == "generator"] == [True, False]


@pytest.mark.parametrize("settings", [{"faithful": True}, {"strict": True}, {"c_s": 2}])
def test_these_settings_keep_to_one_step_at_a_time(settings):
    _, calls = solve(mr.MDToC(c_min=1, c_max=1, **settings), generator=f"Calculation: {WHOLE}\nFinished: yes")
    assert "solver" in roles(calls) and not any(AHEAD in call.last for call in calls if call.role == "generator")


def test_the_moves_of_a_puzzle_are_asked_for_one_at_a_time():
    _, calls = solve(task=Game24Task(numbers=(6, 7, 8, 9)))
    assert "next calculation" in calls[0].last and AHEAD not in calls[0].last


def test_what_the_generator_was_taught_still_reaches_it():
    program = mr.MDToC(c_min=1, c_max=1)
    generator = program.calculation.generator
    generator.signature = generator.signature.with_instructions("Mind the units.")
    generator.demos = [dspy.Example(problem="What is 2 + 2?", calculation="2 + 2 = 4", finished=True)]
    [call] = solve(program, generator=WHOLE)[1]
    assert "Mind the units." in call.last and "2 + 2 = 4" in call.messages[1]


def sent(replies, name="llama.cpp/m", program=None, **settings):
    with chat_server(lambda _: replies[len(server.requests) - 1]) as server:
        program = program or mr.MDToC(c_min=1, c_max=1)
        with dspy.context(lm=mr.lm(name, api_base=server.url, cache=False, **settings)):
            assert program(problem=PROBLEM).answer == "50"
    return server.requests


BRANCH = [REPLIES["planner"], REPLIES["sub_planner"], WHOLE]


def test_llama_cpp_gets_the_sub_planners_exchange_back_unchanged():
    _, refine, generate = (request["messages"] for request in sent(BRANCH))
    assert generate[:-1] == [*refine[:-1], {"role": "assistant", "content": REPLIES["sub_planner"]}]
    assert PROBLEM not in generate[-1]["content"] and "Multiply." not in generate[-1]["content"]


@pytest.mark.parametrize("name", ["llama.cpp/m", "m"])
def test_the_sub_planners_prompts_differ_only_in_the_concept_at_their_end(name):
    program = mr.MDToC(c_min=2, c_max=2)
    with within(in_order=True):
        requests = sent([*BRANCH, *BRANCH[1:]], name, program)
    first, second = (requests[number]["messages"][1]["content"].splitlines() for number in (1, 3))
    assert first[:-1] == second[:-1] and (first[-1], second[-1]) == ("Multiply.", "Add seven six times.")
    assert any(Refine.instructions in line for line in first)


def test_the_evaluator_is_asked_straight_after_the_working_that_it_judges():
    working = "It is plain.\nThe answer is: 50"
    *_, generate, evaluate = (request["messages"] for request in sent([*BRANCH[:2], working, "Correct: yes"]))
    assert evaluate[:-2] == [*generate, {"role": "assistant", "content": working}]
    assert "It is plain." not in evaluate[-2]["content"]


def test_a_failed_sub_planner_leaves_nothing_to_go_on_from():
    problem_and_plan = sent([BRANCH[0], CutOff(""), CutOff(""), WHOLE])[-1]["messages"][-1]["content"]
    assert PROBLEM in problem_and_plan and "Multiply." in problem_and_plan


@pytest.mark.parametrize("taught", ["sub_planner", "generator"])
def test_with_demonstrations_the_problem_is_still_in_the_last_turn(taught):
    program = mr.MDToC(c_min=1, c_max=1)
    role = program.tree.sub_planner if taught == "sub_planner" else program.calculation.generator
    role.demos = [dspy.Example(problem="What is 2 + 2?", sub_concepts=["Add."], calculation="2 + 2 = 4")]
    assert PROBLEM in sent(BRANCH, program=program)[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(("own", "temperatures"), [(None, [0, 0.7, 0, 0]), (0.3, [0.3] * 4)])
def test_it_is_greedy_but_for_a_second_try_or_the_users_own_temperature(own, temperatures):
    requests = sent([CutOff(""), *BRANCH], name="m", temperature=own)
    assert [request["temperature"] for request in requests] == temperatures
