"""A model on the user's own server is a plain `dspy.LM`: DSPy copies, saves and streams it."""

import json

import dspy
import pytest

import metareason as mr
from metareason.evaluate.identity import describe_run
from metareason.evaluate.problems import prepare
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.models.server import remote_of
from support.scripted import Raw, chat_server
from support.served import RIGHT, ask, served


@pytest.mark.parametrize("route", ["server/", "llama.cpp/"])
def test_a_copy_asks_the_model_that_it_names(route):
    with chat_server(RIGHT) as server:
        lm = mr.lm("openai/old" if route == "server/" else "llama.cpp/old", api_base=server.url, api_key="made-up-key")
        ask(lm.copy(model=f"{route}new", cache=False))
    assert [body["model"] for body in server.requests] == ["new"]


def test_a_copy_or_one_call_may_have_another_address_and_key():
    with chat_server(RIGHT) as first, chat_server(RIGHT) as second:
        lm, other = served(first, cache=False, top_k=5), {"api_base": second.url, "api_key": "other-key", "timeout": 50}
        ask(lm.copy(**other))
        Role("asker", dspy.Signature("question -> text"))(question="Why?", lm=lm, config=other)
        assert lm("Why?", **other) == [RIGHT]
    assert (lm.kwargs["api_base"], first.requests, len(lm.history)) == (first.url, [], 2)
    assert [body["authorization"] for body in second.requests] == ["Bearer other-key"] * 3
    assert [body.get("top_k") for body in second.requests] == [5, 5, None]


def test_an_organization_is_a_header():
    with chat_server(RIGHT) as server:
        lm = served(server, organization="org-pears")
        assert ask(lm) == RIGHT and remote_of(lm).headers["OpenAI-Organization"] == "org-pears"


def test_another_protocol_is_left_to_dspy():
    with chat_server(RIGHT) as server:
        assert remote_of(served(server, model_type="responses")) is None
        assert remote_of(served(server, extra_query={"version": "2"})) is None


def test_saved_state_names_no_class_of_ours_and_loads():
    with chat_server(RIGHT) as server:
        state = served(server, api_key="made-up-key").dump_state()
        assert "engine" not in state and "made-up-key" not in str(state)
        assert dspy.LM.load_state(state).copy(api_key="made-up-key")("Why?") == [RIGHT]


def test_a_reply_streams_in_pieces():
    deltas = [({"content": "The answer "}, None), ({"content": "is: 42"}, None), ({}, "stop")]
    chunks = [{"model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    with chat_server(Raw(events.encode())) as server, dspy.context(lm=served(server)):
        role = Role("asker", dspy.Signature("question -> text"))
        *pieces, result = dspy.streamify(role, async_streaming=False)(question="Why?")
    assert result.text == RIGHT and len(pieces) >= 2 and server.requests[0]["stream"] is True


def test_a_runs_identity_holds_no_key_or_address():
    def described(port, **client):
        with dspy.context(lm=mr.lm("m", api_base=f"http://127.0.0.1:{port}/v1", **client)):
            return describe_run(PROGRAMS["cot"](), prepare([{"problem": "Why?"}]), None, "none").model

    assert described(1) == described(2, api_key="made-up-key", headers={"X-Pass": "made-up"}, timeout=9)
