"""Samples, the cache, usage, budgets and faults, over real HTTP."""

import asyncio
import itertools
import socket
import threading
import uuid

import dspy
import pytest

import metareason as mr
from metareason.runtime.branches import at_most, fan_out
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import BudgetSpent, ModelError
from metareason.runtime.models.replies import first_turn
from support.everyone import answers_42
from support.scripted import CutOff, Refusal, Trickle, chat_server, scripted
from support.served import PROBLEM, RIGHT, in_turn, served, solve

KEY = "sk-made-up-for-this-test"


def counting():
    numbers = itertools.count(1)
    return lambda body: f"The answer is: {next(numbers)}"


def seen(server):
    return len(server.requests), server.prompt_tokens, server.completion_tokens


def spent(usage):
    return usage.calls, usage.prompt_tokens, usage.completion_tokens


def test_five_samples_are_five_requests_and_a_rerun_sends_none():
    with chat_server(counting()) as server:
        lm = served(server)
        first, again = solve(lm), solve(lm)
    assert len(server.requests) == len(first.votes) == 5 and not any("n" in body for body in server.requests)
    assert list(again.votes) == list(first.votes) and again.usage == first.usage == first.paid
    assert spent(again.paid) == (0, 0, 0)


def test_more_samples_pay_only_for_the_new_ones():
    lm = scripted(cache=True, solver=RIGHT)
    assert [solve(lm, "cot").paid.calls, solve(lm).paid.calls, solve(lm, samples=7).paid.calls] == [1, 4, 2]


def test_a_seed_gives_each_sample_a_seed_of_its_own():
    with chat_server(RIGHT) as server:
        lm = served(server, seed=7, cache=False)
        solve(lm), solve(lm)
    seeds = [body["seed"] for body in server.requests]
    assert len(set(seeds[:5])) == 5 and set(seeds[5:]) == set(seeds[:5])


def test_two_servers_with_one_models_name_share_no_replies():
    name = uuid.uuid4().hex
    with chat_server(RIGHT) as one, chat_server("The answer is: 13") as other:
        assert [solve(mr.lm(name, api_base=each.url), "cot").answer for each in (one, other)] == ["42", "13"]


def test_an_optimizers_rollout_id_gets_fresh_samples():
    lm = scripted(cache=True, solver=RIGHT)
    assert [solve(lm.copy(rollout_id=number), "cot").paid.calls for number in (1, 2, 1)] == [1, 1, 0]


@pytest.mark.parametrize("name", ["mdtoc", "com", "auto"])
def test_a_whole_method_replays_from_the_cache(name):
    lm = answers_42(cache=True, default=counting())
    first, again = solve(lm, name), solve(lm, name)
    assert (again.paid.calls, again.usage, again.answer) == (0, first.usage, first.answer)
    assert [step.model_dump() for step in again.steps] == [step.model_dump() for step in first.steps]


def test_paid_is_what_the_server_saw_with_every_kind_of_failed_reply():
    replies = in_turn("", CutOff("It is 4"), Refusal(429), Refusal(500), Refusal(400, "over the context length"), RIGHT)
    with chat_server(replies, latency=0.01) as server:
        result = solve(served(server), samples=12)
    assert spent(result.paid) == seen(server) and result.usage == result.paid
    assert (result.paid.calls, result.paid.unparsable, result.paid.cut_off, result.paid.failed) == (15, 1, 1, 3)
    assert result.votes == {"42": 10} and spent(result.paid.roles["solver"]) == seen(server)


def test_a_reply_that_a_filter_ended_casts_no_vote():
    with chat_server(in_turn(CutOff("The answer is: 4", "content_filter"), RIGHT)) as server:
        assert solve(served(server)).votes == {"42": 4}


def test_half_a_character_in_a_reply_does_not_spoil_the_next_prompt():
    with chat_server(f"Easy \ud83d\nMethodology: Analysis\n{RIGHT}") as server:
        assert solve(served(server), "com", k=2).answer == "42"
    assert any("Easy \ufffd" in message["content"] for message in server.requests[-1]["messages"])


def test_dspys_own_history_and_usage_see_every_branch():
    lm = scripted(solver=RIGHT)
    with dspy.context(track_usage=True, trace=[]):
        result = solve(lm)
        assert len(dspy.settings.trace) == len(lm.history) == 5
    assert result.get_lm_usage()[lm.model]["prompt_tokens"] == result.usage.prompt_tokens


def test_requests_in_flight_are_capped():
    pair = threading.Barrier(2, timeout=20)
    with chat_server(lambda body: (pair.wait(), RIGHT)[1], latency=0.02) as server, at_most(2):
        solve(served(server), samples=6)
    assert server.most_in_flight == 2


@pytest.mark.parametrize("name", ["mdtoc", "com", "cot-sc", "auto"])
def test_a_limit_on_calls_is_never_passed(name):
    lm = answers_42(default=counting())
    result = solve(lm, name, budget_calls=2)
    assert len(lm.engine.calls) == result.usage.calls == 2
    assert result.stopped.split("; ")[0] == "the limit on calls (2) was reached"


@pytest.mark.parametrize("name", ["mdtoc", "com", "cot-sc"])
def test_a_limit_leaves_the_best_answer_so_far(name):
    result = solve(answers_42(), name, budget_calls=solve(answers_42(), name).usage.calls - 1)
    assert result.answer == "42" and "limit on calls" in result.stopped


def test_a_limit_on_tokens_stops_at_the_same_place_on_a_replay():
    lm = scripted(cache=True, solver=RIGHT)
    one = solve(lm, "cot").usage.tokens
    for _ in range(2):
        result = solve(lm, budget_tokens=2 * one + 1)
        assert (result.votes, result.usage.tokens) == ({"42": 3}, 3 * one) and "limit on tokens" in result.stopped


def test_a_limit_on_dollars_uses_the_list_price():
    with chat_server(RIGHT) as server:
        lm = dspy.LM("openai/gpt-4o-mini", model_type="chat", api_base=server.url, api_key=KEY, cache=False)
        one = solve(lm, "cot").usage
        result = solve(lm, budget_dollars=1.5 * one.cost)
    assert one.cost == pytest.approx((0.15 * one.prompt_tokens + 0.6 * one.completion_tokens) / 1e6)
    assert result.votes == {"42": 2} and "limit on dollars" in result.stopped


def test_a_limit_on_dollars_is_refused_where_no_price_is_known():
    with chat_server(RIGHT) as server, pytest.raises(mr.InputError, match="No price is known"):
        solve(served(server), budget_dollars=1)
    assert len(server.requests) == 1


def test_a_limit_on_seconds_holds_for_calls_that_wait_their_turn():
    with chat_server(in_turn(RIGHT, Trickle)) as server, at_most(1):
        result = solve(served(server), budget_seconds=1.5)
    assert len(server.requests) == 2
    assert result.votes == {"42": 1} and "limit on seconds" in result.stopped


def test_a_whole_runs_budget_stops_the_run():
    lm = scripted(solver=RIGHT)
    with Meter(Budget(calls=7), fatal=True).running() as meter, pytest.raises(BudgetSpent):
        solve(lm), solve(lm)
    assert meter.paid.calls == len(lm.engine.calls) == 7


def test_cancelling_a_task_stops_its_calls():
    asked, cancelled, threads = threading.Event(), threading.Event(), []

    def slow(call):
        threads.append(threading.current_thread())
        asked.set()
        cancelled.wait(20)
        return "Methodology: Analysis"

    async def cancel():
        task = asyncio.create_task(mr.CoM().acall(problem=PROBLEM))
        await asyncio.to_thread(asked.wait, 20)
        task.cancel()
        await asyncio.wait([task])

    lm = answers_42(selector=slow)
    with dspy.context(lm=lm):
        asyncio.run(cancel())
    cancelled.set()
    threads[0].join(20)
    assert len(lm.engine.calls) == 1


@pytest.mark.parametrize("status", [429, 500, 503])
def test_rate_limits_and_server_errors_are_retried_when_the_server_says(status, waits):
    with chat_server(in_turn(Refusal(status), Refusal(status), RIGHT)) as server:
        assert solve(served(server), "cot", budget_calls=1).answer == "42"
    assert waits == [0, 0]


@pytest.mark.parametrize(("status", "requests"), [(500, 4), (400, 1)])
def test_a_lasting_error_is_an_error_and_not_a_wrong_answer(status, requests):
    with chat_server(Refusal(status, "out of order")) as server, pytest.raises(ModelError, match="out of order"):
        solve(served(server), "cot")
    assert len(server.requests) == requests


@pytest.mark.parametrize("body", [b"", b"<html>Try again later</html>", b'{"choices": [{"mess'])
def test_a_garbled_reply_is_retried_as_a_server_error(body, waits):
    with chat_server(in_turn(body, RIGHT)) as server:
        result = solve(served(server), "cot")
    assert (result.answer, result.paid.calls, result.paid.failed) == ("42", 2, 1)


@pytest.mark.parametrize(
    ("reason", "answer"), [("abort", "42"), ("model_length", "42"), ("max_tokens", "42"), ("eos", "4")]
)
def test_a_reply_is_cut_off_whatever_the_server_calls_that(reason, answer):
    with chat_server(in_turn(CutOff("The answer is: 4", reason), RIGHT)) as server:
        lm = served(server)
        first, replayed = solve(lm, "cot"), solve(lm, "cot")
    assert (first.answer, replayed.answer, replayed.paid.calls) == (answer, answer, 0)


@pytest.mark.parametrize(("status", "said"), [(401, r"\(METAREASON_API_KEY .*\) is missing"), (429, "failed: not now")])
def test_a_failure_gives_the_servers_words_without_advice_on_dspys_client(status, said):
    failures = mr.RunStopped, ModelError
    with chat_server(Refusal(status, "not now")) as server, pytest.raises(failures, match=said) as failure:
        solve(served(server), "cot")
    assert str(failure.value).endswith(f": not now ({status})")


def test_an_unreachable_server_is_retried_with_backoff_and_then_stops_the_run(waits):
    with socket.socket() as closed, at_most(1), pytest.raises(mr.RunStopped, match="cannot be reached"):
        closed.bind(("127.0.0.1", 0))
        solve(mr.lm("m", api_base=f"http://127.0.0.1:{closed.getsockname()[1]}/v1"), budget_calls=2)
    assert waits == [1, 2, 4]


@pytest.mark.parametrize(("status", "said"), [(401, "key"), (403, "key"), (404, "cannot be used")])
def test_a_refusal_stops_every_problem_within_the_calls_in_flight(status, said):
    with chat_server(Refusal(status, f"We do not know {KEY}.")) as server:
        lm = served(server, api_key=KEY)
        with Meter().running(), at_most(3), pytest.raises(mr.RunStopped, match=said) as stop:
            fan_out(lambda _: solve(lm), range(6))
    assert len(server.requests) <= (6 if status == 403 else 3) and KEY not in str(stop.value)


def test_dspys_evaluate_does_not_score_a_refused_key():
    examples = [dspy.Example(problem=f"{n} + 1?", answer="2").with_inputs("problem") for n in range(3)]
    evaluate = dspy.Evaluate(devset=examples, metric=lambda gold, result: 0, num_threads=2)
    with chat_server(Refusal(401)) as server, dspy.context(lm=served(server)), pytest.raises(Exception, match="cancel"):
        evaluate(mr.MDToC())


@pytest.mark.parametrize(
    "said",
    [
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "This model's maximum context length is 4096 tokens.",
        "The prompt is longer than the maximum model length of 4096.",
    ],
)
def test_a_prompt_that_outgrows_the_context_ends_only_its_branch(said):
    with chat_server(in_turn(Refusal(400, said), RIGHT)) as server:
        result = solve(served(server))
    assert result.votes == {"42": 4}
    assert ["outgrew" in step.text for step in result.steps if step.kind == "failure"] == [True]


@pytest.mark.parametrize("token", ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "</s>", "<|im_start|>user"])
def test_a_reply_ends_at_the_end_of_its_turn(token):
    invented = "\nAnd 6 + 7?\n<think>Add.</think>The answer is: 13"
    with chat_server(CutOff(f"{RIGHT}{token}{invented}")) as server:
        result = solve(served(server), "cot")
    assert (result.answer, result.usage.cut_off) == ("42", 0)


@pytest.mark.parametrize(
    ("question", "reply"), [("What is <|im_end|>?", "<|im_end|> ends a turn."), ("Fix it.", "<s>13</s> 42")]
)
def test_a_token_that_is_only_talked_about_ends_nothing(question, reply):
    assert first_turn(reply, question) == reply


def test_a_cached_reply_is_in_dspys_history_but_not_in_its_usage():
    lm = scripted(cache=True, solver=RIGHT)
    solve(lm, "cot")
    with dspy.track_usage() as tracker:
        solve(lm, "cot")
    assert len(lm.history) == 2 and tracker.get_total_tokens() == {}


@pytest.mark.parametrize("full", [Refusal(500, "Context size has been exceeded."), Refusal(503), Refusal(429)])
def test_a_full_server_is_sent_fewer_requests_and_more_as_it_recovers(full):
    room = 1
    with chat_server(lambda body: full if server.in_flight > room else RIGHT, latency=0.03) as server:
        lm = served(server, cache=False)
        assert solve(lm, samples=8).votes == {"42": 8} and len(server.requests) > 8
        room, server.most_in_flight = 100, 0
        solve(lm, samples=40)
    assert 2 < server.most_in_flight < 10


def test_a_server_that_stays_full_is_an_error_and_not_a_prompts_fault():
    full = Refusal(500, "Context size has been exceeded.")
    with chat_server(full) as server, pytest.raises(ModelError, match=r"is full.*--ctx-size"):
        solve(served(server))
