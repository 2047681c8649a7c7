"""The learners of examples, on our programs and on ordinary DSPy ones."""

import json
import re

import dspy
import pytest
from pydantic import BaseModel

import metareason as mr
from metareason.programs.baselines import CoT
from metareason.programs.core.examples import NearestExamples
from support import ROOT, learner
from support.scripted import scripted
from support.tickets import RULES, Route, number, reply, router, tickets


class Desk(dspy.Module):
    """It passes its input on by another name."""

    def __init__(self):
        self.route = dspy.ChainOfThought("message -> team")

    def forward(self, ticket):
        return self.route(message=ticket)


class Wrapped(dspy.Module):
    def __init__(self):
        self.route = mr.Auto(Route)

    def forward(self, ticket):
        return dspy.Prediction(team=self.route(ticket=ticket).team)


PROGRAMS = {
    "predict": (lambda: dspy.Predict(Route), {}),
    "chain-of-thought": (lambda: dspy.ChainOfThought("ticket -> team"), {}),
    "auto": (lambda: mr.Auto(Route), {}),
    "cot": (lambda: CoT(Route), {}),
    "own": (Desk, {"cls": Desk}),
    "nested": (Wrapped, {"cls": Wrapped}),
}


def compile_with(lm, program, examples=None, optimizer="auto", **options):
    with dspy.context(lm=lm):
        return mr.compile(program, examples or tickets(), optimizer, progress=False, **options)


def prompts_of(program, ticket="Ticket 900 is about my coupon."):
    lm = router()
    with dspy.context(lm=lm):
        assert program(ticket=ticket).team == "marketing"
    return sorted(call.prompt for call in lm.engine.calls)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_default_learns_house_rules_and_the_saved_file_keeps_them(name, tmp_path):
    make, arguments = PROGRAMS[name]
    start = make()
    tuned = compile_with(router(), start)
    outcome = tuned.optimization
    assert (outcome.verdict, outcome.after.accuracy) == ("better", 1) and outcome.before.accuracy < 0.4
    assert isinstance(tuned, type(start)) and not any(getattr(each, "examples", None) for each in start.predictors())
    assert "holds training rows" in str(outcome) and outcome.after.tokens > outcome.before.tokens > 0

    mr.save(tuned, tmp_path / "p.json")
    loaded = mr.load(tmp_path / "p.json", **arguments)
    assert prompts_of(loaded) == prompts_of(tuned)
    assert "30/30 = 100.0%" in str(loaded.optimization) and loaded.optimization.verdict == "better"
    assert len(json.loads((tmp_path / "p.json").read_text())["examples"]) == 1
    mr.save(loaded, tmp_path / "again.json")
    again = mr.load(tmp_path / "again.json", **arguments)
    assert (prompts_of(again), str(again.optimization)) == (prompts_of(tuned), str(loaded.optimization))


@pytest.mark.parametrize("name", ["chain-of-thought", "auto"])
def test_no_problem_is_shown_itself_and_no_judging_problem_is_shown_at_all(name):
    lm = router()
    tuned = compile_with(lm, PROGRAMS[name][0]())
    (rows,) = {id(each.examples): each.examples.rows for each in tuned.predictors()}.values()
    trained = {int(n) for n in re.findall(r"Ticket (\d+)", str(rows))}
    for call in lm.engine.calls:
        assert {int(n) for n in re.findall(r"Ticket (\d+)", "".join(call.messages[:-1]))} <= trained
    own = next(n for n in trained if n % 5 == 4)
    for prompt in prompts_of(tuned, f"TICKET {own}  is about my coupon"):
        assert f"Ticket {own} is" not in prompt and "Ticket" in prompt
    assert len(trained) == 23


def test_the_nearest_comes_last_and_one_that_does_not_fit_is_left_out():
    rows = [{"q": q, "a": "x"} for q in ("red apples", "red apple pie " * 9, "blue sky", "red apple")]
    assert [row["q"] for row in NearestExamples(rows, ["q"], 3, 60).nearest({"q": "a red apple"})] == [
        "red apples",
        "red apple",
    ]


def test_checked_working_is_shown_where_the_model_made_some_and_the_gold_answer_elsewhere():
    def solver(call):
        n = learner.number(call.last)
        has_working = any("We add" in message for message in call.messages[:-1])
        return learner.working(n, n % 2 == 0 or has_working)

    tuned = compile_with(scripted(default=solver), CoT(), learner.problems(40), "examples", demos=8)
    assert tuned.optimization.learner == "worked examples" and tuned.optimization.improved
    for row in tuned.solver.examples.rows:
        n = learner.number(row["problem"])
        assert (row["answer"], "working" in row) == (str(70000 + n), n % 2 == 0)


def test_a_reference_solution_is_shown_as_working():
    examples = [each.copy(solution="By the book.").with_inputs("problem") for each in learner.problems(20)]
    lm = learner.learner()
    compile_with(lm, CoT(), examples, "examples")
    assert any("By the book.\nThe answer is" in call.prompt for call in lm.engine.calls)


def test_a_later_stage_is_shown_its_own_inputs_with_the_gold_label():
    class Staged(dspy.Module):
        def __init__(self):
            self.route = dspy.Predict("text, tone -> team")

        def forward(self, ticket):
            return self.route(text=ticket, tone="calm")

    tuned = compile_with(router(), Staged())
    assert tuned.optimization.improved
    assert {(row["tone"], row["team"]) for row in tuned.route.examples.rows} == {("calm", t) for t in RULES.values()}


def test_a_plain_predictor_with_only_labels_needs_no_pass_over_the_training_rows():
    lm = router()
    outcome = compile_with(lm, dspy.Predict(Route)).optimization
    assert len(lm.engine.calls) == 2 * outcome.before.n


def test_an_embedder_finds_the_nearest_and_loading_asks_for_it(tmp_path):
    embedder = dspy.Embedder(lambda texts: [[topic in text for topic in RULES] for text in texts], caching=False)
    tuned = compile_with(router(), dspy.Predict(Route), embedder=embedder, demos=1)
    mr.save(tuned, tmp_path / "p.json")
    with pytest.raises(mr.InputError, match="embedder="):
        mr.load(tmp_path / "p.json")
    assert prompts_of(mr.load(tmp_path / "p.json", embedder=embedder)) == prompts_of(tuned)


class Order(BaseModel):
    item: str
    count: int


def test_rows_with_pydantic_values_are_shown_alike_before_and_after_saving(tmp_path):
    examples = [dspy.Example(text=f"{n} pens", order=Order(item="pen", count=n)).with_inputs("text") for n in range(12)]
    lm = scripted(default="<order><item>pen</item><count>1</count></order>")
    signature = dspy.Signature("text -> order: Order", custom_types={"Order": Order})
    candidate = compile_with(lm, dspy.Predict(signature), examples).optimization.candidate
    mr.save(candidate, tmp_path / "p.json")
    with dspy.context(lm=lm):
        orders = [each(text="one pen").order.count for each in (candidate, mr.load(tmp_path / "p.json"))]
    assert orders == [1, 1] and lm.engine.calls[-1] == lm.engine.calls[-2] and len(lm.engine.calls[-1].messages) > 2


def test_a_metric_needs_no_labels():
    examples = [each.without("team").with_inputs("ticket") for each in tickets(30)]
    lm = scripted(
        default=lambda call: reply(call, "legal" if number(call) % 3 == 0 or call.messages[1:] else "billing")
    )
    tuned = compile_with(lm, dspy.Predict(Route), examples, metric=lambda gold, pred: 0.8 * (pred.team == "legal"))
    assert tuned.optimization.improved and {row["team"] for row in tuned.examples.rows} == {"legal"}


def test_the_sample_of_format_2_opens_whole():
    loaded = mr.load(ROOT / "tests/fixtures/program-format-2/routing.json")
    assert len(prompts_of(loaded)) == 2 and loaded.optimization.verdict == "better" and loaded.policy.fitted_on


def test_dspys_own_file_keeps_the_rows_or_is_refused(tmp_path):
    tuned, fresh = compile_with(router(), CoT(Route), tickets(30)), CoT(Route)
    tuned.save(tmp_path / "state.json")
    fresh.load(tmp_path / "state.json")
    assert prompts_of(fresh) == prompts_of(tuned)
    with pytest.raises(mr.InputError, match=r"metareason\.save"):
        compile_with(router(), dspy.Predict(Route), tickets(30)).save(tmp_path / "stock.json")


def test_a_plain_predictor_keeps_its_sampling_and_its_earlier_rows(tmp_path):
    first = compile_with(router(), dspy.Predict(Route, temperature=0.0), tickets(30))
    mr.save(compile_with(router(), first, tickets(40)[30:]).optimization.candidate, tmp_path / "p.json")
    loaded = mr.load(tmp_path / "p.json")
    assert loaded.config == {"temperature": 0.0} and len(loaded.examples) == len(first.examples) + 4
    with pytest.raises(mr.InputError, match="no setting 'budget_tokens'"):
        mr.load(tmp_path / "p.json", budget_tokens=1)


def test_a_row_that_lacks_a_retrieved_input_is_still_the_problem_itself():
    rows = [{"question": "Why?", "answer": "x"}, {"context": "A guide.", "question": "How?", "answer": "y"}]
    found = NearestExamples(rows, ["context", "question"], 2, 99).nearest({"context": "A guide.", "question": "why"})
    assert found == rows[1:]


def test_a_typed_row_is_shown_as_its_own_call_would_be_with_any_reference_solution():
    rows, lm = [each.copy(solution="By the book.").with_inputs("ticket") for each in tickets(12)], router()
    compile_with(lm, CoT(Route), rows, demos=1)
    shown = next(call.messages[:2] for call in lm.engine.calls if len(call.messages) > 1)
    assert re.fullmatch(r"Ticket: Ticket \d+ is about my \w+\.\|Reasoning: By the book\.\nTeam: \w+", "|".join(shown))
