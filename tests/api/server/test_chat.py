import itertools
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dspy
import httpx
import openai
import pytest

import metareason as mr
from metareason.programs.baselines import CoT, SelfConsistency
from support.everyone import WORKING, answers_42
from support.scripted import CutOff, Refusal, chat_server, scripted
from support.serving import ASKED, ask, in_process, post, remote, wait_until


def test_a_reply_holds_the_working_the_answer_and_the_usage_of_every_call(serve):
    with chat_server(WORKING) as model:
        client = serve(SelfConsistency(samples=3), remote(model), name="voter")
        reply = ask(client, temperature=0, max_tokens=5)
    assert [each.id for each in client.models.list()] == [client.models.retrieve("voter").id] == [reply.model]
    assert reply.choices[0].message.content == "6 * 7 = 42\n\nThe answer is: 42"
    assert reply.choices[0].finish_reason == "stop"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (model.prompt_tokens, model.completion_tokens)
    assert reply.usage.total_tokens == model.prompt_tokens + model.completion_tokens
    assert (reply.metareason["answer"], reply.metareason["votes"], len(model.requests)) == ("42", {"42": 3}, 3)


@pytest.mark.parametrize("kind", [mr.Auto, mr.MDToC, mr.CoM])
def test_a_stream_adds_up_to_the_whole_reply(kind, serve):
    client = serve(kind(), answers_42())
    whole = ask(client)
    *chunks, last = ask(client, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert whole.choices[0].message.content.endswith("\nThe answer is: 42")
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == ("assistant", "stop")
    assert (last.choices, last.usage) == ([], whole.usage)
    assert all(chunk.choices for chunk in ask(client, stream=True))


def test_steps_are_streamed_before_the_answer_is_known(serve):
    seen = threading.Event()
    lm = answers_42(solver=lambda call: WORKING if seen.wait(10) else "The answer is: 0")
    text = ""
    for chunk in ask(serve(mr.MDToC(), lm), stream=True):
        if "the product" in getattr(chunk.choices[0].delta, "reasoning_content", ""):
            seen.set()
        text += chunk.choices[0].delta.content or ""
    assert text.endswith("The answer is: 42")


def test_a_silent_stream_is_kept_alive(monkeypatch):
    monkeypatch.setattr("metareason.server.sending.KEEP_ALIVE_SECONDS", 0.01)
    text = post(in_process(CoT(), scripted(default=lambda call: time.sleep(0.1) or WORKING)), stream=True).text
    assert "\n: working\n" in text
    assert text.endswith("data: [DONE]\n\n")


def test_litellm_is_a_client(serve):
    import litellm

    client = serve(CoT(), answers_42(), api_key="right")
    options = {"model": "openai/metareason", "api_base": str(client.base_url), "messages": ASKED, "max_retries": 0}
    whole = litellm.completion(**options, api_key="right")
    chunks = list(litellm.completion(**options, api_key="right", stream=True, stream_options={"include_usage": True}))
    expected = ask(client)
    for reply in (whole, litellm.stream_chunk_builder(chunks)):
        assert reply.choices[0].message.content == expected.choices[0].message.content
        assert reply.usage.total_tokens == expected.usage.total_tokens
    with pytest.raises(litellm.AuthenticationError):
        litellm.completion(**options, api_key="wrong")


def test_earlier_messages_come_before_the_problem():
    lm = answers_42()
    messages = [
        {"role": "system", "content": "Prices are in euros."},
        {"role": "user", "content": "What is 3 * 7?"},
        {"role": "assistant", "content": "21"},
        {"role": "user", "content": [{"type": "text", "text": "And twice"}, {"type": "text", "text": "that?"}]},
    ]
    assert post(in_process(CoT(), lm), messages=messages).status_code == 200
    assert (
        "Earlier in this conversation:\n\nSystem: Prices are in euros.\n\nUser: What is 3 * 7?\n\nAssistant: 21\n\n"
        "The problem to solve now:\nAnd twice\nthat?"
    ) in lm.engine.calls[0].last


def test_a_task_says_what_counts_as_an_answer():
    client = in_process(CoT(), scripted(default="The answer is: Oslo"))
    task = {"kind": "choice", "labels": ["A", "B"], "choices": ["Rome", "Oslo"]}
    assert post(client, task=task).json()["metareason"]["answer"] == "B"


def test_a_cached_reply_reports_what_it_needed_and_that_nothing_was_paid():
    client = in_process(CoT(), scripted(cache=True, default=WORKING), cache=True)
    first, second = post(client).json(), post(client).json()
    assert first["usage"] == second["usage"]
    assert (first["metareason"]["paid"]["calls"], second["metareason"]["paid"]["calls"]) == (1, 0)


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"messages": []}, 400, "messages"),
        ({"messages": "6 * 7"}, 400, "messages"),
        ({"messages": [{"role": "user", "content": " "}]}, 400, "messages"),
        ({"messages": [{"role": "user", "content": 7}]}, 400, "messages"),
        ({"messages": [*ASKED, {"role": "assistant", "content": "It is"}]}, 400, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, 400, "messages"),
        ({"messages": [{"role": "user", "content": "1" * 100_001}]}, 400, "messages"),
        ({"messages": [{"role": "user", "content": "1" * 1_000_001}]}, 413, None),
        ({"n": 2}, 400, "n"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"tool_choice": "required"}, 400, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format"),
        ({"task": {"kind": "poem"}}, 400, "task"),
        ({"task": {"kind": ["math"]}}, 400, "task"),
        ({"task": {"kind": "game24"}}, 400, "task"),
        ({"budget_tokens": 0}, 400, "budget_tokens"),
        ({"budget_seconds": True}, 400, "budget_seconds"),
        ({"min_confidence": 90}, 400, "min_confidence"),
        ({"model": "other"}, 404, "model"),
    ],
)
def test_a_bad_request_is_refused_before_any_call(fields, status, param):
    lm = answers_42()
    reply = post(in_process(CoT(), lm), **fields)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"], error["type"]) == (status, param, "invalid_request_error")
    assert error.keys() == {"message", "type", "param", "code"}
    assert not lm.engine.calls


def test_bodies_and_routes_that_are_not_ours_get_the_same_shape():
    client, route = in_process(CoT(), answers_42()), "/v1/chat/completions"
    replies = [client.post(route, content=body) for body in (b"", b"{", b"[]", b"\xff", b"[" * 100_000)]
    replies += [
        client.post(route, content=iter([b" " * 600_000] * 2)),
        client.get(route),
        client.post("/v1/images"),
    ]
    assert [reply.status_code for reply in replies] == [400] * 5 + [413, 405, 404]
    assert all(reply.json()["error"]["message"] for reply in replies)
    assert client.post(route, content=json.dumps({"messages": ASKED}).encode("utf-8-sig")).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("refusal", [Refusal(401, "bad key upstream-secret"), Refusal(500)])
def test_a_failing_model_costs_only_that_request(refusal, stream):
    with chat_server(lambda body: refusal if len(model.requests) == 1 else WORKING) as model:
        client = in_process(CoT(), remote(model))
        failed, next_one = post(client, stream=stream), post(client, stream=stream)
    assert (failed.status_code, failed.json()["error"]["code"], next_one.status_code) == (502, "model_failed", 200)
    assert "upstream-secret" not in failed.text
    assert failed.headers["X-Should-Retry"] == "false"


def test_a_problem_too_long_for_the_model_is_the_clients_fault():
    with chat_server(Refusal(400, "the prompt exceeds the context size")) as model:
        reply = post(in_process(CoT(), remote(model)))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "context_length_exceeded")


def test_a_failure_after_the_stream_opened_is_raised_by_the_client(serve):
    opened, turns = threading.Event(), itertools.count()

    def reply(body):
        return WORKING if next(turns) == 0 else opened.wait(10) and Refusal(500)

    with chat_server(reply) as model:
        stream = ask(serve(SelfConsistency(samples=2), remote(model)), stream=True)
        opened.set()
        with pytest.raises(openai.APIError, match="failed"):
            list(stream)


class Plain(dspy.Module):
    """A user's own module, with no part of ours."""

    def __init__(self):
        self.step = dspy.Predict("problem -> answer")

    def forward(self, problem):
        if "crash" in problem:
            raise KeyError("a private detail")
        return [self.step(problem=problem) for _ in range(3)][-1]


def test_an_own_module_is_metered_limited_and_contained():
    lm = scripted(default="<answer>42</answer>")
    client = in_process(Plain(), lm)
    crashed = post(client, messages=[{"role": "user", "content": "crash"}])
    assert (crashed.status_code, "private" in crashed.text) == (500, False)
    reply = post(client).json()
    assert (reply["choices"][0]["message"]["content"], reply["usage"]["completion_tokens"]) == ("The answer is: 42", 3)
    limited = post(in_process(Plain(), lm, request_tokens=1)).json()
    assert (limited["choices"][0]["finish_reason"], limited["metareason"]["usage"]["calls"]) == ("length", 1)
    assert not lm.history
    assert post(client, min_confidence=0.5).json()["error"]["param"] == "min_confidence"
    assert post(client, budget_calls=2).json()["metareason"]["usage"]["calls"] == 2


class Returns(dspy.Module):
    def __init__(self, result):
        self.result = result

    def forward(self, question):
        return self.result


@pytest.mark.parametrize(
    ("result", "working"),
    [
        ("42", ""),
        ({"answer": 42, "votes": ["a"]}, ""),
        (dspy.Prediction(reasoning="Six sevens.", answer=42, confidence="high"), "Six sevens.\n\n"),
    ],
)
def test_an_own_module_is_called_and_read_as_in_a_run(result, working):
    client = in_process(Returns(result), scripted())
    assert post(client).json()["choices"][0]["message"]["content"] == f"{working}The answer is: 42"
    assert post(client, task={"kind": "math"}).json()["error"]["param"] == "task"


@pytest.mark.parametrize(
    ("settings", "limits"), [({}, {"request_tokens": 1}), ({}, {"request_seconds": 1}), ({"budget_calls": 1}, {})]
)
def test_a_spent_budget_gives_the_best_answer_so_far(settings, limits):
    lm = scripted(default=[WORKING, lambda call: time.sleep(limits.get("request_seconds", 0)) or WORKING])
    reply = post(in_process(SelfConsistency(samples=9, **settings), lm, concurrency=1, **limits)).json()
    assert (reply["metareason"]["answer"], reply["choices"][0]["finish_reason"]) == ("42", "stop")
    assert len(lm.engine.calls) < 9


def test_no_answer_is_said_in_words():
    reply = post(in_process(CoT(), scripted(default=CutOff("6 * 7 = 4")))).json()
    assert reply["choices"][0]["message"]["content"].startswith("No answer was reached: ")
    assert (reply["metareason"]["answer"], reply["choices"][0]["finish_reason"]) == (None, "length")


def test_a_key_guards_all_but_the_probes():
    client = in_process(CoT(), answers_42(), address="192.0.2.1", api_key="right")
    assert client.get("/health").json() == {"status": "ok"}
    for header in (b"", b"Bearer wrong", b"Bearer ", b"right", b"Bearer \xe9"):
        client.headers = {"Authorization": header}
        replies = [post(client), client.post("/v1/responses"), client.get("/v1/models"), client.get("/metrics")]
        assert [reply.status_code for reply in replies] == [401] * 4
    client.headers = {"Authorization": "Bearer right"}
    assert post(client).status_code == 200


@pytest.mark.parametrize(
    ("address", "headers", "status"),
    [
        ("::1", {"Host": "[::1]:8000", "Origin": "http://localhost:3000"}, 200),
        ("192.0.2.1", {}, 403),
        ("127.0.0.1", {"Host": "rebound.invalid"}, 403),
        ("127.0.0.1", {"Origin": "https://page.invalid"}, 403),
        ("127.0.0.1", {"Origin": "null"}, 403),
    ],
)
def test_with_no_key_only_this_machine_is_answered(address, headers, status):
    assert in_process(CoT(), answers_42(), address).get("/v1/models", headers=headers).status_code == status


def test_a_full_queue_is_refused_and_those_in_it_are_served(serve):
    free = threading.Event()
    client = serve(CoT(), scripted(default=lambda call: free.wait(20) and WORKING), concurrency=1, queue=2)
    with ThreadPoolExecutor(5) as pool:
        asked = [pool.submit(ask, client) for _ in range(5)]
        wait_until(lambda: sum(each.done() for each in asked) == 2)
        assert httpx.get(str(client.base_url.join("/health"))).status_code == 200
        free.set()
    refused = [each.exception() for each in asked if each.exception()]
    assert [(type(each), each.response.headers["Retry-After"]) for each in refused] == [
        (openai.RateLimitError, "1")
    ] * 2
    assert ask(client).metareason["answer"] == "42"


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_costing_tokens(stream, serve):
    free = threading.Event()
    # The first reply opens the stream, and the second hangs until the clients have gone.
    lm = scripted(default=[WORKING, lambda call: free.wait(20) and WORKING])
    client = serve(SelfConsistency(samples=20), lm, concurrency=1)

    def connect(problem):
        body = json.dumps({"messages": [{"role": "user", "content": problem}], "stream": stream})
        connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=20)
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def settle():
        for _ in range(3):  # Each is several turns of the server's loop.
            client.models.list()

    with connect("running"):
        wait_until(lambda: len(lm.engine.calls) == 2)
        with connect("waiting"):
            settle()
    settle()
    free.set()
    assert ask(client, "staying").metareason["votes"] == {"42": 20}
    assert [sum(word in call.last for call in lm.engine.calls) for word in ("running", "waiting")] == [2, 0]


def test_clients_at_once_get_their_own_answer_and_usage(serve):
    lm = scripted(default=lambda call: "word " * int(number := call.last.split("#")[1]) + f"\nThe answer is: {number}")
    client = serve(SelfConsistency(samples=2), lm)
    with ThreadPoolExecutor(24) as pool:
        replies = list(pool.map(lambda number: ask(client, f"Say #{number}#."), range(24)))
    found = [(reply.metareason["answer"], reply.usage.completion_tokens) for reply in replies]
    assert found == [(str(number), 2 * (number + 4)) for number in range(24)]
