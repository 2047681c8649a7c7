import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from functools import partial

import httpx
import pytest

import metareason as mr
from metareason import cli
from metareason.programs.baselines import SelfConsistency
from support.everyone import WORKING
from support.manual import blocks
from support.scripted import chat_server


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--host", "0.0.0.0"], "METAREASON_SERVER_KEY"),
        (["--host", ""], "METAREASON_SERVER_KEY"),
        ([], "already in use"),
        (["--port", "70000"], "port 70000"),
        (["--port", "0", "--program", "absent.json"], "absent.json"),
        (["--program", "cot", "--program", "cot"], "a --name of its own"),
        (["--port", "0", "--program", "cot", "--set", "other.samples=3"], "'other.samples=3' names no program"),
    ],
)
def test_the_command_refuses_to_start(arguments, named, capsys, monkeypatch):
    monkeypatch.setenv("METAREASON_SERVER_KEY", " ")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert cli.run(["serve", "--port", str(taken.getsockname()[1]), *arguments]) == 2
    assert named in capsys.readouterr().err


def test_the_example_of_the_docs_runs_until_it_is_interrupted(tmp_path, capsys, monkeypatch):
    line, client = blocks("serve", "sh")[0], blocks("serve", "python")[0]
    arguments = shlex.split(line[line.index("metareason serve") :].replace("\\\n", ""))
    mr.save(SelfConsistency(samples=2), tmp_path / "tuned.json")
    monkeypatch.setenv("METAREASON_SERVER_KEY", "right-key")
    with chat_server(WORKING) as model:
        command = [sys.executable, "-m", *arguments, "--program", tmp_path / "tuned.json", "--port", "0", "--json"]
        command += ["--model", "m", "--api-base", model.url]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        with subprocess.Popen(command, text=True, env=os.environ, preexec_fn=hear_ctrl_c, **pipes) as process:
            try:
                started = json.loads(process.stdout.readline())
                assert httpx.get(f"{started['url']}/models", timeout=30).status_code == 401
                for _ in range(2):
                    exec(client.replace("http://127.0.0.1:8000/v1", started["url"]), {})
                process.send_signal(signal.SIGINT)
                log = process.communicate(timeout=30)[1]
            finally:
                process.kill()
    printed = capsys.readouterr().out.splitlines()
    assert started["models"] == ["cot", "cot-sc", "tuned"]
    assert printed[:4] == ["6 * 7 = 42", "", "The answer is: 42", "{'42': 8} 0.99"]
    assert f"[{printed[4]}] POST /v1/responses 200" in log
    assert (len(model.requests), process.returncode, "Traceback" in log) == (16, 130, False)
    assert "right-key" not in model.requests[0]["authorization"]
