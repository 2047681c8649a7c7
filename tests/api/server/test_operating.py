import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dspy
import openai
import pytest
from dspy.clients.cache import Cache
from prometheus_client.parser import text_string_to_metric_families

from metareason.programs.baselines import CoT, SelfConsistency
from metareason.server import clock, readiness
from support.everyone import WORKING
from support.scripted import CutOff, Refusal, chat_server, scripted, thinker
from support.served import served
from support.serving import ask, in_process, post, remote, wait_until


def test_the_requests_model_chooses_the_program():
    client = in_process({"quick": CoT(), "careful": SelfConsistency(samples=3)}, scripted(default=WORKING))
    replies = [post(client, model=name).json() for name in ("careful", "quick", "metareason")]
    found = [(reply["model"], reply["metareason"]["votes"]["42"]) for reply in replies]
    assert found == [("careful", 3), ("quick", 1), ("quick", 1)]
    assert [card["id"] for card in client.get("/v1/models").json()["data"]] == ["quick", "careful"]
    assert "'quick', 'careful'" in post(client, model="other").json()["error"]["message"]


def test_a_request_can_lower_its_own_budget_and_raise_none():
    client = in_process(SelfConsistency(samples=9, budget_calls=4), scripted(default=WORKING))
    asked = [{"budget_calls": 2}, {"budget_tokens": 1}, {"budget_calls": 8}, {}]
    assert [post(client, **fields).json()["metareason"]["usage"]["calls"] for fields in asked] == [2, 1, 4, 4]
    assert post(client, budget_dollars=0.1).json()["error"]["param"] == "budget_dollars"


def test_an_answer_below_the_confidence_asked_for_is_held_back():
    client = in_process(SelfConsistency(samples=3, budget_calls=3), scripted(default=[WORKING, WORKING, "It is 1"] * 2))
    held, given = post(client, min_confidence=0.95).json(), post(client).json()["metareason"]
    assert held["choices"][0]["message"]["content"].startswith("No answer was reached: it abstained")
    assert [held["metareason"][field] for field in ("answer", "best_guess", "ending")] == [None, "42", "abstained"]
    assert (given["answer"], given["calibrated"]) == ("42", False)
    assert 0.5 < given["confidence"] == held["metareason"]["confidence"] < 0.95


class Stuck(dspy.Module):
    def __init__(self):
        self.free, self.begun = threading.Event(), []

    def forward(self, problem):
        self.begun.append(problem)
        return dspy.Prediction(answer=self.free.wait(20))


def test_a_client_hears_before_it_gives_up_and_does_not_pay_twice(serve):
    program = Stuck()
    client = serve(program, scripted()).with_options(timeout=3, max_retries=2)
    with pytest.raises(openai.APIStatusError) as failure:
        ask(client)
    program.free.set()
    assert (failure.value.status_code, failure.value.code, len(program.begun)) == (504, "time_limit", 1)


@pytest.mark.parametrize("grace", [0, 20])
def test_the_wait_in_the_queue_counts(serve, monkeypatch, grace):
    monkeypatch.setattr(clock, "_LEAST_GRACE", grace)
    program = Stuck()
    client = serve(program, scripted(), concurrency=1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, client, "first")
        wait_until(lambda: program.begun)
        threading.Timer(1, program.free.set).start()
        with pytest.raises(openai.APIStatusError) as failure:
            ask(client, "second", extra_body={"budget_seconds": 0.1})
    assert (failure.value.code, failure.value.response.headers["X-Should-Retry"]) == ("queue_timeout", "true")
    assert (first.result().metareason["answer"], program.begun) == ("True", ["first"])
    assert "metareason_waiting 0.0" in client.get(str(client.base_url.join("/metrics")), cast_to=str)


def test_the_default_ends_before_the_default_of_clients():
    started = clock.Clock.started(0, 600, openai.DEFAULT_TIMEOUT.read)
    assert (started.stop_at, started.reply_by) == (540, 567)


def test_metrics_count_what_was_sent_and_take_no_label_from_a_client():
    with chat_server(WORKING) as model:
        client = in_process({"voter": SelfConsistency(samples=3)}, remote(model))
        post(client), post(client, stream=True), post(client, model="made-up"), client.get("/made-up")
    client.get("/v1/models/made-up")
    text = client.get("/metrics").text
    families = text_string_to_metric_families(text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["metareason_requests_total", "/v1/chat/completions", "200"] == 2
    assert found["metareason_requests_total", "/v1/chat/completions", "404"] == 1
    assert found["metareason_problems_total", "answered", "voter"] == found["metareason_queue_seconds_count",] == 2
    assert found["metareason_calls_total", "voter"] == 6
    assert found["metareason_tokens_total", "prompt", "voter"] == model.prompt_tokens
    assert (found["metareason_waiting",], found["metareason_solving",], "made-up" in text) == (0, 0, False)


def test_a_request_has_one_id_in_its_header_and_its_lines_of_the_log(caplog):
    with chat_server(Refusal(500)) as model, caplog.at_level("INFO", "metareason.server"):
        client = in_process(CoT(), remote(model))
        name = post(client).headers["X-Request-Id"]
    lines = [record.getMessage() for record in caplog.records if record.name == "metareason.server"]
    assert [line.split()[0] for line in lines] == [f"[{name}]"] * 3
    kept, replaced = (client.get("/absent", headers={"X-Request-Id": given}) for given in ("proxy-7", "50% off"))
    assert kept.headers["X-Request-Id"] == "proxy-7"
    assert replaced.headers["X-Request-Id"].startswith("req_")


def test_readiness_follows_the_model_and_polling_is_cheap(monkeypatch):
    monkeypatch.setitem(readiness.SECONDS_KEPT, False, 0)
    with chat_server(lambda body: Refusal(401) if len(model.requests) == 1 else CutOff("Well,")) as model:
        client = in_process(CoT(), remote(model), api_key="right")
        assert [client.get("/ready").status_code for _ in range(4)] == [503, 200, 200, 200]
    assert len(model.requests) == 2


def test_readiness_asks_a_roles_own_model_and_never_the_cache(monkeypatch):
    monkeypatch.setitem(readiness.SECONDS_KEPT, True, 0)
    own = scripted(cache=True, default="Hello.")
    client = in_process(CoT(models={"solver": own}), scripted())
    assert [client.get("/ready").status_code for _ in range(2)] == [200, 200]
    assert len(own.engine.calls) == 2


@pytest.mark.parametrize("settings", [{}, {"thinking": "high"}, {"max_tokens": 9000}])
def test_a_model_that_thinks_is_ready_after_a_few_tokens(settings):
    with chat_server(thinker("Hello.")) as model:
        assert in_process(CoT(), served(model, **settings)).get("/ready").status_code == 200
    assert {(body["max_tokens"], body.get("reasoning_effort")) for body in model.requests} == {(16, None)}


def test_a_silent_model_is_not_ready(monkeypatch):
    monkeypatch.setattr(readiness, "SECONDS_TO_ANSWER", 0.01)
    assert in_process(CoT(), scripted(default=lambda call: time.sleep(0.3) or "Hi")).get("/ready").status_code == 503


def test_requests_leave_nothing_in_memory_and_the_hosts_own_calls_are_cached_as_before(monkeypatch, tmp_path):
    lm = scripted(cache=True, default=WORKING)
    client = in_process(SelfConsistency(samples=2), lm, cache=True)
    monkeypatch.setattr(dspy, "cache", Cache(True, True, tmp_path / "cache"))
    entries, traced = dspy.cache.memory_cache, len(dspy.settings.trace)
    assert [post(client).json()["metareason"]["paid"]["calls"] for _ in range(2)] == [2, 0]
    assert (len(entries), len(lm.history), len(dspy.settings.trace)) == (0, 0, traced)
    lm("The host's own question")
    assert (len(entries), len(lm.history)) == (1, 1)
    dspy.cache.save_memory_cache(tmp_path / "saved")
    assert b"metareason" not in (tmp_path / "saved").read_bytes()
