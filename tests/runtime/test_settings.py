"""Our settings beside the user's: what is sent, and what happens when a server refuses it."""

import uuid

import dspy
import pytest

import metareason as mr
from metareason.runtime.budget import Meter
from metareason.runtime.calls import MeteredLM
from metareason.runtime.errors import BranchError, CutOffError, ModelError
from metareason.runtime.models.building import with_sampling
from metareason.runtime.scope import within
from support.scripted import CutOff, Raw, Refusal, chat_server, completion, thinker
from support.served import RIGHT, ask, in_turn, listing, served, solve

RENAME = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
TOO_LARGE = [
    "'max_tokens' or 'max_completion_tokens' is too large: 32768. This model's maximum context length is 8192 tokens.",
    "This model's maximum context length is 8192 tokens. However, you requested 32798 tokens"
    " (30 in the messages, 32768 in the completion).",
    "`max_tokens` must be less than or equal to `8192`",
    "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 30 `inputs` tokens and 32768 `max_new_tokens`",
]


def refusing(*names, said=None):
    """A server that refuses a request with all of these fields."""
    said = said or f"Unsupported parameter: {' with '.join(names)}"
    return lambda body: Refusal(400, said) if set(names) <= set(body) else RIGHT


def metered(lm, **config):
    model = MeteredLM(lm, "asker")
    model(dspy.lm15.Request(lm.model, (dspy.lm15.Message.user("Hello"),), config=dspy.lm15.Config(**config)))
    return model.reply


@pytest.mark.parametrize("name", ["server", "groq/openai/gpt-oss-20b", "groq/unheard-of"])
def test_a_remote_model_is_sent_no_setting_that_nobody_asked_for(name, hosted):
    with chat_server(RIGHT) as server:
        solve(served(server) if name == "server" else hosted(name, server), "cot")
    assert set(server.requests[0]) - {"stream", "authorization"} == {"model", "messages"}


def test_a_refused_temperature_of_a_methods_is_dropped_once_and_mentioned_once(caplog):
    name = uuid.uuid4().hex
    with chat_server(refusing("temperature")) as server, Meter().running() as meter, within(preferred_temperature=0.2):
        lm = mr.lm(name, api_base=server.url)
        assert ask(lm) == ask(lm.copy(), "Again?") == ask(mr.lm(name, api_base=server.url)) == RIGHT
    assert ["temperature" in body for body in server.requests] == [True, False, False]
    assert caplog.text.count("refuses temperature") == 1
    assert (meter.usage.calls, meter.paid.calls, meter.paid.failed) == (3, 3, 1)


def test_a_hosted_model_may_refuse_it_too(hosted):
    with chat_server(refusing("temperature")) as server, within(preferred_temperature=0.2):
        assert ask(hosted("groq/some-model", server)) == RIGHT
    assert ["temperature" in body for body in server.requests] == [True, False]


@pytest.mark.parametrize("said", TOO_LARGE)
def test_a_budgets_limit_is_left_to_a_server_that_it_does_not_fit(said):
    with chat_server(refusing("max_tokens", said=said)) as server:
        assert solve(served(server), "cot", budget_tokens=32_800).answer == "42"
    assert ["max_tokens" in body for body in server.requests] == [True, False]


def test_a_listed_context_spares_the_refusal():
    with chat_server(RIGHT, pages=listing("m", max_model_len=8192)) as server:
        solve(mr.lm("m", api_base=server.url, cache=False), "cot", budget_tokens=32_800)
    assert "max_tokens" not in server.requests[0]


def test_a_reply_that_the_server_cut_does_not_spend_a_large_budget():
    with chat_server(in_turn(CutOff("It is"), RIGHT)) as server:
        lm = dspy.LM("hosted_vllm/m", api_base=server.url, api_key="none", cache=False)
        assert solve(lm, "auto", budget_tokens=100_000).answer == "42"


def test_a_dummy_key_does_not_garble_a_refusal():
    with chat_server(refusing("max_tokens", said=RENAME)) as server:
        assert ask(served(server, api_key="x", max_tokens=77)) == RIGHT


@pytest.mark.parametrize("setting", [{"temperature": 0.7}, {"top_k": 5}, {"logprobs": True}, {"min_p": 0.1}])
def test_a_refused_setting_of_the_users_is_an_error(setting):
    with chat_server(refusing(*setting)) as server, pytest.raises(ModelError, match=next(iter(setting))):
        ask(served(server, **setting))
    assert len(server.requests) == 1


def test_of_a_pair_that_is_refused_ours_goes():
    with chat_server(refusing("temperature", "top_p")) as server:
        ask(with_sampling(served(server), {"temperature": 0.2, "top_p": 0.95}))
        ask(with_sampling(served(server, top_p=0.9), {"temperature": 0.7, "top_p": 0.95}))
    sent = [(body.get("temperature"), body.get("top_p")) for body in server.requests]
    assert sent == [(0.2, 0.95), (0.2, None), (0.7, 0.9), (None, 0.9)]


def test_a_papers_top_k_goes_if_it_is_refused():
    with chat_server(refusing("top_k")) as server:
        assert ask(with_sampling(served(server), {"top_k": 40})) == RIGHT


def test_a_limit_is_renamed_for_a_proxy_that_wants_that(caplog):
    with chat_server(refusing("max_tokens", said=RENAME)) as server:
        lm = served(server, max_tokens=77)
        assert ask(lm) == ask(lm, "Again?") == RIGHT
    assert [body.get("max_completion_tokens") for body in server.requests] == [None, 77, 77]
    assert caplog.text.count("refuses the spelling max_tokens") == 1


def test_a_users_limit_that_cannot_fit_is_named():
    with chat_server(Refusal(400, TOO_LARGE[0])) as server, pytest.raises(ModelError, match="--max-tokens 32768"):
        ask(served(server, max_tokens=32768))


@pytest.mark.parametrize("refused", ["chat_template_kwargs", "reasoning_effort"])
def test_a_level_keeps_the_spelling_that_the_server_takes(refused):
    with chat_server(refusing(refused)) as server:
        assert ask(served(server, thinking="low")) == RIGHT
    assert len({"chat_template_kwargs", "reasoning_effort"} & set(server.requests[-1])) == 1


def test_a_level_that_a_server_takes_in_no_spelling_is_an_error():
    def strict(body):
        return Refusal(400, f"Unknown: {min({'chat_template_kwargs', 'reasoning_effort'} & set(body))}")

    with chat_server(strict) as server, pytest.raises(ModelError, match="reasoning_effort"):
        ask(served(server, thinking="low"))


def test_a_refused_schema_is_dropped():
    with chat_server(refusing("response_format")) as server:
        metered(served(server), response_format={"type": "json_object"})
    assert ["response_format" in body for body in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("pages", "sent"),
    [
        (listing("openai/gpt-oss-20b", "other"), ["openai/gpt-oss-20b"] * 2),
        (listing("gpt-oss-20b"), ["gpt-oss-20b"] * 2),
        ({}, ["gpt-oss-20b", "openai/gpt-oss-20b", "openai/gpt-oss-20b"]),
    ],
)
def test_a_name_that_begins_with_openai_reaches_the_model(pages, sent):
    with chat_server(lambda body: RIGHT if body["model"] == sent[-1] else Refusal(404), pages=pages) as server:
        lm = mr.lm("openai/gpt-oss-20b", api_base=server.url, api_key="made-up-key", cache=False)
        assert ask(lm) == ask(lm) == RIGHT
    assert [body["model"] for body in server.requests] == sent


@pytest.mark.parametrize("page", [[], {"data": None}, {"data": [3]}, {"data": [{"id": "m", "meta": 1}]}, b"<html>"])
def test_an_odd_list_of_models_does_no_harm(page):
    with chat_server(RIGHT, pages={"/v1/models": page}) as server:
        assert ask(mr.lm("m", api_base=server.url, cache=False)) == RIGHT


@pytest.mark.parametrize("route", ["", "llama.cpp/"])
def test_a_server_gets_its_own_settings_and_is_told_not_to_stream(route):
    with chat_server(RIGHT) as server:
        ask(served(server, route, top_k=20, min_p=0.05, thinking="off", chat_template_kwargs={"style": "terse"}))
    (body,) = server.requests
    assert (body["top_k"], body["min_p"], body["stream"]) == (20, 0.05, False)
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False, "style": "terse"}


@pytest.mark.parametrize(("words", "owner"), [(5000, "someone"), (2100, "library")])
def test_a_prompt_that_the_server_cut_is_not_answered_nor_cached(words, owner):
    name, usage = uuid.uuid4().hex, {"prompt_tokens": 2048, "completion_tokens": 4}
    replies = in_turn(completion("The answer is: 13", usage=usage), RIGHT)
    with chat_server(replies, pages=listing(name, owned_by=owner)) as server:
        lm = mr.lm(name, api_base=server.url)
        with pytest.raises(BranchError, match=r"outgrew.*OLLAMA_CONTEXT_LENGTH"):
            ask(lm, "pears " * words)
        assert ask(lm, "pears " * words) == RIGHT


@pytest.mark.parametrize("tokens", [511, 512, 1024, 2047])
def test_a_whole_prompt_with_as_many_tokens_as_a_context_is_answered(tokens):
    reply = completion(RIGHT, usage={"prompt_tokens": tokens, "completion_tokens": 4})
    with chat_server(reply, pages=listing("m", owned_by="library")) as server:
        lm = mr.lm("m", api_base=server.url, cache=False)
        assert ask(lm, "She isn't selling seven of the pears. " * (tokens // 10)) == RIGHT


def test_a_level_that_ollama_refuses_through_a_gateway_becomes_plain_thinking():
    said = 'think value "high" is not supported for this model'
    with chat_server(refusing("reasoning_effort", said=said)) as server:
        lm = served(server, thinking="high")
        assert ask(lm) == ask(lm, "Again?") == RIGHT
    assert [body.get("reasoning_effort") for body in server.requests] == ["high", None, None]
    assert server.requests[-1]["chat_template_kwargs"]["enable_thinking"]


@pytest.mark.parametrize("pages", [{}, listing("m", max_model_len=4096)])
def test_a_reply_that_the_context_ended_does_not_blame_the_limit(pages):
    reply = completion(None, "length", {"prompt_tokens": 96, "completion_tokens": 4000}, reasoning="Hm.")
    with chat_server(reply, pages=pages) as server, pytest.raises(CutOffError, match="larger context") as cut:
        ask(mr.lm("m", api_base=server.url, thinking="high", cache=False))
    assert "--max-tokens" not in str(cut.value)


def test_a_limit_on_tokens_is_not_paid_twice_to_learn_that_a_model_thinks():
    with chat_server(thinker(RIGHT)) as server:
        result = solve(served(server), "cot", budget_tokens=1000)
    assert len(server.requests) == 1 and result.paid == result.usage and "limit on tokens" in result.stopped


def test_a_roles_limit_gives_the_whole_lines():
    with chat_server(CutOff("one\ntwo\nthr")) as server, Meter().running() as meter:
        assert ask(served(server), reply_tokens=40) == "one\ntwo"
    assert (server.requests[0]["max_tokens"], meter.usage.cut_off) == (40, 0)


def test_a_roles_limit_that_holds_no_line_is_lifted():
    with chat_server(in_turn(CutOff("on"), "one")) as server:
        assert ask(served(server), reply_tokens=40) == "one"
    assert [body.get("max_tokens") for body in server.requests] == [40, None]


def test_a_users_limit_beats_a_roles_and_a_reply_cut_there_is_not_used():
    reply = completion("one\ntw", "length", {"prompt_tokens": 9, "completion_tokens": 500})
    with chat_server(reply) as server, pytest.raises(CutOffError, match=r"with --max-tokens$"):
        ask(served(server, max_tokens=500), reply_tokens=40)
    assert {body["max_tokens"] for body in server.requests} == {500}


def test_a_limit_on_tokens_caps_the_reply():
    with chat_server(thinker(RIGHT)) as server:
        result = solve(served(server, thinking="high"), budget_tokens=8000)
    assert result.votes == {"42": 1} and result.usage.tokens <= 8000 and len(server.requests) == 2
    assert result.stopped == "the limit on tokens (8,000) was reached"


@pytest.mark.parametrize(
    ("owner", "settings", "mean"),
    [("vllm", {}, -2), ("library", {}, None), ("library", {"logprobs": True}, -2), ("vllm", {"logprobs": False}, None)],
)
def test_log_probabilities_are_asked_for_where_that_is_safe_or_wanted(owner, settings, mean):
    def reply(body):
        said = completion("a b").body
        tokens = [{"token": "a", "logprob": -1.0}, {"token": " b", "logprob": -3.0}]
        said["choices"][0]["logprobs"] = {"content": tokens} if body.get("logprobs") else None
        return Raw(said)

    with chat_server(reply, pages=listing("m", owned_by=owner)) as server:
        lm = mr.lm("m", api_base=server.url, cache=False, **settings)
        assert metered(lm, logprobs=0 if settings.get("logprobs") else None).logprob == mean


def test_a_price_makes_a_limit_on_dollars_work_on_any_server():
    with chat_server(RIGHT) as server:
        lm = served(server, price=(2, 10))
        one = solve(lm, "cot").usage
        assert solve(lm, budget_dollars=1.5 * one.cost).votes == {"42": 2}
    assert one.cost == pytest.approx((2 * one.prompt_tokens + 10 * one.completion_tokens) / 1e6)
