import csv
import json
from pathlib import Path

import openpyxl
import pytest

import metareason as mr
from metareason import cli
from metareason.cli import model_options
from metareason.data.tables import read_table
from metareason.programs.baselines import CoT
from support.scripted import scripted

SIGNATURE = "ticket, tier: int -> team: Literal['a=1','b,c'], code"
OWN = f"""
import dspy

stock = dspy.Predict({SIGNATURE!r})

class Own(dspy.Module):
    def __init__(self):
        self.step = dspy.Predict({SIGNATURE!r})
    def forward(self, ticket, tier):
        assert type(tier) is int
        return self.step(ticket=ticket, tier=tier)
"""
PROGRAMS = {
    "set": ["--program", "cot", "--set", f"signature={SIGNATURE}"],
    "saved": ["--program", "saved.json"],
    "stock": ["--program", "own.py:stock"],
    "own": ["--program", "own.py:Own"],
}
every_program = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)


def reply(call):
    outputs = {"team": "a=1", "code": "007"} if "charged" in call.last else {"team": "b,c", "code": "=1+1"}
    if call.role == "other":
        return "".join(f"<{name}>{value}</{name}>" for name, value in outputs.items())
    return rf"\boxed{{{json.dumps(outputs)}}}"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    Path("in.csv").write_text("Ticket,TIER,Team,Code\nI was charged.,1,a=1,007\nIt crashed.,2,a=1,x\n")
    mr.save(CoT(signature=SIGNATURE), "saved.json")
    lm = scripted(default=reply)
    monkeypatch.setattr(model_options, "build_model", lambda *arguments: lm)
    return lm.engine


def printed(capsys, *words):
    assert cli.run([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@every_program
def test_eval_scores_each_output_and_shows_no_gold(program, model, capsys):
    for _ in range(2):
        assert printed(capsys, "eval", "in.csv", "--out", "run", *program)["accuracy"] == 0.5
    assert len(model.calls) == 2
    assert not any("007" in call.prompt for call in model.calls)


@every_program
def test_batch_adds_a_column_for_each_output_and_resumes(program, model, capsys):
    printed(capsys, "batch", "in.csv", "--out", "out.xlsx", "--limit", "1", *program)
    assert printed(capsys, "batch", "in.csv", "--out", "out.xlsx", *program)["columns"]["team"] == "team_2"
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [row[2:6] for row in sheet.values] == [
        ("Team", "Code", "team_2", "code_2"),
        ("a=1", "007", "a=1", "007"),
        ("a=1", "x", "b,c", "=1+1"),
    ]
    assert (sheet["F3"].data_type, len(model.calls)) == ("s", 2)


@every_program
def test_solve_takes_and_prints_fields(program, capsys):
    for given in (["I was charged.", "--input", "tier=1"], ['{"Ticket": "I was charged.", "tier": 1}']):
        assert printed(capsys, "solve", *given, *program)["outputs"] == {"team": "a=1", "code": "007"}
    assert cli.run(["solve", "--input", "ticket=It crashed.", "--input", "tier=2", *program]) == 0
    assert "\nTeam: b,c\nCode: =1+1\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["solve", "--input", "ticket=x"], "needs tier"),
        (["solve", "x", "--input", "tier=high"], "'tier' cannot be 'high'"),
        (["solve", '{"ticket": "x", "teir": 1}'], "no input named 'teir'"),
        (["eval", "bad.csv", "--out", "run"], "line 3: 'tier' cannot be 'high'"),
        (["optimize", "bad.csv", "--out", "tuned.json"], "line 3: 'tier' cannot be 'high'"),
        (["batch", "few.csv", "--out", "out.csv"], "no column for the input tier"),
        (["sweep", "in.csv", "--out", "runs", "--over", "signature=a -> b,c -> d"], "semicolon"),
    ],
)
def test_bad_input_is_named_before_any_call(words, said, model, capsys):
    Path("bad.csv").write_text("ticket,tier,team\nx,1,a=1\ny,high,a=1\n")
    Path("few.csv").write_text("ticket,team\nx,a=1\n")
    assert (cli.run([*words, "--program", "saved.json"]), model.calls) == (2, [])
    assert said in capsys.readouterr().err


def test_a_sweep_over_signatures_reads_the_table_for_each(model, capsys):
    longer = SIGNATURE.replace(", tier: int", "").replace("'b,c'", f"'b,c', '{'; ' * 60}.'")
    over = f"signature={SIGNATURE}; {longer}"
    runs = printed(capsys, "sweep", "in.csv", "--out", "runs", "--program", "cot", "--over", over)["runs"]
    assert [(run["over"]["signature"], run["accuracy"]) for run in runs] == [(SIGNATURE, 0.5), (longer, 0.5)]
    assert ["Tier: " in call.last for call in model.calls] == [True, True, False, False]


def test_optimize_learns_from_the_columns(model, capsys):
    Path("in.csv").write_text("Ticket,Tier,Team,Code\n" + "".join(f"I was charged {n}.,3,a=1,007\n" for n in range(12)))
    printed(capsys, "optimize", "in.csv", "--out", "tuned.json", *PROGRAMS["set"])
    assert model.calls
    assert all("Tier: 3" in call.last for call in model.calls)


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_batch_keeps_types_and_gives_way_to_the_programs_names(kind, model, capsys):
    Path("own.py").write_text(
        "import dspy\n"
        "class Counts(dspy.Module):\n"
        "    def forward(self, words: list[str]):\n"
        "        return dspy.Prediction(word_count=len(words), seen=dict.fromkeys(words, 1), note='mine')\n"
    )
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([["Words", "Word count"], ['["a"]', 5], ["[]", 6], ["oops", 7]])
    printed(capsys, "batch", "in.csv", "--out", f"out.{kind}", "--program", "own.py:Counts")
    first, second, third = (row.cells for row in read_table(Path(f"out.{kind}"), ["words"]).rows)
    assert (first["word count"], int(first["word_count_2"]), int(first["seen.a"]), first["note"]) == ("5", 1, 1, "mine")
    assert second["seen"] in ({}, "{}")
    assert "'words' cannot be 'oops'" in third["note_2"]


def test_batch_resumes_from_records_that_hold_only_an_answer(model, capsys):
    command = ["batch", "in.csv", "--out", "out.jsonl", "--program", "saved.json"]
    printed(capsys, *command)
    written, records = Path("out.jsonl").read_text(), Path("out.jsonl.run/1/records.jsonl")
    lines = [json.loads(line) for line in records.read_text().splitlines()]
    assert all(line.pop("outputs") for line in lines)
    records.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    printed(capsys, *command)
    assert (Path("out.jsonl").read_text(), len(model.calls)) == (written, 2)


def test_rows_that_differ_only_in_their_history_are_both_asked(model, capsys):
    rows = [{"history": {"messages": [{"question": said}]}, "question": "And?"} for said in ("One.", "Two.")]
    Path("in.json").write_text(json.dumps(rows))
    signature = "signature=history: dspy.History, question -> team, code"
    printed(capsys, "batch", "in.json", "--out", "out.csv", "--program", "cot", "--set", signature)
    assert sorted("One." in call.prompt for call in model.calls) == [False, True]
