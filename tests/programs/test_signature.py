"""A program with the user's own signature, in place of `dspy.ChainOfThought`."""

import asyncio
import json
from datetime import date
from typing import Annotated, Literal

import dspy
import pytest
from dspy import lm15
from pydantic import BaseModel, Field

import metareason as mr
from metareason.metrics import task_from_dict
from metareason.runtime.scope import within
from support.everyone import answers_42
from support.learner import learner, problems, tune
from support.manual import blocks
from support.scripted import scripted

TOTAL = "context, question -> total: int"
ASKED = {"context": "A crate holds 6 rows of 7.", "question": "How many?"}


class Split(BaseModel):
    each: float = Field(gt=0)
    payers: list[str]


class Share(dspy.Signature):
    """Split the bill evenly."""

    bill: str = dspy.InputField(desc="as printed")
    people: int = dspy.InputField(default=2)
    split: Split = dspy.OutputField(desc="in euros")


SPLIT = r'\boxed{\{"each": 4.5, "payers": ["A", "B"]\}}'


def ask(program, lm, **inputs):
    with dspy.context(lm=lm), within(in_order=True):
        return program(**inputs)


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM, mr.SelfConsistency])
def test_it_takes_the_inputs_and_returns_the_output(kind):
    lm = answers_42()
    result = ask(kind(signature=TOTAL), lm, **ASKED)
    assert result.total == 42 and type(result.total) is int and result.reasoning
    assert result.confidence is None if kind is mr.CoM else 0 < result.confidence < 1
    assert all(text in call.last for call in lm.engine.calls for text in ASKED.values())


@pytest.mark.parametrize(
    ("kind", "same", "wrong", "value"),
    [
        (int, [r"\boxed{1,200}", r"\boxed{\$1200.00}", "It is 1200 eggs."], r"\boxed{1200.5}", 1200),
        (float, [r"\boxed{\frac{1}{2}}", "The answer is: 0.50", r"\boxed{5e-1}"], r"\boxed{x}", 0.5),
        (bool, [r"\boxed{\text{No}}", r"\boxed{false}", "The answer is: **False**."], r"\boxed{7}", False),
        (Literal["odd", "even"], [r"\boxed{\text{Even}}", "Answer: even", "even"], r"\boxed{prime}", "even"),
        (list[int], [r"\boxed{[2, 3]}", r"\boxed{2, 3}", "```json\n[2,3.0]\n```"], r"\boxed{[a]}", [2, 3]),
        (list[str], [r'\boxed{["a b"]}', r"\boxed{[\text{a b}]}", '["a b"]'], "I cannot tell.", ["a b"]),
        (list[float], [r"\boxed{[\frac{1}{2}, 3]}", r"\boxed{\{0.5, 3\}}", "[0.5,3]"], r"\boxed{[2^x, 3]}", [0.5, 3]),
        (Literal["a", "b"] | None, [r"\boxed{A}", r"\boxed{a}", "Answer: a"], r"\boxed{c}", "a"),
        (str, [r"\boxed{AT\&T}", r'\boxed{"AT&T"}', r"\boxed{\text{AT&T}}"], "", "AT&T"),
        (str, [r"\boxed{\text{New York}}", r"\boxed{New York}", "The answer is: new york"], "", "New York"),
        (
            Split,
            [SPLIT, r'\boxed{"payers": ["A", "B"], "each": 4.50}', '```json\n{"each":4.5,"payers":["A","B"]}\n```'],
            SPLIT.replace("4.5", "-1"),
            Split(each=4.5, payers=["A", "B"]),
        ),
    ],
)
def test_the_vote_is_on_the_typed_value(kind, same, wrong, value):
    signature = dspy.Signature({"question": (str, dspy.InputField()), "value": (kind, dspy.OutputField())})
    lm = scripted(solver=[*same, *[wrong] * 4])
    result = ask(mr.SelfConsistency(7, signature=signature), lm, question="Well?")
    assert (result.value, type(result.value), list(result.votes.values())) == (value, type(value), [3])


def test_the_signatures_words_and_defaults_reach_the_model():
    lm = scripted(default=SPLIT)
    assert ask(mr.Auto(signature=Share), lm, bill="9.00").split == Split(each=4.5, payers=["A", "B"])
    assert all(words in lm.engine.calls[0].prompt for words in ("evenly", "as printed", "in euros", "People: 2"))


def test_several_outputs_vote_together():
    lm = scripted(default=r'\boxed{{"total": 42, "even": true}}')
    result = ask(mr.Auto(signature="question -> total: int, even: bool"), lm, question="6 * 7?")
    assert (result.total, result.even) == (42, True)


def test_with_no_answer_or_too_little_confidence_the_output_is_none():
    assert ask(mr.Auto(2, signature=TOTAL), scripted(default="Who knows?"), **ASKED).total is None
    split = scripted(default=[r"\boxed{42}", r"\boxed{41}"])
    result = ask(mr.SelfConsistency(2, signature=TOTAL, min_confidence=0.9), split, **ASKED)
    assert (result.total, result.best_guess) == (None, "42")


def test_it_can_be_awaited():
    with dspy.context(lm=answers_42()):
        assert asyncio.run(mr.CoM(signature="question -> answer: int").acall(question="6 * 7?")).answer == 42


@pytest.mark.parametrize("signature", ["question", "question -> total: nonsense", 5, {"properties": 1}, "question ->"])
def test_a_bad_signature_is_refused(signature):
    with pytest.raises(mr.InputError, match="signature"):
        mr.Auto(signature=signature)


def test_a_missing_input_is_named():
    with pytest.raises(mr.InputError, match="context, question"):
        ask(mr.Auto(signature=TOTAL), answers_42(), question="How many?")


def test_it_loads_without_the_users_class_or_with_it(tmp_path):
    mr.save(mr.Auto(signature=Share), tmp_path / "share.json")
    first, second = scripted(default=SPLIT), scripted(default=SPLIT)
    assert ask(mr.load(tmp_path / "share.json"), first, bill="9.00").split.payers == ["A", "B"]
    assert type(ask(mr.load(tmp_path / "share.json", signature=Share), second, bill="9.00").split) is Split
    assert first.engine.calls == second.engine.calls


@pytest.mark.parametrize(
    ("kind", "wrong", "right", "value"),
    [
        (date, "soon", "2024-05-01", date(2024, 5, 1)),
        (Annotated[int, Field(ge=1, le=5)], "9", "3", 3),
        (tuple[int, int], '["x"]', "[1, 2]", (1, 2)),
    ],
)
def test_a_loaded_program_keeps_its_types_and_bounds(tmp_path, kind, wrong, right, value):
    signature = dspy.Signature({"question": (str, dspy.InputField()), "value": (kind, dspy.OutputField())})
    mr.save(mr.SelfConsistency(3, signature=signature), tmp_path / "typed.json")
    lm = scripted(solver=[rf"\boxed{{{each}}}" for each in (wrong, wrong, right)])
    assert ask(mr.load(tmp_path / "typed.json"), lm, question="Well?").value == value


@pytest.mark.parametrize("schema", ["x", "[]", '{"$ref": "#/$defs/Absent"}', '{"properties": 1}'])
def test_a_stored_task_with_a_bad_schema_is_refused(schema):
    with pytest.raises(mr.InputError, match="json_schema"):
        task_from_dict({"kind": "typed", "json_schema": schema})


def test_a_part_of_a_method_takes_no_signature():
    with pytest.raises(mr.InputError, match="signature"):
        mr.ConceptTree(signature=TOTAL)


def test_a_saved_file_cannot_name_a_module_to_import(tmp_path):
    mr.save(mr.Auto(signature=TOTAL), file := tmp_path / "total.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"settings": {"signature": "question -> a: this.s"}}))
    with pytest.raises(mr.InputError, match="JSON schema"):
        mr.load(file)


class Bills(dspy.Module):
    def __init__(self):
        super().__init__()
        self.share = mr.SelfConsistency(2, signature=Share)

    def forward(self, bill):
        return dspy.Prediction(answer=self.share(bill=bill).split)


def test_it_nests_optimizes_saves_and_loads(tmp_path):
    lm, examples = scripted(default=SPLIT), [dspy.Example(bill="An earlier bill").with_inputs("bill")]
    with dspy.context(lm=lm):
        tuned = dspy.BootstrapFewShot(lambda gold, result, trace: result.answer.each == 4.5, max_labeled_demos=0)
        mr.save(tuned.compile(Bills(), trainset=examples), tmp_path / "bills.json")
    assert type(ask(mr.load(tmp_path / "bills.json", cls=Bills), lm, bill="9.00").answer) is Split
    assert "An earlier bill" in lm.engine.calls[-1].messages[0]


def test_a_notebook_shows_the_tree_with_the_models_words_as_text():
    page = ask(mr.MDToC(), answers_42(solver=r"<script>x</script> \boxed{42}"), problem="6 * 7?")._repr_html_()
    assert page.count("<summary>sub_concept") == 2 and "&lt;script&gt;" in page and "<script>" not in page


def test_an_image_goes_with_every_prompt():
    lm, kinds = answers_42(), []

    def complete(request):
        kinds.append(request.messages[-1].parts[-1].type)
        return lm15.Response(None, request.model, lm15.Message.assistant(r"\boxed{42}"), "stop", lm15.Usage())

    lm.engine.complete = complete
    picture = dspy.Image("data:image/png;base64,iVBORw0KGgo=")
    assert ask(mr.Auto(signature="picture: dspy.Image -> count: int"), lm, picture=picture).count == 42
    assert set(kinds) == {"image"}


def test_a_run_takes_examples_with_the_signatures_fields(tmp_path):
    examples = [{"bill": "9.00", "split": Split(each=each, payers=["A", "B"])} for each in (4.5, 5)]
    with dspy.context(lm=scripted(default=SPLIT)):
        result = mr.run(mr.Auto(signature=Share), examples, out=tmp_path)
    assert [record.outcome for record in result.records()] == ["right", "wrong"]
    assert task_from_dict(result.records()[0].task).same('{"each": 1, "payers": []}', '{"payers": [], "each": 1.0}')


def test_compile_takes_them_too():
    examples = [dspy.Example(case=each.problem, total=int(each.answer)) for each in problems(20)]
    tuned = tune(mr.SelfConsistency(1, signature="case -> total: int"), "bootstrap", learner(), examples)
    assert tuned.optimization.improved and ask(tuned, learner(), case=problems()[11].problem).total == 70111


def test_the_guide(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mr, "lm", lambda name: answers_42())
    try:
        exec(blocks("programs", "python")[0], {})
    finally:
        dspy.configure(lm=None)
    assert capsys.readouterr().out.split() == ["42", "0.960404041", "1.0", "42"]
