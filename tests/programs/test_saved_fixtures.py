"""Files saved by an earlier release. They must never be rewritten: if a test here fails, `load` needs a migration."""

import json

import dspy
import pytest

import metareason as mr
from metareason.metrics import MathTask
from metareason.programs.core.role import roles
from support import ROOT
from support.everyone import answers_42

FILES = sorted((ROOT / "tests/fixtures").glob("program-format-1/*.json"))
SHOWN = {"problem", "plan", "objective", "calculation", "new_calculation", "working", "reason", "methodology"}
TASK = MathTask(hints=("Multiply.",), opening="We multiply.")


def rate(currency):
    """The price of a euro."""
    return 160


class Own(dspy.Module):
    def __init__(self):
        super().__init__()
        self.check = dspy.Predict("problem -> clear: bool")
        self.inner = mr.MDToC()

    def forward(self, problem, task=None):
        return self.inner(problem=problem, task=task)


def test_the_main_programs_have_a_fixture():
    assert {"auto", "mdtoc", "com", "own", "tuned-auto", "tuned-mdtoc", "tuned-com"} <= {file.stem for file in FILES}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_it_opens_whole_and_runs(file, tmp_path):
    program = mr.load(file, tools=[rate] if file.stem == "com" else None, cls=Own if file.stem == "own" else None)
    mr.save(program, tmp_path / "now.json")
    then, now = (json.loads(each.read_bytes()) for each in (file, tmp_path / "now.json"))
    assert (now["class"], now.get("trained_on")) == (then["class"], then.get("trained_on"))
    assert then["settings"].items() <= now["settings"].items()
    for name, role in then["roles"].items():
        assert now["roles"][name]["instructions"] == role["instructions"]
        assert now["roles"][name]["demonstrations"] == role["demonstrations"]

    lm = answers_42()
    with dspy.context(lm=lm):
        assert program(problem="What is 6 * 7?", task=TASK).answer == "42"
    for call in lm.engine.calls:
        assert (f"A tip for the {call.role}." if file.stem.startswith("tuned") else "\\frac{1}{2}") in call.prompt
    assert any("What is 7 × 6?" in call.prompt for call in lm.engine.calls)


@pytest.mark.parametrize("name", ["auto", "mdtoc", "com"])
def test_all_that_a_tuned_program_learned_still_reaches_the_model(name):
    file = ROOT / f"tests/fixtures/program-format-1/tuned-{name}.json"
    choices = [f"Methodology: {each}" for each in ("Analysis", "Coding", "Conclusion")]
    lm = answers_42(default="I am not sure.", coding="```python\nprint()\n```", selector=choices)
    with dspy.context(lm=lm):
        mr.load(file)(problem="What is 6 * 7?")
    for role, saved in json.loads(file.read_bytes())["roles"].items():
        for demonstration in saved["demonstrations"]:
            prompt = lm.engine.calls_of(role)[0].prompt
            unoffered = ("Retrieval:", "Conclusion:") if role == "selector" else ()
            assert all(line in prompt for line in saved["instructions"].split("\n") if not line.startswith(unoffered))
            assert all(value.strip() in prompt for key, value in demonstration.items() if key in SHOWN), role


def test_a_subclass_of_auto_opens_though_its_attributes_have_moved():
    class Four(mr.Auto):
        def __init__(self):
            super().__init__(attempts=4)

    program = mr.load(ROOT / "tests/fixtures/auto-subclass-format-1.json", cls=Four)
    tuned = {role.name for role in roles(program) if role.signature.instructions == "Tuned."}
    assert tuned == {"rereader", "coding", "reviewer"} and "concept" not in program.ways.parts
