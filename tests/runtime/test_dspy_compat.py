import re
from pathlib import Path

import dspy

from metareason.runtime import dspy_compat

ROOT = Path(__file__).parents[2]
SOURCE = ["api", "data", "evaluate", "metrics", "optimize", "programs", "runtime", "signatures"]
# DSPy documents `dspy.lm15`, `dspy.streaming`, its errors and its callbacks.
PRIVATE = re.compile(
    r"(from|import) dspy\.(?!lm15\b|streaming import|utils\.exceptions\b|utils\.callback\b|utils import exceptions\b)"
    r"|(?<![\"\w])dspy\.(_\w+|adapters|clients|dsp|predict|primitives|signatures|teleprompt)\."
    r"|\._(input_keys|compiled|store|completions)\b"
)


def test_no_other_file_uses_a_private_name_of_dspy():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*.py") if file.name != "dspy_compat.py"]
    assert len(files) > 50
    assert [str(file) for file in files if PRIVATE.search(file.read_text())] == []
    assert PRIVATE.search((ROOT / "runtime/dspy_compat.py").read_text())


def test_every_name_is_still_there():
    assert [name for name in dspy_compat.__all__ if not hasattr(dspy_compat, name)] == []


def test_the_marked_inputs_are_read():
    example = dspy.Example(question="q", answer="a")
    assert dspy_compat.input_keys(example) == set()
    assert dspy_compat.input_keys(example.with_inputs("question")) == {"question"}


def test_an_optimized_part_is_found_again_once_unmarked():
    class Holder(dspy.Module):
        def __init__(self, part):
            super().__init__()
            self.part = part

        def forward(self, question):
            return dspy.Prediction(answer="a")

    examples = [dspy.Example(question="q", answer="a").with_inputs("question")]
    with dspy.context(lm=dspy.LM("openai/unused")):
        tuned = dspy.BootstrapFewShot().compile(Holder(dspy.Predict("question -> answer")), trainset=examples)
    assert Holder(tuned).predictors() == []
    dspy_compat.mark_uncompiled(tuned)
    assert len(Holder(tuned).predictors()) == 1
