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


def test_a_run_that_began_with_our_former_defaults_resumes(tmp_path):
    with chat_server(RIGHT) as server, dspy.context(lm=served(server)):
        mr.run(PROGRAMS["cot"](), PROBLEMS[:1], tmp_path, progress=False)
        header = json.loads((tmp_path / "run.json").read_text())
        del header["seed"]
        header["model"]["settings"] |= {"temperature": 0.7, "max_tokens": 2048}
        (tmp_path / "run.json").write_text(json.dumps(header))
        assert mr.run(PROGRAMS["cot"](), PROBLEMS, tmp_path, progress=False).correct == 2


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
