import csv
import json
from pathlib import Path

import pytest

from metareason import cli
from metareason.cli import model_options
from support.scripted import scripted

TABLE = (
    'id,problem,solution\na,How many?,"Count.\n3 * 4 = 14"\nb,How many?,"[""2 + 2 = 4"", ""So 4.""]"\nc,How many?,\n'
)


@pytest.fixture(autouse=True)
def in_a_folder_with_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_options, "build_model", lambda args: pytest.fail("A model was loaded."))
    Path("in.csv").write_text(TABLE)
    Path("one.txt").write_text("Problem: What is 3 + 4?\n\nI will multiply.\n3 * 4 = 12\nSo it is 12.\n")


@pytest.fixture
def evaluator(monkeypatch):
    def use(*replies):
        lm = scripted(evaluator=list(replies))
        monkeypatch.setattr(model_options, "build_model", lambda args: lm)
        return lm.engine

    return use


def rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_table_gets_its_verdicts_beside_its_rows(capsys):
    assert cli.run(["check", "in.csv", "--out", "out.csv"]) == 0
    assert [(row["id"], row["verdict"], row["first_wrong"], row["step_verdicts"]) for row in rows("out.csv")] == [
        ("a", "wrong", "1", "not checked, refuted by code"),
        ("b", "no fault found", "", "proved by code, not checked"),
        ("c", "skipped", "", ""),
    ]
    assert "1 of 2 solutions have a wrong step" in capsys.readouterr().out
    assert Path("in.csv").read_text() == TABLE


def test_a_list_of_steps_in_json(capsys):
    Path("in.jsonl").write_text('{"question": "?", "steps": ["1 + 1 = 2", "2 * 3 = 7"]}\n')
    assert cli.run(["check", "in.jsonl", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert (row["first_wrong"], row["judged_by"]) == (1, "code")


def test_one_solution_is_written_a_step_to_a_row(capsys):
    assert cli.run(["check", "one.txt", "--out", "out.csv"]) == 0
    assert "may still be wrong" in capsys.readouterr().out
    assert [(row["step"], row["verdict"]) for row in rows("out.csv")][1] == ("3 * 4 = 12", "proved")


YES, NO = "Correct: yes", "Correct: no\nReason: It should add."


@pytest.mark.parametrize(
    ("flags", "verdicts"),
    [([], ["accepted", "proved", "rejected"]), (["--strict"], ["accepted", "rejected", "not checked"])],
)
def test_a_model_judges_what_code_could_not(flags, verdicts, evaluator, capsys):
    engine = evaluator(YES, NO)
    assert cli.run(["check", "one.txt", "--model", "any", "--json", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [step["verdict"] for step in result["steps"]] == verdicts
    assert (result["judged_by"], result["reason"], len(engine.calls)) == ("model", "It should add.", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "no file"),
        (["in.csv", "--out", "in.csv"], "never overwritten"),
        (["in.csv", "--problem-column", "task"], "no column named 'task'"),
        (["in.csv", "--strict"], "need --model"),
        (["in.csv", "--out", "bare.txt"], "overwrites no file"),
        (["one.txt", "--context-column", "id"], "needs a table"),
        (["in.csv", "--context-column", "terms"], "no column named 'terms'"),
        (["empty.txt"], "empty"),
        (["bare.txt", "--model", "any"], "--problem"),
    ],
)
def test_bad_input(arguments, message, capsys):
    Path("empty.txt").touch()
    Path("bare.txt").write_text("1 + 1 = 2")
    assert cli.run(["check", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert Path("bare.txt").read_text() == "1 + 1 = 2"


def test_a_context_column_joins_the_problem_and_unused_ones_are_named(evaluator, caplog):
    engine = evaluator(YES)
    Path("in.csv").write_text("id,problem,terms,pupil,solution\n1,How many?,Boxes hold six.,Ann,Count them.\n")
    assert cli.run(["check", "in.csv", "--model", "any", "--context-column", "terms"]) == 0
    assert "terms: Boxes hold six." in engine.calls[0].prompt
    assert "the check does not see 'pupil'." in caplog.text
