"""`benchmarks/game24.py`, with a scripted model."""

import importlib
import json
import re
import sys

import pytest

from support import ROOT
from support.scripted import scripted


@pytest.fixture
def game24(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("game24")


def test_it_compiles_scores_unused_puzzles_resumes_and_prints_with_no_model(game24, tmp_path, monkeypatch, capsys):
    def generator(call):
        *others, a, b = re.search(r"left are ([\d ]+)\.", call.last)[1].split()
        return f"{b} + {a} = {int(b) + int(a)}\n77 + 1 = 78" if others else "77 + 1 = 78\n88 + 1 = 89"

    def run(*arguments):
        files = ["--records", str(records), "--program", str(tmp_path / "p.json"), "--data-dir", str(tmp_path)]
        monkeypatch.setattr(sys, "argv", ["game24.py", *files, *arguments])
        game24.main()
        return capsys.readouterr().out

    (tmp_path / "game24").mkdir()
    rows = "".join(f"{rank},1 2 {rank % 40 + 3} {rank // 40 + 3}\n" for rank in range(1, 1001))
    (tmp_path / "game24" / "24.csv").write_text(f"Rank,Puzzles\n{rows}")
    plan = "Objective: 24\nConcepts:\n1. Combine.\nSub concepts:\n1. Try."
    lm = scripted(planner=plan, sub_planner=plan, generator=generator, default="Well. " * 150 + r"\boxed{1 + 2}")
    monkeypatch.setattr(game24, "model_with", lambda args, **sampling: lm)
    records, measuring = tmp_path / "records.jsonl", ["--model", "scripted", "--train", "8", "--problems", "2"]

    first = run(*measuring)
    kept, sent = [json.loads(line) for line in records.read_text().splitlines()], len(lm.engine.calls)
    samples = game24.samples_to_match(kept)
    assert samples > 1 and [row["arm"] for row in kept] == ["mdtoc"] * 2 + ["cot-sc"] * 2 * samples
    proposed, legal = (sum(row["moves"][name] for row in kept[:2]) for name in ("proposed", "legal"))
    assert legal and proposed - legal == sum(row["roles"]["rejected by code"] for row in kept[:2])
    assert f"Of {proposed} proposed moves, {legal / proposed:.0%} were legal" in first
    assert "| cot-sc | 0 of 2 |" in first
    assert first.endswith(run(*measuring)) and first.endswith(run()) and len(lm.engine.calls) == sent

    others = [file.read_text() for file in game24.FOLDER.glob("*.jsonl") if file != game24.RECORDS]
    puzzles = game24.unused_puzzles(game24.argparse.Namespace(data_dir=tmp_path, problems=30))
    assert len(puzzles) == 30 and not any(f'"{each.id}"' in text for each in puzzles for text in others)
