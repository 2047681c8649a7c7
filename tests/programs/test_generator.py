"""The generator's prompt where it lists moves, and where it does not."""

import dspy
import pytest

import metareason as mr
from metareason.evaluate.problems import Caller
from metareason.evaluate.report.figures import _calculations
from metareason.evaluate.solving import Solver
from metareason.metrics import Game24Task
from metareason.signatures import Generate
from metareason.signatures.mdtoc import GAME24_LISTINGS
from support.everyone import answers_42

TASK = Game24Task(numbers=(4, 4, 6, 8))
PUZZLE = dspy.Example(problem="Make 24 from 4, 4, 6 and 8.", answer="24", task=TASK)


def play(program, moves="4 + 8 = 12"):
    lm = answers_42(generator=moves)
    with dspy.context(lm=lm):
        return Solver(Caller(program))(PUZZLE), lm.engine.calls_of("generator")


@pytest.mark.parametrize(("demo", "moves"), list(zip(GAME24_LISTINGS, (1, 2), strict=True)))
def test_each_worked_example_is_legal_and_follows_its_rule(demo, moves):
    task = Game24Task(numbers=demo.state.strip(".").split()[4:])
    lines = demo.calculation.splitlines()
    assert {(line.count("="), task.check_step(line).holds) for line in lines} == {(moves, True)}
    assert len({task.check_step(line).state for line in lines}) == len(lines)
    assert task.listing_hint(demo.state) == demo.rule and "=" not in demo.rule


def test_a_listing_asks_for_one_thing_and_shows_the_example_of_its_rule():
    _, (of_four, of_three, *_) = play(mr.MDToC("game24"))
    for call, demo in zip((of_four, of_three), GAME24_LISTINGS, strict=True):
        assert len(call.messages) == 3 and demo.calculation in call.messages[1]
        assert "only the calculation" not in call.prompt and "exactly once" not in call.prompt


def test_a_program_that_was_saved_with_the_single_step_prompt_lists_alike(tmp_path):
    old = mr.MDToC("game24")
    old.calculation.generator.signature, old.calculation.generator.demos = Generate, []
    mr.save(old, tmp_path / "old.json")
    assert play(mr.load(tmp_path / "old.json"))[1] == play(mr.MDToC("game24"))[1]


def test_mathematics_has_one_prompt_under_every_preset():
    def prompts(preset):
        lm = answers_42()
        with dspy.context(lm=lm):
            mr.MDToC(preset, c_min=1, c_max=1, sc_max=1, c_s=2, t=1)(problem="What is 6 * 7?")
        return lm.engine.calls_of("generator")

    assert prompts("game24") == prompts("math")
    assert {(call.system, len(call.messages)) for call in prompts("math")} == {(Generate.instructions, 1)}


def test_a_dropped_line_is_repaired_by_nothing_and_is_counted_even_beside_a_duplicate():
    moves = "9 + 8 = 17\n4 + 8 = 12\n7 + 7 = 14\n8 + 4 = 12\n6 + 4 = 11\n5 + 5 = 10"
    record, _ = play(mr.MDToC("game24", t=1, backtracks=0), moves)
    counts = _calculations([record])
    assert (counts.accepted, counts.rejected_by_code, counts.repaired_by_code, counts.repaired_by_retry) == (2, 4, 1, 0)
