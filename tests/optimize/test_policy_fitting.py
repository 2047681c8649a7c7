"""The `spending` optimizer, on made-up samples whose best policy is known."""

import json
import math
import random
import threading
from collections import Counter

import dspy
import numpy as np
import pytest

import metareason as mr
from metareason import cli
from metareason.metrics import MathTask
from metareason.optimize.fitting import Aim, fit, folds, training_runs
from metareason.optimize.pool import Row, draw, read_pool
from metareason.optimize.replay import Replay, Runs, replay
from metareason.optimize.spending import fit_pool
from metareason.programs.core.attempts import Attempt
from metareason.programs.core.policy import Policy
from metareason.runtime.errors import InputError, RunStopped
from support.learner import number, problems
from support.scripted import CutOff, Refusal, chat_server, scripted


def made_up(attempt, rows=60, ways=("sample",) * 8):
    chance = random.Random(0)
    return [Row(str(row), [attempt(chance, way) for way in ways], ["right"]) for row in range(rows)]


def anything(chance, way):
    answer = chance.choice(["right", "right", "a", "b", None])
    withdrawn = chance.choice([None] * 5 + [each for each in ("right", "a") if answer not in (each, None)])
    signals = {"length": chance.gauss(5, 1), "doubted": chance.random() < 0.2}
    signals["proved"] = answer == "right" and chance.random() < 0.05
    return Attempt(way, answer, chance.randint(50, 500), signals, withdrawn)


@pytest.mark.parametrize(
    "policy",
    [
        Policy(order=("sample", "free"), weights={}),
        Policy(order=("free", "sample"), first=1, lead=2.6, fade=1e-3, weights={"length": -0.7, "free": 0.4}),
        Policy(
            order=("sample", "free"), first=3, lead=3, odds={"base": 1, "length": -0.2, "unanswered": -1}, fade=1e-9
        ),
    ],
)
def test_a_replay_ends_where_the_policy_itself_would(policy):
    ways = [f"{way}{turn}" for turn in range(4) for way in policy.order]  # Named apart, so that none is shuffled.
    weights = policy.weights | {way: policy.weights.get(way[:-1], 0) for way in ways}
    policy, pool = policy.model_copy(update={"order": ways, "weights": weights}), made_up(anything, 200, sorted(ways))
    ended = replay(policy, Runs.of(pool, orders=1))
    for at, row in enumerate(pool):
        made, by_way = [], {each.way: each for each in row.attempts}
        while wave := policy.next_ways(made, MathTask(), len(ways)):
            made += [by_way[way] for way in wave]
        standing = policy.standing(made)
        live = (standing.answer == "right", sum(each.tokens for each in made), standing.confidence)
        assert (ended.right[at], ended.tokens[at], ended.confidence[at]) == live


def test_a_replay_under_a_limit_loses_the_reply_that_the_limit_cuts_off():
    def reply(body):
        room = body["max_tokens"]
        return "so " * 296 + "\\boxed{7}" if room >= 300 else CutOff("so " * room)

    examples = [dspy.Example(problem=f"What is case {n}?", answer="7").with_inputs("problem") for n in range(5)]
    with chat_server(reply) as server, dspy.context(lm=mr.lm("m", api_base=server.url, cache=False, max_tokens=999)):
        runs = Runs.of(draw(mr.Auto(3), examples), orders=1)
        for limit, confidence in ((200, None), (500, 0.92), (900, 0.96)):
            live = mr.Auto(3, budget_tokens=limit, policy={"lead": 3})(problem=examples[0].problem)
            ended = replay(Policy(lead=3), runs, limit)
            assert (ended.accuracy, ended.mean_tokens) == (live.answer == "7", limit)
            assert (ended.confidence[0] or None) == pytest.approx(confidence, abs=0.005) == live.confidence


def test_a_signal_that_never_varies_has_no_say_in_the_confidence():
    def attempt(chance, way):
        return Attempt(way, "right" if chance.random() < 0.7 else "wrong", 100, {"length": math.log(6)})

    assert "length" not in fit(training_runs(made_up(attempt, 20)), Aim()).odds


@pytest.mark.parametrize("sign", [1, -1])
def test_it_learns_whether_long_or_short_replies_are_the_right_ones(sign):
    def attempt(chance, way):
        right = chance.random() < 0.5
        return Attempt(way, "right" if right else "wrong", 100, {"length": chance.gauss(5 + sign * right, 0.5)})

    found = fit_pool(made_up(attempt), Aim(mean_tokens=400))
    assert found.improved and found.policy.weights["length"] * sign > 1
    assert found.after.accuracy > found.before.accuracy + 0.1 and found.after.tokens < 420


def test_the_better_way_goes_first_and_a_sure_one_is_asked_once():
    def attempt(chance, way):
        return Attempt(way, "right" if way == "program" else str(chance.random()), 100)

    found = fit_pool(made_up(attempt, 20, ("sample", "program") * 3))
    assert (found.policy.order[0], found.after.accuracy, found.after.tokens) == ("program", 1, 100)


def test_a_signal_that_only_luck_favours_does_not_pass_for_a_gain():
    def attempt(chance, way):
        return Attempt(way, chance.choice(["right", "wrong"]), 100, {f"noise{n}": chance.gauss() for n in range(40)})

    pool, aim = made_up(attempt, 20, ("sample",) * 4), Aim(budget_tokens=1000)
    runs = training_runs(pool)
    assert replay(fit(runs, aim), runs).accuracy > fit_pool(pool, aim).after.accuracy + 0.1


def test_with_no_gain_the_start_is_kept_and_calibrated():
    pool = made_up(lambda chance, way: Attempt(way, "right", 100))
    pool = [Row(row.id, row.attempts, ["right"] if at % 4 == 0 else []) for at, row in enumerate(pool)]
    start = Policy(order=("sample",), first=1, lead=1)
    found = fit_pool(pool, start=start)
    assert not found.improved and found.policy.model_copy(update={"odds": start.odds}) == start
    assert found.policy.standing(pool[0].attempts[:1]).confidence == pytest.approx(0.25, abs=0.05)


def test_rows_of_one_problem_are_held_out_together():
    held_out = np.array(folds([Row(str(at // 2), [], []) for at in range(20)]))
    assert (held_out.sum(axis=0) == 1).all() and (held_out[:, ::2] == held_out[:, 1::2]).all()


def test_calibration_error_is_the_mean_gap_over_bins():
    right, confidence = np.array([1, 0, 1, 1, 0], bool), np.array([0.95, 0.95, 0.55, 0.55, 0])
    assert math.isclose(Replay(np.arange(5), right, np.ones(5), confidence).calibration_error, 0.45)


def sampler():
    """Whatever the prompt, a problem's next sample. Every fifth problem is wrong twice in each three."""
    turns, lock = Counter(), threading.Lock()

    def reply(body):
        n = number(str(body["messages"][-1]["content"]))
        with lock:
            turns[n] += 1
            return f"\\boxed{{{turns[n] if n % 5 == 0 and turns[n] % 3 else 70000 + n}}}"

    return reply


def test_from_the_command_line_to_eval_and_again_from_the_cache_and_the_pool(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in (("train", problems(20)[:10]), ("test", problems(20)[10:])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps(each.toDict()) for each in part))

    def run(command):
        assert not cli.run([*command.split(), "--model", tmp_path.name, "--api-base", server.url, "--json"])
        return json.loads(capsys.readouterr().out)

    with chat_server(sampler()) as server:
        optimize = "optimize train.jsonl --optimizer spending --set attempts=6 --out p.json --pool-out pool.jsonl"
        first, again = run(optimize), run(optimize)
        assert len(server.requests) == first["paid"]["calls"] == first["plan"]["usage"]["calls"] == 60
        assert again["policy"] == first["policy"] == json.loads((tmp_path / "p.json").read_text())["settings"]["policy"]
        run("eval test.jsonl --program p.json --out run")
        with dspy.context(lm=mr.lm(tmp_path.name, api_base=server.url)):
            result = mr.load("p.json")(problem="Case 301 is easy.")
    assert (result.answer, result.calibrated) == ("70301", True) and result.confidence > 0.8
    assert "Case" not in (tmp_path / "pool.jsonl").read_text()
    refitted = fit_pool(read_pool("pool.jsonl"), start=Policy()).policy
    assert refitted == Policy(**first["policy"] | {"model": None, "fitted_on": None})


def compile_with(lm, program=None, count=6, **options):
    with dspy.context(lm=lm):
        return mr.compile(program or mr.Auto(3), problems(count), "spending", progress=False, **options)


def sure():
    return scripted(default=lambda call: f"\\boxed{{{70000 + number(call.last)}}}")


def test_the_start_is_untouched_and_its_limits_stay_out_of_the_pool():
    start = mr.Auto(3, budget_tokens=1, min_confidence=0.5)
    tuned = compile_with(sure(), start)
    assert start.policy is start.settings["policy"] is None and len(tuned.trained_on) == 6
    assert (tuned.budget.tokens, tuned.min_confidence, tuned.optimization.usage.calls) == (1, 0.5, 18)
    assert "6 problems" in str(tuned.optimization)


def test_a_pool_with_no_answer_calibrates_nothing():
    assert compile_with(scripted(default=CutOff("So"))).policy.model is None


def test_a_fit_that_could_not_reach_every_way_is_still_followed():
    lm = sure()
    with dspy.context(lm=lm):
        assert compile_with(lm, mr.Auto(2, ways="sample,reread,free"))(problem="Case 301 is easy.").calibrated


def test_a_metric_decides_what_is_right():
    tuned = compile_with(sure(), metric=lambda gold, pred, trace=None: int(pred.answer) % 2)
    assert tuned.optimization.after.accuracy == 0.5


def test_a_spent_budget_fits_on_the_problems_that_it_paid_for():
    outcome = compile_with(sure(), count=9, budget={"calls": 19}, concurrency=1).optimization
    assert (outcome.before.n, outcome.usage.calls) == (6, 19) and "limit on calls" in outcome.stopped


def test_a_dry_run_calls_no_model():
    lm = sure()
    assert compile_with(lm, dry_run=True).optimization.plan.usage.calls == 18 and not lm.engine.calls


def test_a_model_that_always_fails_stops_it():
    with chat_server(Refusal(400)) as server, pytest.raises(RunStopped, match="in a row"):
        compile_with(mr.lm("m", api_base=server.url, cache=False))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"program": mr.CoM()}, "CoM has none"),
        ({"count": 4}, "at least 5"),
        ({"roles": "free"}, "changes no prompt"),
        ({"mean_tokens": 0}, "mean_tokens"),
        ({"budget": {"calls": 4}, "concurrency": 1}, "paid for 1 problems"),
        ({"metric": lambda gold, pred: pred.missing}, "metric failed"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        compile_with(sure(), **options)


@pytest.mark.parametrize("content", [b'{"id": 3}', b"\xff\xfe", b"not JSON"])
def test_a_file_that_is_no_pool_is_refused(content, tmp_path):
    (tmp_path / "pool.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=r"pool\.jsonl"):
        read_pool(tmp_path / "pool.jsonl")


def test_a_fitted_program_is_fitted_again_on_a_new_model_in_its_own_ways(caplog):
    lm = sure()
    tuned = compile_with(lm, mr.Auto(2, policy=Policy(order=("think",), model="server/old")))
    assert (tuned.policy.model, set(tuned.policy.order)) == (lm.model, {"think"}) and "server/old" not in caplog.text


def test_the_command_takes_a_metric_from_a_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.jsonl").write_text("\n".join(json.dumps(each.toDict()) for each in problems(6)))
    (tmp_path / "mine.py").write_text("def odd(gold, pred, trace):\n    return int(gold.answer) % 2\n")
    command = "optimize train.jsonl --optimizer spending --set attempts=2 --metric mine.py:odd --out p.json --json"
    with chat_server("\\boxed{1}") as server:
        assert not cli.run([*command.split(), "--model", "m", "--api-base", server.url, "--no-cache"])
    assert json.loads(capsys.readouterr().out)["after"]["accuracy"] == 0.5
