"""The request that each provider is sent, caught on loopback, and what we make of its replies.

"The table" is the copy of LiteLLM's table of models that DSPy ships.
"""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

import metareason as mr
from metareason.runtime.errors import ModelError
from metareason.runtime.scope import within
from support.scripted import Raw, Refusal, chat_server, completion
from support.served import RIGHT, ask, in_turn, served, solve


@pytest.fixture
def sent(hosted):
    """The body of the one request that `cot` sends a hosted model."""

    def send(name, budget_tokens=None, **settings):
        with chat_server(Raw({"error": {"message": "seen"}}, 400)) as server, pytest.raises(ModelError):
            solve(hosted(name, server, **settings), "cot", budget_tokens=budget_tokens)
        (body,) = server.requests
        return body

    return send


def test_openai_is_asked_for_a_summary_of_thinking_only_by_the_user(sent):
    # It refuses one to an unverified organization: https://github.com/home-assistant/core/issues/160212
    assert sent("openai/gpt-5-mini", thinking="low")["reasoning"] == {"effort": "low"}
    asked = {"effort": "low", "summary": "auto"}
    assert sent("openai/gpt-5-mini", reasoning=asked)["reasoning"] == asked


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        # The table has `thinking_on_by_default`. https://github.com/danielmiessler/Fabric/releases/tag/v1.4.488
        ("anthropic/claude-sonnet-5", {"thinking": {"type": "disabled"}}),
        # The table has `thinking_always_on`.
        ("anthropic/claude-opus-5-5", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}),
        ("anthropic/claude-sonnet-4-5", {}),
        # The table's `supports_none_reasoning_effort`, `supports_minimal_reasoning_effort` and `supports_reasoning`.
        ("openai/gpt-5.1", {"reasoning": {"effort": "none"}}),
        ("openai/gpt-5-mini", {"reasoning": {"effort": "minimal"}}),
        ("openai/o3", {"reasoning": {"effort": "low"}}),
        ("openai/gpt-4o-mini", {}),
        # Its least budget is 128: https://github.com/yym68686/uni-api/pull/174
        ("gemini/gemini-2.5-pro", {"generationConfig": {"thinkingConfig": {"thinkingBudget": 128}}}),
        ("gemini/gemini-2.5-flash", {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}),
        # Its levels are low, medium and high: https://www.w3cschool.cn/ollamadocs/ollamadocs-capabilities-thinking.html
        ("groq/openai/gpt-oss-20b", {"reasoning_effort": "low"}),
    ],
)
def test_thinking_off_is_as_little_as_the_model_allows(name, spelled, sent):
    body = sent(name, thinking="off")
    fields = ("thinking", "output_config", "reasoning", "reasoning_effort", "generationConfig")
    assert {name: body[name] for name in fields if name in body} == spelled


def test_thinking_off_goes_to_a_gateway_only_if_its_model_takes_it():
    def no_thinker(body):
        unknown = {"chat_template_kwargs", "reasoning_effort"} & set(body)
        return Refusal(400, f"Unrecognized request argument supplied: {min(unknown)}") if unknown else RIGHT

    with chat_server(no_thinker) as server:
        assert ask(served(server, thinking="off")) == RIGHT


def test_a_limit_includes_claudes_thinking(sent):
    # `budget_tokens` must be at least 1,024 and less than `max_tokens`, which counts the thinking:
    # https://rubydoc.info/github/anthropics/anthropic-sdk-ruby/Anthropic/Models/Beta/BetaThinkingConfigEnabled
    name = "anthropic/claude-sonnet-4-5"
    body = sent(name, thinking="high", budget_tokens=1500)
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] < 1500
    body = sent(name, thinking="high", max_tokens=8000)
    assert (body["thinking"]["budget_tokens"], body["max_tokens"]) == (6000, 8000)
    body = sent(name, thinking="high", max_tokens=500)
    assert "thinking" not in body and body["max_tokens"] == 500


def test_gpt_5_takes_a_low_limit_and_while_it_does_not_think_a_temperature(sent):
    # The refusals of both are those of the constructor of `dspy.LM`, in dspy/clients/lm.py.
    assert sent("openai/gpt-5-mini", max_tokens=2000)["max_output_tokens"] == 2000
    assert sent("openai/gpt-5.1", temperature=0.2)["temperature"] == 0.2


def test_groqs_free_plan_is_sent_no_limit_that_it_would_count(hosted):
    # https://github.com/zeeyado/koassistant.koplugin/issues/106
    def free_plan(body):
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        return Refusal(413, f"Request too large. Limit 8000, Requested {limit}") if limit > 8000 else RIGHT

    with chat_server(free_plan) as server:
        lm = hosted("groq/openai/gpt-oss-20b", server)
        assert solve(lm, "cot").paid.calls == 1 and solve(lm, "cot", budget_tokens=20_000).answer == "42"
        with pytest.raises(ModelError, match="--max-tokens"):
            ask(hosted("groq/openai/gpt-oss-20b", server, max_tokens=9000))


def test_a_low_balance_on_openrouter_is_no_bad_key(hosted):
    # https://github.com/can1357/oh-my-pi/issues/9569
    said = "This request requires more credits, or fewer max_tokens. You requested up to 65536 tokens."
    with chat_server(Refusal(402, said)) as server, pytest.raises(mr.RunStopped, match=r"little credit.*--max-tokens"):
        ask(hosted("openrouter/qwen/qwen3-8b", server))
    assert not any("tokens" in name for name in server.requests[0])


def test_an_empty_balance_at_anthropic_stops_the_run(hosted):
    # https://github.com/anthropics/claude-quickstarts/issues/229
    error = {"type": "invalid_request_error", "message": "Your credit balance is too low to access the Anthropic API."}
    with chat_server(Raw({"error": error}, 400)) as server, pytest.raises(mr.RunStopped, match="little credit"):
        ask(hosted("anthropic/claude-sonnet-4-5", server))
    assert len(server.requests) == 1


@pytest.mark.parametrize("as_server", [False, True])
def test_the_cost_that_openrouter_reports_is_the_cost(as_server, hosted):
    # https://openrouter.ai/docs/use-cases/usage-accounting
    reply = completion(RIGHT, usage={"prompt_tokens": 9, "completion_tokens": 4, "cost": 0.25})
    with chat_server(reply) as server:
        lm = served(server) if as_server else hosted("openrouter/unheard/of", server, cache=True)
        first, replayed = (solve(lm, budget_dollars=0.4) for _ in range(2))
    assert first.usage.cost == replayed.usage.cost == 0.5 and replayed.paid.calls == 0


@pytest.mark.parametrize("as_server", [False, True])
def test_retry_after_may_be_a_fraction_or_a_date(as_server, hosted, waits):
    # DSPy's own client reads both, in dspy/clients/_http.py.
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    refusals = [Refusal(429, headers={"Retry-After": wait}) for wait in ("0.25", date)]
    with chat_server(in_turn(*refusals, RIGHT)) as server:
        ask(served(server) if as_server else hosted("groq/some-model", server))
    assert waits[0] == 0.25 and 20 < waits[1] <= 50


def test_a_seed_goes_to_a_provider_that_takes_one(sent):
    # DSPy's client knows which do: the Responses and Messages APIs have no such field.
    with within(seed=1):
        assert "seed" in sent("gemini/gemini-2.5-flash")["generationConfig"]
        assert "seed" not in sent("openai/gpt-4o-mini") | sent("anthropic/claude-sonnet-4-5")
