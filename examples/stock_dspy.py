"""Our programs are ordinary DSPy modules: score one with `dspy.Evaluate`, and tune it with `dspy.GEPA`."""

import dspy

import metareason as mr
from metareason.data import load
from metareason.metrics import accuracy
from metareason.programs.baselines import SelfConsistency

model = mr.lm("local")  # GEPA rewrites instructions far better with a stronger `reflection_lm`.
dspy.configure(lm=model)
examples = load("sample")
train, validation, test = examples[0:9:3], examples[1:9:3], examples[2:9:3]

# With a timeout, DSPy starts slow problems a second time. GEPA cannot switch that off, hence its one thread.
evaluate = dspy.Evaluate(devset=test, metric=accuracy, timeout=0)
gepa = dspy.GEPA(metric=accuracy, reflection_lm=model, max_metric_calls=12, num_threads=1)

program = SelfConsistency(samples=2)
tuned = gepa.compile(program, trainset=train, valset=validation)
print(f"before: {evaluate(program).score}, after: {evaluate(tuned).score}")
mr.save(tuned, "gepa.json")
