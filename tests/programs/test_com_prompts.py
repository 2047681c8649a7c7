import dspy
import pytest

import metareason as mr
from support.scripted import scripted


def calls_of(program, *choices, problem="What is six times seven?"):
    lm = scripted(selector=[f"Methodology: {name}" for name in choices], conclusion=r"\boxed{42}", default="Noted.")
    with dspy.context(lm=lm):
        program(problem=problem)
    return lm.engine.calls


def test_a_reasoner_is_sent_its_own_what_and_the_selector_none():
    for call in calls_of(mr.CoM(), "Analysis", "Validation", "Conclusion"):
        sent = [each.name.lower() for each in mr.CoM().methodologies() for _ in range(call.prompt.count(each.what))]
        assert sent == ([] if call.role == "selector" else [call.role])


@pytest.mark.parametrize("line", ["{}: {}", "- **{}**: {}", "3. {}: {}"])
def test_a_tuned_selector_describes_only_what_it_offers_and_keeps_its_advice(line):
    program = mr.CoM(interpreter=False)
    whens = {each.name: each.when for each in program.methodologies()}
    tuned = "\n".join(["Think first.", *(line.format(*pair) for pair in whens.items()), "Never guess."])
    program.selector.signature = program.selector.signature.with_instructions(tuned)
    first, _, second, _ = calls_of(program, "Analysis", "Conclusion")
    assert {name for name in whens if whens[name] not in first.prompt} == {"Retrieval", "Conclusion"}
    assert {name for name in whens if whens[name] not in second.prompt} == {"Retrieval"}
    assert first.system.startswith("Think first.") and first.system.endswith("Never guess.")
    assert program.selector.signature.instructions == tuned


def test_fixed_text_comes_first_and_the_history_only_grows():
    program = mr.CoM(interpreter=False, tools=[divmod])
    choices = ("Analysis", "Validation", "Reflection", "Conclusion")
    _, second, third, fourth = (call.prompt for call in calls_of(program, *choices) if call.role == "selector")
    known = second.partition("\n\nOn a new line")[0]
    assert known.endswith("[Analysis]\nNoted.") and third.startswith(known) and fourth.startswith(known)
    fixed = second.partition("What is six")[0]
    assert "divmod(" in fixed and calls_of(program, *choices, problem="Name a prime.")[2].prompt.startswith(fixed)


def test_every_call_opens_with_the_users_own_instruction_once():
    program = mr.CoM(signature=dspy.Signature("problem -> product: int", "Multiply with care."))
    for call in calls_of(program, "Analysis", "Conclusion"):
        assert call.system.startswith("Multiply with care.") and call.prompt.count("Multiply with care.") == 1


def test_code_that_the_signature_asks_for_is_returned_and_not_run():
    with dspy.context(lm=scripted(default="Code:\n```python\nprint(6 * 7)\n```")):
        result = mr.CoM(signature="request -> code", k=1)(request="Print six times seven.")
    assert (result.code, result.steps[0].output) == ("print(6 * 7)", None)


def test_a_plan_is_not_taken_for_an_output_of_free_text():
    with dspy.context(lm=scripted(selector="Methodology: Analysis", default="First, greet the customer.")):
        result = mr.CoM(signature="complaint -> reply", budget_calls=2)(complaint="It came late.")
    assert (result.steps[0].name, result.reply) == ("Analysis", None)
