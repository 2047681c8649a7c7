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
    assert "Think first.\n" in first.prompt and "\nNever guess." in first.prompt
    assert program.selector.signature.instructions == tuned


def test_all_roles_share_a_prefix_that_only_grows():
    calls = calls_of(mr.CoM(interpreter=False, tools=[divmod]), "Analysis", "Validation", "Reflection", "Conclusion")
    known, history, _ = calls[2].prompt.partition("[Analysis]\nNoted.")
    assert history and [call.prompt.startswith(known + history) for call in calls[2:]] == [True] * 6


def test_a_role_reads_its_own_instruction_after_the_history():
    program = mr.CoM(interpreter=False)
    *_, selection, conclusion = calls_of(program, "Analysis", "Conclusion")
    last = program.methodologies()[-1]
    assert last.when in selection.prompt.partition("Noted.")[2]
    assert last.what in conclusion.prompt.partition("Noted.")[2]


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
