"""Compiling ends by calibrating, and a calibration belongs to its model, sampling and prompts."""

import dspy
import pytest

import metareason as mr
from support.tickets import Route, noisy, tickets

TICKET = "Ticket 900 is about my coupon."


@pytest.fixture(scope="module")
def compiled():
    lm = noisy(0, 0.3, 0.3)  # Its attempts agree, and are mostly wrong.
    with dspy.context(lm=lm):
        return lm, mr.compile(mr.Auto(Route), tickets(120), progress=False)


def test_it_calibrates_on_the_results_that_it_has(compiled, tmp_path):
    lm, tuned = compiled
    mr.save(tuned, tmp_path / "p.json")
    with dspy.context(lm=lm.copy(rollout_id=3)):
        before, after, loaded = (each(ticket=TICKET) for each in (mr.Auto(Route), tuned, mr.load(tmp_path / "p.json")))
    assert before.confidence > 0.9 and not before.calibrated
    assert 0.2 < after.confidence == loaded.confidence < 0.45 and after.calibrated and loaded.calibrated
    assert "calibrated on" in str(tuned.optimization) and tuned.trained_on


def reworded(program):
    role = program.ways.parts["stepwise"]
    role.signature = role.signature.with_instructions("Guess.")
    return program(ticket=TICKET)


def with_demos(program):
    program.ways.parts["free"].demos = tickets(2)
    return program(ticket=TICKET)


def under(**settings):
    def call(program):
        with dspy.context(lm=dspy.settings.lm.copy(**settings)):
            return program(ticket=TICKET)

    return call


def with_config(program):
    return program(ticket=TICKET, config={"temperature": 1.5})


@pytest.mark.parametrize("change", [reworded, with_demos, under(temperature=1.5), under(top_p=0.5), with_config])
def test_other_sampling_or_prompts_end_the_calibration(compiled, change):
    lm, tuned = compiled
    with dspy.context(lm=lm):
        assert not change(tuned.deepcopy()).calibrated


def test_a_calibration_that_would_make_it_always_abstain_is_left_out():
    with dspy.context(lm=noisy(0, 0.1, 0.1)):
        tuned = mr.compile(mr.Auto(Route, attempts=3, min_confidence=0.95), tickets(60), progress=False)
        assert not tuned(ticket=TICKET).calibrated and "below min_confidence" in str(tuned.optimization)
