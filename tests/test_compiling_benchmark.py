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

    def run(benchmark, rows, lm):
        (tmp_path / benchmark).mkdir(exist_ok=True)
        for split, own in {"train": rows[4:], "test": rows[:4]}.items():
            lines = "".join(f"{json.dumps(row)}\n" for row in own)
            (tmp_path / benchmark / f"{split}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
        files = ["--data-dir", str(tmp_path), "--records", str(tmp_path / "records.jsonl")]
        monkeypatch.setattr(sys, "argv", ["compiling.py", benchmark, *files])
        monkeypatch.setattr(compiling, "model_for", lambda arm, args: lm)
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


def test_every_arm_of_formula_is_scored_and_a_factor_of_100_is_forgiven_apart(run):
    def numbers(call):
        return [int(each) for each in re.findall(r"Income is (\d+) and revenue (\d+)", call.last)[-1]]

    def as_a_fraction(call):
        if "Income is" not in call.last or "new instruction" in call.prompt:
            return "```\nDivide.\n```"
        income, revenue = numbers(call)
        answer = round(income / revenue, 4)
        return in_dspys_format("answer", answer) if "<plan>" in call.system else rf"\boxed{{{answer}}}"

    def call_of(call):
        return "margin({}, {})".format(*numbers(call))

    rows = [
        {
            "id": f"margin{n}",
            "problem": f"Income is {n} and revenue {3 * n + 11}. Find the margin.",
            "answer": str(round(100 * n / (3 * n + 11), 2)),
            "subject": "margin",
        }
        for n in range(20, 44)
    ]
    lm = scripted(
        function_writer=lambda call: f"```python\ndef margin(a, b):\n    return a / b\n{call_of(call)}\n```",
        caller=call_of,
        describer="Name: Margin\nWhen: the margin is asked for.\nWhat: Divide.",
        default=as_a_fraction,
    )
    table = run("formula", rows, lm)
    assert table.pop("methodologies")[:2] == ["4/4 = 100.0%", "100.0%"]
    assert list(table) == ["cot", "auto", "examples", "BootstrapFewShot", "GEPA"]
    assert all(cells[:2] == ["0/4 = 0.0%", "100.0%"] for cells in table.values())
