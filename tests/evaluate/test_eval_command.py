import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from metareason import cli
from metareason.evaluate import read_run
from support.scripted import Raw, Refusal, chat_server, completion


def number(body):
    return int(re.findall(r"#(\d+)", body["messages"][-1]["content"])[-1])


def echo(body):
    return rf"So \boxed{{{number(body)}}}"


@pytest.fixture
def command(tmp_path):
    data = tmp_path / "problems.csv"
    data.write_text("problem,answer\n" + "".join(f"Repeat #{i}.,{i}\n" for i in range(12)))

    def arguments(url, *more, out="run"):
        model = ["--program", "cot", "--model", "m", "--api-base", url, "--no-cache"]
        return ["eval", str(data), "--out", str(tmp_path / out), *model, *more]

    return arguments


@contextmanager
def launched(arguments, **environment):
    process = subprocess.Popen(
        [sys.executable, "-m", "metareason", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_json_agrees_with_the_server_and_a_larger_limit_extends_the_run(command, capsys):
    with chat_server(lambda body: r"So \boxed{99}" if number(body) == 1 else echo(body)) as server:
        assert cli.run(command(server.url, "--first", "4", "--json")) == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert [result[name] for name in ("n", "correct", "wrong", "errors", "accuracy")] == [4, 3, 1, 0, 0.75]
    assert result["usage"] == result["paid"]
    assert (result["paid"]["calls"], result["paid"]["prompt_tokens"]) == (4, server.prompt_tokens)
    assert f"4/4, 75.0% right, {server.prompt_tokens + server.completion_tokens} tokens" in err

    with chat_server(echo) as moved:
        assert cli.run(command(moved.url, "--concurrency", "2")) == 0
        assert "Accuracy: 91.7% (11 of 12;" in capsys.readouterr().out
        assert cli.run(command(moved.url, "--temperature", "0")) == 2
    assert "temperature of the model was unset, and is now 0.0" in capsys.readouterr().err
    assert sorted(map(number, moved.requests)) == list(range(4, 12))


def test_a_file_without_answers_is_solved_and_not_scored(command, tmp_path, capsys):
    (tmp_path / "problems.csv").write_text("problem\nRepeat #3.\n")
    with chat_server(echo) as server:
        assert cli.run(command(server.url, "--json")) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["accuracy"], result["unscored"], result["wrong"]) == (None, 1, 0)
    assert read_run(tmp_path / "run").records[0].answer == "3"


def test_a_refused_key_stops_the_run_and_is_never_scored(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", "sk-very-secret")
    with chat_server(lambda body: Refusal(401, body["authorization"])) as server:
        assert cli.run(command(server.url, "--concurrency", "3")) == 1
    out, err = capsys.readouterr()
    assert (out, "key" in err, "secret" in err) == ("", True, False)
    assert len(server.requests) <= 3
    assert read_run(tmp_path / "run").records == []
    with chat_server(echo) as server:  # Nothing was recorded, so the settings may still change.
        assert cli.run(command(server.url, "--model", "other", "--limit", "1")) == 0


def test_an_unreachable_server_stops_the_run_and_is_never_scored(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert cli.run(command(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")) == 1
    assert "cannot be reached" in capsys.readouterr().err
    assert read_run(tmp_path / "run").records == []


def test_errors_are_reported_and_a_run_that_is_mostly_errors_fails(command, capsys):
    with chat_server(lambda body: Refusal(400, "bad \x1b[2J") if number(body) == 0 else echo(body)) as server:
        assert cli.run(command(server.url, "--first", "1")) == 1
        assert cli.run(command(server.url, "--first", "3")) == 0
    out, err = capsys.readouterr()
    assert "2 right, 0 wrong, 0 no answer, 0 ungradable, 1 error" in out
    assert "1 of 3 problems ended in an error" in err
    assert "\x1b" not in err


def test_a_problem_that_is_always_refused_never_stops_the_run(command, capsys):
    with chat_server(lambda body: Refusal(403) if "#1." in str(body["messages"]) else r"\boxed{0}") as server:
        for _ in range(2):
            assert cli.run(command(server.url, "--limit", "3", "--json")) == 0
            assert json.loads(capsys.readouterr().out)["errors"] == 1


def test_thinking_and_model_options_belong_to_the_run(command, capsys):
    same = ["--limit", "1", "--thinking", "low", "--model-option", "service_tier=flex"]
    with chat_server(echo) as server:
        assert cli.run(command(server.url, *same)) == cli.run(command(server.url, *same, "--timeout", "50")) == 0
        for other in ("--thinking=high", "--model-option=service_tier=auto", "--model-option=structured_output=true"):
            assert cli.run(command(server.url, *same, other)) == 2
            assert "of the model was" in capsys.readouterr().err


def test_a_spent_budget_prints_the_totals_and_fails(command, capsys):
    with chat_server(echo) as server:
        assert cli.run(command(server.url, "--budget", "calls=5", "--json")) == 1
        out, err = capsys.readouterr()
        assert (json.loads(out)["correct"], json.loads(out)["unfinished"], len(server.requests)) == (5, 7, 5)
        assert "limit on calls (5)" in err
        assert cli.run(command(server.url, "--budget", "dollars=1")) == 2
        assert "No price is known" in capsys.readouterr().err
        for budget in ("5", "calls=many", "calls=-1", "calls=nan", "euros=5"):
            assert cli.run(command(server.url, "--budget", budget)) == 2


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_a_stopped_process_resumes(command, tmp_path, capsys, stop, code):
    released = threading.Event()
    with chat_server(lambda body: (number(body) < 5 or released.wait(120)) and echo(body)) as server:
        with launched(command(server.url, "--concurrency", "2")) as process:
            wait_until(lambda: len(server.requests) == 7)
            assert cli.run(command(server.url)) == 2
            assert "in use by another run" in capsys.readouterr().err
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode == code
        released.set()
        assert cli.run(command(server.url)) == 0
    assert "Paid in all: at least 12 calls" in capsys.readouterr().out
    assert sorted(map(number, server.requests[7:])) == list(range(5, 12))
    assert [record.outcome for record in read_run(tmp_path / "run").records] == ["right"] * 12


def test_a_terminal_gets_a_bar(command, capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    with chat_server(echo) as server:
        cli.run(command(server.url, "--budget", "calls=6", "--json"))
    out, err = capsys.readouterr()
    assert json.loads(out)["correct"] == 6
    assert re.search(r"━.* 6/12, 100.0% right, [\d,]+ tokens, \d:\d\d:\d\d left", err)


def descendants(pid):
    """The command line of each process below this one."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, read(children).split()):
            found |= {child: read(Path(f"/proc/{child}/cmdline")), **descendants(child)}
    return found


def read(path):
    try:
        return path.read_text()
    except OSError:  # The process has ended.
        return ""


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_ray_survives_a_killed_worker_and_writes_the_same_folder(command, tmp_path):
    pytest.importorskip("ray")
    released = threading.Event()
    with chat_server(lambda body: (number(body) < 4 or released.wait(120)) and echo(body)) as server:
        with launched(command(server.url, "--ray", "--concurrency", "3", "--json"), HOME=str(tmp_path)) as process:
            wait_until(lambda: len(server.requests) == 7 or process.poll() is not None)
            started = descendants(process.pid)
            assert not any("dashboard.py" in line for line in started.values())
            (worker,) = (pid for pid, line in started.items() if line.startswith("ray::_Worker"))
            os.kill(worker, signal.SIGKILL)
            released.set()
            out, err = process.communicate(timeout=180)
        assert (process.returncode, json.loads(out)["correct"]) == (0, 12), err
        assert sorted(map(number, server.requests)) == sorted([*range(12), 4, 5, 6])
        wait_until(lambda: not any(read(Path(f"/proc/{pid}/cmdline")) for pid in started))
        assert cli.run(command(server.url, out="here")) == 0
    on_ray, here = (read_run(tmp_path / name) for name in ("run", "here"))
    assert on_ray.header.model_dump(exclude={"created"}) == here.header.model_dump(exclude={"created"})
    for there, record in zip(on_ray.records, here.records, strict=True):
        assert there.model_dump(exclude={"seconds"}) == record.model_dump(exclude={"seconds"})


def test_a_wrong_ray_address_is_named(command, capsys):
    pytest.importorskip("ray")
    with chat_server(echo) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert cli.run(command(server.url, "--ray", f"127.0.0.1:{closed.getsockname()[1]}")) == 1
        assert "Ray cannot be reached" in capsys.readouterr().err
        assert cli.run(command(server.url, "--ray", "no-port")) == 2


def test_errors_never_lift_accuracy(command, capsys):
    with chat_server(lambda body: echo(body) if number(body) == 0 else Refusal(400)) as server:
        assert cli.run(command(server.url, "--first", "10", "--json")) == 1
    assert json.loads(capsys.readouterr().out)["accuracy"] == 0.1


def solved_in(folder):
    return [int(record.gold) for record in read_run(folder).records]


def test_a_limit_is_a_seeded_sample_that_a_larger_one_extends(command, tmp_path):
    with chat_server(echo) as server:
        assert cli.run(command(server.url, "--limit", "4")) == 0
        small = solved_in(tmp_path / "run")
        assert cli.run(command(server.url, "--limit", "6")) == cli.run(command(server.url)) == 0
    whole = solved_in(tmp_path / "run")
    assert small == whole[:4] != [0, 1, 2, 3] and sorted(whole) == list(range(12)) and len(server.requests) == 12


def test_a_run_that_was_begun_with_the_first_problems_goes_on_with_them(command, tmp_path):
    with chat_server(echo) as server:
        assert cli.run(command(server.url, "--first", "3")) == cli.run(command(server.url, "--limit", "5")) == 0
    assert solved_in(tmp_path / "run") == [0, 1, 2, 3, 4]


def test_each_seed_has_its_own_samples_and_a_replay_is_told(command, tmp_path, capsys):
    def run(seed, out):
        arguments = command(server.url, "--first", "2", "--seed", seed, "--model", tmp_path.name, out=out)
        code = cli.run([each for each in arguments if each != "--no-cache"])
        return code, len(server.requests), "2 of 2 replies came from the cache" in capsys.readouterr().out

    with chat_server(echo) as server:
        assert [run("1", "a"), run("2", "b"), run("1", "c")] == [(0, 2, False), (0, 4, False), (0, 4, True)]
        assert run("2", "a")[0] == 2


OWN = """
import dspy
OFFSET = 1
def shifted(value): return value + OFFSET
def unrelated(): return "spare"
class Own(dspy.Module):
    def forward(self, problem): return dspy.Prediction(answer=shifted(2))
def price(item): return shifted(30)
"""


@pytest.mark.parametrize("use", ["--program {}:Own", "--program com --tools {}"])
@pytest.mark.parametrize(("old", "new"), [("OFFSET = 1", "OFFSET = 22"), ("value + ", "3 * value + ")])
def test_an_edit_of_the_users_code_is_noticed(use, old, new, command, tmp_path, capsys):
    own = tmp_path / "own.py"
    own.write_text(OWN)
    with chat_server("The answer is: 3") as server:
        arguments = command(server.url, "--first", "1", *use.format(own).split())
        assert cli.run(arguments) == 0
        own.write_text(f"# A comment moves every line.\n{OWN}")
        assert cli.run(arguments) == 0
        own.write_text(OWN.replace(old, new))
        assert cli.run(arguments) == 2
    assert "the code of your program, its tools or its task has changed" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--html", "--svg"])
def test_a_report_replaces_only_a_report(flag, command, tmp_path):
    with chat_server(echo) as server:
        cli.run(command(server.url, "--first", "2"))
    (tmp_path / "mine.html").write_text("<!doctype html><title>Mine</title>")
    report = ["report", str(tmp_path / "run"), flag]
    for kept in (tmp_path / "problems.csv", tmp_path / "mine.html", tmp_path / "run" / "results.csv"):
        before = kept.read_bytes()
        assert (cli.run([*report, str(kept)]), kept.read_bytes()) == (2, before)
    assert cli.run([*report, str(tmp_path / "new")]) == cli.run([*report, str(tmp_path / "new")]) == 0


def test_two_models_behind_one_name_are_never_mixed(command, tmp_path, capsys):
    def as_model(name):
        return lambda body: Raw(completion(echo(body)).body | {"model": name})

    with chat_server(as_model("old-weights")) as server:
        assert cli.run(command(server.url, "--first", "2")) == 0
    assert "Answered by: old-weights" in capsys.readouterr().out
    with chat_server(as_model("new-weights")) as server:
        assert cli.run(command(server.url, "--first", "4")) == 2
    assert "new-weights and as old-weights" in capsys.readouterr().err and solved_in(tmp_path / "run") == [0, 1]
