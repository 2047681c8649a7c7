"""--program, --tools and --metric, regrade and sweep, as a researcher uses them."""

import json
import re
import shlex
import shutil
from glob import glob

import pytest

import metareason as mr
from metareason import cli
from metareason.cli.own_code import load_program, load_tools
from metareason.evaluate import read_run
from metareason.programs.baselines import CoT
from metareason.programs.core.interpreter import describe_tools
from support import ROOT
from support.manual import blocks
from support.scripted import chat_server

PARTS = """
from __future__ import annotations
from dataclasses import dataclass
from os.path import join
import dspy
print("loading")

@dataclass
class Note:
    text: str

class Fixed(dspy.Module):
    def __init__(self, value: int = 1, label: str = "", loud=False):
        self.value, self.label, self.loud = value, label, loud
    def forward(self, question):
        print("solving")
        return dspy.Prediction(answer=self.value + 1)

built = Fixed(6)
def near(gold, pred, trace): return abs(int(gold.answer) - int(pred.answer)) < 2
def _hidden(): pass
doubled = dspy.Tool(lambda x: 2 * x)
"""


@pytest.fixture
def server():
    with chat_server(r"<restated>Again.</restated> So \boxed{3}") as running:
        yield running


@pytest.fixture
def command(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "sums.csv").write_text("problem,answer,unit\n1 + 2?,3,furlongs\n2 + 2?,4,furlongs\n")

    def run(line):
        words = [found for word in shlex.split(line) for found in (glob(word) if word.endswith("*") else [word])]
        model = [] if words[0] in ("regrade", "report") else ["--model", tmp_path.name, "--api-base", server.url]
        return cli.run([*words, *model]), *capsys.readouterr()

    return run


def test_the_guide_runs_as_it_stands(command, server, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for line in re.findall(r"(?m)^metareason (.*)", blocks("extend", "sh")[0]):
        code, _, err = command(line)
        assert code == 0, err
    names = {}
    exec(blocks("extend", "python")[0], names)
    assert list(names["table"].epoch) == [0, 0, 0, 1, 1, 1]
    assert names["table"].earlier_outcome.notna().all()
    assert read_run("runs/mine").header.grader.startswith("within_a_tenth ")


def test_a_class_takes_settings_and_what_it_prints_stays_out_of_the_json(command):
    code, out, _ = command("eval sums.csv --program parts.py:Fixed --set value=2 --out run --json")
    assert (code, json.loads(out)["correct"]) == (0, 1)
    assert json.loads(command("solve Why? --program parts.py:built --json")[1])["answer"] == "7"
    assert "Answer: 7" in command("solve Why? --program parts.py:built")[1]
    program = load_program("parts.py:Fixed", {"value": "2", "label": "007", "loud": "True"})
    assert (program.value, program.label, program.loud) == (2, "007", True)


def test_tools_are_the_files_own_public_functions(command):
    tools = load_tools("parts.py")
    assert (list(tools), tools["doubled"](x=4)) == (["near", "doubled"], 8)
    assert command("eval sums.csv --program com --tools parts.py --limit 1 --out run")[0] == 0
    assert read_run("run").header.settings["tools"] == ["near", "doubled"]


def test_a_dspy_tool_keeps_its_name_and_description(command, tmp_path):
    (tmp_path / "tools.py").write_text("import dspy\nt = dspy.Tool(lambda x: x, name='rate', desc='The day rate.')")
    assert describe_tools(load_tools("tools.py")) == "rate(x)  # Already defined. The day rate."


def test_tools_go_to_the_programs_that_take_them(command):
    mr.save(CoT(), "plain.json")
    sweep = "sweep sums.csv --limit 1 --tools parts.py --out curve --over program=cot,plain.json"
    for line in (sweep, "solve Why? --program plain.json --tools parts.py"):
        code, _, err = command(line)
        assert (code, "takes no tools" in err) == (2, True)
    assert command(f"{sweep},com")[0] == 0
    assert read_run("curve/program=com").header.settings["tools"] == ["near", "doubled"]


def test_a_file_saved_on_windows_loads(command, tmp_path):
    (tmp_path / "parts.py").write_bytes(b"\xef\xbb\xbf" + PARTS.replace("\n", "\r\n").encode())
    assert load_program("parts.py:built", {}).value == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--program parts.py", "takes FILE.py:NAME"),
        ("--program parts.py:Other", "has no 'Other'. It defines Note, Fixed, built"),
        ("--program gone.py:Fixed", "gone.py cannot be read"),
        ("--program broken.py:Fixed", "broken.py cannot be loaded (line 2): ZeroDivisionError"),
        ("--program parts.py:Note --set text=a", "must be a dspy.Module"),
        ("--program parts.py:Fixed --set size=2", "unexpected keyword argument 'size'"),
        ("--program parts.py:built --set value=2", "already built"),
        ("--program cot --tools parts.py", "cot takes no tools"),
        ("--program parts.py:built --tools parts.py", "takes no tools"),
        ("--metric near", "takes FILE.py:NAME"),
        ("--metric parts.py:_hidden", "function of (gold, pred"),
        ("--metric parts.py:near --judge big", "only one of them"),
    ],
)
def test_bad_input_is_named_before_any_call(command, server, tmp_path, options, message):
    (tmp_path / "broken.py").write_text("one = 1\none / 0\n")
    code, _, err = command(f"eval sums.csv --out run {options}")
    assert (code, server.requests, (tmp_path / "run").exists()) == (2, [], False)
    assert message in err


def test_regrade_lists_what_changed_and_the_run_then_resumes_with_that_metric(command, server):
    command("eval sums.csv --program cot --out run")
    assert "metareason regrade" in command("eval sums.csv --program cot --out run --metric parts.py:near")[2]
    said = json.loads(command("regrade run --metric parts.py:near --json")[1])
    assert (said["accuracy_before"], said["accuracy"], [each["id"] for each in said["changes"]]) == (0.5, 1, ["2"])
    assert command("eval sums.csv --program cot --out run --metric parts.py:near")[0] == 0
    assert "2: right to wrong" in command("regrade run")[1]
    assert (len(server.requests), command("regrade .")[0]) == (2, 2)


def test_a_context_column_reaches_the_model(command, server):
    command("eval sums.csv --program cot --context-column unit --out run")
    assert ["furlongs" in body["messages"][-1]["content"] for body in server.requests] == [True, True]


def test_a_sweep_pays_only_for_its_largest_vote(command, server):
    code, out, _ = command("sweep sums.csv --program cot-sc --over samples=1,2,4 --out curve --json")
    runs = json.loads(out)["runs"]
    assert [(run["over"]["samples"], run["usage"]["calls"]) for run in runs] == [("1", 2), ("2", 4), ("4", 8)]
    assert (code, len(server.requests), read_run("curve/cot-sc_samples=4").header.settings["samples"]) == (0, 8, 4)
    assert "samples=4     50.0%" in command("sweep sums.csv --program cot-sc --over samples=1,4 --out curve")[1]


def test_report_reads_a_sweeps_folder(command):
    command("sweep sums.csv --program cot-sc --over samples=1,2 --out curve")
    runs = json.loads(command("report curve --json --html page.html --svg plot.svg")[1])["runs"]
    assert [(run["settings"]["samples"], run["calls_per_problem"]) for run in runs] == [(1, 1), (2, 2)]


def test_a_swept_model_may_have_a_server_of_its_own(command, server):
    sweep = "sweep sums.csv --program cot --no-cache --json --out curve --over"
    with chat_server(r"\boxed{4}") as other:
        code, out, err = command(f"{sweep} model=near,far@{other.url}")
        assert command(f"{sweep} model=far,far@{other.url}")[0] == 2
    assert (code, other.url in out + err) == (0, False)
    assert [[body["model"] for body in each.requests] for each in (server, other)] == [["near"] * 2, ["far"] * 2]


def test_a_sweep_combines_options_under_one_budget(command, server):
    sweep = "sweep sums.csv --over program=cot,zero-shot --over temperature=0.1,0.2 --out curve --no-cache"
    assert [command(f"{sweep} --budget calls=4")[0] for _ in range(2)] == [1, 1]
    assert [body["temperature"] for body in server.requests] == [0.1, 0.1, 0.2, 0.2]
    assert (command(sweep)[0], len(server.requests), len(glob("curve/*"))) == (0, 8, 4)


@pytest.mark.parametrize(
    "over", ["samples", "samples=1,,2", "samples=1,0", "size=1", "temperature=hot", "samples=1 --set samples=2"]
)
def test_a_sweep_with_one_bad_value_runs_none(command, server, over):
    assert (command(f"sweep sums.csv --program cot-sc --out curve --over {over}")[0], server.requests) == (2, [])
