"""How a reply says that it ended, and what a server keeps."""

import itertools

import pytest

import metareason as mr
from metareason.programs.baselines import CoT
from support.everyone import answers_42
from support.scripted import CutOff, chat_server, scripted
from support.serving import in_process, post


def finish_reason(client, **fields):
    return post(client, **fields).json()["choices"][0]["finish_reason"]


def test_an_answer_at_the_end_of_a_budget_is_whole():
    assert finish_reason(in_process(mr.Auto(), answers_42()), budget_calls=1) == "stop"


def test_no_answer_because_the_models_server_cut_the_reply_is_length():
    with chat_server(CutOff("So six times")) as server:
        assert finish_reason(in_process(CoT(), mr.lm("m", api_base=server.url, cache=False))) == "length"


def counting():
    numbers = itertools.count()
    return scripted(cache=True, default=lambda call: f"The answer is: {next(numbers)}")


def answers(client, requests):
    return [post(client, **fields).json()["metareason"]["answer"] for fields in requests]


@pytest.mark.parametrize(
    ("options", "fields", "expected"),
    [({}, {}, ["0", "1"]), ({"cache": True}, {}, ["0", "0"]), ({"cache": True}, {"store": False}, ["0", "1"])],
)
def test_replies_are_kept_only_if_the_operator_asks_and_the_client_lets(options, fields, expected):
    assert answers(in_process(CoT(), counting(), **options), [fields] * 2) == expected


def test_each_seed_has_its_own_sample():
    client = in_process(CoT(), counting(), cache=True)
    assert answers(client, [{"seed": seed} for seed in (1, 2, 3, 1)]) == ["0", "1", "2", "0"]


def test_a_min_confidence_that_cannot_be_reached_is_the_clients_fault():
    lm = answers_42()
    refused = post(in_process(mr.Auto(2), lm), min_confidence=0.999)
    assert (refused.status_code, refused.json()["error"]["param"], lm.engine.calls) == (400, "min_confidence", [])
