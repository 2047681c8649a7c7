"""A run's model: its key on other machines and servers, and the defaults that earlier releases gave it."""

import json

import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.programs.storage.catalog import PROGRAMS
from support.scripted import chat_server
from support.served import RIGHT, served

PROBLEMS = [{"problem": f"{number} + {42 - number}?", "answer": "42"} for number in range(2)]


def test_a_run_of_release_0_3_resumes(tmp_path):
    with chat_server(RIGHT) as server, dspy.context(lm=served(server)):
        mr.run(mr.Auto(), PROBLEMS[:1], tmp_path)
        header = json.loads((tmp_path / "run.json").read_text())
        del header["seed"], header["prompts"]["your own code"]
        header["grader"] = "built-in 00000000"
        header["model"]["settings"] |= {"temperature": 0.7, "max_tokens": 2048}
        header["state"]["planner"] = header["prompts"]["planner"] = "a role that Auto then had, and never called"
        (tmp_path / "run.json").write_text(json.dumps(header))
        assert mr.run(mr.Auto(), PROBLEMS, tmp_path, seed=1).correct == 2


def test_a_sweep_sends_the_main_servers_key_to_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", "made-up")
    (tmp_path / "rows.jsonl").write_text(json.dumps(PROBLEMS[0]))
    with chat_server(RIGHT) as main, chat_server(RIGHT) as other:
        flags = ["--program", "cot", "--api-base", main.url, "--over", f"model=a,b@{other.url}", "--no-cache"]
        assert cli.run(["sweep", str(tmp_path / "rows.jsonl"), *flags, "--out", str(tmp_path / "runs")]) == 0
    assert [server.requests[0]["authorization"] for server in (main, other)] == ["Bearer made-up", "Bearer none"]


def test_rays_workers_get_the_models_key(tmp_path):
    pytest.importorskip("ray")
    with chat_server(RIGHT) as server, dspy.context(lm=served(server, api_key="made-up")):
        mr.run(PROGRAMS["cot"](), PROBLEMS[:1], tmp_path, ray=True, concurrency=1, progress=False)
    assert server.requests[0]["authorization"] == "Bearer made-up"
