"""Every built-in program, given a signature, through every entry point."""

import csv
import json
from typing import Literal

import dspy
import pytest

import metareason as mr
from metareason import cli
from metareason.cli import model_options
from metareason.programs.storage.catalog import PROGRAMS
from support.everyone import answers_42
from support.serving import in_process

# These two need a benchmark's hints, or the start of its reference solution.
NAMES = sorted(PROGRAMS.keys() - {"cot-hints", "partial-solution"})
SMALL = {"mdtoc": {"t": 1}, "tot": {"depth": 1}, "cot-sc": {"samples": 2}, "com": {"k": 2}}
REPLY = "It was charged twice.\nTeam: billing\nRefund: 12"
INPUTS = {"ticket": "I was charged twice.", "tier": 2}
OUTPUTS = {"team": "billing", "refund": 12}


class Triage(dspy.Signature):
    """Route the ticket."""

    ticket: str = dspy.InputField()
    tier: int = dspy.InputField()
    team: Literal["billing", "tech"] = dspy.OutputField()
    refund: int = dspy.OutputField()


def examples(count):
    return [dspy.Example(INPUTS | OUTPUTS | {"tier": tier}).with_inputs(*INPUTS) for tier in range(count)]


def outputs_in(result):
    return {name: result[name] for name in OUTPUTS}


def by_call(program, folder):
    return outputs_in(program(**INPUTS))


def by_evaluate(program, folder):
    evaluated = dspy.Evaluate(devset=examples(1), metric=lambda gold, pred: pred.team == gold.team)(program)
    assert evaluated.score == 100
    return outputs_in(evaluated.results[0][1])


def by_run(program, folder):
    assert mr.run(program, examples(1), folder).accuracy == 1
    return json.loads((folder / "records.jsonl").read_text())["outputs"]


def by_compile(program, folder):
    outcome = mr.compile(program, examples(3), progress=False).optimization
    assert (outcome.before.accuracy, outcome.after.accuracy) == (1, 1)
    return by_call(outcome.candidate, folder)


def by_save_and_load(program, folder):
    mr.save(program, folder / "p.json")
    return by_call(mr.load(folder / "p.json"), folder)


def by_batch(program, folder):
    mr.save(program, folder / "p.json")
    (folder / "in.csv").write_text("Ticket,Tier\nI was charged twice.,2\n")
    paths = [str(folder / name) for name in ("in.csv", "p.json", "out.csv")]
    assert cli.run(["batch", paths[0], "--program", paths[1], "--out", paths[2]]) == 0
    [row] = csv.DictReader((folder / "out.csv").read_text("utf-8-sig").splitlines(keepends=True))
    return {"team": row["team"], "refund": int(row["refund"])}


def by_serve(program, folder):
    with in_process(program, dspy.settings.lm) as client:
        return outputs_in(client.post("/v1/programs/metareason", json=INPUTS).json())


@pytest.mark.parametrize(
    "entry_point", [by_call, by_evaluate, by_run, by_compile, by_save_and_load, by_batch, by_serve]
)
@pytest.mark.parametrize("name", NAMES)
def test_it_takes_the_signatures_inputs_and_gives_its_outputs(name, entry_point, tmp_path, monkeypatch):
    lm = answers_42(default=REPLY, generator=REPLY)
    monkeypatch.setattr(model_options, "build_model", lambda *arguments: lm)
    with dspy.context(lm=lm):
        assert entry_point(PROGRAMS[name](Triage, **SMALL.get(name, {})), tmp_path) == OUTPUTS
    assert any("Route the ticket." in call.prompt and "Tier: " in call.prompt for call in lm.engine.calls)
