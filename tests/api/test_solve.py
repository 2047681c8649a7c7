import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import pytest

from metareason import cli
from metareason.runtime.sandbox import can_run_code
from support.everyone import answers_42
from support.scripted import Refusal, chat_server

PROBLEM = "What is six times seven?"
KEY = "sk-made-up-for-this-test"
COMMAND = [sys.executable, "-m", "metareason"]


@pytest.fixture
def solve(capsys):
    def run(*arguments, problem=PROBLEM):
        return cli.run(["solve", problem, *arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def use(monkeypatch):
    """Make a scripted model the one that every name means."""
    return lambda lm: monkeypatch.setattr("metareason.runtime.models.building.lm", lambda *name, **settings: lm)


def at(server):
    return "--model", uuid.uuid4().hex, "--api-base", server.url


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_the_tree_comes_first_then_the_answer_tally_and_usage(solve, use):
    use(answers_42(generator="Calculation: 6 * 7 = 44\nFinished: yes"))
    code, out, err = solve("--program", "mdtoc", "--set", "t=1")
    assert (code, err) == (0, "")
    assert in_order(out, "the product", "Multiply.", "in one step", "then held: 6 * 7 = 44", "solution:", "Answer: 42")
    assert in_order(out, "Answer: 42", "Votes: 42 (2)", "Usage: 9 calls")


def test_a_step_is_shown_before_the_next_is_asked_for(solve, use, capsys):
    shown = []
    use(answers_42(analysis="Two factors.", conclusion=lambda call: shown.append(capsys.readouterr().out) or "42"))
    assert solve("--program", "com")[0] == 0
    assert in_order(shown[0], "Analysis: ", "It comes next.", "Two factors.")


def test_json_is_one_object_and_a_repeat_sends_no_request(solve):
    with chat_server("The answer is: 42") as server:
        arguments = "--program", "cot-sc", "--json", *at(server)
        (code, out, err), again = solve(*arguments), json.loads(solve(*arguments)[1])
        result = json.loads(out)
        assert (code, result["answer"], result["votes"], len(result["steps"])) == (0, "42", {"42": 5}, 5)
        counted = [result["usage"][name] for name in ("calls", "prompt_tokens", "completion_tokens")]
        assert counted == [len(server.requests), server.prompt_tokens, server.completion_tokens]
        assert (again["paid"]["calls"], again["usage"]) == (0, result["usage"]) and "solution:" in err
        solve(*arguments, "--no-cache")
        assert len(server.requests) == 10


def test_a_role_can_be_on_another_server(solve):
    with chat_server("The answer is: 42") as main, chat_server("Methodology: Analysis") as other:
        solve("--program", "com", "--set", "k=2", "--role-model", f"selector=judge@{other.url}", *at(main))
    assert ([body["model"] for body in other.requests], len(main.requests)) == (["judge"], 2)


def test_the_papers_preset_is_not_held_back_by_the_default_concurrency(solve, use):
    together = threading.Barrier(12, timeout=20)
    use(
        answers_42(
            planner="Objective: x\nConcepts:\n1. A.\n2. B.\n3. C.",
            sub_planner="Sub concepts:\n1. First.\n2. Second.",
            evaluator=lambda call: (together.wait(), "Correct: yes")[1],
        )
    )
    assert solve("--program", "mdtoc", "--set", "preset=math", "--set", "faithful=true")[0] == 0


def test_a_models_words_stay_text(solve, use):
    use(answers_42(solver="\x1b[2J[bold red]Look[/] :smile: \x07\nThe answer is: 42"))
    assert "[2J[bold red]Look[/] :smile: \n" in solve("--program", "cot")[1]


def test_no_answer_is_said_with_its_reason(solve, use):
    use(answers_42(solver=""))
    code, out, _ = solve("--program", "cot")
    assert code == 0 and in_order(out, "Answer: none", "Stopped: the solver's reply was unusable")


def test_the_problem_can_come_from_standard_input(solve, use, monkeypatch):
    use(lm := answers_42())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("6 × 7\r\nis what?\r\n".encode("utf-8-sig"))))
    assert solve("--program", "cot", problem="-")[0] == 0
    assert "6 × 7\nis what?" in lm.engine.calls[0].last and "\ufeff" not in lm.engine.calls[0].last
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("6 × 7".encode("cp1252"))))
    assert solve(problem="-") == (2, "", "metareason: Standard input is not UTF-8 text (byte 2).\n")


@pytest.mark.parametrize(
    ("problem", "arguments", "said"),
    [
        ("  ", "", "problem is empty"),
        (PROBLEM, "--program magic", "no program 'magic'"),
        (PROBLEM, "--program mdtoc --role-model poet=m", "no role 'poet'"),
        (PROBLEM, "--program mdtoc --set depth=3", "no setting 'depth'"),
        (PROBLEM, "--set self=1", "setting 'self'"),
        (PROBLEM, "--set cls=1", "setting 'cls'"),
        (PROBLEM, "--program mdtoc --set t=many", "t cannot be 'many'"),
        (PROBLEM, "--program mdtoc --set t", "NAME=VALUE"),
        (PROBLEM, "--program mdtoc --set c_min=5", "c_min (5) is above c_max"),
        (PROBLEM, "--program com --set methodologies=bad.md", "bad.md, line 2: Guess has no"),
        (PROBLEM, "--program com --set methodologies=absent.md", "absent.md cannot be read"),
        (PROBLEM, "--max-tokens 0", "must be above 0"),
        (PROBLEM, "--temperature -1", "temperature"),
        (PROBLEM, "--colour", "unrecognized arguments"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(solve, tmp_path, monkeypatch, problem, arguments, said):
    monkeypatch.chdir(tmp_path)
    Path("bad.md").write_text("\n## Guess\nWhen: now.\n")
    with chat_server("") as server:
        code, out, err = solve(*arguments.split(), *at(server), problem=problem)
    assert (code, out, err.count("\n"), server.requests) == (2, "", 1, []) and said in err


def test_a_refused_key_gets_one_message_and_exit_1_and_is_not_shown(solve, monkeypatch):
    monkeypatch.setenv("METAREASON_API_KEY", KEY)
    with chat_server(Refusal(401, f"Wrong key: {KEY}\x1b[2J")) as server:
        code, out, err = solve("--program", "mdtoc", "--json", *at(server))
    assert (code, out, err.count("\n"), len(server.requests)) == (1, "", 1, 1)
    assert "refused" in err and KEY not in err and "\x1b" not in err


def test_help_does_not_import_dspy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "solve", "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and b"--api-base" in done.stdout and "metareason" in imported
    assert not imported & {"dspy", "litellm", "sympy", "numpy", "pydantic", "datasets", "fastapi"}


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.skipif(
    not (can_run_code() and Path(f"/proc/self/task/{os.getpid()}/children").exists()), reason="needs Linux's /proc"
)
def test_ctrl_c_during_a_program_leaves_no_process_and_no_traceback():
    replies = iter(["Methodology: Analysis", "It is 6 × 7.", "Methodology: Coding", "```python\nwhile True: pass\n```"])
    with chat_server(lambda body: next(replies)) as server, start("--program", "com", *at(server)) as command:
        until(lambda: len(server.requests) == 4 and len(descendants(command.pid)) >= 2)
        started = descendants(command.pid)
        command.send_signal(signal.SIGINT)
        out, err = command.communicate(timeout=30)
    assert (command.returncode, err) == (130, b"metareason: interrupted.\n")
    assert rb"6 \xd7 7" in out
    until(lambda: not any(map(alive, started)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_does_not_wait_for_the_replies_in_flight():
    released = threading.Event()
    with (
        chat_server(lambda body: released.wait(120) and "") as server,
        start("--program", "cot-sc", *at(server)) as command,
    ):
        until(lambda: len(server.requests) == 5)
        command.send_signal(signal.SIGINT)
        assert (command.wait(30), command.stderr.read()) == (130, b"metareason: interrupted.\n")
        released.set()


@contextlib.contextmanager
def start(*arguments):
    """The command as its own process, on a terminal that has only ASCII."""
    # A test run in the background ignores Ctrl-C, and so would its children.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": {**os.environ, "PYTHONIOENCODING": "ascii"}}
    with subprocess.Popen([*COMMAND, "solve", PROBLEM, *arguments], **pipes) as command:
        signal.signal(signal.SIGINT, before)
        try:
            yield command
        finally:
            command.kill()
