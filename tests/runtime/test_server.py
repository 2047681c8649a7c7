"""A model on the user's own server is a `dspy.LM`: DSPy copies, saves and streams it."""

import json
import uuid

import dspy
import pytest

import metareason as mr
from metareason.evaluate.identity import describe_run
from metareason.evaluate.problems import prepare
from metareason.programs.core.role import Role
from metareason.programs.storage.catalog import PROGRAMS
from support.scripted import CutOff, Raw, Refusal, chat_server
from support.served import RIGHT, ask, in_turn, listing, served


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
    assert (first.requests, len(lm.history)) == ([], 2)
    assert [body["authorization"] for body in second.requests] == ["Bearer other-key"] * 3
    assert [body.get("top_k") for body in second.requests] == [5, 5, 5]


def test_an_organization_is_a_header():
    with chat_server(RIGHT) as server:
        ask(served(server, organization="org-pears"))
    assert server.headers[0]["OpenAI-Organization"] == "org-pears"


def test_another_protocol_is_left_to_dspy():
    with chat_server(Raw({"error": {"message": "seen"}}, 400)) as server, pytest.raises(mr.MetareasonError):
        ask(served(server, model_type="responses"))
    assert "input" in server.requests[0] and server.requests[0]["authorization"] == "Bearer none"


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


@pytest.mark.parametrize("change", [{"root": "other"}, {"meta": {"size": 2}}, {"max_model_len": 8192}])
def test_the_cache_does_not_outlive_the_weights_or_the_context_behind_a_name(change):
    name = uuid.uuid4().hex
    pages = listing(name)
    with chat_server(in_turn("old", "new"), pages=pages) as server:
        assert [ask(mr.lm(name, api_base=server.url)) for _ in range(2)] == ["old", "old"]
        pages |= listing(name, **change)
        assert ask(mr.lm(name, api_base=server.url)) == "new"


def test_vllm_is_told_to_continue_a_prefill():
    request = dspy.lm15.Request("server/m", (dspy.lm15.Message.user("Count."), dspy.lm15.Message.assistant("1, 2,")))
    with chat_server(" 3", pages=listing("m", owned_by="vllm")) as server:
        lm = mr.lm("m", api_base=server.url, cache=False)
        lm(request), lm("Count.")
    switches = [(body.get("continue_final_message"), body.get("add_generation_prompt")) for body in server.requests]
    assert switches == [(True, False), (None, None)]


@pytest.mark.parametrize(
    ("family", "level", "think", "context"),
    [
        ("qwen3", None, None, 32768),
        ("qwen3", "off", False, 4096),
        ("qwen3", "high", True, 32768),
        ("gptoss", "high", "high", 32768),
        ("gptoss", "off", "low", 32768),
    ],
)
def test_a_model_that_thinks_on_ollama_gets_its_own_switch_and_room(family, level, think, context):
    facts = {"general.architecture": family, f"{family}.context_length": 40960}
    pages = {"/api/version": {"version": "1"}, "/api/show": {"model_info": facts, "capabilities": ["thinking"]}}
    reply = Raw({"message": {"content": RIGHT, "thinking": "Hm."}, "done": True, "done_reason": "stop"})
    with chat_server(reply, pages=pages) as server:
        assert ask(served(server, thinking=level)) == RIGHT
    (body,) = server.requests
    assert (body.get("think"), body["options"]) == (think, {"num_ctx": context})


def test_a_missing_route_suggests_the_usual_address():
    with chat_server(Refusal(404)) as server, pytest.raises(mr.RunStopped, match=server.url):
        ask(mr.lm("m", api_base=server.url.removesuffix("/v1")))


def test_a_direct_call_behaves_as_one_of_any_dspy_lm():
    with chat_server(in_turn(CutOff("one"), "two", "three", Refusal(401))) as server:
        lm = served(server, seed=7)
        assert [lm("Why?"), lm("Why?"), lm("How?", n=2)] == [["one"], ["one"], ["two", "three"]]
        with pytest.raises(dspy.LMAuthError):
            lm("Who?")
    assert [body["seed"] for body in server.requests] == [7, 7, 8, 7]
