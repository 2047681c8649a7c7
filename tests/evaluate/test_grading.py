"""Metrics, epochs, confidence and grading again."""

import itertools
from typing import Literal

import dspy
import pytest

import metareason as mr
from metareason.cli.run_summary import summary, summary_to_json
from metareason.evaluate import grading, read_run, regrade
from metareason.evaluate.statistics import interval
from metareason.metrics import Grade, MathTask, Task, accuracy, task_from_dict
from metareason.programs.baselines import CoT, SelfConsistency
from support import ROOT
from support.scripted import CutOff, scripted


class Echo(dspy.Module):
    def forward(self, problem):
        return dspy.Prediction(answer=None if problem == "nothing" else problem)


class Direct(dspy.Module):
    def forward(self, problem):
        return dspy.Prediction(answer=dspy.settings.lm(problem)[0])


class SameLength(MathTask):
    slack: int = 0

    def grade(self, gold, answer):
        return Grade.RIGHT if abs(len(gold) - len(answer)) <= self.slack else Grade.WRONG


class Rhyme(Task):
    kind: Literal["rhyme"] = "rhyme"

    def grade(self, gold, answer):
        return Grade.RIGHT if gold[-2:] == answer[-2:] else Grade.WRONG


def examples(*problems, answer="1", **fields):
    return [{"problem": problem, "answer": answer, **fields} for problem in problems]


def test_a_metric_decides_each_outcome(tmp_path):
    verdicts = {"yes": True, "half": 0.5, "scored": dspy.Prediction(score=1, feedback="Good."), "open": None}
    problems = examples(*verdicts, "nothing", "raises")
    result = mr.run(Echo(), problems, tmp_path, metric=lambda gold, pred, trace, name, steps: verdicts[pred.answer])
    assert list(result.to_pandas().outcome) == ["right", "wrong", "right", "unscored", "no_answer", "error"]
    assert (result.accuracy, result.scores) == (0.4, {"metric": 2.5 / 5})


@pytest.mark.parametrize("score", [float("inf"), float("nan"), "good", {"feedback": "Good."}])
def test_a_score_that_is_none_stops_the_run(tmp_path, score):
    with pytest.raises(mr.InputError, match="a finite number"):
        mr.run(Echo(), examples("1"), tmp_path, metric=lambda gold, pred: score)


def test_a_metric_sees_a_modules_own_fields(tmp_path):
    example = dspy.Example(question="How many?", total=3).with_inputs("question")
    with dspy.context(lm=scripted(default="<total>3</total>")):
        program = dspy.Predict("question -> total: int")
        result = mr.run(program, [example], tmp_path, metric=lambda gold, pred: gold.total == pred.total)
    assert (result.correct, result.records()[0].answer) == (1, "3")


def test_regrading_keeps_each_old_grade_and_the_judges_word(tmp_path):
    mr.run(Echo(), examples("2", "x+" * 1500 + "1"), tmp_path, judge=scripted(default="yes"))
    first = read_run(tmp_path)
    assert regrade(tmp_path).changes == [] and read_run(tmp_path) == first
    assert len(regrade(tmp_path, lambda gold, pred: len(pred.answer) == 1).changes) == 2
    regrade(tmp_path)
    wrong, judged = read_run(tmp_path).records
    assert (wrong.outcome, judged.outcome, judged.judged) == ("wrong", "right", True)
    assert [(each.grader.split()[0], each.outcome) for each in wrong.earlier] == [
        ("built-in", "wrong"),
        ("<lambda>", "right"),
    ]


def test_a_metric_that_fails_changes_nothing(tmp_path):
    mr.run(Echo(), examples("2", "0"), tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(mr.InputError, match=r"problem 2.*ZeroDivisionError"):
        regrade(tmp_path, lambda gold, pred: 1 / int(pred.answer))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_users_task_survives_a_folder(tmp_path):
    tasks = [SameLength(slack=1), Rhyme()]
    result = mr.run(Echo(), [{"problem": "cat", "answer": "flat", "task": task} for task in tasks], tmp_path)
    assert [task_from_dict(record.task) for record in result.records()] == tasks
    assert regrade(tmp_path).result.correct == 2
    assert accuracy(dspy.Example(answer="flat", task=Rhyme().model_dump()), dspy.Prediction(answer="cat")) == 1


def test_a_task_that_is_not_defined_is_named_and_never_imported(tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(mr.InputError, match=r"elsewhere\.Missing, is not defined"):
        task_from_dict({"kind": "math", "class": "elsewhere.Missing"})


@pytest.mark.parametrize("program", [CoT, Direct, "pinned"])
def test_each_epoch_is_fresh_and_the_first_is_a_plain_runs(tmp_path, program):
    count = itertools.count(1)
    lm = scripted(cache=True, default=lambda call: rf"So \boxed{{{next(count)}}}")
    main, program = (None, CoT(models={"solver": lm})) if program == "pinned" else (lm, program())
    with dspy.context(lm=main):
        mr.run(program, examples("One?"), tmp_path / "plain")
        mr.run(program, examples("One?"), tmp_path / "more", epochs=2)
        result = mr.run(program, examples("One?"), tmp_path / "more", epochs=4)
        assert mr.run(program, examples("One?"), tmp_path / "again", epochs=4).paid.calls == 0
        with pytest.raises(mr.InputError, match="4 epochs, and only 3"):
            mr.run(program, examples("One?"), tmp_path / "more", epochs=3)
    assert (len(lm.engine.calls), result.n, result.accuracy, result.records()[0].outcome) == (4, 4, 0.25, "right")
    assert {k: each.mean for k, each in result.pass_at.items()} == {2: 0.5, 4: 1}
    assert "maj@4: 25.0%" in summary(result) and summary_to_json(result)["pass_at"]["4"]["mean"] == 1


def test_duplicate_problems_do_not_narrow_the_interval(tmp_path):
    assert mr.run(Echo(), examples("1", "2") * 10, tmp_path).interval == pytest.approx(interval(1, 2))


def test_an_abstention_keeps_its_guess(tmp_path):
    with dspy.context(lm=scripted(default=[r"So \boxed{1}", r"So \boxed{2}"])):
        result = mr.run(SelfConsistency(2, min_confidence=0.9, budget_calls=2), examples("One?"), tmp_path)
    (row,) = result.to_pandas().itertuples()
    assert (row.outcome, row.abstained, row.best_guess, row.best_guess_right) == ("no_answer", True, "1", True)
    assert f"Confidence: {row.confidence:.2f} on average (not calibrated); abstained on 1" in summary(result)


def test_the_summary_says_what_cures_replies_that_were_cut_off(tmp_path):
    with dspy.context(lm=scripted(default=CutOff("So"))):
        result = mr.run(SelfConsistency(2), examples("<b>One?"), tmp_path)
    assert "--max-tokens" in summary(result) and "--max-tokens" in summary_to_json(result)["advice"]
    assert "&lt;b&gt;One?" in result._repr_html_()


def test_paid_is_a_lower_bound_only_after_a_problem_was_cut_short(tmp_path):
    def run(out, **budget):
        return mr.run(SelfConsistency(2), examples("a", "b"), tmp_path / out, concurrency=1, budget=budget)

    with dspy.context(lm=scripted(default=r"So \boxed{1}")):
        run("between", calls=2), run("within", calls=3)
        assert "Paid in all: 4 calls" in summary(run("between"))
        assert "Paid in all: at least 4 calls" in summary(run("within"))


def test_the_graders_hash_covers_every_task():
    folder = ROOT / "metrics"
    hashed = {file for pattern in grading._GRADER_FILES for file in folder.glob(pattern)}
    grading_files = {file for file in folder.rglob("*.py") if "def grade(" in file.read_text("utf-8")}
    assert folder / "typed.py" in grading_files <= hashed
