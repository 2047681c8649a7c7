"""What counts as a vote, and how sure a result may claim to be."""

import dspy
import pytest
from dspy.utils.callback import BaseCallback

import metareason as mr
from metareason.metrics import Game24Task
from metareason.programs.baselines import CoT
from metareason.programs.core.role import roles
from metareason.runtime.errors import InputError
from metareason.runtime.scope import within
from support.everyone import answers_42
from support.scripted import CutOff, scripted

PROBLEM = "What is six times seven, less nothing?"
# Nothing here shows how the answer follows from the slip, so code cannot carry its correction through.
SLIP = "6 * 7 = 41.\nSome are eaten.\n\\boxed{15}"
SOUND = "There are forty-two.\n\\boxed{42}"


def corrects_itself(call):
    return SOUND if "had a fault" in call.last else SLIP


def solve(program, lm, **inputs):
    with dspy.context(lm=lm), within(in_order=True):
        return program(problem=PROBLEM, **inputs)


def rejections(result):
    return [each for root in result.steps for step in root.walk() for each in step.rejected]


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC])
def test_a_withdrawn_answer_is_no_dissent(kind):
    result = solve(kind(), answers_42(default=corrects_itself))
    assert (result.answer, result.votes, result.decision) == ("42", {"42": 2}, "")
    assert result.confidence == solve(kind(), answers_42()).confidence
    assert "forty-two" in result.solution and "= 41" not in result.solution


def test_the_working_shown_is_one_that_the_checks_do_not_refute():
    result = solve(mr.Auto(2), scripted(stepwise=SLIP.replace("15", "42"), rereader=SOUND))
    assert result.votes == {"42": 2} and result.solution == SOUND


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        ("6 * 7 = 44\nThe answer is: 44", "corrected by code, and then held"),
        (corrects_itself, "rejected by code, redone by the model, and then held"),
        (
            lambda call: "Then 2 + 2 = 5. Some are eaten.\n\\boxed{15}" if "fault" in call.last else SLIP,
            "rejected by code, redone by the model, and refuted again",
        ),
        (lambda call: CutOff("Hm") if "fault" in call.last else SLIP, "rejected by code"),
    ],
)
def test_a_rejection_says_who_changed_the_working_and_whether_it_held(reply, summary):
    assert rejections(solve(mr.Auto(1), scripted(default=reply)))[0].summary == summary


@pytest.mark.parametrize(
    ("program", "votes", "calls"), [(mr.SelfConsistency(5), 1, 5), (mr.Auto(ways="sample"), 1, 2), (mr.Auto(), 2, 2)]
)
def test_identical_requests_at_temperature_0_are_one_vote(program, votes, calls):
    result = solve(program, answers_42().copy(temperature=0))
    assert (result.votes, result.usage.calls) == ({"42": votes}, calls)


def test_at_temperature_0_no_way_is_tried_twice():
    result = solve(mr.Auto(), scripted(stepwise=r"\boxed{1}", default=SOUND).copy(temperature=0))
    assert (result.votes, result.usage.calls) == ({"42": 2, "1": 1}, 3)


@pytest.mark.parametrize("kind", [mr.CoM, CoT])
def test_a_program_that_takes_no_vote_has_a_confidence_only_where_code_can_judge(kind):
    assert solve(kind(), answers_42()).confidence is None
    puzzle = Game24Task(numbers=(1, 1, 4, 6))
    assert solve(kind(min_confidence=1), answers_42(default=r"\boxed{4 * 6 * 1 * 1}"), task=puzzle).confidence == 1


@pytest.mark.parametrize(
    ("program", "temperature"),
    [
        (mr.CoM(min_confidence=0.5), 1),
        (mr.Auto(min_confidence=1), 1),
        (mr.Auto(2, min_confidence=0.97), 1),
        (mr.Auto(budget_calls=2, min_confidence=0.97), 1),
        (mr.MDToC(min_confidence=0.99), 1),
        (mr.SelfConsistency(9, min_confidence=0.95), 0),
    ],
)
def test_a_min_confidence_that_cannot_be_reached_is_refused_before_any_call(program, temperature):
    lm = answers_42().copy(temperature=temperature)
    with pytest.raises(InputError, match="min_confidence"):
        solve(program, lm)
    assert lm.engine.calls == []


@pytest.mark.parametrize(
    ("program", "reply", "reason"),
    [
        (mr.Auto(), SOUND, "settled"),
        (mr.Auto(1), SOUND, "finished"),
        (mr.Auto(budget_calls=1), SOUND, "budget"),
        (mr.Auto(2), CutOff(SOUND), "cut_off"),
        (mr.Auto(2), "I would rather not.", "no_answer"),
    ],
)
def test_why_it_stopped_is_data(program, reply, reason):
    assert solve(program, scripted(default=reply)).stop_reason == reason


def test_mdtoc_calls_its_parts_as_modules():
    called = []

    class Listening(BaseCallback):
        def on_module_start(self, call_id, instance, inputs):
            called.append(type(instance).__name__)

    class Mine(mr.VerifiedCalculation):
        def forward(self, *args, **kwargs):
            called.append("my forward")
            return super().forward(*args, **kwargs)

    program = mr.MDToC()
    program.calculation = Mine()
    with dspy.context(callbacks=[Listening()]):
        assert solve(program, answers_42()).answer == "42"
    assert {"ConceptTree", "Mine", "my forward", "MajorityReview"} <= set(called)


def test_a_step_holds_its_calls_and_cannot_be_changed():
    [step] = solve(mr.Auto(1), answers_42()).steps
    [call] = step.calls
    assert (call.role, call.arguments["problem"], call.working) == ("stepwise", PROBLEM, step.text)
    with pytest.raises(ValueError, match="frozen"):
        step.text = ""


def test_auto_builds_only_the_roles_that_it_calls_and_keeps_what_others_learned(tmp_path):
    assert [role.name for role in roles(mr.Auto())] == ["stepwise", "rereader", "free"]
    tuned = mr.Auto(ways="sample,program")
    [coding] = [role for role in roles(tuned) if role.name == "coding"]
    coding.signature = coding.signature.with_instructions("Use fractions.")
    mr.save(tuned, tmp_path / "tuned.json")
    mr.save(mr.load(tmp_path / "tuned.json", ways=["reread"]), tmp_path / "other.json")
    assert "stepwise" not in (tmp_path / "other.json").read_text("utf-8")
    lm = answers_42()
    solve(mr.load(tmp_path / "other.json", ways=["program"]), lm)
    assert "Use fractions." in lm.engine.calls[0].prompt
