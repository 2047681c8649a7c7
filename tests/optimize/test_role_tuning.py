"""Tuning a role on its own calls."""

import re

import dspy
import pytest

import metareason as mr
from metareason.metrics import Game24Task
from metareason.optimize.role_cases import check_listing
from metareason.optimize.role_tuning import learn_roles
from metareason.programs.baselines import CoT
from metareason.signatures.mdtoc import GAME24_LISTINGS
from support.learner import TIP, learner, number, problems, taught, working
from support.scripted import scripted
from support.training import learn, only_candidate

PLANS = {"planner": "Objective: it\nConcepts:\n1. Combine.", "sub_planner": "Sub concepts:\n1. Try."}
PUZZLES = [
    dspy.Example(
        problem=f"Make 24 from 1, 2, 9 and {n}.", answer="24", task=Game24Task(numbers=(1, 2, 9, n))
    ).with_inputs("problem", "task")
    for n in (30, 31, 32, 33)
]


def mover(**scripts):
    """It lists one legal move and one illegal one, and a second legal one once its prompt has been changed."""

    def generator(call):
        *_, a, b = re.search(r"left are ([\d ]+)\.", call.last)[1].split()
        moves = [f"{b} + {a} = {int(b) + int(a)}", "77 + 1 = 78"]
        if TIP in call.system or not any(demo.state in call.prompt for demo in GAME24_LISTINGS):
            moves.append(f"{b} - {a} = {int(b) - int(a)}")
        return "\n".join(moves)

    return scripted(**PLANS, generator=generator, solver=r"\boxed{1}", reflector=TIP, **scripts)


def searcher():
    return mr.MDToC("game24", t=2, backtracks=0)


def test_a_listing_is_scored_on_legal_and_distinct_lines():
    arguments = {"calculations_so_far": "", "alternatives": 4}
    listing = check_listing(PUZZLES[0].task, arguments, "2 + 1 = 3\n1 + 2 = 3\n9 * 2 = 19\n9 - 1 = 8\n9 - 2 = 7")
    assert (len(listing.lines), listing.legal, listing.distinct) == (4, 3, ["2 + 1 = 3", "9 - 1 = 8"])
    assert listing.faults == ["1 + 2 = 3 leads to the same state as 2 + 1 = 3.", "9 * 2 is 18, not 19."]


def test_with_no_writer_the_generator_gets_its_own_legal_moves_as_demonstrations(tmp_path):
    lm, start = mover(), searcher()
    mr.save(only_candidate(learn(learn_roles, start, lm, PUZZLES)), tmp_path / "tuned.json")
    demos = mr.load(tmp_path / "tuned.json").calculation.generator.demos
    assert {demo.rule for demo in demos} == {demo.rule for demo in GAME24_LISTINGS} and len(demos) == 2
    assert all(re.fullmatch(r"\d+ \+ \d+ = \d+", demo.calculation) and "77" not in demo.calculation for demo in demos)
    assert start.calculation.generator.demos == list(GAME24_LISTINGS)
    assert len(lm.engine.calls_of("planner")) == len(PUZZLES)  # No trial ran the rest of the program.


def test_with_a_writer_the_generator_is_told_why_its_moves_were_illegal():
    lm, writer = mover(), mover()
    tuned = only_candidate(learn(learn_roles, searcher(), lm, PUZZLES, reflection_model=writer, trials=1))
    assert tuned.calculation.generator.signature.instructions == TIP
    assert "77 + 1 is no legal move" in writer.engine.calls[0].prompt
    assert len(lm.engine.calls_of("planner")) == len(PUZZLES)


def test_the_evaluator_learns_from_steps_that_code_proved_and_refuted():
    def evaluator(call):
        has_seen_a_rejection = "Correct: no" in "".join(call.messages[:-1])
        return "Correct: no" if has_seen_a_rejection and "+ 1 = 7" in call.last else "Correct: yes"

    lm = learner(
        **PLANS,
        generator=lambda call: f"Calculation: {number(call.last)} + 1 = 7\nFinished: yes",
        evaluator=evaluator,
        solver=lambda call: working(number(call.last)),
    )
    tuned = only_candidate(learn(learn_roles, mr.MDToC(c_min=1, c_max=1, t=1), lm, problems(4), trials=1))
    approval, rejection = tuned.calculation.evaluator.demos
    assert (approval.correct, rejection.correct) == (True, False) and "101" in rejection.reason


@pytest.mark.parametrize("has_writer", [False, True])
def test_a_conclusion_is_tuned_on_its_score(has_writer):
    def conclusion(call):
        return working(number(call.last), number(call.last) % 4 < 2 or taught(call))

    lm = learner(selector="Methodology: Analysis", analysis="It is a sum.", conclusion=conclusion)
    learned = learn(learn_roles, mr.CoM(k=2), lm, problems(8), trials=1, teacher=lm if has_writer else None)
    tuned = only_candidate(learned).reasoners["conclusion"]
    assert TIP in tuned.signature.instructions if has_writer else [demo.answer for demo in tuned.demos] == ["70100"]
    assert len(lm.engine.calls_of("analysis")) == 8


@pytest.mark.parametrize(
    ("program", "roles"),
    [(CoT(), None), (mr.Auto(), None), (mr.MDToC("game24", faithful=True), None), (searcher(), ["planner"])],
)
def test_a_program_with_no_such_role_costs_nothing(program, roles):
    lm = mover()
    learned = learn(learn_roles, program, lm, PUZZLES, roles=roles)
    assert not (learned.candidates or learned.notes or lm.engine.calls)


def test_demonstrations_that_gain_nothing_give_no_candidate():
    lm = learner(selector="Methodology: Analysis", analysis="It is a sum.", conclusion=lambda call: working(100))
    learned = learn(learn_roles, mr.CoM(k=2), lm, problems(4))
    assert not learned.candidates and "nothing that was tried" in learned.notes[0]


@pytest.mark.parametrize(("calls", "found"), [(3, 0), (22, 1)])
def test_when_the_budget_ends_it_returns_what_it_has(calls, found):
    assert len(learn(learn_roles, searcher(), mover(), PUZZLES, calls=calls).candidates) == found
