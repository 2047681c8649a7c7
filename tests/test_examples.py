"""The examples, run as they stand, with a scripted model in place of the local one."""

import re
import runpy
import shlex
from pathlib import Path

import dspy
import pytest
from fastapi.testclient import TestClient

import metareason as mr
from metareason import cli
from metareason.data import load
from metareason.runtime.sandbox import can_run_code
from metareason.server import create_app
from support import ROOT
from support.everyone import WORKING, answers_42
from support.manual import blocks
from support.scripted import chat_server

SAMPLE = load("sample")
REWRITE = '{"new_instruction": "Take care."}'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in an empty folder, and returns what it printed."""

    def example(name, lm):
        monkeypatch.setattr(mr, "lm", lambda name: lm)
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    yield example
    dspy.configure(lm=None)


def right(call):
    return next((f"The answer is: {each.answer}" for each in SAMPLE if each.problem in call.last), WORKING)


def test_compose(run):
    lm = answers_42()
    assert run("compose", lm) == "{'42': 2}\n"
    assert {"planner", "generator", "selector", "conclusion"} <= {call.role for call in lm.engine.calls}


@pytest.mark.skipif(not can_run_code(), reason="code cannot be confined here")
def test_methodology_with_tool(run):
    program = '```python\nprint(2 * price("pen") + 3 * price("book"))\n```'
    assert "Output: 42" in run("methodology_with_tool", answers_42(pricing=program))


def test_compare_programs(run):
    printed = run("compare_programs", answers_42(solver=right))
    assert re.findall(r"(\w+): 4 of 4 right", printed) == ["vote", "mdtoc"]


def test_stock_dspy(run):
    lm = answers_42(solver=lambda call: right(call) if "Take care" in call.prompt else WORKING, other=REWRITE)
    assert "before: 0.0, after: 100.0" in run("stock_dspy", lm)
    assert mr.load("gepa.json").solver.signature.instructions == "Take care."


def test_tune_and_save_then_the_application(run):
    # It solves only the training problems, until it is shown a demonstration.
    def solver(call):
        trains = any(each.problem in call.last for each in SAMPLE[:10:2])
        return right(call) if trains or len(call.messages) > 1 else WORKING

    assert "Kept the candidate" in run("tune_and_save", answers_42(solver=solver))
    lm = answers_42()
    assert sorted(run("application", lm).splitlines()) == ["What is 6 * 7? 42", "What is half of 84? 42"]
    assert {len(call.messages) > 1 for call in lm.engine.calls_of("solver")} == {True}


def test_a_saved_program_is_served_as_the_manual_shows(run, monkeypatch):
    lm = answers_42()
    monkeypatch.setattr(mr, "lm", lambda name: lm)
    monkeypatch.setenv("METAREASON_SERVER_KEY", "secret")
    names = {}
    exec(blocks("optimize", "python")[0], names)
    exec(blocks("serve", "python")[-1], names)
    reply = TestClient(names["app"]).post(
        "/v1/chat/completions",
        json={"messages": [{"role": "user", "content": "What is 6 * 7?"}]},
        headers={"Authorization": "Bearer secret"},
    )
    assert names["result"].answer == reply.json()["metareason"]["answer"] == "42"


def test_the_guide_goes_from_a_table_to_a_served_program(run, capsys):
    Path("train.csv").write_text(blocks("guide", "csv")[0])
    assert [(row.problem, row.answer) for row in load("train.csv")] == [(row.problem, row.answer) for row in SAMPLE[:6]]
    optimize, solve, _, curl = map(shlex.split, blocks("guide", "sh"))
    with chat_server(WORKING) as server:
        for command in (optimize, solve):
            assert cli.run([*command[1:], "--model", "m", "--api-base", server.url]) == 0
    assert "Answer: 42" in capsys.readouterr().out
    with dspy.context(lm=answers_42()):
        app = create_app(mr.load("tuned.json"), name="tuned")
    reply = TestClient(app, client=("127.0.0.1", 1)).post(curl[1], content=curl[-1])
    assert reply.json()["metareason"]["answer"] == "42"


@pytest.mark.skipif(not can_run_code(), reason="code cannot be confined here")
def test_the_manuals_program_runs_in_the_sandbox():
    exec(blocks("sandbox", "python")[0], {})


@pytest.mark.skipif(not can_run_code(), reason="code cannot be confined here")
def test_the_manuals_handbook_answers_its_question(run, capsys):
    page = (ROOT / "docs/methodologies.md").read_text("utf-8")
    Path("handbook.md").write_text(re.search(r"(?s)````markdown\n(.*?)````", page)[1])
    with chat_server("Call: operating_margin(12, 80)") as server:
        command = shlex.split(blocks("methodologies", "sh")[0])[1:]
        assert cli.run([*command, "--model", "m", "--api-base", server.url]) == 0
    assert "Answer: 15" in capsys.readouterr().out
