"""Evaluate two programs on the same problems. Run again, it resumes.

To compare them in full: metareason report runs/vote runs/mdtoc
"""

import dspy

import metareason as mr
from metareason.data import load
from metareason.programs.baselines import SelfConsistency

dspy.configure(lm=mr.lm("local"))
examples = load("sample")[:4]
for name, program in {"vote": SelfConsistency(samples=3), "mdtoc": mr.MDToC()}.items():
    result = mr.run(program, examples, out=f"runs/{name}")
    print(f"{name}: {result.correct} of {result.n} right, {result.usage.tokens} tokens")
