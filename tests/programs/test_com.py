import os
import re

import dspy
import pytest

import metareason as mr
from metareason.metrics import TextTask
from metareason.runtime.sandbox import can_run_code
from support.scripted import CutOff, chat_server, scripted

PROBLEM = "What is six times seven?"
runs_code = pytest.mark.skipif(not can_run_code(), reason="this system cannot confine a program")


def model(*choices, **scripts):
    selector = [f"Reason: Time for step {number}.\nMethodology: {name}" for number, name in enumerate(choices, 1)]
    return scripted(**{"selector": selector, "conclusion": "The answer is: 42", "default": "Noted.", **scripts})


def solve(lm, **settings):
    with dspy.context(lm=lm):
        return mr.CoM(**settings)(problem=PROBLEM)


def names(result):
    return [step.name for step in result.steps]


def program(code, guess="41"):
    return f"```python\n{code}\n```\nResult: {guess}"


def test_the_loop_ends_at_conclusion():
    lm = model("Analysis", "Validation", "Conclusion", analysis="Two factors.", validation="They check out.")
    result = solve(lm, faithful=True)
    assert [each.role for each in lm.engine.calls] == [
        *("selector", "analysis", "selector", "validation", "selector", "conclusion")
    ]
    assert (result.answer, result.stopped, result.steps[0].reason) == ("42", "concluded", "Time for step 1.")
    for asked in lm.engine.calls[-2:]:
        assert asked.last.index(PROBLEM) < asked.last.index("Two factors.") < asked.last.index("They check out.")


def test_the_selector_sees_each_when_and_what_and_the_reasoner_hears_its_reason():
    lm = model("Analysis", "Conclusion")
    solve(lm, faithful=True, interpreter=False, tools={"search": str})
    selector, analysis = lm.engine.calls[:2]
    assert selector.system == analysis.system and "Time for step 1." in analysis.last
    for each in mr.CoM().methodologies():
        assert each.when in selector.last and each.what in selector.system
        assert (each.what in analysis.last) == (each.name == "Analysis")


@runs_code
@pytest.mark.parametrize("interpreter", [False, True])
def test_a_guess_at_the_output_is_asked_for_only_where_it_will_stand(interpreter):
    lm = model("Coding", "Conclusion")
    solve(lm, interpreter=interpreter)
    assert ("what you expect it to print" in lm.engine.calls[1].last) != interpreter


def test_a_methodology_may_come_again_after_another():
    chosen = ["Validation", "Reflection", "Validation", "Conclusion"]
    assert names(solve(model(*chosen))) == chosen


@pytest.mark.parametrize("faithful", [False, True])
def test_later_rounds_hear_of_a_false_equation_unless_faithful(faithful):
    lm = model("Analysis", "Conclusion", analysis="We know that 6 * 7 = 44, or so it seems.")
    assert bool(solve(lm, faithful=faithful).steps[0].rejected) != faithful
    assert ("42" in lm.engine.calls[-1].last) != faithful


@runs_code
def test_a_dspy_tool_is_described_and_called_like_a_function():
    tool = dspy.Tool(lambda code: len(code), name="size", desc="Counts letters.")
    lm = model("Coding", "Conclusion", coding=program("print(size('EUR'))"))
    assert solve(lm, tools=[tool]).steps[0].output == "3"
    assert "size(code)  # Already defined. Counts letters." in lm.engine.calls[1].last


@pytest.mark.parametrize(("settings", "rounds"), [({}, 8), ({"k": 3}, 3), ({"k": 1}, 1)])
def test_round_k_is_forced_to_conclude(settings, rounds):
    result = solve(model("Analysis"), faithful=True, **settings)
    assert names(result) == ["Analysis"] * (rounds - 1) + ["Conclusion"] and result.answer == "42"


@pytest.mark.parametrize("choice", ["Conclusion", "Retrieval", "Dreaming"])
def test_what_is_not_offered_cannot_be_chosen_in_round_1(choice):
    assert names(solve(model(choice), k=2)) == ["Analysis", "Conclusion"]


def test_a_selector_that_repeats_itself_is_moved_on():
    result = solve(model("Analysis"), interpreter=False)
    assert names(result) == ["Analysis", "Coding", "Analysis", "Conclusion"] and "moved on" in result.steps[1].reason


def test_without_conclusion_the_answer_comes_from_the_last_step():
    result = solve(model("Analysis", analysis="So the answer is 42."), k=1, without="Conclusion")
    assert (names(result), result.answer) == (["Analysis"], "42")


def test_a_reasoner_that_fails_costs_only_its_round():
    result = solve(model("Analysis", "Conclusion", analysis=""))
    assert ([step.kind for step in result.steps], result.answer) == (["failure", "methodology"], "42")


def test_only_the_last_step_is_asked_for_again_when_it_is_cut_off():
    lm = model("Analysis", "Conclusion", analysis=CutOff("Fact 9:"), conclusion=[CutOff("So"), "The answer is: 42"])
    result = solve(lm)
    assert (result.usage.roles["analysis"].calls, result.usage.roles["conclusion"].calls) == (1, 2)
    assert result.answer == "42"


@runs_code
def test_real_output_replaces_the_guess():
    lm = model("Coding", "Conclusion", coding=program("print(math.prod([600, 7]) + 1)", guess="9999"))
    assert solve(lm).steps[0].output == "4201"
    for asked in lm.engine.calls[-2:]:
        assert "4201" in asked.last and "9999" not in asked.last


def test_without_the_interpreter_the_guess_stands():
    lm = model("Coding", "Conclusion", coding=program("print(600 * 7)", guess="9999"))
    assert solve(lm, interpreter=False).steps[0].output is None
    assert "9999" in lm.engine.calls[-1].last and "4200" not in lm.engine.calls[-1].last


@runs_code
@pytest.mark.parametrize(("code", "said"), [("1 / 0", "ZeroDivisionError"), ("while True: pass", "(?i)time")])
def test_a_failed_program_shows_its_error_and_not_its_guess(code, said):
    lm = model("Coding", "Conclusion", coding=program(code, guess="9999"))
    error = solve(lm, timeout=1).steps[0].error
    assert re.search(said, error)
    assert error in lm.engine.calls[-1].last and "9999" not in lm.engine.calls[-1].last


@runs_code
def test_code_runs_in_another_process_without_the_users_environment(monkeypatch):
    monkeypatch.setenv("MY_OWN_SETTING", "private")
    code = f"import os\nprint(os.getpid() == {os.getpid()}, os.environ.get('MY_OWN_SETTING'))"
    assert solve(model("Coding", "Conclusion", coding=program(code))).steps[0].output == "False None"


@runs_code
def test_a_program_calls_the_users_own_function():
    asked = []

    def rate(currency: str) -> float:
        """Yen for one unit."""
        asked.append(currency)
        return 160.5

    lm = model("Coding", "Conclusion", coding=program("print(2 * rate('EUR'))"))
    assert (solve(lm, tools=[rate]).steps[0].output, asked) == ("321.0", ["EUR"])
    assert "rate(currency: str)" in lm.engine.calls[1].last and "Yen for one unit." in lm.engine.calls[1].last


@runs_code
def test_retrieval_is_offered_once_there_is_a_search_tool():
    lm = model("Retrieval", "Conclusion", retrieval=program("print(search('six'))"))
    result = solve(lm, tools={"search": lambda words: f"all about {words}"})
    assert (result.steps[0].name, result.steps[0].output) == ("Retrieval", "all about six")


@runs_code
@pytest.mark.parametrize(("queries", "searches"), [("abcd", 3), ("aabc", 2)])
def test_searching_goes_on_only_while_it_finds_something_new(queries, searches):
    lm = model("Retrieval", retrieval=[program(f"print(search('{query}'))") for query in queries])
    result = solve(lm, tools={"search": lambda words: f"all about {words}"})
    assert names(result) == ["Retrieval"] * searches + ["Conclusion"]


@runs_code
def test_a_passage_is_never_taken_for_the_answer():
    lm = model("Retrieval", retrieval=program("print(search('six'))"))
    assert solve(lm, tools={"search": lambda words: "Chapter 9"}, budget_calls=2).answer is None


def test_a_users_own_file_replaces_the_seven(tmp_path):
    file = tmp_path / "mine.md"
    file.write_text("## Rough guess\nWhen: first.\nWhat: Estimate it.\n\n## Verdict\nWhen: last.\nWhat: Decide it.\n")
    lm = model("Verdict", rough_guess="About forty.", verdict="The answer is: 42")
    result = solve(lm, methodologies=file)
    assert (names(result), result.answer) == (["Rough guess", "Verdict"], "42")
    assert "Estimate it." in lm.engine.calls[0].prompt
    assert not any("Reflection" in each.prompt for each in lm.engine.calls)


def test_a_reasoners_own_model_beats_that_of_all_reasoners():
    main, reasoners, closer = (model("Analysis", "Conclusion") for _ in range(3))
    solve(main, models={"conclusion": closer, "reasoner": reasoners})
    seen = [{each.role for each in lm.engine.calls} for lm in (main, reasoners, closer)]
    assert seen == [{"selector"}, {"analysis"}, {"conclusion"}]


@pytest.mark.parametrize(("own", "sent"), [(None, 0.2), (0.7, 0.7)])
def test_it_samples_at_the_papers_temperature_unless_the_user_set_one(own, sent):
    with chat_server("The answer is: 4") as server:
        lm = mr.lm("m", api_base=server.url, temperature=own, cache=False)
        with dspy.context(lm=lm):
            mr.CoM(k=2)(problem="What is 2 + 2?")
    assert {request["temperature"] for request in server.requests} == {sent}


SENTENCE = "Evidence: a map.\n\nConclusion: The capital that was asked about is the city of Paris."


@pytest.mark.parametrize("program", [mr.CoM(k=1), mr.Auto(1)])
@pytest.mark.parametrize(
    ("reply", "calls"),
    [(SENTENCE, 2), (f"{TextTask().answer_hint} {SENTENCE}", 2), (f"{SENTENCE}\nAnswer: Paris", 1), ("Paris", 1)],
)
def test_only_working_that_ends_on_a_sentence_is_asked_for_its_short_answer(program, reply, calls):
    lm = scripted(default=lambda call: "Paris." if "In a few words" in call.prompt else reply)
    with dspy.context(lm=lm):
        result = program(problem="Which is the capital of France?", task=TextTask())
    assert (result.answer, result.usage.calls) == ("Paris", calls)
