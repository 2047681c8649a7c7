"""MDToC's search, on the Game of 24 and on a chain of ordinary calculations."""

import re

import dspy

import metareason as mr
from metareason.metrics import Game24Task
from support.everyone import answers_42

TASK = Game24Task(numbers=(4, 4, 6, 8))


def play(moves, **settings):
    """The generator lists the given moves for each state. Returns the result, and the states asked about."""
    asked = []

    def generate(call):
        [state] = re.findall(r"numbers left are ([\d ]+)\.", call.last)
        asked.append(state.replace("4 4 6 8", "start"))
        return "\n".join(moves.get(asked[-1], ["I see no move."]))

    with dspy.context(lm=answers_42(generator=generate, solver=r"\boxed{4 + 4 + 6 + 8}")):
        return mr.MDToC("game24", **settings)(problem="Make 24 from 4, 4, 6 and 8.", task=TASK), asked


def steps(result):
    return [step for step in result.steps[0].walk() if step.kind == "calculation"]


SOLVING = {"start": ["4 + 8 = 12"], "4 6 12": ["6 - 4 = 2"], "2 12": ["2 * 12 = 24"]}


def test_the_models_moves_are_put_together_and_a_proved_answer_ends_the_search():
    result, asked = play(SOLVING)
    assert (result.answer, result.confidence, asked) == ("(6 - 4) * (4 + 8)", 1, ["start", "4 6 12", "2 12"])
    assert result.usage.roles.keys() == {"planner", "sub_planner", "generator"}


def test_a_line_may_hold_the_last_two_moves_and_both_are_checked():
    last_two = ["6 - 4 = 2, 2 + 12 = 24", "6 - 4 = 2, 2 * 13 = 26", "6 - 4 = 2, 2 * 12 = 24"]
    result, asked = play({"start": ["4 + 8 = 12"], "4 6 12": last_two})
    assert (result.answer, asked) == ("(6 - 4) * (4 + 8)", ["start", "4 6 12"])
    assert [step.kind for step in result.steps[0].walk() if step.rejected] == ["calculation", "failure"]


def test_code_finds_no_move_that_the_model_did_not_propose():
    result, _ = play(SOLVING | {"2 12": ["2 + 12 = 14", "12 - 2 = 10"]})
    assert result.answer is None and "rules" in result.stopped
    assert [step.reason for step in steps(result) if step.text == "2 + 12 = 14"] == ["a dead end"]


def test_one_state_is_never_taken_in_twice():
    result, asked = play(SOLVING | {"start": ["4 + 8 = 12", "8 + 4 = 12 (left: 4 6 12)"]})
    assert asked.count("4 6 12") == 1 and len(steps(result)) == 3


def test_an_illegal_move_is_dropped_and_a_wrong_value_corrected():
    result, _ = play(SOLVING | {"start": ["4 + 8 = 13", "9 + 8 = 17"]})
    assert TASK.proves(result.answer)
    assert [(each.text, each.repaired) for step in result.steps[0].walk() for each in step.rejected] == [
        ("4 + 8 = 13", True),
        ("9 + 8 = 17", False),
    ]


def test_it_goes_back_when_a_level_fails():
    moves = SOLVING | {
        "start": ["4 + 4 = 8", "4 + 8 = 12"],
        "6 8 8": ["8 + 8 = 16", "8 - 8 = 0"],
        "4 6 12": ["4 + 6 = 10", "6 - 4 = 2"],
    }
    result, asked = play(moves, c_s=2, t=3)
    assert TASK.proves(result.answer) and set(asked[3:5]) == {"6 16", "0 6"} and "2 12" in asked[5:]
    assert not TASK.proves(play(moves, c_s=2, t=3, backtracks=0)[0].answer)


def test_a_single_chain_goes_back_to_the_calculation_before_a_failure():
    def generate(call):
        if "2 + 2 = 4" in call.last:
            return ""
        return next(replies)

    replies = iter(["1 + 1 = 2", "2 + 2 = 4", "2 * 21 = 42\nFinished: yes"])
    with dspy.context(lm=answers_42(generator=generate)):
        result = mr.MDToC(c_min=1, c_max=1)(problem="What is 42?")
    assert result.solution.startswith("1 + 1 = 2\n2 * 21 = 42\n")


def test_faithful_never_asks_the_checker():
    class Watched(Game24Task):
        def proves(self, answer):
            raise AssertionError

        violation = checkers = check_working = proves

    solved = iter([r"\boxed{4 + 4 + 6 + 8}", r"\boxed{(6 - 4) * (4 + 8)}"])
    lm = answers_42(solver=lambda call: next(solved), reviewer="")
    with dspy.context(lm=lm):
        result = mr.MDToC(faithful=True, budget_calls=99)(problem="Make 24.", task=Watched(numbers=TASK.numbers))
    assert result.answer == "4 + 4 + 6 + 8"
