"""Our adapter, and DSPy's own under our programs."""

import json
import re
from dataclasses import replace
from typing import Literal
from unittest.mock import patch

import dspy
import pytest
from dspy.utils import DummyLM
from pydantic import BaseModel

import metareason as mr
import metareason.signatures
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import BranchError
from metareason.runtime.models.profile import SMALL_MODEL_OPENINGS, ModelProfile
from metareason.runtime.scope import within
from metareason.signatures import Evaluate, Generate, Plan, Select, Solve, WriteProgram
from support.scripted import CutOff, scripted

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
        (Evaluate, "No, it adds.", {"correct": False, "working": "No, it adds."}),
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


def test_a_reply_is_never_asked_for_again_unchanged():
    lm = scripted(asked=[CutOff("So"), "", r"\boxed{42}"])
    assert ask(Solve, lm).answer == "42"
    assert len({call.prompt for call in lm.engine.calls}) == 3


@pytest.mark.parametrize("name", metareason.signatures.__all__)
def test_no_prompt_holds_a_placeholder_and_answers_are_asked_for_in_a_box(name):
    signature = getattr(metareason.signatures, name)
    inputs = dict.fromkeys(signature.input_fields, "x") | {"options": ["A", "B"], "fewest": 1, "most": 2}
    asked = PlainAdapter().format(signature, [], inputs).messages[-1].text
    assert not re.search(r"\.\.\.|…|: ?[(<\[]|\{\w", asked)
    assert ("\\boxed{}" in asked) == ("answer" in signature.output_fields)


def asked_of(profile, signature, reply, **inputs):
    """The one request that a model with this profile gets, and what is read from its reply."""
    lm, requests = scripted(asked=reply), []
    complete = lm.engine.complete
    lm.engine.complete = lambda request: requests.append(request) or complete(request)
    with patch("metareason.programs.adapter.plain.profile_of", return_value=profile):
        result = ask(signature, lm, **inputs)
    return requests[0], result


@pytest.mark.parametrize("grammar", [True, False])
def test_crutches_go_only_to_a_model_whose_profile_asks_for_them(grammar):
    profile = ModelProfile(grammar=grammar, prefill=grammar, openings={"objective": "Find"})
    request, result = asked_of(profile, Plan, "Objective: Find x.\nConcepts:\n1. Add.\n2. Halve.")
    assert ("grammar" in (request.config.extensions or {})) == grammar
    assert (request.messages[-1].text == "Objective: Find") == grammar and result.objective == "Find x."


def test_the_solver_is_asked_the_same_with_or_without_grammars():
    crutches = ModelProfile(grammar=True, prefill=True, openings=SMALL_MODEL_OPENINGS)
    with_crutches, _ = asked_of(crutches, Solve, r"So \boxed{42}")
    without, _ = asked_of(ModelProfile(), Solve, r"So \boxed{42}")
    assert replace(with_crutches, model=without.model) == without


@pytest.mark.parametrize(("prefill", "role"), [(True, "assistant"), (False, "user")])
@pytest.mark.parametrize("echo", ["", "6 * 7 = 42\n"])
def test_working_is_continued_with_or_without_prefill(prefill, role, echo):
    reply = rf"{echo}So \boxed{{42}}"
    request, result = asked_of(ModelProfile(prefill=prefill), Solve, reply, working_so_far="6 * 7 = 42\n")
    assert request.messages[-1].role == role and "6 * 7 = 42" in request.messages[-1].text
    assert result.working == "6 * 7 = 42\nSo \\boxed{42}"


def test_with_prefill_a_program_begins_with_the_words_asked_for():
    signature = WriteProgram.with_instructions('Search. Begin with "print(search("')
    request, result = asked_of(ModelProfile(grammar=True, prefill=True), signature, '"Rome"))\n```')
    assert request.messages[-1].text == "```python\nprint(search(" and 'print(search("Rome"))' in result.working


@pytest.mark.parametrize(
    ("signature", "rest", "opening", "field", "value"),
    [
        (Select, " Count them.\nMethodology: Coding", "Reason:", "reason", "Count them."),
        (WriteProgram, "print(42)\n```", "```python\n", "working", "```python\nprint(42)\n```"),
    ],
)
def test_with_prefill_a_reply_opens_in_the_form_that_is_asked_for(signature, rest, opening, field, value):
    request, result = asked_of(ModelProfile(prefill=True), signature, rest)
    assert (request.messages[-1].role, request.messages[-1].text) == ("assistant", opening)
    assert result[field] == value


def test_structured_output_is_for_choices_and_not_for_mathematics():
    profile = ModelProfile(structured_output=True)
    request, result = asked_of(profile, Select, r'{"reason": "Find \frac{1}{2}.", "methodology": "Coding"}')
    assert "Coding" in str(request.config.response_format)
    assert (result.reason, result.methodology) == (r"Find \frac{1}{2}.", "Coding")
    assert not asked_of(profile, Generate, "6 * 7 = 42")[0].config.response_format


class Point(BaseModel):
    x: int
    y: float


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (int, "**Value:** 12.", 12),
        (float | None, "Value: 0.5", 0.5),
        (list[int], "Value: [2, 3, 5]", [2, 3, 5]),
        (list[int], "Value:\n1. 2\n2. 3", [2, 3]),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (Literal["odd", "even"], "Value: **even**", "even"),
        (Point, 'Value:\n```json\n{"x": 1, "y": 2.5}\n```', Point(x=1, y=2.5)),
        (list[Point], '{"value": [{"x": 1, "y": 2}]}', [Point(x=1, y=2)]),
    ],
)
def test_an_output_may_have_any_type_and_a_demonstration_of_it_reads_back(kind, reply, value):
    signature = dspy.Signature({"problem": (str, dspy.InputField()), "value": (kind, dspy.OutputField())})
    lm = scripted(asked=reply)
    assert ask(signature, lm, demos=[{"problem": "An earlier one.", "value": value}]).value == value
    assert PlainAdapter().parse(signature, lm.engine.calls[0].messages[1]) == {"value": value}


def test_an_image_reaches_the_model_but_text_never_becomes_one():
    signature = dspy.Signature("problem, picture: dspy.Image -> answer")
    picture = dspy.Image("data:image/png;base64,iVBORw0KGgo=")
    prompt = PlainAdapter().format(signature, [], {"problem": str(picture), "picture": picture})
    assert [part.type for part in prompt.messages[-1].parts] == ["text", "image", "text"]


ADAPTERS = [None, dspy.XMLAdapter, dspy.ChatAdapter, dspy.JSONAdapter]


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_mdtoc_runs_on_dspys_dummy_model(adapter):
    plan = [
        {"objective": "the product", "concepts": ["Multiply.", "Add."]},
        *[{"sub_concepts": ["Use the table."]}] * 2,
    ]
    branch = [
        {"calculation": "6 * 7 = 42", "finished": True},
        {"working": "Seven sixes.", "correct": True, "reason": "It holds."},
        {"working": "That is all.", "answer": "42"},
    ]
    lm = DummyLM([*plan, *branch, *branch, {"working": "Both say so.", "answer": "42"}])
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
