"""Seeds, the switch for the cache, and the models that replies name."""

from metareason.runtime.scope import within
from metareason.runtime.usage import Usage
from support.scripted import chat_server, completion, scripted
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
        assert solve(served(server)).usage.models == ["m"]
    assert (Usage(models=["b"]) + Usage(models=["a", "b"])).models == ["a", "b"]
