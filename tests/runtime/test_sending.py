"""Failures that look like success, requests that never end, problems that are always refused, and open files."""

import os
import socket
import threading
import uuid

import dspy
import pytest

import metareason as mr
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime import failures
from metareason.runtime.branches import fan_out
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import BranchError, BudgetSpent, ModelError
from support.scripted import CutOff, Raw, Refusal, Reset, Trickle, chat_server, completion, scripted
from support.served import RIGHT, ask, in_turn, served, solve


@pytest.fixture(params=["server", "hosted"])
def model(request, hosted):
    """Builds a model on each of the two clients."""
    if request.param == "server":
        return served
    return lambda server, **settings: hosted(f"groq/{uuid.uuid4().hex}", server, cache=True, **settings)


@pytest.mark.parametrize(
    "failure",
    [
        Raw({"model": "m", "choices": []}),
        Raw({"model": "m"}),
        completion("The answer is: 4", "error"),
        Raw({"error": {"message": "upstream failed", "code": 502}}),
    ],
)
def test_a_failure_sent_as_success_is_retried_then_an_error_and_never_cached(failure, model, waits):
    with chat_server(in_turn(*[failure] * 5, RIGHT)) as server:
        lm = model(server)
        with pytest.raises(ModelError):
            solve(lm, "cot")
        assert len(server.requests) == 4
        result = solve(lm, "cot")
    assert (result.answer, result.paid.calls, result.paid.failed) == ("42", 2, 1)


def test_an_engines_failed_reply_is_not_cached_either(waits):
    assert ask(scripted(cache=True, default=[CutOff("4", "error"), "42"])) == "42"


def test_a_flat_error_keeps_its_message(model):
    said = {"object": "error", "message": "The input is longer than the model's context length (4096 tokens)."}
    with chat_server(Raw(said, 400)) as server, pytest.raises(BranchError, match="outgrew"):
        ask(model(server))


def test_geminis_wait_is_read_from_the_body(hosted, waits):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s"}]
    body = {"error": {"code": 429, "message": "Slow down.", "status": "RESOURCE_EXHAUSTED", "details": details}}
    with chat_server(Raw(body, 429)) as server:
        for lm in (hosted("gemini/gemini-2.5-flash", server, num_retries=1), served(server, num_retries=1)):
            with pytest.raises(ModelError, match="Slow down"):
                ask(lm)
    assert waits == [17, 17]


def test_a_request_that_trickles_ends_at_the_timeout_and_is_retried(model, waits):
    with chat_server(in_turn(RIGHT, Trickle, RIGHT)) as server:
        ask(model(server))  # The client is slow to load.
        result = solve(model(server, timeout=1), "cot")
    assert (result.answer, result.paid.failed) == ("42", 1)


def test_a_request_that_never_ends_is_an_error_that_names_the_flag(waits):
    with chat_server(in_turn(Trickle)) as server, pytest.raises(ModelError, match="--timeout"):
        ask(served(server, timeout=0.1))


def test_a_timeout_is_no_part_of_the_caches_key(hosted):
    with chat_server(RIGHT) as server:
        name = f"groq/{uuid.uuid4().hex}"
        paid = [solve(hosted(name, server, cache=True, timeout=each), "cot").paid.calls for each in (None, 900)]
    assert paid == [1, 0]


def test_a_provider_that_stays_silent_is_hung_up_on(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("GROQ_API_BASE", f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        with pytest.raises(ModelError, match="--timeout"):
            ask(mr.lm("groq/some-model", api_key="made-up-key", cache=False, timeout=0.1, num_retries=0))
        silent.settimeout(30)
        with silent.accept()[0] as connection, connection.makefile("rb") as sent:
            connection.settimeout(30)
            assert b"some-model" in sent.read()  # This returns when the client closes.


def test_a_limit_on_seconds_ends_a_request_in_this_process():
    released = threading.Event()
    lm = scripted(default=lambda call: (released.wait(30), RIGHT)[1])
    result = solve(lm, "cot", budget_seconds=0.2)
    with Meter(Budget(seconds=0.2), fatal=True).running(), pytest.raises(BudgetSpent, match="seconds"):
        solve(lm, "cot")
    released.set()
    assert result.answer is None and "limit on seconds" in result.stopped


@pytest.mark.parametrize("refusal", [Refusal(403, "filtered"), Reset])
def test_one_problem_that_is_always_refused_is_an_error_also_when_it_is_the_last(refusal, model, waits, tmp_path):
    problems = [{"problem": f"Count the {thing}.", "answer": "42"} for thing in ("knives", "pears", "plums")]
    with chat_server(lambda body: refusal if "knives" in str(body) else RIGHT) as server:
        lm = model(server)
        for _ in range(2):
            with dspy.context(lm=lm):
                result = mr.run(PROGRAMS["cot"](), problems, tmp_path, progress=False)
            assert (result.correct, result.errors) == (2, 1)


@pytest.mark.parametrize(("refusal", "said"), [(Refusal(403), "key"), (Reset, "cannot be reached")])
def test_a_server_that_refuses_everything_stops_the_run(refusal, said, model, waits):
    with chat_server(in_turn(refusal)) as server, pytest.raises(mr.RunStopped, match=said):
        ask(model(server))


@pytest.mark.parametrize("refusal", [Refusal(403, "filtered"), Reset])
def test_a_busy_server_is_not_taken_for_a_dead_one(refusal, monkeypatch):
    monkeypatch.setattr(failures, "_PROBE_SECONDS", 0.1)
    with chat_server(in_turn(refusal, Trickle)) as server, pytest.raises(ModelError, match="refuses this problem"):
        ask(served(server, num_retries=0))


@pytest.mark.parametrize("route", ["", "llama.cpp/"])
@pytest.mark.parametrize(("option", "value"), [("headers", "made-up-pass"), ("extra_headers", "Token made-up-pass")])
def test_a_key_in_a_header_is_blanked(route, option, value):
    with chat_server(Refusal(400, "Who is made-up-pass?")) as server, pytest.raises(ModelError, match=r"is \[key\]"):
        ask(served(server, route, **{option: {"X-Pass": value}}))


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="Open files cannot be listed here.")
def test_open_files_do_not_grow_with_the_threads_that_use_the_cache():
    lm, together = scripted(cache=True, default=RIGHT), threading.Barrier(32, timeout=60)

    def count(branch):
        for number in range(4):
            ask(lm, f"{branch} + {number}?")
        together.wait()
        files = len(os.listdir("/dev/fd"))
        together.wait()
        return files

    before = len(os.listdir("/dev/fd"))
    assert max(fan_out(count, range(32))) <= before + 3 + 32
    together.reset()
    fan_out(count, range(32))
    assert len(lm.engine.calls) == 128
