"""Optimize MDToC on problems with known answers, and save it as one JSON file."""

import dspy

import metareason as mr
from metareason.data import load

dspy.configure(lm=mr.lm("local"))  # Or a hosted model, such as mr.lm("openai/gpt-4o-mini").
examples = load("sample")[:10]  # Enough to try it out, but seldom for a verdict. In earnest, give a few hundred.

tuned = mr.compile(mr.MDToC(), examples, optimizer="bootstrap")
print(tuned.optimization)  # The verdict, both held-out scores, and what changed in each role.
mr.save(tuned, "tuned.json")
