"""`metareason optimize`, against a loopback server."""

import json

import pytest

import metareason as mr
from metareason.cli import run
from support.learner import TIP, problems, solver
from support.scripted import Call, Refusal, chat_server


def reply(body):
    system, *messages = [message["content"] for message in body["messages"]]
    if body["model"] == "strong":
        return f"{TIP}\x1b[2J"
    return solver(Call("", system, messages))


@pytest.fixture(scope="module")
def server():
    with chat_server(reply) as server:
        yield server


@pytest.fixture
def optimize(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.jsonl").write_text("".join(json.dumps(each.toDict()) + "\n" for each in problems(32)))
    server.requests.clear()
    fixed = ["--program", "cot", "--model", "small", "--api-base", server.url, "--no-cache", "--out", "p.json"]
    return lambda *arguments: run(["optimize", "data.jsonl", *fixed, *arguments])


def test_it_prints_the_plan_both_scores_and_the_changes(optimize, capsys):
    assert optimize() == 0
    out, err = capsys.readouterr()
    assert err.startswith("Plan: auto") and "The default budget of 20,000 calls" in err
    for said in (
        "the nearest are shown: 0 -> 12",
        "Start ",
        "16/16 = 100.0% (80.6% to 100.0%)",
        "tokens a problem",
        "Difference +",
        "holds training rows",
    ):
        assert said in out
    assert len(mr.load("p.json").solver.examples) == 12


def test_json_is_one_object_with_the_usage_that_the_server_saw(optimize, server, capsys):
    assert optimize("--json", "--optimizer", "gepa", "--reflection-model", "strong", "--trials", "1") == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert result["improved"] and result["usage"]["calls"] == len(server.requests)
    assert result["changes"]["solver"]["instructions"][1].startswith(TIP)
    assert "\x1b" not in err


def test_the_candidate_and_the_methodologies_are_written(optimize):
    search = ["--optimizer", "gepa", "--reflection-model", "strong", "--trials", "1", "--roles", "conclusion"]
    files = ["--candidate", "c.json", "--methodologies-out", "new/m.md"]
    assert optimize("--program", "com", "--set", "k=1", *search, *files) == 0
    assert mr.CoM("new/m.md").methodologies() == mr.load("c.json").methodologies() != mr.CoM().methodologies()


def test_a_saved_program_can_be_optimized_again(optimize):
    assert optimize() == 0 and optimize("--program", "p.json", "--out", "again.json") == 0
    assert len(mr.load("again.json").solver.examples) == 12


def test_a_dry_run_spends_and_writes_nothing(optimize, server, tmp_path, capsys):
    assert optimize("--dry-run", "--json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["plan"]["runs"] == 52 and "At most 52 runs" in err and not server.requests
    assert not (tmp_path / "p.json").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--out", "."], "can be written"),
        (["--out", "data.jsonl/p.json"], "can be written"),
        (["--out", "data.jsonl"], "overwrite one of the command's inputs"),
        (["--candidate", "p.json"], "overwrite the file of --out"),
        (["--methodologies-out", "m.md"], "no methodologies"),
        (["--optimizer", "adam"], "'random-search'"),
        (["--budget", "tokens=10"], "too small"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(optimize, server, capsys, arguments, said):
    assert optimize(*arguments) == 2
    assert said in capsys.readouterr().err and not server.requests


def test_a_refused_key_fails_and_saves_nothing(optimize, tmp_path, capsys):
    with chat_server(Refusal(401)) as refusing:
        assert optimize("--api-base", refusing.url, "--optimizer", "gepa") == 1
    assert "refused" in capsys.readouterr().err and not (tmp_path / "p.json").exists()


def test_a_tuned_file_is_never_lost(optimize, tmp_path, capsys):
    assert optimize() == 0
    tuned = (tmp_path / "p.json").read_bytes()
    assert optimize("--max-prompt-chars", "1") == 0  # No demonstration fits, so nothing is found.
    assert (tmp_path / "p.json").read_bytes() == tuned and "left as it was" in capsys.readouterr().out
    assert optimize("--demos", "1") == 0
    assert (tmp_path / "p.1.json").read_bytes() == tuned != (tmp_path / "p.json").read_bytes()


@pytest.mark.parametrize("flag", ["--out", "--candidate", "--methodologies-out"])
@pytest.mark.parametrize("name", ["mine.py", "notes.json", "start.json"])
def test_no_output_replaces_an_input_or_a_file_of_another_kind(flag, name, optimize, server, tmp_path):
    (tmp_path / "mine.py").write_text("print(1)")
    (tmp_path / "notes.json").write_text("{}")
    mr.save(mr.CoM(), "start.json")
    before = (tmp_path / name).read_bytes()
    assert optimize("--program", "start.json", flag, name) == 2
    assert ((tmp_path / name).read_bytes(), server.requests) == (before, [])
