"""Calling a program with a scripted model, one branch after another."""

import dspy

from metareason.runtime.scope import within


def ask(program, lm, /, **inputs):
    with dspy.context(lm=lm), within(in_order=True):
        return program(**inputs)


def returning(**outputs):
    """A signature from `text` to outputs of these types."""
    fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
    return dspy.Signature({"text": (str, dspy.InputField()), **fields})
