"""Auto's order of attempts, its weighing of them, and when it stops."""

import dspy
import pytest

import metareason as mr
from metareason.metrics.tasks import Game24Task, TextTask
from support.everyone import answers_42
from support.scripted import CutOff, chat_server

PROBLEM = "How many eggs are in 6 boxes of 7?"


def says(answer):
    return f"There are 6 boxes of 7.\nThe answer is: {answer}"


def solve(settings=(), problem=PROBLEM, task=None, **scripts):
    lm = answers_42(**scripts)
    with dspy.context(lm=lm):
        result = mr.Auto(**dict(settings))(problem=problem, task=task)
    return result, [call.role for call in lm.engine.calls]


def test_two_readings_that_agree_end_it():
    result, roles = solve()
    assert roles == ["rereader", "stepwise"]
    assert (result.answer, result.votes, result.stopped) == ("42", {"42": 2}, "the answer was confirmed")


def test_a_close_vote_opens_every_way_in_turn():
    doubted = "There are 6 boxes.\nThe answer is: 42"
    result, roles = solve(rereader=says(1), stepwise=[says(2), doubted, says(1)], free=says(3))
    assert roles == [
        *("rereader", "stepwise", "free", "coding", "stepwise", "stepwise"),
        *("planner", "sub_planner", "generator", "solver"),
    ]
    assert (result.answer, result.votes["42"]) == ("42", 3)  # The program's real output is one of them.


def test_a_last_attempt_is_not_made_if_it_cannot_change_the_answer():
    result, roles = solve({"attempts": 2})
    assert (roles, result.stopped) == (["rereader"], "the attempts left could not change the answer")


def test_two_against_one_ends_it():
    result, roles = solve(rereader=says(1))
    assert (result.answer, len(roles), result.stopped) == ("42", 3, "the answer was confirmed")


@pytest.mark.parametrize(("attempts", "made"), [(7, 5), (8, 6)])
def test_attempts_that_never_agree_are_given_up_for_the_first_sound_answer(attempts, made):
    scripts = {"rereader": says(-1), "stepwise": [says(2), says(3), says(4)], "free": says(5)}
    result, roles = solve({"attempts": attempts}, **scripts)
    assert (result.answer, len(roles), result.stopped) == ("2", made, "the attempts did not agree")


def test_it_does_not_give_up_while_it_has_no_answer():
    cut = CutOff(says(4))
    result, roles = solve(rereader=cut, stepwise=cut, free=cut, coding=cut)
    assert result.answer == "42" and "planner" in roles


def test_the_concept_branch_is_sampled_so_that_a_second_cannot_copy_the_first():
    with chat_server(CutOff("")) as server, dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)):
        mr.Auto()(problem=PROBLEM)
    assert len(server.requests) > 7
    assert {request["temperature"] for request in server.requests[6:]} == {0.7}


def test_a_wrong_value_is_carried_to_the_answer_with_no_further_call():
    result, roles = solve({"attempts": 1}, rereader="6 * 7 = 44\nSo there are 44 eggs.\nThe answer is: 44")
    assert (result.answer, roles) == ("42", ["rereader"])
    assert "44" not in result.solution and result.steps[0].rejected[0].repaired


@pytest.mark.parametrize("misreading", ["There are 6 boxes.\nThe answer is: 6", says(-3), says(4.5)])
def test_a_doubted_answer_loses_a_tie(misreading):
    result, _ = solve({"attempts": 2}, rereader=misreading)
    assert result.answer == "42" and result.steps[0].reason


def test_a_number_that_does_not_matter_costs_one_more_attempt():
    result, roles = solve(problem=f"It is 9 o'clock. {PROBLEM}")
    assert (result.answer, len(roles)) == ("42", 3)


def test_a_small_budget_buys_a_second_attempt_only_where_it_could_matter():
    one = solve({"attempts": 1})[0].usage.tokens
    budget = {"budget_tokens": int(2.5 * one)}
    assert solve(budget)[1] == ["rereader"]
    for first in (says(4.5), CutOff(says(4))):
        result, roles = solve(budget, rereader=first)
        assert (result.answer, roles) == ("42", ["rereader", "stepwise"])


def test_a_spent_limit_keeps_the_answer_so_far():
    result, roles = solve({"budget_calls": 1})
    assert (result.answer, roles) == ("42", ["rereader"]) and "limit on calls" in result.stopped


def test_an_answer_that_breaks_the_rules_confirms_nothing_and_a_proven_one_ends_it():
    wrong, right = "The answer is: 4 * 6", "The answer is: 4 * 6 * 1 * 1"
    task = Game24Task(numbers=(1, 1, 4, 6))
    result, roles = solve(problem="Make 24 of 1 1 4 6.", task=task, rereader=wrong, stepwise=wrong, free=right)
    assert (result.answer, len(roles)) == ("4 * 6 * 1 * 1", 3)


def test_a_task_with_tools_is_worked_by_the_methodology_loop():
    result, roles = solve(
        problem="Which river?",
        task=TextTask(passages=("The river is the Elbe.",)),
        selector="Methodology: Conclusion, or else Retrieval",
        retrieval="```python\nprint(search('river'))\n```",
        conclusion=lambda call: "The answer is: " + ("Elbe" if "Elbe" in call.prompt else "unknown"),
    )
    assert (result.answer, result.votes, roles.count("retrieval")) == ("Elbe", {"Elbe": 2}, 2)


@pytest.mark.parametrize(
    ("name", "own", "sent"),
    [("m", None, [0, 0, 0, 0.7]), ("m", 0.7, [0.7] * 4), ("qwq", None, [None] * 4)],
)
def test_the_first_readings_are_cooled_unless_the_temperature_is_not_ours_to_choose(name, own, sent):
    with chat_server(lambda _: says(len(server.requests))) as server:
        lm = mr.lm(name, api_base=server.url, temperature=own, cache=False)
        with dspy.context(lm=lm):
            mr.Auto(attempts=5)(problem=PROBLEM)
    temperatures = [request.get("temperature") for request in server.requests]
    assert [*temperatures[:3], temperatures[-1]] == sent
