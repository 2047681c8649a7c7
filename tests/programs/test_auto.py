"""Auto's ways of making an attempt, its weighing of them, and when it stops."""

import dspy
import pytest

import metareason as mr
from metareason.metrics import Game24Task, MathTask, TextTask
from metareason.programs.core.attempts import Attempt
from metareason.programs.core.policy import Policy
from metareason.runtime.errors import InputError
from metareason.runtime.scope import scope, within
from support import ROOT
from support.everyone import answers_42
from support.scripted import CutOff, chat_server, scripted

PROBLEM = "How many eggs are in 6 boxes of 7?"


def says(answer):
    return f"There are 6 boxes of 7.\nThe answer is: {answer}"


def solve(program=None, problem=PROBLEM, task=None, **scripts):
    lm = answers_42(**scripts)
    with dspy.context(lm=lm), within(in_order=True):
        result = (program or mr.Auto())(problem=problem, task=task)
    return result, [call.role for call in lm.engine.calls]


def test_two_attempts_that_agree_end_it():
    result, roles = solve(rereader=says("42.0"))
    assert roles == ["stepwise", "rereader"]
    assert (result.answer, result.votes, result.stopped) == ("42", {"42": 2}, "the answer led by 2")
    assert (result.confidence, result.calibrated) == (pytest.approx(0.96, abs=0.005), False)
    assert sum(each.tokens for each in result.attempts) == result.usage.tokens


def test_a_split_vote_goes_on_until_one_answer_leads_by_two():
    result, roles = solve(stepwise=[says(1), says(42)])
    assert (roles, result.votes) == (["stepwise", "rereader", "free", "stepwise"], {"42": 3, "1": 1})


def test_sixteen_attempts_are_within_reach_and_a_tie_is_told():
    result, roles = solve(mr.Auto(ways="sample"), stepwise=[says(n % 2 + 1) for n in range(20)])
    assert (len(roles), result.answer, result.votes) == (16, "1", {"1": 8, "2": 8})
    assert result.stopped == "no attempt was left; a tie goes to the earlier answer"


def test_attempts_that_it_is_sure_to_need_run_at_once():
    with chat_server(says(42), latency=0.2) as server, dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)):
        mr.Auto()(problem=PROBLEM)
    assert server.most_in_flight == len(server.requests) == 2


@pytest.mark.parametrize(
    ("answers", "min_confidence", "wave"),
    [("", None, 2), ("ab", None, 2), ("aba", None, 1), ("aa", None, 0), ("aa", 0.99, 4), ("ab" * 7 + "c", None, 1)],
)
def test_a_wave_is_the_fewest_attempts_that_could_end_it(answers, min_confidence, wave):
    assert (
        len(Policy().next_ways([Attempt("sample", each, 9) for each in answers], MathTask(), 16, min_confidence))
        == wave
    )


def test_a_wave_holds_no_attempt_that_a_sound_one_would_make_needless():
    flawed = [Attempt("sample", "a", 9), Attempt("reread", "b", 9, {"refuted": 1})]
    assert Policy(lead=1.5).next_ways(flawed, MathTask(), 16) == ["free"]
    fitted = Policy(odds={"agreeing": 1, "length": 1})
    assert len(fitted.next_ways([Attempt("sample", "a", 9)] * 2, MathTask(), 16, min_confidence=0.9)) == 1


def test_it_spends_until_it_is_sure_enough_or_else_abstains():
    result, roles = solve(mr.Auto(min_confidence=0.99))
    assert (result.answer, len(roles)) == ("42", 6) and result.confidence >= 0.99
    result, roles = solve(mr.Auto(4, min_confidence=0.95), free=says(41), rereader=says(41))
    assert (result.answer, result.best_guess, result.stop_reason, len(roles)) == (None, "42", "abstained", 4)


def test_attempts_that_are_cut_off_cast_no_vote():
    cut = CutOff(says(4))
    result, _ = solve(stepwise=[cut, says(42)], rereader=cut)
    assert result.votes == {"42": 2} and [each.signals.get("cut_off") for each in result.attempts][:3] == [1, 1, None]
    result, _ = solve(mr.Auto(3), default=cut)
    assert (result.answer, result.confidence) == (None, None) and "cut off" in result.stopped


def test_a_doubted_answer_loses_a_tie_and_the_result_says_why():
    result, _ = solve(mr.Auto(2), stepwise=says(-3))
    assert list(result.votes.items()) == [("42", 1), ("-3", 1)] and result.steps[0].reason
    assert result.stopped.endswith("its votes weigh 1.33, against 0.67 for -3")


def test_only_a_fitted_policy_weighs_a_weak_doubt():
    assert solve(mr.Auto(2), stepwise=says(4.5))[0].answer == "4.5"
    assert solve(mr.Auto(2, policy={"weights": {"weakly_doubted": -1}}), stepwise=says(4.5))[0].answer == "42"


def test_a_spent_limit_keeps_the_answer_so_far():
    result, roles = solve(mr.Auto(budget_calls=1))
    assert (result.answer, roles) == ("42", ["stepwise"]) and "limit on calls" in result.stopped


def test_attempts_that_a_limit_never_let_start_are_not_recorded():
    result, roles = solve(mr.Auto(budget_calls=3, policy={"lead": 5}))
    assert len(result.attempts) == len(roles) == 3


def test_an_answer_that_breaks_the_rules_counts_for_nothing_and_a_proved_one_ends_it():
    wrong, right = "The answer is: 4 * 6", "The answer is: 4 * 6 * 1 * 1"
    puzzle = {"problem": "Make 24 of 1 1 4 6.", "task": Game24Task(numbers=(1, 1, 4, 6))}
    result, _ = solve(**puzzle, stepwise=wrong, rereader=wrong, free=right)
    assert (result.votes, result.confidence, len(result.attempts)) == ({"4 * 6 * 1 * 1": 1}, 1, 3)
    assert solve(**puzzle, default=right)[1] == ["stepwise"]
    result, _ = solve(mr.Auto(2), **puzzle, default=wrong)
    assert result.answer is None and "rules" in result.stopped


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
    ("way", "role"), [("free", "free"), ("program", "coding"), ("loop", "selector"), ("concept", "planner")]
)
def test_what_a_saved_program_learned_reaches_the_model_by_every_way(way, role):
    program, lm = mr.load(ROOT / "tests/fixtures/program-format-1/tuned-auto.json", ways=[way]), answers_42()
    with dspy.context(lm=lm):
        assert program(problem=PROBLEM).votes == {"42": 2}
    assert f"A tip for the {role}." in lm.engine.calls_of(role)[0].prompt


def test_the_way_think_asks_for_more_effort():
    result, _ = solve(
        mr.Auto(2, ways="sample,think"), stepwise=lambda _: says(1 + (scope().preferred_thinking == "high"))
    )
    assert [each.answer for each in result.attempts] == ["1", "2"]


def test_the_reviewer_reads_the_solutions_of_a_split_vote():
    scripts = {
        "stepwise": f"By counting. {says(41)}",
        "reviewer": lambda call: f"Answer: {42 * ('By counting' in call.prompt)}",
    }
    result, roles = solve(mr.Auto(2, review=True), **scripts)
    assert (result.answer, result.votes, roles[-1]) == ("42", {"42": 2, "41": 1}, "reviewer")
    assert "reviewer" in result.stopped and "reviewer" not in solve(mr.Auto(review=True))[1]


def test_a_users_own_way_votes_and_is_named_in_the_saved_file(tmp_path):
    def lookup(problem, task):
        return 42

    result, roles = solve(mr.Auto(ways=[lookup, "sample"]))
    assert (result.votes, roles) == ({"42": 2}, ["stepwise"])
    mr.save(mr.Auto(ways=[lookup, "sample"]), tmp_path / "p.json")
    assert solve(mr.load(tmp_path / "p.json", ways=[lookup, "sample"]))[0].votes == {"42": 2}
    with pytest.raises(InputError, match="'own:lookup' is missing"):
        solve(mr.load(tmp_path / "p.json"))


def test_a_way_that_the_policy_lacks_is_used():
    result, _ = solve(mr.Auto(ways="think,sample,reread,free", policy={"lead": 3}))
    assert [each.way for each in result.attempts] == ["think", "sample", "reread"]


def test_a_way_with_a_plain_predictor_draws_new_samples_and_is_counted():
    def plain(problem, task):
        return dspy.Predict("problem -> answer")(problem=problem)

    with dspy.context(lm=scripted(cache=True, default=[f"<answer>{n}</answer>" for n in range(4)])):
        result = mr.Auto(4, ways=[plain], budget_calls=9)(problem=PROBLEM)
    assert (result.votes, result.usage.calls) == (dict.fromkeys("0123", 1), 4)


def test_a_module_can_be_a_way(tmp_path):
    mr.save(mr.Auto(ways=[mr.CoM()]), tmp_path / "p.json")
    result, roles = solve(mr.load(tmp_path / "p.json", ways=[mr.CoM()]))
    assert (result.votes, roles.count("conclusion")) == ({"42": 2}, 2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ways": "sample,guess"}, "no way 'guess'"),
        ({"ways": []}, "ways"),
        ({"ways": [lambda **_: 1, lambda **_: 2]}, "Two ways"),
        ({"policy": {"lead": "nan"}}, "policy"),
        ({"policy": {"order": ["guess"]}}, "no way 'guess'"),
    ],
)
def test_a_bad_setting_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        mr.Auto(**settings)


def test_a_policy_that_was_fitted_on_another_model_warns_once_and_is_not_calibrated(caplog):
    program = mr.Auto(policy=Policy(model="server/other"))
    with dspy.context(lm=answers_42()):
        assert not any(program(problem=PROBLEM).calibrated for _ in range(2))
    assert caplog.text.count("fitted on server/other") == 1


@pytest.mark.parametrize(("role", "calibrated"), [("rereader", False), ("coding", False), ("reviewer", True)])
def test_another_model_in_any_role_that_it_uses_ends_the_calibration(role, calibrated):
    lm, other = answers_42(), answers_42()
    other.model = "server/other"
    with dspy.context(lm=lm):
        program = mr.Auto(policy=Policy(order=("reread", "program"), model=lm.model), review=True, models={role: other})
        assert program(problem=PROBLEM).calibrated is calibrated
