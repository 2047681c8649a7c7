"""Run folders that earlier releases wrote. Never change a fixture: add one for a new format."""

import json
import shutil

import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.evaluate import problem_key, read_run, regrade
from metareason.metrics import ChoiceTask, Game24Task, TextTask
from metareason.programs.core.steps import Rejection, Step
from support import ROOT
from support.scripted import Scripted

FORMAT_1 = ROOT / "tests" / "fixtures" / "run-format-1"

PROBLEMS = [
    {"id": "007", "problem": "What is 6 × 7?", "answer": "42", "subject": "Arithmetic", "level": "1"},
    {"problem": "Which is a gas?", "answer": "B", "task": ChoiceTask(labels=("A", "B"), choices=("iron", "neon"))},
    {"problem": "Make 24 of 1 1 4 6.", "answer": "24", "task": Game24Task(numbers=(1, 1, 4, 6))},
    {"problem": "Which sea?", "answer": "Red Sea", "task": TextTask(passages=("The Red Sea is narrow.",))},
    {"problem": "What is the sum?", "answer": "1001"},
    {"problem": "What is the other sum?", "answer": "1001"},
    {"problem": "Name any prime."},
    {"problem": "What is 2 + 2?", "answer": "4"},
    {"problem": "What is 3 + 3?", "answer": "6"},
]


class Reply(dspy.Signature):
    """Answer."""

    problem: str = dspy.InputField(desc="a problem")
    answer: str = dspy.OutputField(desc="its answer")


class Stored(dspy.Module):
    """The program of the stored run. Its prompt is its own, so that tuning ours does not change it."""

    def __init__(self, rounds=1):
        self.rounds, self.reply = rounds, dspy.Predict(Reply)
        self.trained_on = [problem_key(PROBLEMS[0])]

    def forward(self, problem):
        answer = self.reply(problem=problem).answer or None
        rejected = [Rejection(text="6 * 7 = 41", reason="6 * 7 is 42", by="code", repaired=True)]
        leaves = [
            Step(kind="calculation", text="6 * 7 = 42", verdict="code", rejected=rejected),
            Step(kind="methodology", text="Run", name="Coding", reason="Exact", code="1/0", output="", error="Failed"),
            Step(kind="solution", text=r"\boxed{42}", answer=answer),
        ]
        steps = [Step(kind="objective", text="The product", children=leaves)] if answer == "42" else []
        return dspy.Prediction(answer=answer, solution="So.", votes={"42": 1} if steps else {}, steps=steps)


def model(name, reply):
    return dspy.LM(f"scripted/{name}", engine=Scripted({"default": reply}), cache=False, temperature=0.5)


def holds(read, stored):
    """Whether everything that was stored was read."""
    if isinstance(stored, dict):
        return all(name in read and holds(read[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_format_1_opens_whole():
    run = read_run(FORMAT_1)
    *lines, _cut_short = (FORMAT_1 / "records.jsonl").read_text().splitlines()
    latest = {fields["index"]: fields for fields in map(json.loads, lines)}
    assert holds(run.header.model_dump(), json.loads((FORMAT_1 / "run.json").read_text()))
    assert holds([record.model_dump() for record in run.records], [latest[index] for index in range(8)])
    outcomes = ["right", "wrong", "no_answer", "wrong", "right", "ungradable", "unscored", "error"]
    assert [record.outcome for record in run.records] == outcomes
    # What a record leaves out has a meaning too.
    assert [record.judged for record in run.records] == [False] * 4 + [True] + [False] * 3
    assert (run.records[0].task, run.records[6].gold, run.records[2].answer) == ({"kind": "math"}, None, None)
    assert cli.run(["report", str(FORMAT_1)]) == 0


def test_format_1_resumes(tmp_path, caplog):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    with dspy.context(lm=model("solver", "<answer>4</answer>")):
        result = mr.run(Stored(), PROBLEMS, out=folder, judge=model("judge", "yes"))
    assert (result.n, result.correct, result.wrong, result.errors, result.paid.calls) == (9, 3, 3, 0, 2)
    assert "begun by release 0.1.0" in caplog.text


def test_format_2_opens_whole():
    folder = FORMAT_1.with_name("run-format-2")
    run, lines = read_run(folder), (folder / "records.jsonl").read_text().splitlines()
    assert holds(run.header.model_dump(), json.loads((folder / "run.json").read_text()))
    assert holds([record.model_dump() for record in run.records], [json.loads(line) for line in lines])
    assert [record.place for record in run.records] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert [record.abstained for record in run.records] == [False, False, True, False]
    assert [record.earlier[0].outcome for record in run.records] == ["right", "right", "no_answer", "wrong"]
    assert cli.run(["report", str(folder)]) == 0


def test_format_1_is_graded_again_and_keeps_its_grades(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    regrade(folder, lambda gold, pred: True)
    *graded, failed = read_run(folder).records
    *before, error = read_run(FORMAT_1).records
    assert [each.earlier[0].outcome for each in graded] == [each.outcome for each in before]
    assert (failed, graded[0].steps) == (error, before[0].steps)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 999}')
    with pytest.raises(mr.InputError, match="format 999"):
        read_run(tmp_path)
