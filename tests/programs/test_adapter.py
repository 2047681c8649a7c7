"""Our adapter, and DSPy's own under our programs."""

import json
import re

import dspy
import pytest
from dspy.utils import DummyLM

import metareason as mr
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import BranchError
from metareason.runtime.scope import within
from metareason.signatures import Evaluate, Generate, Plan, Refine, Select, Solve, WriteProgram
from support.scripted import CutOff, chat_server, scripted

PROBLEM = "What is six times seven?"
LATEX = r"\frac{1}{2} \times 8 \neq \beta \right) < 5"
INPUTS = {
    Plan: {"fewest": 2, "most": 3},
    Evaluate: {"new_calculation": "6 * 7 = 42"},
    Select: {"options": ["Analysis", "Coding"]},
}


def ask(signature, lm, **more):
    with dspy.context(lm=lm):
        return Role("asked", signature)(problem=PROBLEM, **INPUTS.get(signature, {}), **more)


@pytest.mark.parametrize(
    ("signature", "reply", "read"),
    [
        (Solve, r"So \boxed{4}", {"working": r"So \boxed{4}", "answer": "4"}),
        (Solve, rf"{LATEX}, so \boxed{{\frac{{1}}{{2}}}}", {"answer": r"\frac{1}{2}"}),
        (Solve, "<think>It is \\boxed{3}.</think>The answer is: 4", {"working": "The answer is: 4", "answer": "4"}),
        (Solve, f"<working>{LATEX}</working><answer>4</answer>", {"working": LATEX, "answer": "4"}),
        (Solve, "[[ ## working ## ]]\nAdd.\n[[ ## answer ## ]]\n4 [[ ## completed ## ]]", {"answer": "4"}),
        (Generate, f"Calculation: {LATEX}\nFinished: Yes.", {"calculation": LATEX, "finished": True}),
        (Generate, "6 * 7 = 42", {"calculation": "6 * 7 = 42", "finished": False}),
        (
            Plan,
            f"**Objective:** x\n\n### Concepts:\n- {LATEX}\n- Add.",
            {"objective": "x", "concepts": [LATEX, "Add."]},
        ),
        (Plan, "Find x.\n1) Halve\n   it.\n2) Add.", {"objective": "Find x.", "concepts": ["Halve it.", "Add."]}),
        (Evaluate, "No, it adds.", {"correct": False, "reason": "it adds."}),
        (Evaluate, "correct: True.", {"correct": True}),
        (Select, "I would use **coding** here.", {"methodology": "Coding"}),
    ],
)
def test_a_reply_is_read_leniently_at_no_extra_call(signature, reply, read):
    lm = scripted(asked=reply)
    result = ask(signature, lm)
    assert {name: result[name] for name in read} == read and len(lm.engine.calls) == 1


@pytest.mark.parametrize(
    ("signature", "reply"),
    [(Solve, ""), (Solve, "<think>Hmm.</think>"), (Evaluate, "Perhaps."), (Select, "Dreaming"), (Plan, "Objective: x")],
)
def test_an_unusable_reply_is_asked_for_three_times_even_with_the_cache_on(signature, reply):
    lm = scripted(cache=True, asked=reply)
    with pytest.raises(BranchError, match="unusable"):
        ask(signature, lm)
    assert len(lm.engine.calls) == 3


def test_a_cut_off_reply_is_refused_when_it_comes_from_the_cache_too():
    lm = scripted(cache=True, asked=CutOff("The answer is: 12"))
    for _ in range(2):
        with pytest.raises(BranchError, match="cut off"):
            ask(Solve, lm)
    assert len(lm.engine.calls) == 2


def test_demonstrations_are_earlier_turns_and_keep_their_latex():
    lm = scripted(asked="The answer is: 42")
    ask(Solve, lm, demos=[dspy.Example(problem="What is half of 8?", working=LATEX, answer="4")])
    shown, worked, asked = lm.engine.calls[0].messages
    assert "half of 8" in shown and LATEX in worked and PROBLEM in asked


@pytest.mark.parametrize(("name", "framed"), [("llama.cpp/m", True), ("m", False)])
def test_a_grammar_goes_only_to_an_engine_that_takes_one(name, framed):
    with chat_server("Reason: Sums.\nMethodology: Coding") as server:
        ask(Select, mr.lm(name, api_base=server.url, cache=False))
    assert ("Coding" in server.requests[0].get("grammar", "")) == framed


@pytest.mark.parametrize(
    ("name", "most", "told"), [("llama.cpp/m", 1, []), ("llama.cpp/m", 2, ["1 to 2"]), ("m", 1, ["1"])]
)
def test_the_model_is_told_how_many_items_to_give_unless_a_grammar_fixes_it(name, most, told):
    with chat_server("Sub concepts:\n1. First find the product.") as server:
        ask(Refine, mr.lm(name, api_base=server.url, cache=False), plan="Multiply.", fewest=1, most=most)
    assert re.findall(r"Give (.*) sub concept", server.requests[0]["messages"][1]["content"]) == told


def test_llama_cpp_continues_the_working_as_its_own_reply():
    with chat_server("6 * 7 = 42\nThe answer is: 42") as server:
        result = ask(Solve, mr.lm("llama.cpp/m", api_base=server.url, cache=False), working_so_far="6 * 7 = 42")
    assert server.requests[0]["messages"][-1] == {"role": "assistant", "content": "6 * 7 = 42"}
    assert result.working.count("6 * 7") == 1


@pytest.mark.parametrize("echo", ["", "Calculation: 2 * 3 = 6\nCalculation:"])
def test_llama_cpp_writes_the_next_calculation_after_its_earlier_ones(echo):
    with chat_server(f"{echo} 6 * 7 = 42\nFinished: yes") as server:
        lm = mr.lm("llama.cpp/m", api_base=server.url, cache=False)
        ask(Generate, lm)
        result = ask(Generate, lm, calculations_so_far="2 * 3 = 6")
    first, second = (request["messages"] for request in server.requests)
    assert second == [*first[:-1], {"role": "assistant", "content": "Calculation: 2 * 3 = 6\nCalculation:"}]
    assert (result.calculation, result.finished) == ("6 * 7 = 42", True)


def test_llama_cpp_begins_a_program_with_the_words_asked_for():
    with chat_server('"Rome"))\n```') as server:
        lm = mr.lm("llama.cpp/m", api_base=server.url, cache=False)
        result = ask(WriteProgram.with_instructions('Search. Begin with "print(search("'), lm)
    assert server.requests[0]["messages"][-1]["content"] == "```python\nprint(search("
    assert 'print(search("Rome"))' in result.working


ADAPTERS = [None, dspy.XMLAdapter, dspy.ChatAdapter, dspy.JSONAdapter]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_mdtoc_runs_on_dspys_dummy_model(adapter):
    branch = [
        {"sub_concepts": ["Use the table."]},
        {"calculation": "6 * 7 = 42", "finished": True},
        {"correct": True, "reason": "It holds."},
        {"working": "That is all.", "answer": "42"},
    ]
    lm = DummyLM([{"objective": "the product", "concepts": ["Multiply.", "Add."]}, *branch, *branch, {"answer": "42"}])
    with dspy.context(lm=lm, adapter=adapter and adapter()), within(in_order=True):
        result = mr.MDToC(faithful=True)(problem=PROBLEM)
    assert (result.votes, result.usage.calls, result.usage.unparsable) == ({"42": 2}, 10, 0)
    assert [concept.text for concept in result.steps[0].children] == ["Multiply.", "Add."]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_com_runs_on_dspys_dummy_model(adapter):
    lm = DummyLM(
        [
            {"reason": "To begin.", "methodology": "validation"},
            {"working": "Two factors.", "result": "a product"},
            {"working": "Multiply them.", "answer": "42"},
        ]
    )
    with dspy.context(lm=lm, adapter=adapter and adapter()):
        result = mr.CoM(k=2)(problem=PROBLEM)
    assert (result.answer, [step.name for step in result.steps]) == ("42", ["Validation", "Conclusion"])


@pytest.mark.parametrize("adapter", ADAPTERS[1:])
def test_a_stock_adapter_is_metered_and_takes_no_cut_off_reply(adapter):
    whole = json.dumps({"working": "Multiply.", "answer": "42"})
    lm = scripted(solver=[CutOff(whole.replace("42", "4")), whole])
    with dspy.context(lm=lm, adapter=adapter()):
        result = PROGRAMS["cot"]()(problem=PROBLEM)
    assert (result.answer, result.usage.cut_off, result.paid.calls) == ("42", 1, len(lm.engine.calls))
