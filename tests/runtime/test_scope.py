"""Seeds, the switch for the cache, and the models that replies name."""

import asyncio
import uuid

import dspy
import pytest

from metareason.programs.core.role import Role
from metareason.runtime.branches import one_problem
from metareason.runtime.budget import Meter
from metareason.runtime.metering import every_call_metered, in_epoch
from metareason.runtime.scope import within
from metareason.runtime.usage import Usage
from support.scripted import Refusal, chat_server, completion, scripted
from support.served import RIGHT, in_turn, served, solve


def test_each_seed_has_samples_of_its_own():
    lm, paid = scripted(cache=True, solver=RIGHT), []
    for seed in (None, 0, 1, 0, None):
        with within(seed=seed):
            paid.append(solve(lm, "cot").paid.calls)
    assert paid == [1, 1, 1, 0, 0]


def test_the_cache_is_neither_read_nor_written_when_it_is_switched_off():
    lm, paid = scripted(cache=True, solver=RIGHT), []
    for cache in (False, True, False, True):
        with within(cache=cache):
            paid.append(solve(lm, "cot").paid.calls)
    assert paid == [1, 1, 1, 0]


def test_usage_lists_the_models_that_replies_name():
    with chat_server(in_turn(completion(RIGHT))) as server:
        assert list(solve(served(server)).usage.models.values()) == [["m"]]
    assert (Usage(models={"m": ["b"]}) + Usage(models={"m": ["a", "b"]})).models == {"m": ["a", "b"]}


@pytest.mark.parametrize(
    "predict", [Role("asker", dspy.Signature("question -> text")), dspy.Predict("question -> text")]
)
def test_a_seed_is_sent_and_repeats(predict):
    with chat_server("<text>42</text>") as server, dspy.context(lm=served(server, cache=False)):
        for seed in (None, 1, 2, 1):
            with within(seed=seed), every_call_metered(), one_problem():
                predict(question="Why?")
    none, first, second, again = (body.get("seed") for body in server.requests)
    assert none is None and first == again != second and None not in (first, second)


def test_a_server_that_takes_no_seed_still_gives_each_seed_its_samples():
    with chat_server(lambda body: Refusal(422, "Unknown field: seed") if "seed" in body else RIGHT) as server:
        lm, paid = served(server), []
        for seed in (1, 2, 1):
            with within(seed=seed):
                paid.append(solve(lm, "cot").paid.calls)
    assert paid == [2, 1, 0]


def best_of_two(lm):
    module = dspy.BestOfN(dspy.Predict("question -> text"), N=2, reward_fn=lambda *_: 0, threshold=1)
    return lambda: module(question="Why?")


def own_predictor(lm):
    predict = dspy.Predict("question -> text")
    predict.set_lm(lm.copy())
    return lambda: predict(question="Why?")


@pytest.mark.parametrize(
    ("ours", "build", "calls"),
    [
        (True, best_of_two, 2),
        (False, best_of_two, 2),
        (True, own_predictor, 1),
        (False, own_predictor, 1),
        (True, lambda lm: lambda: lm("Why?"), 1),
        (True, lambda lm: lambda: asyncio.run(lm.acall("Why?")), 1),
        (False, lambda lm: lambda: dspy.settings.lm("Why?"), 1),
    ],
)
def test_each_epoch_of_a_users_own_module_is_fresh_and_counted_once(ours, build, calls):
    with chat_server("<text>42</text>") as server:
        plain = dspy.LM(f"hosted_vllm/{uuid.uuid4().hex}", api_base=server.url, api_key="none")
        lm = served(server) if ours else plain
        call, paid = build(lm), []
        for epoch in (0, 1, 2, 1):
            with (
                dspy.context(lm=lm),
                Meter().running() as meter,
                every_call_metered(),
                one_problem(),
                in_epoch(epoch),
                every_call_metered(),
            ):
                call()
            paid.append(meter.paid.calls)
    assert paid == [calls, calls, calls, 0] and len(server.requests) == 3 * calls


def test_a_direct_call_of_a_plain_model_is_not_cached_either_when_the_cache_is_off():
    with dspy.context(lm=scripted(cache=True, default=RIGHT)), within(cache=False), every_call_metered():
        dspy.settings.lm("Why?"), dspy.settings.lm("Why?")
        assert len(dspy.settings.lm.engine.calls) == 2
