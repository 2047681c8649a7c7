"""Names of models, and their keys."""

import dspy
import pytest

import metareason as mr
from metareason.programs.storage.catalog import PROGRAMS
from support.scripted import chat_server


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("METAREASON_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def request_of(name, **settings):
    with chat_server("The answer is: 42") as server:
        with dspy.context(lm=mr.lm(name, api_base=server.url, cache=False, **settings)):
            assert PROGRAMS["cot"]()(problem="What is six times seven?").answer == "42"
        return server.requests[0]


@pytest.mark.parametrize(
    ("name", "sent"),
    [("qwen3:4b", "qwen3:4b"), ("Qwen/Qwen3-4B", "Qwen/Qwen3-4B"), ("openai/m", "m"), ("llama.cpp/m.gguf", "m.gguf")],
)
def test_a_server_gets_a_chat_request_for_the_name_it_knows_and_needs_no_key(name, sent):
    body = request_of(name, temperature=0, max_tokens=77)
    assert (body["model"], body["temperature"], body["max_tokens"]) == (sent, 0, 77)


def test_a_server_is_sent_options_of_its_own():
    body = request_of("m", extra_body={"top_k": 40})
    assert (body["model"], body["top_k"]) == ("m", 40)


def test_a_litellm_name_reaches_its_provider(monkeypatch):
    with chat_server("The answer is: 42") as server:
        monkeypatch.setenv("GROQ_API_BASE", server.url)
        with dspy.context(lm=mr.lm("groq/some-model", api_key="made-up-key", cache=False)):
            assert PROGRAMS["cot"]()(problem="What is six times seven?").answer == "42"
    assert (server.requests[0]["model"], server.requests[0]["authorization"]) == ("some-model", "Bearer made-up-key")


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        (" ", {}, "name is empty"),
        ("m", {"api_base": "localhost:11434"}, "must look like"),
        ("m", {"api_base": "http://[::1/v1"}, "must look like"),
        ("m", {"api_base": "http://localhost:port/v1"}, "must look like"),
        ("m", {"api_base": "http://localhost/v1", "api_key": "two\nlines"}, "line break"),
        ("local", {"api_base": "http://localhost/v1"}, "name the model"),
        ("llama.cpp/m", {}, "needs the address"),
        ("local/huge", {}, "no model file.*smollm2-135m"),
        ("absent.gguf", {}, "no model file"),
        ("openai/gpt-4o-mini", {"temperature": float("nan")}, "temperature"),
        ("openai/gpt-4o-mini", {"max_tokens": 0}, "at least 1"),
        ("openai/gpt-5", {"temperature": 0.2}, "gpt-5 takes no temperature while it thinks"),
        ("openai/gpt-4o", {"num_retries": -1}, "cannot be set up"),
    ],
)
def test_a_bad_model_is_refused_before_any_request(name, settings, said):
    with pytest.raises(mr.InputError, match=said):
        mr.lm(name, **settings)


def test_a_name_that_no_provider_has_is_bad_input():
    with dspy.context(lm=mr.lm("nobody/knows")), pytest.raises(mr.InputError, match="No provider has a model"):
        PROGRAMS["cot"]()(problem="What is six times seven?")
