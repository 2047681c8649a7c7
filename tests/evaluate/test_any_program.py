"""Runs take whatever `dspy.Evaluate` takes."""

import hashlib
import json
import random
from typing import Literal

import dspy
import numpy as np
import pytest

import metareason as mr
from metareason.cli.run_summary import summary
from metareason.data import fingerprint
from metareason.evaluate import problem_key, read_run, regrade
from metareason.evaluate.identity import describe_run
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.report.comparison import compare
from metareason.evaluate.report.page import page
from metareason.evaluate.report.tables import tables_of
from metareason.programs.core.examples import NearestExamples, give_examples
from metareason.programs.core.nearest import plain_words
from support.scripted import scripted


class Route(dspy.Signature):
    ticket: str = dspy.InputField()
    team: Literal["billing", "tech"] = dspy.OutputField()
    hours: int = dspy.OutputField()


class TwoStages(dspy.Module):
    def __init__(self):
        self.route = dspy.Predict(Route)

    def forward(self, ticket):
        routed = self.route(ticket=ticket)
        return dspy.Prediction(team=routed.team, hours=routed.hours, note="routed")


class Returns(dspy.Module):
    def __init__(self, make):
        self.make = make

    def forward(self, **inputs):
        return self.make(**inputs)


TICKETS = [
    {"ticket": "Refund", "team": "billing", "hours": 2, "source": "mail"},
    {"ticket": "Invoice", "team": "billing", "hours": 3, "source": "mail"},
    {"ticket": "Crash", "team": "tech", "hours": 2, "source": "chat"},
]
ROUTED = "<team>billing</team><hours>2</hours>"
PROGRAMS = {
    "predict": (lambda: dspy.Predict(Route), ROUTED),
    "chain": (lambda: dspy.ChainOfThought(Route), f"<plan>Hm.</plan>{ROUTED}"),
    "own": (TwoStages, ROUTED),
    "ours": (lambda: mr.SelfConsistency(1, signature=Route), r'So \boxed{{"team": "billing", "hours": 2}}'),
}


@pytest.fixture(params=PROGRAMS)
def router(request):
    build, reply = PROGRAMS[request.param]
    with dspy.context(lm=scripted(default=reply)):
        yield build()


def marked(rows, *inputs):
    return [dspy.Example(row).with_inputs(*inputs) for row in rows]


def outcomes(result):
    return [record.outcome for record in result.records()]


@pytest.mark.parametrize("examples", [TICKETS, marked(TICKETS, "ticket")])
def test_without_a_metric_every_output_must_match_its_field(tmp_path, router, examples):
    result = mr.run(router, examples, tmp_path)
    assert outcomes(result) == ["right", "wrong", "wrong"]
    assert result.scores == {"team_right": 2 / 3, "hours_right": 2 / 3}
    assert Caller(router).labels(prepare(examples, router)[2]) == {"team": "tech", "hours": 2}
    assert not any("mail" in call.prompt for call in dspy.settings.lm.engine.calls)
    assert regrade(tmp_path).changes == []
    assert regrade(tmp_path, lambda gold, pred: gold.hours == pred.hours).result.correct == 2
    assert "Refund" in "".join(page(compare([read_run(tmp_path)])))


def test_an_output_without_a_label_is_not_compared(tmp_path, router):
    rows = [{"ticket": "Refund", "team": "billing"}, {"ticket": "Crash", "team": "tech"}, {"ticket": "Hello"}]
    assert outcomes(mr.run(router, rows, tmp_path)) == ["right", "wrong", "unscored"]


def test_a_metric_gets_the_users_example_and_the_programs_prediction(tmp_path, router):
    examples, seen = marked([{"ticket": "Refund", "answer": [1, 2], "task": "triage"}], "ticket"), []

    def metric(gold, pred, trace, pred_name, pred_trace):
        seen.append(gold)
        return dspy.Prediction(score=np.float32(pred.hours / 4), feedback=f"Sent to {pred.team}.")

    (record,) = mr.run(router, examples, tmp_path, metric=metric).records()
    assert seen == examples
    assert (record.score, record.feedback) == (0.5, "Sent to billing.")
    assert {"team": "billing", "hours": 2}.items() <= record.outputs.items()


def test_react_is_scored_on_its_signatures_output(tmp_path):
    program = dspy.ReAct("city -> country", tools=[], max_iters=1)
    submit = {"tool_calls": [{"name": "submit", "args": {"country": "peru"}}]}
    lm = dspy.utils.DummyLM([{"next_thought": "Known.", "tool_calls": submit}], adapter=dspy.ChatAdapter())
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter()):
        result = mr.run(
            program, [{"city": city, "country": "Peru"} for city in ("Lima", "Ica")], tmp_path, concurrency=1
        )
    assert [(each.outcome, each.answer) for each in result.records()] == [("right", "peru"), ("no_answer", None)]


@pytest.mark.parametrize(
    ("gold", "same", "other"),
    [(True, "true", False), (3, 3.0, 4), (0, 0, 1), ([1, 2], (1, 2), [2, 1]), ({"a", "b"}, ["b", "a"], ["a"])],
)
def test_values_are_compared_as_their_type_suggests(tmp_path, gold, same, other):
    examples = marked([{"said": said, "value": gold} for said in (same, other)], "said")
    assert outcomes(mr.run(Returns(lambda said: {"value": said}), examples, tmp_path)) == ["right", "wrong"]


def test_an_answer_beside_other_outputs_is_still_mathematics(tmp_path):
    examples = marked([{"unit_said": unit, "answer": "1/2", "unit": "kg"} for unit in ("kg", "g")], "unit_said")
    program = Returns(lambda unit_said: dspy.Prediction(answer="0.5", unit=unit_said))
    assert outcomes(mr.run(program, examples, tmp_path)) == ["right", "wrong"]


def test_inputs_of_any_name_and_type_arrive_unchanged(tmp_path):
    inputs = {"answer": 4, "solution": "2 + 2", "task": {"goal": "check"}, "problem": np.arange(5000)}
    examples = marked([{**inputs, "sound": True}, {**inputs, "answer": 5, "sound": True}], *inputs)
    seen = []
    program = Returns(lambda **given: seen.append(given) or dspy.Prediction(sound=given["answer"] == 4))
    result = mr.run(program, examples, tmp_path, concurrency=1)
    assert outcomes(result) == ["right", "wrong"]
    assert all(seen[0][name] is value for name, value in inputs.items())
    assert len({problem_key(each) for each in prepare(examples, program)}) == 2
    assert len(result.records()[0].problem) < 1000


def test_images_tell_problems_apart():
    class Look(dspy.Signature):
        photo: dspy.Image = dspy.InputField()
        animal: str = dspy.OutputField()

    rows = [{"photo": dspy.Image(url=f"data:image/png;base64,{data * 1000}")} for data in ("AAAA", "BBBB")]
    for program in (dspy.Predict(Look), mr.Auto(signature=Look)):
        assert len({problem_key(each) for each in prepare(rows, program)}) == 2


def test_earlier_turns_tell_problems_apart():
    program = mr.Auto(signature=dspy.Signature("history: dspy.History, question -> reply"))
    histories = [dspy.History(messages=[{"question": "Who?", "reply": name}]) for name in ("Ann", "Bob")]
    rows = [{"history": history, "question": "And her age?"} for history in histories]
    assert len({problem_key(each) for each in prepare(rows, program)}) == 2


def scored(folder, scores):
    program = Returns(lambda n: dspy.Prediction(value=scores[n]))
    examples = marked([{"n": n} for n in range(len(scores))], "n")
    return mr.run(program, examples, folder, metric=lambda gold, pred: {"score": pred.value})


@pytest.mark.parametrize(
    ("before", "after", "gain"),
    [([0.2, 0.3], [0.9, 0.8], 0.6), ([1, 2], [5, 4], 3), ([-30, -50], [-10, -20], 25)],
)
def test_real_scores_reach_totals_and_pairs(tmp_path, before, after, gain):
    scored(tmp_path / "a", before * 10)
    result = scored(tmp_path / "b", after * 10)
    assert result.score.low < result.score.mean == pytest.approx(np.mean(after))
    assert (result.accuracy is None) == (gain > 1)
    assert summary(result).startswith(f"Score: {np.mean(after):.4g} (95% interval")
    report = compare([read_run(tmp_path / name) for name in "ab"])
    (pair,) = report.pairs
    assert (pair.wins, pair.losses, pair.difference) == (20, 0, pytest.approx(gain))
    assert 0 < pair.interval.low < gain < pair.interval.high
    assert tables_of(report)[0].rows[1].cells[2] == f"{np.mean(after):.4g}"


def test_giving_no_answer_does_not_beat_a_negative_score(tmp_path):
    result = scored(tmp_path, [-2, -4, None])
    assert result.score.mean == result.scores["metric"] == pytest.approx(-10 / 3)


@pytest.mark.parametrize("n", [2, 50])
def test_a_metric_that_always_raises_is_an_error_and_can_be_mended(tmp_path, n):
    program, examples = Returns(lambda n: dspy.Prediction(team="a")), marked([{"n": n} for n in range(n)], "n")
    with pytest.raises(mr.InputError, match=r"No answer could be scored.*AttributeError.*taem"):
        mr.run(program, examples, tmp_path, metric=lambda gold, pred: pred.taem == "a")
    for _ in range(2):
        assert mr.run(program, examples, tmp_path, metric=lambda gold, pred: pred.team == "a").correct == n


def test_a_run_that_hashed_only_the_question_still_resumes(tmp_path):
    examples = marked([{"context": "C", "question": f"Q{n}", "answer": "1"} for n in range(2)], "context", "question")
    program = Returns(lambda context, question: dspy.Prediction(answer="1"))
    mr.run(program, examples[:1], tmp_path)
    with pytest.raises(mr.InputError, match="its problems"):
        mr.run(program, marked([{**examples[0], "context": "D"}], "context", "question"), tmp_path)
    header = json.loads((tmp_path / "run.json").read_text())
    header["fingerprint"] = fingerprint([dspy.Example(problem="Q0", answer="1")])
    (tmp_path / "run.json").write_text(json.dumps(header))
    assert mr.run(program, examples, tmp_path).correct == 2


def test_the_overlap_is_found_under_todays_keys_and_earlier_ones():
    def overlap(program, key, row):
        program.trained_on = [key]
        return describe_run(program, prepare([row], program), None, "").trained_on

    def earlier_key(text):
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    typed = mr.Auto(signature=dspy.Signature("ticket -> team", "Route it."))
    key = problem_key(dspy.Example(problem="Where is my card?"))
    assert overlap(mr.Auto(), key, {"problem": "where is  my card"}) == 1
    assert overlap(mr.Auto(), key, {"problem": "Where is my car?"}) == 0
    assert overlap(mr.Auto(), earlier_key("Where is it?"), {"problem": "Where  is it?"}) == 1
    assert overlap(typed, earlier_key("Route it. Ticket: Help!"), {"ticket": "Help!"}) == 1


def test_nearest_examples_are_part_of_a_runs_identity():
    def state(rows=None, count=1):
        program = dspy.Predict("ticket -> team")
        if rows:
            give_examples(program, NearestExamples(rows, ["ticket"], count, 1000))
        return describe_run(program, prepare(TICKETS, program), None, "").state["self"]

    assert state(TICKETS) == state(list(TICKETS))
    assert len({state(), state(TICKETS), state(TICKETS[:2]), state(TICKETS, count=2)}) == 4


def test_case_spacing_and_punctuation_never_make_another_problem():
    chance, words = random.Random(0), ["where", "is", "my", "card", "café", "straße", "карта", "top", "up"]
    gaps = [" ", "  ", "\n", ", ", ". ", "? ", "! ", "-", " - ", "—", "; ", ' "', "… "]
    for _ in range(300):
        chosen = chance.choices(words, k=chance.randint(1, 8))
        cased = [chance.choice([str.upper, str.title, str.lower])(word) for word in chosen]
        written = "".join(word + chance.choice(gaps) for word in cased[:-1]) + cased[-1] + chance.choice(".?! ")
        assert plain_words(written) == plain_words(" ".join(chosen)) != plain_words(" ".join([*chosen, "not"]))


def test_marks_that_change_a_formula_make_another_problem():
    formulas = ["15", "1.5", "1 5", "1:5", "-15", "15!", "1⁵", "1½", "11/2", "n", "n!", "x = 1", "x != 1", "x - 1"]
    formulas += ["x + 1", "f(x)", "f'(x)", "f''(x)"]
    assert len(set(map(plain_words, formulas))) == len(formulas)
