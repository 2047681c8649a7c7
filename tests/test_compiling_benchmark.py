"""`benchmarks/compiling.py`, with a scripted model."""

import gzip
import importlib
import json
import re
import sys

import pytest

from support import ROOT
from support.scripted import scripted

INTENTS = {"card": "lost_card", "refund": "request_refund"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Writes a data set, runs the script on it, and gives the cells of each row of the table."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    compiling = importlib.import_module("compiling")

    def run(benchmark, rows, lm, *options):
        folder = tmp_path / benchmark.partition("-")[0]
        folder.mkdir(exist_ok=True)
        for split, own in {"train": rows[4:], "test": rows[:4]}.items():
            lines = "".join(f"{json.dumps(row)}\n" for row in own)
            (folder / f"{split}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
        files = ["--data-dir", str(tmp_path), "--records", str(tmp_path / "records.jsonl")]
        monkeypatch.setattr(sys, "argv", ["compiling.py", benchmark, *files, *options])
        monkeypatch.setattr(compiling, "greedy_model", lambda args: lm)
        monkeypatch.setattr(compiling, "sampling_model", lambda args: lm)
        compiling.main()
        table = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
        return {arm: cells for arm, *cells in table[1:]}

    return run


def in_dspys_format(field, value):
    return f"<plan>So.</plan>\n<{field}>{value}</{field}>"


def test_every_arm_of_banking77_is_scored_and_none_twice(run):
    def classify(call):
        knows = "request_refund" in "".join(call.messages[:-1]) and "about my refund" in call.last
        intent = "request_refund" if knows else "lost_card"
        return in_dspys_format("intent", intent) if "<plan>" in call.system else f"Intent: {intent}"

    rows = [
        {"id": f"{word}{n}", "text": f"Message {n} is about my {word}.", "intent": intent}
        for n in range(20)
        for word, intent in INTENTS.items()
    ]
    lm = scripted(default=classify)
    table = run("banking77", rows, lm)
    assert list(table) == ["compiled", "nearest row", "auto", "LabeledFewShot", "BootstrapFewShot", "KNNFewShot"]
    assert [table[arm][0][:3] for arm in ("compiled", "nearest row", "auto", "LabeledFewShot")] == [
        *("4/4", "4/4", "2/4", "4/4")
    ]
    sent = len(lm.engine.calls)
    assert run("banking77", rows, lm) == table and len(lm.engine.calls) == sent


def margins(**more):
    return [
        {
            "id": f"margin{n}",
            "problem": f"Income is {n} and revenue {3 * n + 11}. Find the margin.",
            "answer": str(round(100 * n / (3 * n + 11), 2)),
            "subject": "margin",
            **more,
        }
        for n in range(20, 44)
    ]


def model_of_margins(reflection):
    """It answers with a fraction, unless its instruction asks for per cent."""

    def numbers(call):
        return [int(each) for each in re.findall(r"Income is (\d+) and revenue (\d+)", call.last)[-1]]

    def solve(call):
        if "new_instruction" in call.prompt:
            return json.dumps({"new_instruction": reflection})
        income, revenue = numbers(call)
        in_per_cent = "Give per cent." in call.system
        answer = round(100 * income / revenue, 2) if in_per_cent else round(income / revenue, 4)
        return rf"\boxed{{{answer}}}"

    def call_of(call):
        return "margin({}, {})".format(*numbers(call))

    return scripted(
        function_writer=lambda call: f"```python\ndef margin(a, b):\n    return a / b\n{call_of(call)}\n```",
        caller=call_of,
        describer="Name: Margin\nWhen: the margin is asked for.\nWhat: Divide.",
        default=solve,
    )


def test_every_arm_of_formula_is_scored_and_a_factor_of_100_is_forgiven_apart(run):
    table = run("formula", margins(), model_of_margins(reflection="Divide."))
    assert table.pop("methodologies")[:2] == ["4/4 = 100.0%", "100.0%"]
    assert list(table) == ["cot", "auto", "examples", "BootstrapFewShot", "GEPA"]
    assert all(cells[:2] == ["0/4 = 0.0%", "100.0%"] for cells in table.values())


def test_gepa_can_win_and_stops_soon_after_it_has_spent_our_tokens(run):
    table = run("formula", margins(), model_of_margins(reflection="Give per cent."), "--arms", "methodologies", "GEPA")
    ours, its = (int(re.search(r"([\d,]+) tokens", cells[-1])[1].replace(",", "")) for cells in table.values())
    assert table["GEPA"][0] == "4/4 = 100.0%"
    assert ours <= its < 2 * ours


@pytest.mark.parametrize(("benchmark", "is_shown"), [("medcalc", True), ("medcalc-answers", False)])
def test_worked_solutions_reach_the_model_only_where_the_benchmark_has_them(run, benchmark, is_shown):
    lm = model_of_margins(reflection="Divide.")
    run(benchmark, margins(solution="The handbook divides."), lm, "--arms", "methodologies")
    assert any("The handbook divides." in call.prompt for call in lm.engine.calls) == is_shown
