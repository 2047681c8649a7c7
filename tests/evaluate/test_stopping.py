"""What ends a run at once, and what ends only one problem."""

import contextlib
import json

import dspy
import pytest

import metareason as mr
from metareason.cli import run as command
from metareason.cli.own_code import load_program
from metareason.evaluate import read_run
from metareason.evaluate.report.comparison import compare
from metareason.evaluate.report.page import page
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import BudgetSpent
from metareason.runtime.metering import every_call_metered
from support.scripted import Refusal, chat_server, scripted

EXAMPLES = [dspy.Example(problem=f"{n} + 1?", answer="2").with_inputs("problem") for n in range(40)]
OWN = """
import dspy

class Ponder(dspy.Module):
    def __init__(self, direct=False):
        self.direct, self.step = direct, dspy.Predict("problem -> answer")

    def forward(self, problem):
        for turn in range(5):
            dspy.settings.lm(problem) if self.direct else self.step(problem=f"{problem} {turn}")
        return dspy.Prediction(answer="2")

built = Ponder()
"""


class Stubborn(dspy.Module):
    def __init__(self):
        self.step = dspy.Predict("problem -> answer")

    def forward(self, problem):
        for _ in range(3):
            with contextlib.suppress(Exception):
                return self.step(problem=problem)
        return dspy.Prediction(answer="unknown")


@pytest.fixture
def refusing():
    with chat_server(Refusal(401)) as server, dspy.context(lm=mr.lm("m", api_base=server.url, cache=False)):
        yield server


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path / "own.py"


def test_a_refused_key_in_a_direct_call_is_an_ordinary_exception(refusing):
    with pytest.raises(Exception, match="key") as raised:
        mr.Auto()("1 + 1?")
    assert isinstance(raised.value, mr.RunStopped)


def test_a_module_that_swallows_errors_cannot_hide_a_refused_key(tmp_path, refusing):
    with pytest.raises(mr.RunStopped, match="key"):
        mr.run(Stubborn(), EXAMPLES, tmp_path, concurrency=1)
    assert (read_run(tmp_path).records, len(refusing.requests)) == ([], 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_refused_key_cancels_dspys_evaluate_however_many_errors_it_allows(refusing, threads):
    evaluate = dspy.Evaluate(devset=EXAMPLES, metric=lambda gold, pred: 0, num_threads=threads, max_errors=1000)
    with pytest.raises(Exception, match="cancelled"):
        evaluate(mr.SelfConsistency(1))
    assert len(refusing.requests) <= threads


def bootstrap():
    return dspy.BootstrapFewShot(metric=lambda gold, pred, trace: False, max_errors=1000).compile(
        Stubborn(), trainset=EXAMPLES
    )


def test_a_refused_key_passes_through_dspys_optimizers(refusing):
    with pytest.raises(mr.RunStopped, match="key"), every_call_metered():
        bootstrap()
    assert len(refusing.requests) == 1


def test_a_spent_budget_passes_through_them_too():
    lm, meter = scripted(default="<answer>2</answer>"), Meter(Budget(calls=3), fatal=True)
    with dspy.context(lm=lm), pytest.raises(BudgetSpent), meter.running(), every_call_metered():
        bootstrap()
    assert len(lm.engine.calls) == 3


@pytest.mark.parametrize(("name", "settings"), [("Ponder", {}), ("Ponder", {"direct": "true"}), ("built", {})])
def test_a_budget_bounds_each_problem_of_a_users_module(tmp_path, own, name, settings):
    def run(out, **limits):
        return mr.run(load_program(f"{own}:{name}", settings | limits), EXAMPLES[:2], tmp_path / out)

    with dspy.context(lm=scripted(default="<answer>2</answer>")):
        bounded, free = run("bounded", budget_calls="2"), run("free")
        assert (bounded.usage.calls, bounded.no_answer, free.usage.calls, free.correct) == (4, 2, 10, 2)
        assert {record.stop_reason for record in bounded.records()} == {mr.StopReason.BUDGET}
        assert run("tokens", budget_tokens=str(free.usage.tokens // 5)).usage.calls <= 4
        with pytest.raises(mr.InputError, match="budget_calls was 2, and is now 3"):
            run("bounded", budget_calls="3")
    report = compare([read_run(tmp_path / out) for out in ("bounded", "free")])
    assert report.to_json()["pairs"][0]["token_ratio"] == 2.5
    assert "2.50x" in "".join(page(report))


@pytest.mark.parametrize(("limit", "said"), [("many", "budget_tokens cannot be 'many'"), ("0", "above 0")])
def test_a_budget_that_is_no_limit_is_named(own, limit, said):
    with pytest.raises(mr.InputError, match=said):
        load_program(f"{own}:Ponder", {"budget_tokens": limit})


def test_solve_takes_a_budget_for_a_users_module(own, capsys):
    with chat_server("<answer>2</answer>") as server:
        model = ["--model", "m", "--api-base", server.url, "--no-cache"]
        command(["solve", "1 + 1?", "--program", f"{own}:Ponder", "--set", "budget_calls=2", "--json", *model])
    assert (json.loads(capsys.readouterr().out)["stop_reason"], len(server.requests)) == ("budget", 2)
