"""The smallest real model, in this process.

It is too small to be right, so these tests hold it to the frame of its replies and not to their content.
The tests of OpenVINO run only if METAREASON_TEST_EXPORT names the folder of an export.
"""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest
from dspy import lm15

import metareason as mr
from metareason import cli
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.models.llama import Embedded
from metareason.runtime.models.local import SMOLLM3_TEMPLATE, open_local
from metareason.runtime.models.weights import find_weights

MODEL = "local/smollm2-135m"
PROBLEM = "Tom has 3 apples and buys 4 more. How many apples does he have?"
EXPORT = os.environ.get("METAREASON_TEST_EXPORT")
ENGINES = [MODEL, pytest.param(EXPORT, id="openvino", marks=pytest.mark.skipif(not EXPORT, reason="needs an export"))]
CHAT = [{"role": "user", "content": "Name a fruit, a city and a number."}]


def greedy(name=MODEL, **settings):
    return mr.lm(name, **{"temperature": 0, "max_tokens": 160, "cache": False, **settings})


def solve(program, lm, problem=PROBLEM):
    with dspy.context(lm=lm):
        return program(problem=problem)


@pytest.mark.parametrize(
    ("program", "settings", "roles"),
    [
        ("mdtoc", ["c_min=1", "c_max=1", "t=1"], {"planner", "sub_planner", "generator"}),
        ("com", ["k=2"], {"selector", "conclusion"}),
    ],
)
def test_both_methods_run_end_to_end(capsys, program, settings, roles):
    options = ["--program", program, "--model", MODEL, "--temperature", "0", "--max-tokens", "160", "--json"]
    assert cli.run(["solve", PROBLEM, *options, *(f"--set={each}" for each in settings)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["model"] == "local/SmolLM2-135M-Instruct-Q4_0" and roles <= result["usage"]["roles"].keys()
    usage = result["usage"]
    assert usage["unparsable"] == usage["failed"] == 0
    assert result["steps"][0]["text"] and (result["steps"][0]["kind"] != "failure" or usage["cut_off"])
    assert result["answer"] or usage["cut_off"]  # It can run on without end.


def test_a_repeated_prompt_comes_from_the_prefix_cache():
    cot, lm = PROGRAMS["cot"](), greedy(max_tokens=2)
    solve(cot, lm)
    assert solve(cot, lm).usage.cached_tokens > 0


def test_a_prompt_too_long_for_the_engine_ends_its_branch():
    result = solve(PROGRAMS["cot"](), greedy(), "1 + " * 9000)
    assert result.answer is None and "outgrew the model's context" in result.stopped


def test_a_damaged_gguf_file_stops_the_run(tmp_path):
    with find_weights(MODEL).open("rb") as whole:
        (tmp_path / "half.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(mr.RunStopped, match=r"could not load .*half\.gguf"):
        solve(PROGRAMS["cot"](), greedy(str(tmp_path / "half.gguf")))


@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_follows_seeds_prefills_and_stop_strings(name):
    send = open_local(name).send

    def text(**body):
        return send({"messages": CHAT, "max_tokens": 6, **body}, None)["choices"][0]["message"]["content"]

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda seed: text(temperature=2, seed=seed), range(4)))) > 1
    counting = {"messages": [*CHAT, {"role": "assistant", "content": "1, 2, 3, 4,"}], "temperature": 0}
    assert text(**counting).startswith("1, 2, 3, 4, 5")
    assert text(**counting, stop=["5"]) == "1, 2, 3, 4, "


@pytest.mark.parametrize("name", ENGINES)
def test_a_request_past_its_timeout_frees_the_engine(name):
    send = open_local(name).send
    endless = {"messages": CHAT, "max_tokens": 8000, "ignore_eos": True}
    for _ in range(2):  # Two of these fill llama.cpp's context.
        with pytest.raises(lm15.TimeoutError):
            send(endless, 0.5)
    assert send({**endless, "max_tokens": 2}, 60)["usage"]["completion_tokens"] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("name", ENGINES)
def test_ctrl_c_in_the_middle_of_a_reply_ends_the_process_cleanly(name):
    script = f"""
import signal, threading
from metareason.runtime.models.llama import Embedded
from metareason.runtime.models.local import SMOLLM3_TEMPLATE, open_local
signal.signal(signal.SIGINT, signal.default_int_handler)
send = open_local({name!r}).send
send.load()
threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
send({{"messages": {CHAT}, "max_tokens": 8000, "ignore_eos": True}}, None)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert ended.returncode == -signal.SIGINT and ended.stderr.strip().endswith("KeyboardInterrupt")


@pytest.mark.parametrize(("tokens", "content"), [(40, "Four."), (7, "")])
def test_a_thought_that_our_template_opened_is_kept_apart_even_when_cut_off(tokens, content):
    send = Embedded(find_weights(MODEL), 256, SMOLLM3_TEMPLATE)
    body = {"messages": CHAT, "max_tokens": tokens, "temperature": 0, "chat_template_kwargs": {"enable_thinking": True}}
    message = send({**body, "grammar": 'root ::= "1234567890</think>Four."'})["choices"][0]["message"]
    assert message["content"] == content and message["reasoning_content"].startswith("1234567")
